//! A progress bar on standard error, for a statement that takes long enough to need one.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(200);

/// Dropping it takes it off the screen.
pub struct Bar(Option<(Sender<()>, JoinHandle<()>)>);

impl Bar {
    /// `share` tells how much of its files the statement has read.
    pub fn start(share: impl Fn() -> Option<f64> + Send + 'static) -> Self {
        let (stop, stopped) = channel();
        let draw = move || {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>4} [{bar:40}] {percent}% read");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
            let (bar, mut pause) = (ProgressBar::new(1000).with_style(style), PATIENCE);
            while stopped.recv_timeout(std::mem::replace(&mut pause, TICK)) == Err(RecvTimeoutError::Timeout) {
                bar.set_position((1000.0 * share().unwrap_or(0.0)) as u64);
                bar.tick();
            }
            bar.finish_and_clear();
        };
        Self(std::thread::Builder::new().name("bar".to_owned()).spawn(draw).ok().map(|thread| (stop, thread)))
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
