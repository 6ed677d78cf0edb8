//! The home's layout, and the way from a path in a statement to a [`Location`] to a place in a file system.

use std::borrow::Cow;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::RwLock;
use skep_filesystem::{Config, Kind, Remote, Status};
use skep_schemas::catalog::Location;
use skep_schemas::settings::DEFAULT_FS;
use skep_schemas::{Error, Result, Settings};

use crate::disk::{self, Disk};
use crate::standby::ROLE;

const DFS: &str = "dfs:";
const FILE: &str = "file:";

/// The name of the directory in which Skep has its own files on HDFS or S3.
pub(crate) const REMOTE_STATE: &str = ".skep";

pub(crate) enum Place {
    Local(PathBuf),
    Remote(Arc<dyn Remote>, String),
}

#[derive(Debug, Clone)]
pub struct Paths {
    home: PathBuf,
    dfs: PathBuf,
    /// Where the catalog and the store are: the home, or a session's folder for temporary tables.
    state: PathBuf,
    config: Arc<RwLock<Config>>,
}

impl Paths {
    pub(crate) fn create(home: &Path, disk: &dyn Disk) -> Result<Self> {
        let home = real_path(&std::path::absolute(home).map_err(|cause| Error::io("find", home, cause))?);
        let paths = Self { dfs: home.join("dfs"), state: home.clone(), home, config: Arc::default() };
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

    /// The same home, from which HDFS and S3 are reached in another way.
    pub(crate) fn with_config(&self, config: Config) -> Self {
        Self { config: Arc::new(config.into()), ..self.clone() }
    }

    pub fn config(&self) -> Config {
        self.config.read().clone()
    }

    /// Changes how this whole process reaches HDFS and S3, so it is for the process's owner alone.
    pub fn configure(&self, config: Config) {
        *self.config.write() = config;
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

    /// Where a server keeps its requests and their rows.
    pub fn requests(&self) -> PathBuf {
        self.home.join("requests")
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
            (scheme, path) if scheme.as_ref().is_none_or(|scheme| scheme == FILE) => {
                self.location(&directory.join(path))
            }
            _ => Err(Error::invalid(format!("'{text}' is not a local path")).hint("leave out LOCAL")),
        }
    }

    /// The location of any other path. One with no scheme is on `fs.defaultFS`, and relative to `/user/USER` there.
    pub fn resolve(&self, text: &str, settings: &Settings, user: &str, directory: &Path) -> Result<Location> {
        let (scheme, path) = split_scheme(text)?;
        let default = settings.get(&DEFAULT_FS);
        let mut scheme = match scheme {
            Some(scheme) => scheme,
            None => split_scheme(&default)?.0.unwrap_or(DFS.into()),
        };
        // `hdfs:///data` is on the default NameNode.
        if scheme.ends_with("//") {
            let named =
                split_scheme(&default)?.0.filter(|named| named.len() > scheme.len() && named.starts_with(&*scheme));
            scheme = named.ok_or_else(|| {
                Error::invalid(format!("'{text}' names no NameNode or bucket"))
                    .hint(format!("write {scheme}NAME/PATH, or set fs.defaultFS"))
            })?;
        }
        if scheme == FILE {
            return self.resolve_local(text, directory);
        }
        Ok(Location(format!("{scheme}{}", text_of(&normal(&Path::new("/user").join(user).join(path)))?)))
    }

    /// As [`Paths::resolve`], for a path that is to be read. Refuses a bare one that was plainly meant to be local.
    pub fn resolve_source(&self, text: &str, settings: &Settings, user: &str, directory: &Path) -> Result<Location> {
        let location = self.resolve(text, settings, user, directory)?;
        let local = normal(&directory.join(text));
        let holds_files = || {
            let mut entries = walkdir::WalkDir::new(&local).into_iter().flatten();
            entries.any(|entry| !entry.file_type().is_dir())
        };
        if split_scheme(text)?.0.is_none() && self.status(&location).is_ok_and(|found| found.is_none()) && holds_files()
        {
            let message = format!("{location} does not exist, but the local disk has files at {text}");
            let remedies = format!("write 'file://{}' to use them, or run dfs -mkdir -p {text} first", local.display());
            return Err(Error::not_found(message).hint(remedies));
        }
        Ok(location)
    }

    /// Where a location that is not remote is on the disk.
    pub fn path(&self, location: &Location) -> Result<PathBuf> {
        match split_scheme(&location.0)? {
            _ if location.is_remote() => Err(Error::unsupported(format!("{location} is not on this machine"))),
            (Some(scheme), path) if scheme == DFS => {
                Ok(self.dfs.components().chain(normal(Path::new(path)).components().skip(1)).collect())
            }
            (_, path) => Ok(PathBuf::from(path)),
        }
    }

    pub(crate) fn place(&self, location: &Location) -> Result<Place> {
        if !location.is_remote() {
            return self.path(location).map(Place::Local);
        }
        let (remote, path) = self.config().reach(&self.canonical(location)?)?;
        Ok(Place::Remote(remote, path))
    }

    /// Makes a call to the file system of a remote location. An error says that it cannot `action` that.
    pub(crate) fn on_remote<T>(
        &self,
        action: &str,
        location: &Location,
        call: impl FnOnce(&dyn Remote, &str) -> io::Result<T>,
    ) -> Result<T> {
        match self.place(location)? {
            Place::Remote(remote, path) => {
                call(&*remote, &path).map_err(|cause| Error::io(action, location.0.as_ref(), cause))
            }
            Place::Local(_) => Err(Error::internal(format!("{location} is not remote"))),
        }
    }

    /// What is at a location, with a symbolic link followed.
    pub fn status(&self, location: &Location) -> Result<Option<Status>> {
        if location.is_remote() {
            return self.on_remote("read", location, |remote, path| remote.status(path));
        }
        let path = self.path(location)?;
        let status = crate::listing::followed(path.symlink_metadata(), || path.clone());
        Ok(status.map_err(|cause| Error::io("read", &path, cause))?.filter(|status| status.kind != Kind::Dangling))
    }

    /// The same, for a caller that looks for a file. It may miss a directory.
    pub(crate) fn file_status(&self, location: &Location) -> Result<Option<Status>> {
        match location.is_remote() {
            true => self.on_remote("read", location, |remote, path| remote.file_status(path)),
            false => self.status(location),
        }
    }

    /// Permissions are the file system's own, and not in the log.
    pub fn set_mode(&self, location: &Location, mode: u32) -> Result<()> {
        match self.place(location)? {
            Place::Local(path) => fs::set_permissions(path, fs::Permissions::from_mode(mode)),
            Place::Remote(remote, path) => remote.set_mode(&path, mode),
        }
        .map_err(|cause| Error::io("change the mode of", location.0.as_ref(), cause))
    }

    /// A local disk keeps one copy, and Hadoop's own local file system does nothing here either.
    pub fn set_replicas(&self, location: &Location, replicas: u32) -> Result<()> {
        match location.is_remote() {
            true => self.on_remote("replicate", location, |remote, path| remote.set_replicas(path, replicas)),
            false => Ok(()),
        }
    }

    /// A local path may have led into the home's `dfs`.
    pub(crate) fn tidy(&self, location: Location) -> Result<Location> {
        if location.is_remote() { Ok(location) } else { self.location(&self.path(&location)?) }
    }

    /// A location as other engines spell it, who know nothing of the home's `dfs` folder.
    pub fn uri(&self, location: &Location) -> String {
        match location.0.strip_prefix(DFS) {
            Some(path) => format!("{FILE}{}{}", self.dfs.display(), path.trim_end_matches('/')),
            None => location.0.clone(),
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
        if !location.is_remote() {
            return self.location(&real_path(&self.path(location)?));
        }
        let (root, path) = split_scheme(&location.0)?;
        let (root, path) = (root.unwrap_or_default(), normal(Path::new(path)));
        Ok(Location(match root.split_once("://") {
            Some(("hdfs", host)) => format!("hdfs://{}{}", host.strip_suffix(":8020").unwrap_or(host), text_of(&path)?),
            named => format!("s3a://{}{}", named.unwrap_or_default().1, text_of(&path)?),
        }))
    }

    /// Refuses a place among Skep's own files.
    pub fn check_not_internal(&self, location: &Location) -> Result<()> {
        let refusal = || Error::denied(format!("{location} is among Skep's own files")).hint("choose another path");
        if location.is_remote() {
            return if location.0.split('/').any(|name| name == REMOTE_STATE) { Err(refusal()) } else { Ok(()) };
        }
        let path = real_path(&self.path(location)?);
        let is_internal = |name: &&str| path.starts_with(real_path(&self.home.join(name)));
        let is_temporary_table = self.state != self.home && path.starts_with(self.state.join("tables"));
        let is_upload = path.parent().and_then(Path::parent) == Some(&self.home.join("requests"));
        if !is_temporary_table
            && !is_upload
            && ["catalog", "store", "run", "scratch", "requests", "token", ROLE].iter().any(is_internal)
        {
            return Err(refusal());
        }
        Ok(())
    }

    pub(crate) fn dfs(&self) -> &Path {
        &self.dfs
    }
}

/// The file system (`file:`, `dfs:`, `hdfs://NAMENODE`, `s3a://BUCKET`), and the path there.
fn split_scheme<'t>(text: &'t str) -> Result<(Option<Cow<'static, str>>, &'t str)> {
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
        name @ ("hdfs" | "s3" | "s3a" | "s3n") => {
            let split = |rest: &'t str| rest.find('/').map_or((rest, "/"), |end| rest.split_at(end));
            let (host, path) = rest.strip_prefix("//").map_or(("", rest), split);
            // A bucket's name becomes part of a URL, which must lead nowhere but to the endpoint.
            let is_allowed =
                |c: char| c.is_ascii_alphanumeric() || "-._".contains(c) || name == "hdfs" && ":[]".contains(c);
            if !host.chars().all(is_allowed) || host.starts_with('.') {
                return Err(Error::invalid(format!("a path does not name its {name} host or bucket properly"))
                    .hint("write hdfs://HOST:PORT/PATH or s3a://BUCKET/PATH; credentials go in the configuration"));
            }
            return Ok((Some(format!("{name}://{host}").into()), path));
        }
        _ => {
            return Err(Error::unsupported(format!("cannot reach '{text}': Skep has no {name} file system"))
                .hint("use a path with no scheme, file://, hdfs:// or s3a://"));
        }
    };
    let path = rest.strip_prefix("//").map_or(rest, |rest| rest.strip_prefix("localhost").unwrap_or(rest));
    if !path.starts_with('/') {
        return Err(Error::invalid(format!("'{text}' names a host")).hint(format!("write {scheme}///PATH")));
    }
    Ok((Some(scheme.into()), path))
}

/// An absolute path without `.` and `..`, which cannot climb above the root.
pub(crate) fn normal(path: &Path) -> PathBuf {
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
    // Finding that a path is missing takes one call this way, and one for each of its parts the other.
    let real = path.ancestors().filter(|ancestor| ancestor.exists()).find_map(|ancestor| {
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
