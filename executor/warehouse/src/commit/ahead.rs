//! Making at once the round trips to HDFS and S3 that planning would make in turn, while other commits wait.

use skep_filesystem::side_by_side;
use skep_schemas::Result;
use skep_schemas::catalog::Location;

use super::{Plan, guard};
use crate::Operation;

impl Plan<'_> {
    /// Lists the remote ones of `directories` with all below them, and asks whether they are writable if it `writes`.
    pub(super) fn look_ahead(&mut self, directories: &[Location], writes: bool) -> Result<()> {
        let remote = self.remote(directories)?;
        self.lister.look_ahead(&remote, false);
        if writes {
            self.try_writing(remote);
        }
        Ok(())
    }

    /// The same for the directories that operations name, but for what is below them.
    pub(super) fn look_at_operands(&mut self) -> Result<()> {
        let named = self.change.operations.iter().filter_map(|operation| match operation {
            Operation::WriteDirectory { directory, .. }
            | Operation::RemoveFiles { directory, .. }
            | Operation::CreateDirectory(directory) => Some(directory),
            _ => None,
        });
        let remote = self.remote(named)?;
        if remote.len() > 1 {
            let _ = side_by_side(&remote, |directory| self.lister.entries(directory).map(drop));
            self.try_writing(remote);
        }
        Ok(())
    }

    fn remote<'d>(&self, directories: impl IntoIterator<Item = &'d Location>) -> Result<Vec<Location>> {
        let remote = directories.into_iter().filter(|directory| directory.is_remote());
        remote.map(|directory| self.holder.paths.canonical(directory)).collect()
    }

    /// A refusal is left for the step that writes there, if any does.
    fn try_writing(&mut self, mut directories: Vec<Location>) {
        directories.retain(|directory| !self.is_rehearsal && !self.writable.contains(directory));
        let paths = &self.holder.paths;
        if side_by_side(&directories, |directory| guard::check_writable(paths, directory)).is_ok() {
            self.writable.extend(directories);
        }
    }
}
