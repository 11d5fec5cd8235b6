//! The server's log.
//!
//! Lines are gathered in memory and written by a thread of their own. A review then costs no system call, and a full
//! disk or a log collector that has stalled holds up no write to the cluster. The price is that lines can be dropped.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt as _;
use tracing_subscriber::util::SubscriberInitExt as _;
use tracing_subscriber::{Layer as _, fmt};

const INTERVAL: Duration = Duration::from_millis(50);
const MOST_PENDING_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Debug, Default)]
struct Buffer {
    /// The text, and the number of lines for which there was no room.
    pending: Mutex<(Vec<u8>, usize)>,
    writing: Mutex<()>,
}

impl Write for &Buffer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let (text, dropped) = &mut *self.pending.lock();
        if text.len() < MOST_PENDING_BYTES {
            text.extend_from_slice(line);
        } else {
            *dropped += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        // The other writer may be stuck, and the process has to be able to exit all the same.
        let _turn = self.writing.try_lock_for(Duration::from_secs(1)).ok_or(io::ErrorKind::TimedOut)?;
        let (text, dropped) = std::mem::take(&mut *self.pending.lock());
        if dropped > 0 {
            tracing::warn!(lines = dropped, "the log could not keep up, and lines were dropped");
        }
        io::stderr().write_all(&text)
    }
}

/// Writes what is left when it is dropped.
#[derive(Debug)]
pub struct Log(Arc<Buffer>);

impl Log {
    pub fn start(format: Format, level: Level) -> Self {
        let buffer = Arc::new(Buffer::default());
        // Libraries repeat the errors that we log ourselves, and at their debug level they print whole objects.
        let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        let layer = fmt::layer().with_writer(Arc::clone(&buffer)).with_target(false);
        let layer = match format {
            Format::Text => layer.boxed(),
            Format::Json => layer.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(layer).with(filter).init();
        // The default hook writes to standard error itself, and could block a review there.
        std::panic::set_hook(Box::new(|panic| tracing::error!(panic = panic.to_string(), "internal error")));
        let shared = Arc::clone(&buffer);
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(INTERVAL);
                let _ = (&*shared).flush();
            }
        });
        Self(buffer)
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = (&*self.0).flush();
    }
}
