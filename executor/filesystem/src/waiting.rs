//! Blocking calls over the network. Their futures run on a runtime of their own, which starts with the first.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};

use skep_schemas::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

/// How many calls `side_by_side` has under way.
const WIDTH: usize = 32;

pub(crate) fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: LazyLock<io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().thread_name("skep-network").enable_all().build());
    RUNTIME.as_ref().map_err(|cause| io::Error::new(cause.kind(), cause.to_string()))
}

/// A call that is under way.
pub struct Pending<T>(mpsc::Receiver<io::Result<T>>);

impl<T: Send + 'static> Pending<T> {
    pub(crate) fn start(call: impl Future<Output = io::Result<T>> + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::sync_channel(1);
        match runtime() {
            Ok(runtime) => drop(runtime.spawn(async move { sender.send(call.await).is_ok() })),
            Err(cause) => drop(sender.send(Err(cause))),
        }
        Self(receiver)
    }

    pub(crate) fn wait(self) -> io::Result<T> {
        let outcome = self.0.try_recv().or_else(|_| blocking(|| self.0.recv()));
        outcome.map_err(|_| io::Error::other("the file system's client failed"))?
    }
}

pub(crate) fn wait<T: Send + 'static>(call: impl Future<Output = io::Result<T>> + Send + 'static) -> io::Result<T> {
    Pending::start(call).wait()
}

/// A worker of the CPU runtime hands its other tasks on while it waits.
pub(crate) fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|handle| handle.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Makes a round trip for each item, many at once, and gives the results in order. It starts none after a failure.
pub fn side_by_side<T: Sync, R: Send>(items: &[T], call: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    if items.len() <= 1 {
        return items.iter().map(call).collect();
    }
    let next = AtomicUsize::new(0);
    let work = || {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return Result::<_>::Ok(results) };
            results.push((index, call(item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed))?));
        }
    };
    let mut results = std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (1..WIDTH.min(items.len())).filter_map(spawn).collect();
        helpers.into_iter().fold(work(), |all, helper| {
            let more = helper.join().map_err(|_| Error::internal("a call to a file system panicked"));
            let mut all = all?;
            all.extend(more??);
            Ok(all)
        })
    })?;
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
