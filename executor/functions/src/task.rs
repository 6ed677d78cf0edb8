//! What a function must know of the cluster's task whose plan it is read back in.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// By the path that a plan has for a local file, that of the copy which the executor has been sent.
pub type Copies = Arc<HashMap<PathBuf, PathBuf>>;

thread_local! {
    static TASK: RefCell<(usize, Copies)> = RefCell::default();
}

/// The plans that `restore` reads back are those of the task with this number in its stage.
pub fn as_task<T>(number: usize, copies: &Copies, restore: impl FnOnce() -> T) -> T {
    TASK.set((number, copies.clone()));
    let restored = restore();
    TASK.take();
    restored
}

/// Outside a cluster, 0.
pub(crate) fn number() -> usize {
    TASK.with_borrow(|(number, _)| *number)
}

/// The copy of the file, or with none, the file itself.
pub fn copy_of(path: &Path) -> PathBuf {
    TASK.with_borrow(|(_, copies)| copies.get(path).map_or(path, PathBuf::as_path).to_owned())
}
