//! The local files that a plan names, on an executor that has been sent copies of them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// By each file's path as the plan has it, the path of its copy.
pub type Copies = Arc<HashMap<PathBuf, PathBuf>>;

thread_local! {
    static COPIES: RefCell<Copies> = RefCell::default();
}

/// The plans that `restore` reads back use the copies in place of their files.
pub fn with_copies<T>(copies: &Copies, restore: impl FnOnce() -> T) -> T {
    COPIES.set(copies.clone());
    let restored = restore();
    COPIES.take();
    restored
}

/// The copy of the file, or with none, the file itself.
pub fn copy_of(path: &Path) -> PathBuf {
    COPIES.with_borrow(|copies| copies.get(path).map_or(path, PathBuf::as_path).to_owned())
}
