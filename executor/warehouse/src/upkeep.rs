//! Looking after a home: clean-up on demand, checking it, and copying and replacing its catalog.

use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags};
use skep_filesystem::side_by_side;
use skep_metastore::{Failure, FileState, Held, Metastore, Shelf};
use skep_schemas::access::Privilege;
use skep_schemas::catalog::{Location, TableId};
use skep_schemas::events::{FileRecord, Origin};
use skep_schemas::{Error, Result, Version};

use crate::audit::{self, Report};
use crate::holder::Holder;
use crate::{Disk, LocalDisk, Need, Paths, Scratch, Warehouse, commit, now, retention, standby, store};

/// How much of a failed statement and of its error is kept.
const LONGEST_FAILURE: usize = 16 << 10;

/// How many files are checked at once.
const PAGE: usize = 4096;

impl Warehouse {
    /// Does all the clean-up that is due. Gives the number of purged files that a snapshot still keeps from erasure.
    pub fn tidy(&self) -> Result<usize> {
        self.catalog.tidy()
    }

    /// Erases the expired files of one table or of all, and lists them.
    pub fn vacuum(&self, table: Option<TableId>, dry_run: bool) -> Result<Report> {
        self.snapshot()?.require(table.map_or(Need::Administrator, |id| Need::OnTable(id, Privilege::Own)))?;
        self.catalog.vacuum(table, dry_run)
    }

    pub fn add_failure(&self, origin: Origin, text: &str, error: &Error) -> Result<()> {
        let cut = |text: &str| text[..text.floor_char_boundary(LONGEST_FAILURE)].to_owned();
        let (kind, message) = (error.kind, cut(&error.message));
        self.catalog.add_failure(Failure { time: now(), origin, kind, message, text: cut(text) })
    }

    /// Fails unless the hash chain is whole and replaying the log gives exactly the stored views. Then it gives a line
    /// for each file that is not as the log has it.
    pub fn verify(&self) -> Result<Vec<String>> {
        self.catalog.verify()
    }

    /// Copies the catalog into a new folder while others go on using it, and gives the copy's version.
    pub fn back_up(&self, folder: &Path) -> Result<Version> {
        let folder = std::path::absolute(folder).map_err(|cause| Error::io("find", folder, cause))?;
        self.paths().check_not_internal(&self.paths().location(&folder)?)?;
        self.catalog.back_up(folder)
    }

    /// Makes the views of a home that nobody is using anew, from its log.
    pub fn rebuild(home: &Path) -> Result<Version> {
        replace_catalog(home, |paths, new| Metastore::open_to_read(&paths.catalog())?.rebuild_in(new))
    }

    /// Puts a backup in place of the catalog of a home that nobody is using. That needs `force` unless it is empty.
    pub fn restore(home: &Path, backup: &Path, force: bool) -> Result<Version> {
        let source = Metastore::open_to_read(backup).map_err(|error| error.hint("name the folder of a skep backup"))?;
        replace_catalog(home, |paths, new| {
            let is_new = fs::read_dir(paths.catalog()).is_ok_and(|mut entries| entries.next().is_none());
            if !force
                && !is_new
                && !Metastore::open_to_read(&paths.catalog()).is_ok_and(|log| log.head().version.0 == 0)
            {
                let error = Error::already_exists(format!("{} has a catalog, which would be lost", home.display()));
                return Err(error.hint("add --force to replace it"));
            }
            source.verify(Scratch::create(&paths.scratch())?.path())?;
            source.copy_to(new)
        })
    }
}

/// The new catalog takes the old one's place in one step.
fn replace_catalog(home: &Path, make: impl FnOnce(&Paths, &Path) -> Result<Version>) -> Result<Version> {
    let paths = Paths::create(home, &LocalDisk)?;
    paths.create_state()?;
    let path = paths.run().join("lock");
    let lock =
        File::options().create(true).append(true).open(&path).map_err(|cause| Error::io("open", &path, cause))?;
    if lock.try_lock().is_err() {
        return Err(
            Error::denied(format!("{} is in use", home.display())).hint("stop the server and other skep commands")
        );
    }
    let folder = Scratch::create(&paths.scratch())?;
    let new = folder.new_file();
    create_private(&new)?;
    let version = make(&paths, &new)?;
    let swapped = rustix::fs::renameat_with(CWD, &new, CWD, paths.catalog(), RenameFlags::EXCHANGE).map_err(Into::into);
    swapped
        .and_then(|()| LocalDisk.sync(paths.home()))
        .map_err(|cause| Error::io("replace", &paths.catalog(), cause))?;
    Ok(version)
}

fn create_private(folder: &Path) -> Result<()> {
    fs::DirBuilder::new().mode(0o700).create(folder).map_err(|cause| Error::io("create", folder, cause))
}

impl Holder {
    pub(crate) fn add_failure(&self, failure: Failure) -> Result<()> {
        self.log.add_failure(&failure)
    }

    pub(crate) fn tidy(&self) -> Result<usize> {
        standby::check_may_write(&self.hasty().paths).inspect_err(|_| {
            let _writer = self.writer.lock();
            let _ = (retention::forget(self), crate::scratch::sweep(&self.paths.scratch()));
        })?;
        // Commits get their turn between the shares.
        let share = || {
            let _writer = self.writer.lock();
            commit::publish(self, Vec::new());
            retention::clean_up(self, 0)
        };
        while share() {}
        Ok(self.log.held(Some(Shelf::Purged), usize::MAX)?.len())
    }

    pub(crate) fn vacuum(&self, table: Option<TableId>, dry_run: bool) -> Result<Report> {
        let (oldest, now) = (retention::oldest_in_use(self)?, now());
        let _writer = self.writer.lock();
        let mut expired = Vec::new();
        for shelf in self.log.held(table.map(Shelf::Table), usize::MAX)?.chunk_by(|a, b| a.shelf == b.shelf) {
            let span = retention::span(self, shelf[0].shelf)?;
            let is_expired = |held: &&Held| held.time.saturating_add(span) <= now && held.version <= oldest;
            expired.extend(shelf.iter().filter(is_expired).cloned());
        }
        let report = audit::vacuumed(self, &expired)?;
        if !dry_run {
            standby::check_may_write(&self.paths)?;
            retention::erase_all(self, &expired)?;
            self.log.clear(&expired, None, None)?;
        }
        Ok(report)
    }

    pub(crate) fn back_up(&self, folder: PathBuf) -> Result<Version> {
        if folder.symlink_metadata().is_ok() {
            return Err(Error::already_exists(format!("{} already exists", folder.display())).hint("name a new folder"));
        }
        // A copy that was cut short must not pass for a backup.
        let partial = folder.with_added_extension(format!("{}.partial", uuid::Uuid::now_v7()));
        create_private(&partial)?;
        let copied = self.log.copy_to(&partial).and_then(|version| {
            let renamed = fs::rename(&partial, &folder)
                .and_then(|()| folder.parent().map_or(Ok(()), |parent| LocalDisk.sync(parent)));
            renamed.map(|()| version).map_err(|cause| Error::io("create", &folder, cause))
        });
        copied.inspect_err(|_| _ = fs::remove_dir_all(&partial))
    }

    pub(crate) fn verify(&self) -> Result<Vec<String>> {
        self.log.verify(Scratch::create(&self.paths.scratch())?.path())?;
        let (mut problems, mut last) = (Vec::new(), None);
        loop {
            // The disk shows the log only while nobody writes.
            let _writer = self.writer.lock();
            let view = self.log.at(self.log.head().version);
            let mut files = view.files_after(last.as_ref(), PAGE)?;
            let Some((directory, _)) = files.last().cloned() else { break };
            files.retain(|(other, _)| *other != directory);
            files.extend(view.files(&directory)?.into_iter().map(|file| (directory.clone(), file)));
            let (remote, local): (Vec<_>, Vec<_>) = files.iter().partition(|(directory, _)| directory.is_remote());
            for (directory, file) in local {
                problems.extend(self.problem(directory, file)?);
            }
            problems.extend(
                side_by_side(&remote, |(directory, file)| self.problem(directory, file))?.into_iter().flatten(),
            );
            last = Some(directory);
        }
        let _writer = self.writer.lock();
        let view = self.log.at(self.log.head().version);
        for held in self.log.held(None, usize::MAX)? {
            let is_wanted = matches!(view.file_state(held.file)?, Some(FileState::Displaced(_)))
                && held.time.saturating_add(retention::span(self, held.shelf)?) > now();
            let kept = || {
                store::place(&self.paths, &held.location, held.file)?
                    .map_or(Ok(None), |place| self.paths.file_status(&place))
            };
            if is_wanted && kept()?.is_none_or(|found| found.stamp.size != held.size) {
                problems.push(format!(
                    "{}, which version {} displaced, is not in the store",
                    held.location, held.version.0
                ));
            }
        }
        Ok(problems)
    }

    fn problem(&self, directory: &Location, file: &FileRecord) -> Result<Option<String>> {
        let location = directory.join(&file.name);
        Ok(match self.paths.file_status(&location) {
            Ok(Some(found)) if found.is(file.into()) => None,
            Ok(Some(_)) => Some(format!("{location} was changed from outside")),
            Err(error) if location.is_remote() => return Err(error),
            _ => Some(format!("{location} is missing")),
        })
    }
}
