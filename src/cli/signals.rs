//! The requests to stop, on each platform.

use std::io;
use std::time::Duration;

/// Takes over the signals at once. The future gives how long to go on serving: `delay` for the kubelet's SIGTERM, and
/// no time for Ctrl-C.
#[cfg(unix)]
pub fn listen(delay: Duration) -> io::Result<impl Future<Output = Duration>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => delay,
            _ = interrupt.recv() => Duration::ZERO,
        }
    })
}

#[cfg(windows)]
pub fn listen(_delay: Duration) -> io::Result<impl Future<Output = Duration>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
        Duration::ZERO
    })
}
