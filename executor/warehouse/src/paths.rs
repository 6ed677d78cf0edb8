//! The home's layout, and the way from a path in a statement to a [`Location`] to a place on the disk.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use skep_schemas::catalog::Location;
use skep_schemas::settings::DEFAULT_FS;
use skep_schemas::{Error, Result, Settings};

use crate::disk::{self, Disk};

const DFS: &str = "dfs:";
const FILE: &str = "file:";

/// The most paths into which the braces of a pattern may expand.
const MOST_CHOICES: usize = 10_000;

#[derive(Debug, Clone)]
pub struct Paths {
    home: PathBuf,
    dfs: PathBuf,
    /// Where the catalog and the store are: the home, or a session's folder for temporary tables.
    state: PathBuf,
}

impl Paths {
    pub(crate) fn create(home: &Path, disk: &dyn Disk) -> Result<Self> {
        let home = real_path(&std::path::absolute(home).map_err(|cause| Error::io("find", home, cause))?);
        let paths = Self { dfs: home.join("dfs"), state: home.clone(), home };
        // The scratch folder comes last, so it shows that the rest is there.
        if !paths.scratch().is_dir() {
            let mut changed = Vec::new();
            disk::create_directories(disk, &paths.dfs, &mut changed)?;
            paths.create_state()?;
            changed.push(paths.home.clone());
            disk::sync_all(disk, changed)?;
        }
        // Someone may have linked `dfs` to a larger disk.
        Ok(Self { dfs: real_path(&paths.dfs), ..paths })
    }

    pub(crate) fn with_state_in(&self, folder: &Path) -> Result<Self> {
        let paths = Self { state: folder.to_owned(), ..self.clone() };
        paths.create_state()?;
        Ok(paths)
    }

    /// These hold every table's rows and the socket, so they are the owner's alone.
    pub(crate) fn create_state(&self) -> Result<()> {
        [self.catalog(), self.store(), self.run(), self.scratch()].iter().try_for_each(|folder| {
            let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
            created.map_err(|cause| Error::io("create", folder, cause))
        })
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    pub(crate) fn state(&self) -> &Path {
        &self.state
    }

    pub(crate) fn catalog(&self) -> PathBuf {
        self.state.join("catalog")
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.state.join("store")
    }

    pub(crate) fn run(&self) -> PathBuf {
        self.state.join("run")
    }

    pub(crate) fn scratch(&self) -> PathBuf {
        self.state.join("scratch")
    }

    /// The location of a `LOCAL` path, which is relative to `directory`.
    pub fn resolve_local(&self, text: &str, directory: &Path) -> Result<Location> {
        match split_scheme(text)? {
            (None | Some(FILE), path) => self.location(&directory.join(path)),
            _ => Err(Error::invalid(format!("'{text}' is not a local path")).hint("leave out LOCAL")),
        }
    }

    /// The location of any other path. One with no scheme is on `fs.defaultFS`, and relative to `/user/USER` there.
    pub fn resolve(&self, text: &str, settings: &Settings, user: &str, directory: &Path) -> Result<Location> {
        let (scheme, path) = split_scheme(text)?;
        let default = settings.get(&DEFAULT_FS);
        let scheme = match scheme {
            Some(scheme) => scheme,
            None => split_scheme(&default)?.0.unwrap_or(DFS),
        };
        if scheme == FILE {
            return self.resolve_local(text, directory);
        }
        Ok(Location(format!("{DFS}{}", text_of(&normal(&Path::new("/user").join(user).join(path)))?)))
    }

    /// As [`Paths::resolve`], for a path that is to be read. Refuses a bare one that was plainly meant to be local.
    pub fn resolve_source(&self, text: &str, settings: &Settings, user: &str, directory: &Path) -> Result<Location> {
        let location = self.resolve(text, settings, user, directory)?;
        let local = normal(&directory.join(text));
        let holds_files = || {
            let mut entries = walkdir::WalkDir::new(&local).into_iter().flatten();
            entries.any(|entry| !entry.file_type().is_dir())
        };
        if split_scheme(text)?.0.is_none() && !self.path(&location)?.exists() && holds_files() {
            let message = format!("{location} does not exist, but the local disk has files at {text}");
            let remedies = format!("write 'file://{}' to use them, or run dfs -mkdir -p {text} first", local.display());
            return Err(Error::not_found(message).hint(remedies));
        }
        Ok(location)
    }

    /// Where a location is on the disk.
    pub fn path(&self, location: &Location) -> Result<PathBuf> {
        match split_scheme(&location.0)? {
            (Some(DFS), path) => {
                Ok(self.dfs.components().chain(normal(Path::new(path)).components().skip(1)).collect())
            }
            (_, path) => Ok(PathBuf::from(path)),
        }
    }

    /// The location of an absolute path on the disk.
    pub fn location(&self, path: &Path) -> Result<Location> {
        let path = normal(path);
        Ok(Location(match path.strip_prefix(&self.dfs) {
            Ok(inner) => format!("{DFS}/{}", text_of(inner)?),
            Err(_) => format!("{FILE}{}", text_of(&path)?),
        }))
    }

    /// The one spelling of a directory, with symbolic links followed, under which the log keeps its files.
    pub fn canonical(&self, location: &Location) -> Result<Location> {
        self.location(&real_path(&self.path(location)?))
    }

    /// What a pattern with `*`, `?`, `[a-z]` and `{a,b}` names, in order. A path that exists stands for itself.
    pub fn matches(&self, pattern: &Location) -> Result<Vec<Location>> {
        if self.path(pattern)?.exists() {
            return Ok(vec![pattern.clone()]);
        }
        let (scheme, path) = split_scheme(&pattern.0)?;
        let root = if scheme == Some(DFS) { glob::Pattern::escape(text_of(&self.dfs)?) } else { String::new() };
        let (mut waiting, mut found) = (vec![path.to_owned()], BTreeSet::new());
        for _ in 0..MOST_CHOICES {
            let Some(path) = waiting.pop() else { return Ok(found.into_iter().collect()) };
            let innermost = path.split_once('}').and_then(|(start, rest)| Some((start.rsplit_once('{')?, rest)));
            if let Some(((start, choices), rest)) = innermost {
                waiting.extend(choices.split(',').map(|choice| format!("{start}{choice}{rest}")));
                continue;
            }
            // Hadoop negates with `^`, and its `**` crosses no slash.
            let mut path: Vec<char> = text_of(&normal(Path::new(&path)))?.replace("[^", "[!").chars().collect();
            path.dedup_by(|a, b| *a == '*' && *b == '*');
            let entries = glob::glob(&format!("{root}{}", String::from_iter(path)))
                .map_err(|cause| Error::invalid(format!("{pattern} is not a valid pattern: {}", cause.msg)))?;
            for entry in entries {
                let path = entry.map_err(|cause| Error::io("list", cause.path(), cause.error().kind().into()))?;
                found.insert(self.location(&path)?);
            }
        }
        Err(Error::limit(format!("{pattern} has more than {MOST_CHOICES} choices")))
    }

    /// Refuses a place among Skep's own files.
    pub fn check_not_internal(&self, location: &Location) -> Result<()> {
        let path = real_path(&self.path(location)?);
        let is_internal = |name: &&str| path.starts_with(self.home.join(name));
        let is_temporary_table = self.state != self.home && path.starts_with(self.state.join("tables"));
        let is_upload = path.parent().and_then(Path::parent) == Some(&self.home.join("requests"));
        if !is_temporary_table
            && !is_upload
            && ["catalog", "store", "run", "scratch", "requests", "token"].iter().any(is_internal)
        {
            return Err(Error::denied(format!("{location} is among Skep's own files")).hint("choose another path"));
        }
        Ok(())
    }

    pub(crate) fn dfs(&self) -> &Path {
        &self.dfs
    }
}

fn split_scheme(text: &str) -> Result<(Option<&'static str>, &str)> {
    if text.is_empty() || text.contains('\0') {
        return Err(Error::invalid(format!("{text:?} is not a path")));
    }
    let is_scheme =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    let Some((name, rest)) = text.split_once(':').filter(|(name, rest)| is_scheme(name) && rest.starts_with('/'))
    else {
        return Ok((None, text));
    };
    let scheme = match name.to_ascii_lowercase().as_str() {
        "file" => FILE,
        "dfs" => DFS,
        _ => {
            return Err(Error::unsupported(format!("cannot reach '{text}': Skep has no {name} file system"))
                .hint("use a path with no scheme, or file://"));
        }
    };
    let path = rest.strip_prefix("//").map_or(rest, |rest| rest.strip_prefix("localhost").unwrap_or(rest));
    if !path.starts_with('/') {
        return Err(Error::invalid(format!("'{text}' names a host")).hint(format!("write {scheme}///PATH")));
    }
    Ok((Some(scheme), path))
}

/// An absolute path without `.` and `..`, which cannot climb above the root.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::from("/");
    for component in path.components() {
        match component {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => drop(normal.pop()),
            _ => {}
        }
    }
    normal
}

/// Follows the links in as much of the path as exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    let real = path.ancestors().find_map(|ancestor| {
        Some(
            fs::canonicalize(ancestor)
                .ok()?
                .components()
                .chain(path.strip_prefix(ancestor).ok()?.components())
                .collect(),
        )
    });
    real.unwrap_or_else(|| path.to_owned())
}

pub(crate) fn text_of(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| Error::data(format!("the name {} is not UTF-8", path.display())).hint("rename it"))
}
