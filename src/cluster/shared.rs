//! Letting the reads of one namespace share their requests, at a bounded rate.
//!
//! Callers that wait for a turn join one round. It starts after each of them has joined, so none gets an answer that is
//! older than its question. A namespace can hold only some of the turns, so a slow one does not starve the others.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use crate::index::ReadSet;
use crate::model::Text;

/// A round takes no more objects than this, unless one caller alone asks for more.
const MAX_ROUND: usize = 48;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub turns: usize,
    pub turns_per_namespace: usize,
    /// A turn lasts at least this long for each request that it makes.
    pub rest: Duration,
}

pub struct SharedReads<T> {
    limits: Limits,
    turns: Arc<Semaphore>,
    queues: Mutex<HashMap<Text, Weak<Queue<T>>>>,
}

struct Queue<T> {
    turns: Arc<Semaphore>,
    /// The round that callers can still join.
    open: Mutex<Weak<Round<T>>>,
}

struct Round<T> {
    objects: Mutex<ReadSet>,
    answer: OnceCell<T>,
}

impl<T: Clone> SharedReads<T> {
    pub fn new(limits: Limits) -> Self {
        Self { limits, turns: Arc::new(Semaphore::new(limits.turns)), queues: Mutex::default() }
    }

    /// The answer is for at least these objects. If the caller that is reading gives up, another takes over.
    pub async fn join<F: Future<Output = T>>(
        &self,
        namespace: &str,
        objects: ReadSet,
        read: impl FnOnce(ReadSet) -> F,
    ) -> T {
        let queue = self.queue(namespace);
        let round = queue.join(objects);
        let take_turn = || async {
            let turns = Arc::new([turn(&queue.turns).await, turn(&self.turns).await]);
            let objects = queue.close(&round);
            let until = Instant::now() + self.limits.rest * u32::try_from(objects.requests()).unwrap_or_default();
            let resting = Arc::clone(&turns);
            tokio::spawn(async move {
                sleep_until(until).await;
                drop(resting);
            });
            read(objects).await
        };
        round.answer.get_or_init(take_turn).await.clone()
    }

    fn queue(&self, namespace: &str) -> Arc<Queue<T>> {
        let mut queues = self.queues.lock();
        queues.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let turns = Arc::new(Semaphore::new(self.limits.turns_per_namespace));
            let queue = Arc::new(Queue { turns, open: Mutex::default() });
            queues.insert(namespace.into(), Arc::downgrade(&queue));
            queue
        })
    }
}

impl<T> Queue<T> {
    fn join(&self, mut objects: ReadSet) -> Arc<Round<T>> {
        let mut open = self.open.lock();
        if let Some(round) = open.upgrade().filter(|round| round.objects.lock().len() + objects.len() <= MAX_ROUND) {
            round.objects.lock().append(&mut objects);
            return round;
        }
        let round = Arc::new(Round { objects: Mutex::new(objects), answer: OnceCell::new() });
        *open = Arc::downgrade(&round);
        round
    }

    /// Whoever asks from now on needs a newer answer than this round's.
    fn close(&self, round: &Arc<Round<T>>) -> ReadSet {
        let mut open = self.open.lock();
        if std::ptr::eq(open.as_ptr(), Arc::as_ptr(round)) {
            *open = Weak::new();
        }
        round.objects.lock().clone()
    }
}

async fn turn(turns: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    Arc::clone(turns).acquire_owned().await.expect("the semaphore is never closed")
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures_util::future::join_all;

    use super::*;
    use crate::model::Kind;

    const LIMITS: Limits = Limits { turns: 2, turns_per_namespace: 1, rest: Duration::ZERO };

    fn of_service(name: &str) -> ReadSet {
        let mut objects = ReadSet::default();
        objects.add("shop", name, &[Kind::Service]);
        objects
    }

    #[tokio::test]
    async fn those_who_wait_share_the_next_read_and_not_the_one_under_way() {
        let reads = SharedReads::new(LIMITS);
        let read = async |objects: ReadSet| {
            tokio::task::yield_now().await;
            objects.len()
        };
        assert_eq!(join_all(["a", "b", "c"].map(|name| reads.join("shop", of_service(name), read))).await, [1, 2, 2]);
    }

    #[tokio::test]
    async fn a_namespace_that_hangs_leaves_a_turn_for_the_others() {
        let reads = SharedReads::new(LIMITS);
        let hanging = join_all(["a", "b", "c"].map(|name| reads.join("slow", of_service(name), |_| pending())));
        tokio::select! {
            biased;
            _ = hanging => unreachable!(),
            answer = reads.join("shop", of_service("a"), async |_| "read") => assert_eq!(answer, "read"),
        }
    }
}
