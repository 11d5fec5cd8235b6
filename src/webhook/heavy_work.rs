//! Keeping long computations out of the way of ordinary reviews.

use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

/// For all the turns of one step. A review has three such steps and two live reads within the chart's timeout.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Debug)]
pub struct HeavyWork(Semaphore);

impl Default for HeavyWork {
    fn default() -> Self {
        Self(Semaphore::new(1))
    }
}

impl HeavyWork {
    /// Heavy work is done one piece at a time, while another thread takes over this one's other reviews. `None` if its
    /// turn does not come soon after `since`.
    pub async fn run<T>(&self, is_heavy: bool, since: Instant, work: impl FnOnce() -> T) -> Option<T> {
        if !is_heavy {
            return Some(work());
        }
        let _turn = tokio::time::timeout_at((since + PATIENCE).into(), self.0.acquire()).await.ok()?;
        Some(tokio::task::block_in_place(work))
    }
}
