//! Clean-up, in shares small enough for any command to take one: at each opening of the catalog, and after each commit.

use std::fs;
use std::io::ErrorKind;
use std::time::Duration;

use skep_metastore::{Due, Held, Shelf};
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::Origin;
use skep_schemas::{Error, Result, Table, Version};

use crate::holder::Holder;
use crate::pins::PIN;
use crate::{Change, Operation, commit, disk, now, remote, scratch, sent, store};

/// The table property that says how long its displaced files are kept.
pub(crate) const PROPERTY: &str = "skep.retention";

/// How long failed statements are remembered, in milliseconds.
const FAILURES_KEPT: i64 = 30 * 24 * 3600 * 1000;

/// The most files that one share erases or looks for.
const SHARE: usize = 256;

/// How often to look for files that others deleted.
const OBSERVATION: Duration = Duration::from_secs(3600);

/// How long a shelf waits after its files could not be erased, in milliseconds.
const POSTPONEMENT: i64 = 10 * 60 * 1000;

/// The notes of how far each task has come.
const SEARCHED: &str = "searched";
const OBSERVED: &str = "observed";

/// When the last observation was, and the directory after which the next goes on.
type Observed = (i64, Option<Location>);

/// The table's own retention, if it has one.
pub fn retention_of(table: &Table) -> Result<Option<Duration>> {
    const UNITS: [(&str, u64); 5] =
        [("seconds", 1), ("minutes", 60), ("hours", 3600), ("days", 86_400), ("weeks", 604_800)];
    if let Some(key) = table.properties.keys().find(|key| key.starts_with("skep.ret") && *key != PROPERTY) {
        return Err(Error::invalid(format!("there is no table property {key}")).suggest(key, [PROPERTY]));
    }
    let Some(given) = table.properties.get(PROPERTY) else { return Ok(None) };
    let text = given.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = UNITS.iter().find(|(name, _)| !unit.is_empty() && name.starts_with(unit.trim()));
    match (&*text, number.parse::<u64>(), unit) {
        ("0", ..) => Ok(Some(Duration::ZERO)),
        ("forever", ..) => Ok(Some(Duration::MAX)),
        (_, Ok(count), Some((_, seconds))) => Ok(Some(Duration::from_secs(count.saturating_mul(*seconds)))),
        _ => Err(Error::invalid(format!("{PROPERTY} cannot be '{given}'"))
            .hint("write '30 days', '12 hours', '0' or 'forever'")),
    }
}

/// How long the shelf's files are kept, in milliseconds. A dropped table keeps the retention that it had,
/// and of tables that share a root, the longest counts.
pub(crate) fn span(holder: &Holder, shelf: Shelf) -> Result<i64> {
    let own = match shelf {
        Shelf::Purged => Some(Duration::ZERO),
        Shelf::Loose => None,
        Shelf::Table(id) => {
            let view = holder.log.at(holder.log.head().version);
            let mut tables = Vec::from_iter(view.last_table(id)?.map(|(table, _)| table));
            if let Some(root) = tables.first().and_then(|table| table.location.clone()) {
                for (_, other) in view.roots_at(&holder.paths.canonical(&root)?)? {
                    // A later table of the name has the place too, but never had these files.
                    let other = view.table_by_id(other)?.filter(|other| other.name != tables[0].name);
                    tables.extend(other);
                }
            }
            let spans = tables.iter().map(|table| Ok(retention_of(table)?.unwrap_or(holder.options.retention)));
            spans.collect::<Result<Vec<_>>>()?.into_iter().max()
        }
    };
    Ok(own.unwrap_or(holder.options.retention).as_millis().try_into().unwrap_or(i64::MAX))
}

/// What fails here is tried again with the next share, and is no reason to fail a statement. A share grows
/// by the number of files just `written`, so that erasing keeps up with writing. Says whether it was used up.
pub(crate) fn clean_up(holder: &Holder, written: usize) -> bool {
    let holder = &holder.hasty();
    let is_used_up = expire(holder, SHARE + written).unwrap_or(false);
    let _ = remove_orphans(holder);
    let _ = sent::sweep_if_marked(&holder.paths);
    let _ = notice_deletions(holder);
    let _ = forget(holder);
    is_used_up
}

/// Whether there is a share to take, which needs the catalog open to write.
pub(crate) fn is_due(holder: &Holder) -> Result<bool> {
    scratch::sweep(&holder.paths.scratch())?;
    let observed: Option<Observed> = holder.log.note(OBSERVED)?;
    Ok(!holder.log.due(now(), 1)?.is_empty()
        || holder.log.needs_scrubbing()?
        || !sent::marks(&holder.paths).is_empty()
        || observed.is_none_or(|(time, _)| is_time_to_observe(holder, time)))
}

/// No snapshot reads what this version or an earlier one displaced.
pub(crate) fn oldest_in_use(holder: &Holder) -> Result<Version> {
    let head = holder.log.head();
    let folders = scratch::sweep(&holder.paths.scratch())?;
    let pins = folders.iter().filter_map(|folder| fs::metadata(folder.join(PIN)).ok()).map(|pin| Version(pin.len()));
    Ok(pins.chain(head.unpublished.iter().map(|version| Version(version.0 - 1))).min().unwrap_or(head.version))
}

fn expire(holder: &Holder, mut share: usize) -> Result<bool> {
    let (oldest, now) = (oldest_in_use(holder)?, now());
    for due in holder.log.due(now, SHARE)? {
        let span = span(holder, due.shelf)?;
        let end = |held: &Held| if span == 0 { 0 } else { held.time.saturating_add(span) };
        let is_expired = |held: &Held| end(held) <= now && held.version <= oldest;
        // Most looks find nothing to erase, and need only the first file.
        let mut files = holder.log.held(Some(due.shelf), 1)?;
        if files.iter().any(is_expired) {
            files = holder.log.held(Some(due.shelf), share + 1)?;
        }
        let (expired, rest) = files.split_at(files.iter().take(share).take_while(|held| is_expired(held)).count());
        let next = rest.first().map(|held| Due { time: end(held), shelf: due.shelf });
        if !expired.is_empty() || next != Some(due) {
            if let Err(error) = erase_all(holder, expired) {
                // A file system that is out of reach must neither hold up the other shelves nor slow each command.
                expired.iter().find(|held| held.location.is_remote()).ok_or(error)?;
                holder.log.clear(&[], Some(due), Some(Due { time: now + POSTPONEMENT, ..due }))?;
                continue;
            }
            holder.log.clear(expired, Some(due), next)?;
        }
        share -= expired.len();
        if share == 0 {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Syncs too, since nothing would erase a file that a power cut brought back after its row had gone.
pub(crate) fn erase_all(holder: &Holder, files: &[Held]) -> Result<()> {
    let (remote, files): (Vec<_>, Vec<_>) = files.iter().partition(|held| held.location.is_remote());
    files.iter().try_for_each(|held| erase(holder, held.file))?;
    let shards = files.iter().map(|held| holder.paths.store().join(store::shard(held.file)));
    disk::sync_all(&*holder.options.disk, shards.filter(|shard| shard.is_dir()).collect())?;
    let places = remote.iter().filter_map(|held| remote::kept(&holder.paths, &held.location, held.file).transpose());
    remote::remove_all(&holder.paths, &places.collect::<Result<Vec<_>>>()?)
}

/// What concerns this home alone, so that a standby does it too.
pub(crate) fn forget(holder: &Holder) -> Result<()> {
    holder.log.forget_failures(&holder.log.failures(now() - FAILURES_KEPT, SHARE)?, false)?;
    if holder.log.needs_scrubbing()? { holder.log.scrub() } else { Ok(()) }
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
    let first = holder.log.at(Version(1)).time()?;
    let files = names(&store.join(&shard)).into_iter().filter(|name| !shard.is_empty() && *name > last);
    let share: Vec<_> = files.take(SHARE).collect();
    for id in share.iter().filter_map(|name| name.parse().ok()).map(FileId) {
        // What is older than the log belongs to a catalog that was lost, and may yet be restored.
        let made = id.0.get_timestamp().map(|time| time.to_unix().0 as i64);
        if first.is_some_and(|first| made >= Some(first / 1000)) && view.file_state(id)?.is_none() {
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
    let _ = holder.remove_abandoned();

    // A remote file has no such link, and no path here.
    let is_deleted = |(directory, file): &(Location, skep_schemas::events::FileRecord)| {
        holder.paths.path(&directory.join(&file.name)).is_ok_and(|path| path.try_exists().is_ok_and(|exists| !exists))
    };
    let mut directories: Vec<_> = files.into_iter().filter(is_deleted).map(|(directory, _)| directory).collect();
    directories.dedup();
    let mut change = Change::at(version, Origin::new("skep"));
    change.push(Operation::Adopt(directories));
    commit::group(holder, &[&change]).into_iter().try_for_each(|outcome| outcome.map(drop))
}
