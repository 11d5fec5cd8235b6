//! A failure or a signal at a chosen write of `convert --in-place`.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

static WRITES: AtomicUsize = AtomicUsize::new(0);

/// `SLICEGUARD_TEST_WRITE_FAULT` is the number of a write, counted from 0, a colon, and a signal's number or `full`.
///
/// # Errors
///
/// At that write, if the fault is no signal.
pub fn write_fault() -> io::Result<()> {
    let this_write = format!("{}:", WRITES.fetch_add(1, Ordering::Relaxed));
    match std::env::var("SLICEGUARD_TEST_WRITE_FAULT").unwrap_or_default().strip_prefix(&this_write).map(str::parse) {
        None => Ok(()),
        Some(Ok(signal)) => signal_hook::low_level::raise(signal),
        Some(Err(_)) => Err(io::ErrorKind::StorageFull.into()),
    }
}
