//! A snapshot's files: what is on the disk, laid over what the log says, and kept readable while the snapshot lives.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit};
use skep_filesystem::{RemoteFile, Source, Stamp};
use skep_schemas::access::Privilege;
use skep_schemas::catalog::{FileId, Location};
use skep_schemas::events::TableRead;
use skep_schemas::statistics::FileStatistics;
use skep_schemas::{Error, Partition, Result, Table};

use super::Snapshot;
use crate::holder::{LoggedDirectory, LoggedFile};
use crate::listing::{self, Each, Listed, Lister, is_visible};
use crate::{Scratch, store};

/// How often a directory is listed before giving up on one whose files keep being replaced.
const LISTINGS: usize = 20;

/// A file of a table.
#[derive(Debug, Clone)]
pub struct DataFile {
    /// Where to read it while the snapshot lives, whatever happens to the table. It says nothing of the format.
    pub path: Source,
    /// Its name in the table's directory, which tells its bucket and its codec.
    pub name: String,
    /// Its URI, for messages and `INPUT__FILE__NAME`.
    pub location: Location,
    pub size: u64,
    /// Nanoseconds since the epoch.
    pub modified: i64,
    pub tag: Option<u64>,
    pub statistics: Option<Arc<FileStatistics>>,
}

impl DataFile {
    fn new(path: Source, location: Location, stamp: Stamp, statistics: Option<FileStatistics>) -> Self {
        let (Stamp { size, modified, tag }, name) = (stamp, location.name().to_owned());
        Self { path, name, location, size, modified, tag, statistics: statistics.map(Arc::new) }
    }

    pub fn stamp(&self) -> Stamp {
        Stamp { size: self.size, modified: self.modified, tag: self.tag }
    }

    /// All its bytes.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let copied = self.path.copy_to(self.size, &mut bytes);
        copied.map(|()| bytes).map_err(|cause| Error::io("read", self.location.0.as_ref(), cause))
    }
}

impl Snapshot {
    /// The files of each of `partitions`, by name, those in subdirectories included.
    ///
    /// This also notes what the statement read, for the conflict rules; so call it even if no partition is left.
    pub fn files(&self, table: &Table, partitions: &[Partition]) -> Result<Vec<Vec<DataFile>>> {
        self.require_on(table, Privilege::Select)?;
        let owner = self.owner(table);
        let names = partitions.iter().map(|partition| partition.name.clone()).collect();
        owner.0.reads.add(TableRead {
            table: table.id,
            partitions: names,
            columns: Vec::new(),
            as_of: owner.earlier(),
            into: None,
        });
        let directories = partitions.iter().map(|partition| partition.directory(table)).collect::<Result<Vec<_>>>()?;
        let files = owner.files_in(&directories)?;
        self.check_links(table, &directories, files.iter().flatten().map(|file| &file.location)).map(|()| files)
    }

    /// The files in and below each of `directories`.
    pub fn files_in(&self, directories: &[Location]) -> Result<Vec<Vec<DataFile>>> {
        if self.0.is_glance {
            return Err(Error::internal("a glance cannot read files"));
        }
        let mut listed = self.0.listed.lock();
        for _ in 0..LISTINGS {
            let missing: Vec<_> = directories.iter().filter(|directory| !listed.contains_key(*directory)).collect();
            if missing.is_empty() {
                break;
            }
            let roots =
                missing.iter().map(|directory| self.paths().canonical(directory)).collect::<Result<Vec<_>>>()?;
            if self.0.at.past.is_some() {
                for (directory, files) in missing.into_iter().zip(self.0.catalog.past_files(self.at(), roots)?) {
                    listed.extend(self.hold_all(files)?.map(|files| (directory.clone(), files)));
                }
                continue;
            }
            // Listing comes first: the log then knows of every commit whose publishing the listing saw.
            let lister = Lister::new(self.paths());
            lister.look_ahead(&roots, false);
            let mut listings = roots.iter().map(|root| lister.tree(root, false)).collect::<Result<Vec<_>>>()?;
            let is_current = self.0.catalog.is_current(&roots)?;
            let mut logs = self.0.catalog.directories(self.at(), roots.clone())?;
            logs.iter_mut().flatten().for_each(|directory| directory.settled &= is_current);
            self.recognise(&mut listings, &logs)?;
            for (((directory, root), listing), log) in missing.into_iter().zip(&roots).zip(listings).zip(logs) {
                if let Some(files) = self.overlay(root, listing, log)? {
                    listed.insert(directory.clone(), files);
                }
            }
        }
        let changing = |directory| Error::conflict(format!("the files in {directory} changed while they were listed"));
        directories.iter().map(|directory| listed.get(directory).cloned().ok_or_else(|| changing(directory))).collect()
    }

    fn recognise(&self, listings: &mut [BTreeMap<Location, Vec<Listed>>], logs: &[Vec<LoggedDirectory>]) -> Result<()> {
        let mut pairs = Vec::new();
        for (listing, log) in listings.iter_mut().zip(logs) {
            let is_tagged = |it: &&LoggedDirectory| it.settled && it.files.iter().any(|file| file.record.tag.is_some());
            let tagged: HashMap<_, _> = log.iter().filter(is_tagged).map(|it| (&it.location, it)).collect();
            pairs.extend(
                listing.iter_mut().filter_map(|(location, files)| Some((*tagged.get(location)?, Mutex::new(files)))),
            );
        }
        let Some((first, _)) = pairs.first() else { return Ok(()) };
        let recognise = |(log, files): &(&LoggedDirectory, Mutex<&mut Vec<Listed>>)| {
            listing::recognise(
                self.paths(),
                &log.location,
                &mut files.lock(),
                log.files.iter().map(|file| &file.record),
            )
        };
        first.location.each(&pairs, recognise).map(drop)
    }

    /// The file that a statement found at a location, outside any table. A local one is read where it is.
    pub fn loose_file(&self, location: Location, stamp: Stamp) -> Result<DataFile> {
        let path = match location.is_remote() {
            true => self.remote(self.paths().canonical(&location)?, stamp, None),
            false => Source::Local(self.paths().path(&location)?),
        };
        Ok(DataFile::new(path, location, stamp, None))
    }

    /// The same, for one that has not been looked for yet.
    pub fn file_at(&self, location: &Location) -> Result<DataFile> {
        self.require(crate::Need::OnPath(location.clone(), crate::Reach::Read))?;
        let cause = match self.paths().file_status(location)? {
            Some(status) if status.is_file() => return self.loose_file(location.clone(), status.stamp),
            Some(_) => std::io::Error::other("it is not a regular file"),
            None => std::io::Error::new(std::io::ErrorKind::NotFound, "there is no such file"),
        };
        Err(Error::io("read", location.0.as_ref(), cause))
    }

    fn remote(&self, location: Location, stamp: Stamp, id: Option<FileId>) -> Source {
        let (home, version) = (self.paths().state().to_owned(), self.version());
        Source::Remote(Arc::new(RemoteFile { home, version, location, stamp, id }))
    }

    /// Lays what is on the disk over what the log says. Gives nothing if a file went away meanwhile.
    fn overlay(
        &self,
        root: &Location,
        mut listing: BTreeMap<Location, Vec<Listed>>,
        log: Vec<LoggedDirectory>,
    ) -> Result<Option<Vec<DataFile>>> {
        let mut wanted = Vec::new();
        for LoggedDirectory { location, settled, files } in log {
            let on_disk = listing.entry(location.clone()).or_default();
            let mut unknown: HashMap<_, _> = on_disk.drain(..).map(|file| (file.name.clone(), file)).collect();
            for LoggedFile { record, statistics, source } in files {
                let kept = store::find(self.paths(), &location, &record);
                if !settled || unknown.get(&record.name).is_some_and(|file| file.is(&record, kept.as_ref())) {
                    unknown.remove(&record.name);
                    let stamp = Stamp::from(&record);
                    let kept = match (kept, source) {
                        (None, Some(source)) => match self.hold(&source, stamp)? {
                            None => return Ok(None),
                            held => held,
                        },
                        (None, None) if location.is_remote() => {
                            Some(self.remote(location.join(&record.name), stamp, Some(record.id)))
                        }
                        (kept, _) => kept.map(|kept| Source::Local(kept.path)),
                    };
                    wanted.push((location.join(&record.name), stamp, kept, statistics.0));
                }
            }
            if settled {
                on_disk.extend(unknown.into_values());
            }
        }
        for (directory, files) in listing {
            wanted.extend(files.into_iter().map(|file| (directory.join(&file.name), file.stamp, None, None)));
        }
        wanted.retain(|(location, ..)| is_visible(location, root));
        wanted.sort_by(|a, b| a.0.cmp(&b.0));

        let mut files = Vec::with_capacity(wanted.len());
        for (location, stamp, kept, statistics) in wanted {
            let path = match kept {
                Some(path) => path,
                None if location.is_remote() => self.remote(location.clone(), stamp, None),
                None => match self.hold(&Source::Local(self.paths().path(&location)?), stamp)? {
                    Some(path) => path,
                    None => return Ok(None),
                },
            };
            files.push(DataFile::new(path, location, stamp, statistics));
        }
        Ok(Some(files))
    }

    /// No pin keeps the files of the past from expiring, but a link does. Gives nothing if one went away meanwhile.
    fn hold_all(&self, files: Vec<(Location, LoggedFile)>) -> Result<Option<Vec<DataFile>>> {
        // A remote file has no links, so those get a pin after all.
        if files.iter().any(|(location, _)| location.is_remote()) {
            let (pin, _) = self.0.catalog.pins.pin(self.paths(), || Ok(self.0.at.head.clone()))?;
            *self.0.pin.lock() = Some(pin);
        }
        let held = |(location, LoggedFile { record, statistics, source }): (_, LoggedFile)| {
            let path = source.map_or(Ok(None), |source| self.hold(&source, Stamp::from(&record)))?;
            Ok(path.map(|path| DataFile::new(path, location, Stamp::from(&record), statistics.0)))
        };
        files.into_iter().map(held).collect()
    }

    /// A lasting path to a file that is not in the store, if it is still the one that was listed.
    fn hold(&self, source: &Source, stamp: Stamp) -> Result<Option<Source>> {
        let Source::Local(path) = source else { return Ok(Some(source.clone())) };
        let mut held = match &mut *self.0.folder.lock() {
            Some(folder) => folder.new_file(),
            none => none.insert(Scratch::create(&self.paths().scratch())?).new_file(),
        };
        let file = match File::open(path) {
            Ok(file) => file,
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(Error::io("read", path, cause)),
        };
        if crate::disk::link(path, &held).is_err() {
            // It is on another file system, or another user's. A table can have more files than the usual limit.
            let most = rustix::process::getrlimit(Resource::Nofile).maximum;
            let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
            held = PathBuf::from(format!("/dev/fd/{}", file.as_raw_fd()));
            self.0.open_files.lock().push(file);
        }
        let now = Stamp::from(&fs::metadata(&held).map_err(|cause| Error::io("read", path, cause))?);
        Ok(now.is_copy_of(stamp).then_some(Source::Local(held)))
    }
}
