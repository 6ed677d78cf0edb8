//! Earlier versions. Their files are those that the log has, and where that may not be the whole truth, reading fails.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use skep_filesystem::RemoteFile;
use skep_metastore::{FileState, Head, View};
use skep_schemas::catalog::{Location, TableId};
use skep_schemas::events::FileRecord;
use skep_schemas::{Database, Error, Result, Table, TableName, Version};

use crate::holder::{At, Holder, LoggedFile};
use crate::listing::{self, Each, Listed, is_visible};
use crate::{Lister, Source, Stamp, store};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Moment {
    /// That of its commit.
    Version(Version),
    /// Milliseconds since the epoch.
    Time(i64),
}

/// Why a file in this state is nowhere.
pub(crate) fn lost(location: &Location, state: Option<FileState>) -> Error {
    match state {
        Some(FileState::Displaced(version)) => {
            Error::data(format!("{location}, which version {} displaced, has expired", version.0))
                .hint("the table property skep.retention says how long such files are kept")
        }
        _ => Error::data(format!("{location} was changed or deleted from outside Skep")),
    }
}

impl Holder {
    /// The moment's version and time.
    pub(crate) fn moment(&self, latest: Version, moment: Moment) -> Result<(Version, i64)> {
        match moment {
            Moment::Time(time) => Ok((self.log.at(latest).version_at(time)?, time)),
            Moment::Version(version) if version <= latest => Ok((version, self.log.at(version).time()?.unwrap_or(0))),
            Moment::Version(version) => Err(Error::not_found(format!("there is no version {}", version.0))
                .hint(format!("the latest is {}", latest.0))),
        }
    }

    pub(crate) fn table_by_id(&self, at: At, id: TableId) -> Result<Option<Table>> {
        self.view(&at).table_by_id(id)
    }

    /// The last table that was dropped under this name, and the version that did it.
    pub(crate) fn dropped_table(&self, at: At, name: TableName) -> Result<Option<(Table, Version)>> {
        let view = self.view(&at);
        for id in view.bearers(&name)? {
            match view.last_table(id)? {
                Some((table, Some(dropped))) if table.name == name => return Ok(Some((table, dropped))),
                // The transaction itself dropped it, and an older table of the name is not what is meant.
                Some(_)
                    if view.table_by_id(id)?.is_none() && self.log.at(at.head.version).table_by_id(id)?.is_some() =>
                {
                    break;
                }
                _ => {}
            }
        }
        Ok(None)
    }

    pub(crate) fn dropped_database(&self, at: At, name: String) -> Result<Option<(Database, Version)>> {
        Ok(self.view(&at).last_database(&name)?.and_then(|(database, dropped)| Some((database, dropped?))))
    }

    pub(crate) fn past_files(&self, at: At, roots: Vec<Location>) -> Result<Vec<Vec<(Location, LoggedFile)>>> {
        let (then, now, lister) = (self.view(&at), self.log.at(Version(u64::MAX)), Lister::new(&self.paths));
        let (head, mut all) = (self.log.head(), Vec::new());
        lister.look_ahead(&roots, false);
        for root in &roots {
            self.check_recorded(&lister, &head, root, at.head.version, at.past.unwrap_or_default())?;
            let mut files = then.files_below(root)?;
            files.retain(|(directory, record)| is_visible(&directory.join(&record.name), root));
            files.sort_by_cached_key(|(directory, record)| directory.join(&record.name));
            all.push(files);
        }
        let Some(first) = roots.first() else { return Ok(Vec::new()) };
        let found = first.each(&Vec::from_iter(all.iter().flatten()), |(directory, record)| {
            let source = Some(self.locate(&now, at.head.version, directory, record)?);
            Ok((directory.join(&record.name), LoggedFile { source, ..LoggedFile::new(&then, record.clone())? }))
        })?;
        let mut found = found.into_iter();
        Ok(all.iter().map(|files| found.by_ref().take(files.len()).collect()).collect())
    }

    /// Where a file that was in `directory` at `version` can be read, or why it cannot.
    pub(crate) fn locate(
        &self,
        now: &View<'_>,
        version: Version,
        directory: &Location,
        file: &FileRecord,
    ) -> Result<Source> {
        let (source, id) = (self.trace(now, version, directory, file)?, file.id);
        let (Source::Remote(file), None::<Source>) = (&source, now.source(id)?) else { return Ok(source) };
        // A reader tries the location first.
        let location = self.find(file)?;
        let is_kept =
            self.paths.check_not_internal(&location).is_err() && now.file_state(id)? != Some(FileState::InUse);
        Ok(if is_kept { Source::Remote(Arc::new(RemoteFile { location, ..(**file).clone() })) } else { source })
    }

    /// The same, but a remote file is not looked for yet.
    pub(crate) fn trace(
        &self,
        now: &View<'_>,
        version: Version,
        directory: &Location,
        file: &FileRecord,
    ) -> Result<Source> {
        let (location, state, stamp) = (directory.join(&file.name), now.file_state(file.id)?, Stamp::from(file));
        if state == Some(FileState::Purged) {
            return Err(Error::data(format!("{location} was purged")));
        }
        let supposed = now.source(file.id)?;
        if location.is_remote() {
            let (home, id) = (self.paths.state().to_owned(), Some(file.id));
            return Ok(
                supposed.unwrap_or_else(|| Source::Remote(Arc::new(RemoteFile { home, version, location, stamp, id })))
            );
        }
        let kept = store::path(&self.paths, file.id);
        let in_place = (state == Some(FileState::InUse)).then(|| self.paths.path(&location)).transpose()?;
        let is_it = |place: &Source| matches!(place, Source::Local(path) if fs::metadata(path).is_ok_and(|found| Stamp::from(&found).is_copy_of(stamp)));
        let places = [Some(Source::Local(kept.clone())), supposed, in_place.map(Source::Local)];
        places.into_iter().flatten().find(is_it).ok_or_else(|| lost(&location, state.filter(|_| !kept.exists())))
    }

    /// Fails if a file that the log did not know at `version` turned up later, and is old enough to have been there.
    /// `head` is from before `lister` saw anything.
    pub(crate) fn check_recorded(
        &self,
        lister: &Lister<'_>,
        head: &Head,
        root: &Location,
        version: Version,
        moment: i64,
    ) -> Result<()> {
        // Listing comes first: the log then knows of every commit whose publishing the listing saw.
        let (listing, unpublished) = (lister.tree(root, false)?, &head.unpublished);
        let stamps = |files: Vec<FileRecord>| {
            files.into_iter().map(|file| Listed::new(file.name.clone(), Stamp::from(&file))).collect()
        };
        let mut next: BTreeMap<Location, (Version, Vec<_>)> = BTreeMap::new();
        for (directory, files) in listing {
            next.insert(directory, (Version(u64::MAX), files));
        }
        next.extend(
            self.log
                .next_adoptions(root, version)?
                .into_iter()
                .map(|(directory, (at, found))| (directory, (at, stamps(found)))),
        );

        let then = self.log.at(version);
        for (directory, (seen, mut files)) in next {
            if self.log.first_change_after(&directory, version)?.is_some_and(|change| change < seen) {
                continue;
            }
            let last = then.last_change(&directory)?;
            if last.is_some_and(|last| unpublished.contains(&last))
                || last == Some(version) && then.time()? == Some(moment)
            {
                continue;
            }
            let known: BTreeMap<_, _> =
                then.files(&directory)?.into_iter().map(|file| (file.name.clone(), file)).collect();
            listing::recognise(&self.paths, &directory, &mut files, known.values())?;
            for Listed { stamp, name, .. } in files {
                let (location, is_known) =
                    (directory.join(&name), known.get(&name).is_some_and(|file| stamp.is_copy_of(file.into())));
                if !is_known && stamp.modified / 1_000_000 <= moment && is_visible(&location, root) {
                    let message = format!(
                        "{location} was put there from outside Skep, and may or may not belong to version {}",
                        version.0
                    );
                    return Err(Error::data(message)
                        .hint("MSCK REPAIR TABLE records such files, for the versions that follow it"));
                }
            }
        }
        Ok(())
    }
}
