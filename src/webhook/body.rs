//! Reading a request's body within bounds of size, time and shared memory.

use std::time::Duration;

use axum::body::{Body, HttpBody as _};
use http_body_util::BodyExt as _;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::webhook::metrics::Rejection;

pub const MAX_BYTES: usize = 16 << 20;
/// An ordinary review is smaller, and never waits for or is refused by the budget.
const FREE_BYTES: usize = 32 << 10;
const BUDGET_BYTES: usize = 48 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Budget {
    bytes: Semaphore,
}

impl Default for Budget {
    fn default() -> Self {
        Self { bytes: Semaphore::new(BUDGET_BYTES) }
    }
}

/// A body, with its share of the budget.
#[derive(Debug, Default)]
pub struct Received<'a> {
    pub bytes: Vec<u8>,
    share: Option<SemaphorePermit<'a>>,
}

impl Budget {
    pub async fn receive(&self, mut body: Body) -> Result<Received<'_>, Rejection> {
        let mut outcome = Ok(Received::default());
        let read = async {
            let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
            self.extend(&mut outcome, declared, &[]);
            // A refused body is still read to its end, or the client would see a reset in place of our status.
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|_| Rejection::Malformed)?;
                self.extend(&mut outcome, 0, frame.data_ref().map_or(&[], |data| data));
            }
            Ok(())
        };
        let ended = tokio::time::timeout(READ_TIMEOUT, read).await.unwrap_or(Err(Rejection::Slow));
        outcome.and_then(|received| ended.map(|()| received))
    }

    fn extend<'a>(&'a self, outcome: &mut Result<Received<'a>, Rejection>, expected: usize, data: &[u8]) {
        let Ok(received) = outcome else { return };
        match self.make_room(received, expected.max(received.bytes.len() + data.len())) {
            Ok(()) => received.bytes.extend_from_slice(data),
            Err(rejection) => *outcome = Err(rejection),
        }
    }

    fn make_room<'a>(&'a self, received: &mut Received<'a>, bytes: usize) -> Result<(), Rejection> {
        if bytes > MAX_BYTES {
            return Err(Rejection::TooLarge);
        }
        let held = received.share.as_ref().map_or(0, SemaphorePermit::num_permits);
        if let Some(more @ 1..) = bytes.checked_sub(FREE_BYTES + held).and_then(|more| u32::try_from(more).ok()) {
            let share = self.bytes.try_acquire_many(more).map_err(|_| Rejection::Busy)?;
            match &mut received.share {
                Some(held) => held.merge(share),
                none => *none = Some(share),
            }
        }
        received.bytes.reserve(bytes - received.bytes.len());
        Ok(())
    }
}
