//! Ctrl-C and SIGTERM. The first cancels the running statement, which then cleans up; a second ends the process, which
//! the commit protocol survives as it does any crash.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use skep_schemas::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::INTERRUPTED;

#[derive(Clone, Default)]
pub struct Interrupts {
    running: Arc<Mutex<Option<CancellationToken>>>,
    terminated: Arc<AtomicBool>,
}

impl Interrupts {
    pub fn watch() -> Result<Self> {
        let interrupts = Self::default();
        interrupts.clone().listen().map_err(|cause| Error::limit(format!("cannot watch for Ctrl-C: {cause}")))?;
        Ok(interrupts)
    }

    fn listen(self) -> std::io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let (mut interrupt, mut terminate) = {
            let _context = runtime.enter();
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
        };
        let watch = async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => self.terminated.store(true, Ordering::Relaxed),
                }
                match self.running.lock().take() {
                    Some(statement) => statement.cancel(),
                    None => std::process::exit(INTERRUPTED.into()),
                }
            }
        };
        std::thread::Builder::new().name("signals".to_owned()).spawn(move || runtime.block_on(watch)).map(drop)
    }

    pub fn during<T>(&self, work: impl FnOnce(&CancellationToken) -> T) -> T {
        let cancel = CancellationToken::new();
        *self.running.lock() = Some(cancel.clone());
        let outcome = work(&cancel);
        *self.running.lock() = None;
        outcome
    }

    /// Whether even a shell is to end.
    pub fn terminated(&self) -> bool {
        self.terminated.load(Ordering::Relaxed)
    }
}
