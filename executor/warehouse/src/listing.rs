//! What is in a file system, whoever put it there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use skep_filesystem::{Entries, Kind, Stamp, Status, side_by_side};
use skep_schemas::catalog::Location;
use skep_schemas::events::FileRecord;
use skep_schemas::{Error, Result};

use crate::Paths;
use crate::paths::{Place, REMOTE_STATE, text_of};
use crate::store::Kept;

/// A page of a deep listing takes about as long as this many small listings that are made side by side.
const DIRECTORIES_A_PAGE: usize = 16;

/// Whether readers of a table skip a file or directory of this name.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.']) || name.ends_with("._COPYING_")
}

/// Whether no name on the way from `root` to `location` is hidden.
pub(crate) fn is_visible(location: &Location, root: &Location) -> bool {
    !location.below(root).is_some_and(|path| path.split('/').any(is_hidden))
}

#[derive(Debug, Clone)]
pub(crate) struct Listed {
    pub name: String,
    pub stamp: Stamp,
    inode: (u64, u64),
}

impl Listed {
    pub(crate) fn new(name: String, stamp: Stamp) -> Self {
        Self { name, stamp, inode: (0, 0) }
    }

    /// Whether this is still the file of that name that the log knows.
    pub(crate) fn is(&self, record: &FileRecord, kept: Option<&Kept>) -> bool {
        self.stamp.is_copy_of(record.into())
            && kept.is_none_or(|kept| kept.device != self.inode.0 || kept.inode == self.inode.1)
    }
}

/// Gives the log's stamps to those of a directory's files that Skep copied on S3, and that got another ETag by that.
pub(crate) fn recognise<'a>(
    paths: &Paths,
    directory: &Location,
    files: &mut [Listed],
    records: impl IntoIterator<Item = &'a FileRecord>,
) -> Result<()> {
    let tagged = records.into_iter().filter(|record| record.tag.is_some());
    let known: HashMap<_, _> = tagged.map(|record| (&*record.name, Stamp::from(record))).collect();
    let doubts = files.iter_mut().filter_map(|file| Some((*known.get(&*file.name)?, file)));
    let doubts: Vec<_> =
        doubts.filter(|(known, file)| known.size == file.stamp.size && known.tag != file.stamp.tag).collect();
    let found = side_by_side(&doubts, |(_, file)| paths.file_status(&directory.join(&file.name)))?;
    for ((known, file), found) in doubts.into_iter().zip(found) {
        if found.is_some_and(|found| found.is(file.stamp) && found.is(known)) {
            file.stamp = known;
        }
    }
    Ok(())
}

/// One look at the file systems. It asks HDFS and S3 about each directory once, and about many at a time.
pub struct Lister<'a> {
    paths: &'a Paths,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    directories: HashMap<Location, Option<Entries>>,
    /// Below these, a directory that is not in the map does not exist.
    whole: HashSet<Location>,
}

impl Seen {
    fn recall(&self, location: &Location) -> Option<Option<&Entries>> {
        let is_covered = || location.ancestors().any(|it| self.whole.contains(&it));
        self.directories.get(location).map(Option::as_ref).or_else(|| is_covered().then_some(None))
    }

    fn add_deep(&mut self, root: &Location, all: Entries) {
        let mut directories = HashMap::<&str, Entries>::new();
        let directory = Status { kind: Kind::Directory, mode: 0o777, ..Status::default() };
        for (path, status) in &all {
            let ends = path.match_indices('/').map(|(end, _)| end).chain(status.is_dir().then_some(path.len()));
            directories.entry("").or_default();
            for inner in ends.map(|end| &path[..end]) {
                if directories.try_insert(inner, Vec::new()).is_ok() {
                    let (parent, name) = inner.rsplit_once('/').unwrap_or(("", inner));
                    directories.entry(parent).or_default().push((name.to_owned(), directory.clone()));
                }
            }
            if !status.is_dir() {
                let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
                directories.entry(parent).or_default().push((name.to_owned(), status.clone()));
            }
        }
        for (path, entries) in directories {
            self.directories.entry(root.join(path)).or_insert(Some(entries));
        }
        self.whole.insert(root.clone());
    }
}

impl<'a> Lister<'a> {
    pub fn new(paths: &'a Paths) -> Self {
        Self { paths, seen: Mutex::default() }
    }

    /// What a directory holds, in no order; nothing if it is missing.
    pub fn entries(&self, location: &Location) -> Result<Option<Entries>> {
        if !location.is_remote() {
            return local(&self.paths.path(location)?);
        }
        let recalled = self.seen.lock().recall(location).map(Option::<&Entries>::cloned);
        let mut entries = match recalled {
            Some(entries) => entries,
            None => {
                let entries = self.paths.on_remote("list", location, |remote, path| remote.list(path))?;
                self.seen.lock().directories.entry(location.clone()).or_insert(entries).clone()
            }
        };
        entries.iter_mut().for_each(|entries| entries.retain(|(name, _)| name != REMOTE_STATE));
        Ok(entries)
    }

    pub fn is_directory(&self, location: &Location) -> Result<bool> {
        match self.paths.place(location)? {
            Place::Local(path) => Ok(path.is_dir()),
            Place::Remote(..) => {
                let recalled = self.seen.lock().recall(location).map(|entries| entries.is_some());
                recalled.map_or_else(|| Ok(self.paths.status(location)?.is_some_and(|found| found.is_dir())), Ok)
            }
        }
    }

    /// Lists the remote ones of `roots`, and the directories below them, for the calls that follow. Hidden
    /// directories are entered only if asked. What fails is left for those calls to tell.
    pub fn look_ahead<'r>(&self, roots: impl IntoIterator<Item = &'r Location>, hidden: bool) {
        let mut level: Vec<_> = roots.into_iter().filter(|root| root.is_remote()).cloned().collect();
        let deep = |root: &Location, pages| {
            if self.seen.lock().recall(root).is_none()
                && let Some(all) = self.paths.on_remote("list", root, |remote, path| remote.list_deep(path, pages))?
            {
                self.seen.lock().add_deep(root, all);
            }
            Result::<_>::Ok(())
        };
        if level.len() >= DIRECTORIES_A_PAGE {
            let mut above = level[0].ancestors();
            let common = above.find(|above| level.iter().all(|root| root.below(above).is_some()));
            common.iter().for_each(|common| _ = deep(common, level.len() / DIRECTORIES_A_PAGE));
        }
        let unknown = |level: &[Location]| {
            let seen = self.seen.lock();
            Vec::from_iter(level.iter().filter(|location| seen.recall(location).is_none()).cloned())
        };
        while !level.is_empty() {
            if side_by_side(&unknown(&level), |root| deep(root, usize::MAX).and_then(|()| self.entries(root))).is_err()
            {
                return;
            }
            let below = level.iter().flat_map(|location| {
                let names = self.directory(location).unwrap_or_default().1;
                names.into_iter().filter(|name| hidden || !is_hidden(name)).map(|name| location.join(&name))
            });
            level = below.collect();
        }
    }

    /// A directory's files, hidden ones too, and the names of its subdirectories. A missing directory is empty, and
    /// links to directories are not followed.
    pub(crate) fn directory(&self, location: &Location) -> Result<(Vec<Listed>, Vec<String>)> {
        let (mut files, mut directories) = (Vec::new(), Vec::new());
        for (name, status) in self.entries(location)?.unwrap_or_default() {
            match status.kind {
                Kind::File => files.push(Listed { name, stamp: status.stamp, inode: status.inode }),
                Kind::Directory if !status.is_link => directories.push(name),
                _ => {}
            }
        }
        Ok((files, directories))
    }

    /// The files of `root` and of each directory below it; hidden directories are entered only if asked.
    pub(crate) fn tree(&self, root: &Location, hidden: bool) -> Result<BTreeMap<Location, Vec<Listed>>> {
        self.look_ahead([root], hidden);
        let (mut found, mut waiting) = (BTreeMap::new(), vec![root.clone()]);
        while let Some(location) = waiting.pop() {
            let (files, directories) = self.directory(&location)?;
            waiting
                .extend(directories.iter().filter(|name| hidden || !is_hidden(name)).map(|name| location.join(name)));
            found.insert(location, files);
        }
        Ok(found)
    }

    /// What a pattern with `*`, `?`, `[a-z]` and `{a,b}` names, in order. A path that exists stands for itself.
    pub fn matches(&self, pattern: &Location) -> Result<Vec<(Location, Status)>> {
        /// The most paths into which the braces may expand.
        const MOST_CHOICES: usize = 10_000;
        match self.paths.status(pattern) {
            Ok(Some(status)) => return Ok(vec![(pattern.clone(), status)]),
            Err(error) if !pattern.0.contains(['*', '?', '[', '{']) => return Err(error),
            _ => {}
        }
        let root = pattern.root();
        let (mut waiting, mut found) = (vec![pattern.below(&root).unwrap_or_default().to_owned()], BTreeMap::new());
        for _ in 0..MOST_CHOICES {
            let Some(path) = waiting.pop() else { return Ok(found.into_iter().collect()) };
            let innermost = path.split_once('}').and_then(|(start, rest)| Some((start.rsplit_once('{')?, rest)));
            if let Some(((start, choices), rest)) = innermost {
                waiting.extend(choices.split(',').map(|choice| format!("{start}{choice}{rest}")));
                continue;
            }
            let mut level = BTreeSet::from([root.clone()]);
            for part in text_of(&crate::paths::normal(Path::new(&path)))?.split('/').skip(1) {
                level = self.step(&Vec::from_iter(level), part).map_err(|error| match error.kind {
                    skep_schemas::ErrorKind::Io => error,
                    _ => Error { message: format!("{pattern}: {}", error.message), ..error },
                })?;
            }
            let level = Vec::from_iter(level);
            let statuses = root.each(&level, |location| self.status(location))?;
            for (location, status) in level.into_iter().zip(statuses) {
                found.extend(status.map(|status| Ok((self.paths.tidy(location)?, status))).transpose()?);
            }
        }
        Err(Error::limit(format!("{pattern} has more than {MOST_CHOICES} choices")))
    }

    /// What is in the way of a path is no match for it.
    fn status(&self, location: &Location) -> Result<Option<Status>> {
        let seen = self.seen.lock();
        if let Some(entries) = location.parent().and_then(|parent| seen.recall(&parent)) {
            return Ok(entries.into_iter().flatten().find(|(name, _)| name == location.name()).map(|it| it.1.clone()));
        }
        drop(seen);
        self.paths.status(location).or_else(|error| if location.is_remote() { Err(error) } else { Ok(None) })
    }

    /// What one part of a pattern names in each of `directories`.
    fn step(&self, directories: &[Location], part: &str) -> Result<BTreeSet<Location>> {
        let Some(first) = directories.first().filter(|_| part.contains(['*', '?', '['])) else {
            return Ok(directories.iter().map(|directory| directory.join(part)).collect());
        };
        // Hadoop negates with `^`, and its `**` crosses no slash.
        let mut part: Vec<char> = part.replace("[^", "[!").chars().collect();
        part.dedup_by(|a, b| *a == '*' && *b == '*');
        let pattern = glob::Pattern::new(&String::from_iter(part))
            .map_err(|cause| Error::invalid(format!("it is not a valid pattern: {}", cause.msg)))?;
        let found = first.each(directories, |directory| {
            let names =
                if self.status(directory)?.is_some_and(|it| it.is_dir()) { self.names(directory)? } else { Vec::new() };
            Ok(Vec::from_iter(names.iter().filter(|name| pattern.matches(name)).map(|name| directory.join(name))))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// A name that is not UTF-8 matches no pattern.
    fn names(&self, directory: &Location) -> Result<Vec<String>> {
        let Place::Local(path) = self.paths.place(directory)? else {
            return Ok(self.entries(directory)?.into_iter().flatten().map(|(name, _)| name).collect());
        };
        let entries = fs::read_dir(&path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = entries.map_err(|cause| Error::io("list", &path, cause))?;
        Ok(entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }
}

/// Work on files that are on one file system.
pub(crate) trait Each {
    /// Side by side where each call is a round trip, and otherwise in turn.
    fn each<T: Sync, R: Send>(&self, items: &[T], call: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>>;
}

impl Each for Location {
    fn each<T: Sync, R: Send>(&self, items: &[T], call: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
        if self.is_remote() { side_by_side(items, call) } else { items.iter().map(call).collect() }
    }
}

/// Follows a symbolic link, of which `metadata` is the link's own.
pub(crate) fn followed(
    metadata: io::Result<fs::Metadata>,
    path: impl FnOnce() -> std::path::PathBuf,
) -> io::Result<Option<Status>> {
    let unless_missing = |metadata: io::Result<fs::Metadata>| match metadata {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        metadata => metadata.map(|metadata| Some(Status::from(&metadata))),
    };
    match unless_missing(metadata)? {
        Some(link) if link.kind == Kind::Dangling => {
            Ok(Some(Status { is_link: true, ..unless_missing(fs::metadata(path()))?.unwrap_or(link) }))
        }
        status => Ok(status),
    }
}

fn local(path: &Path) -> Result<Option<Entries>> {
    let entries = match fs::read_dir(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        entries => entries.map_err(|cause| Error::io("list", path, cause))?,
    };
    let mut found = Vec::new();
    for entry in entries {
        let entry = entry.map_err(|cause| Error::io("list", path, cause))?;
        let name = text_of(Path::new(&entry.file_name()))
            .map_err(|error| error.hint(format!("rename it in {}", path.display())))?
            .to_owned();
        let status =
            followed(entry.metadata(), || entry.path()).map_err(|cause| Error::io("read", &entry.path(), cause))?;
        found.extend(status.map(|status| (name, status)));
    }
    Ok(Some(found))
}
