//! Clean-up, in shares small enough for any command to take one: at each opening of the catalog, and after each commit.

use std::fs;
use std::io::ErrorKind;
use std::time::Duration;

use skep_metastore::Retired;
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::Origin;
use skep_schemas::{Error, Result, Version};

use crate::holder::Holder;
use crate::{Change, Operation, commit, now, scratch, store};

/// The file, in a snapshot's scratch folder, whose length is the snapshot's version.
pub(crate) const PIN: &str = "pin";

/// The most files that one share erases or looks for.
const SHARE: usize = 256;

/// How often to look for files that others deleted.
const OBSERVATION: Duration = Duration::from_secs(3600);

/// The notes of how far each task has come.
const EXPIRED: &str = "expired";
const SEARCHED: &str = "searched";
const OBSERVED: &str = "observed";

/// When the last observation was, and the directory after which the next goes on.
type Observed = (i64, Option<Location>);

/// What fails here is tried again with the next share, and is no reason to fail a statement. A share grows
/// by the number of files just `written`, so that erasing keeps up with writing.
pub(crate) fn clean_up(holder: &Holder, written: usize) {
    let _ = expire(holder, SHARE + written);
    let _ = remove_orphans(holder);
    let _ = notice_deletions(holder);
}

/// Whether there is a share to take, which needs the catalog open to write.
pub(crate) fn is_due(holder: &Holder) -> Result<bool> {
    let observed: Option<Observed> = holder.log.note(OBSERVED)?;
    Ok(!expired(holder, 1)?.is_empty() || observed.is_none_or(|(time, _)| is_time_to_observe(holder, time)))
}

/// The next files whose retention has ended and that no snapshot can read.
fn expired(holder: &Holder, limit: usize) -> Result<Vec<Retired>> {
    let head = holder.log.head();
    let folders = scratch::sweep(&holder.paths.scratch())?;
    let pins = folders.iter().filter_map(|folder| fs::metadata(folder.join(PIN)).ok()).map(|pin| Version(pin.len()));
    let oldest =
        pins.chain(head.unpublished.iter().map(|version| Version(version.0 - 1))).min().unwrap_or(head.version);
    let deadline = now().saturating_sub_unsigned(holder.options.retention.as_millis() as u64);
    let next = holder.log.at(head.version).retired_after(holder.log.note(EXPIRED)?.as_ref(), limit)?;
    Ok(next.into_iter().take_while(|retired| retired.time <= deadline && retired.version <= oldest).collect())
}

fn expire(holder: &Holder, limit: usize) -> Result<()> {
    if expired(holder, 1)?.is_empty() {
        return Ok(());
    }
    let (share, view) = (expired(holder, limit)?, holder.log.at(holder.log.head().version));
    for retired in &share {
        // An undo may have brought it back.
        if view.file_state(retired.file)? == Some(Some(retired.version)) {
            erase(holder, retired.file)?;
        }
    }
    share.last().map_or(Ok(()), |last| holder.log.set_note(EXPIRED, last))
}

fn is_time_to_observe(holder: &Holder, last: i64) -> bool {
    now().abs_diff(last) >= OBSERVATION.min(holder.options.retention).as_millis() as u64
}

fn erase(holder: &Holder, file: FileId) -> Result<()> {
    let (disk, path) = (&holder.options.disk, store::path(&holder.paths, file));
    match disk.remove_file(&path) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::io("remove", &path, cause)),
        _ => Ok(()),
    }
}

/// A commit that failed or crashed leaves files in the store that the log never names. Each shard is searched for
/// them once, when new ids have moved on to the next.
fn remove_orphans(holder: &Holder) -> Result<()> {
    let (store, current) = (holder.paths.store(), store::shard(FileId::generate()));
    let (shard, last): (String, String) = holder.log.note(SEARCHED)?.unwrap_or_default();
    if shard >= current {
        return Ok(());
    }
    let names = |folder: &std::path::Path| -> Vec<String> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    };
    let view = holder.log.at(holder.log.head().version);
    let files = names(&store.join(&shard)).into_iter().filter(|name| !shard.is_empty() && *name > last);
    let share: Vec<_> = files.take(SHARE).collect();
    for id in share.iter().filter_map(|name| name.parse().ok()).map(FileId) {
        if view.file_state(id)?.is_none() {
            erase(holder, id)?;
        }
    }
    let next = || {
        (names(&store).into_iter().find(|name| *name > shard).unwrap_or(current.clone()).min(current), String::new())
    };
    holder.log.set_note(SEARCHED, &share.last().map_or_else(next, |last| (shard.clone(), last.clone())))
}

/// The store's link would keep a file that someone deleted for ever, were its directory never written again.
fn notice_deletions(holder: &Holder) -> Result<()> {
    let Some((time, last)): Option<Observed> = holder.log.note(OBSERVED)? else {
        return holder.log.set_note(OBSERVED, &(now(), None::<Location>));
    };
    if !is_time_to_observe(holder, time) {
        return Ok(());
    }
    let version = holder.log.head().version;
    let files = holder.log.at(version).files_after(last.as_ref(), SHARE)?;
    let next = files.get(SHARE - 1).map(|(directory, _)| directory);
    holder.log.set_note(OBSERVED, &(now(), next))?;

    let is_deleted = |(directory, file): &(Location, skep_schemas::events::FileRecord)| {
        holder.paths.path(&directory.join(&file.name)).is_ok_and(|path| path.try_exists().is_ok_and(|exists| !exists))
    };
    let mut directories: Vec<_> = files.into_iter().filter(is_deleted).map(|(directory, _)| directory).collect();
    directories.dedup();
    let mut change = Change::at(version, Origin::new("skep"));
    change.push(Operation::Adopt(directories));
    commit::group(holder, &[&change]).into_iter().try_for_each(|outcome| outcome.map(drop))
}
