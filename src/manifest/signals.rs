//! Putting off a signal that would end the program, until temporary files and child processes are gone.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use signal_hook::consts::signal;
use signal_hook::flag;

#[cfg(unix)]
const SIGNALS: [i32; 4] = [signal::SIGINT, signal::SIGTERM, signal::SIGHUP, signal::SIGQUIT];
#[cfg(not(unix))]
const SIGNALS: [i32; 2] = [signal::SIGINT, signal::SIGTERM];

static HANDLERS: LazyLock<io::Result<Handlers>> = LazyLock::new(Handlers::register);

struct Handlers {
    delays: Mutex<usize>,
    ends_at_once: Arc<AtomicBool>,
    /// The number of the signal that is waiting, or 0.
    pending: Arc<AtomicUsize>,
}

impl Handlers {
    fn register() -> io::Result<Self> {
        let this = Self { delays: Mutex::new(0), ends_at_once: Arc::new(true.into()), pending: Arc::default() };
        for signal in SIGNALS {
            flag::register_conditional_default(signal, Arc::clone(&this.ends_at_once))?;
            flag::register_usize(signal, Arc::clone(&this.pending), signal.unsigned_abs() as usize)?;
        }
        // This one need not wait: the write that raises it also fails, and that is reported.
        #[cfg(unix)]
        flag::register_conditional_default(signal::SIGXFSZ, Arc::clone(&this.ends_at_once))?;
        Ok(this)
    }
}

/// While one exists, a signal waits. It ends the program when the last is dropped, so make the delay before whatever
/// has to be cleaned up.
pub struct SignalDelay(&'static Handlers);

impl SignalDelay {
    pub fn start() -> io::Result<Self> {
        let handlers = HANDLERS.as_ref().map_err(io::Error::other)?;
        let mut delays = handlers.delays.lock();
        *delays += 1;
        handlers.ends_at_once.store(false, SeqCst);
        Ok(Self(handlers))
    }

    /// Fails if a signal is waiting.
    pub fn check(&self) -> io::Result<()> {
        if self.0.pending.load(SeqCst) == 0 { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    }
}

impl Drop for SignalDelay {
    fn drop(&mut self) {
        let mut delays = self.0.delays.lock();
        *delays -= 1;
        if *delays == 0 {
            self.0.ends_at_once.store(true, SeqCst);
            if let Ok(signal @ 1..) = i32::try_from(self.0.pending.load(SeqCst)) {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        }
    }
}
