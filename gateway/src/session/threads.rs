//! Planning recurses as deep as a statement nests, so statements run on threads with a very large stack.

use std::cell::Cell;
use std::sync::LazyLock;

use skep_runtime::STATEMENT_STACK;
use skep_schemas::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};

use super::{Client, Outcome, told};

thread_local! {
    static HAS_LARGE_STACK: Cell<bool> = const { Cell::new(false) };
}

fn cannot_start(cause: &std::io::Error) -> Error {
    Error::limit(format!("cannot start the statement's thread: {cause}"))
}

/// A pool of such threads, for blocking tasks. Starting one takes longer than a small statement does.
pub fn statement_threads() -> Result<&'static Handle> {
    static POOL: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let mut pool = Builder::new_current_thread();
        // The server has a limit of its own.
        pool.max_blocking_threads(1 << 20).thread_name("statement").thread_stack_size(STATEMENT_STACK);
        pool.on_thread_start(|| HAS_LARGE_STACK.set(true)).build()
    });
    POOL.as_ref().map(Runtime::handle).map_err(cannot_start)
}

pub(super) fn on_large_stack(client: &mut dyn Client, work: impl FnOnce(&mut dyn Client) -> Outcome + Send) -> Outcome {
    if HAS_LARGE_STACK.get() {
        return work(client);
    }
    let joined = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("statement".to_owned()).stack_size(STATEMENT_STACK);
        let thread = thread.spawn_scoped(scope, || work(&mut *client)).map_err(|cause| cannot_start(&cause))?;
        thread.join().map_err(|_| Error::internal("the statement's thread ended"))
    });
    joined.unwrap_or_else(|error| Err(told(client, error.into())))
}
