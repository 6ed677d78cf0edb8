//! What the disk keeps of a request: `ID.json`, and its rows in `ID.arrow`.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_schemas::api::{State, StatementStatus};
use skep_schemas::catalog::SessionId;
use skep_schemas::{Error, ErrorKind, Result};
use uuid::Uuid;

use crate::server::Refusal;
use crate::server::results::Shape;

#[derive(Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub status: StatementStatus,
    pub shape: Shape,
    pub(super) has_rows_file: bool,
    fingerprint: String,
    #[serde(default = "owner")]
    pub(super) user: String,
    /// Goes into the commits' keys. The log keeps those for ever, and a key is to be free again once this is gone.
    pub(super) nonce: Uuid,
    /// The session, if the request left it with changes that it had not committed.
    pub(super) transaction: Option<SessionId>,
}

fn owner() -> String {
    skep_schemas::access::ADMIN.to_owned()
}

impl Receipt {
    pub(super) fn new(status: StatementStatus, fingerprint: &str, user: &str) -> Self {
        let (shape, fingerprint) = (Shape::default(), fingerprint.to_owned());
        Self {
            status,
            shape,
            has_rows_file: false,
            fingerprint,
            user: user.to_owned(),
            nonce: Uuid::now_v7(),
            transaction: None,
        }
    }

    pub(super) fn check_same(&self, fingerprint: &str) -> Result<()> {
        if self.fingerprint == fingerprint {
            return Ok(());
        }
        Err(Error::data("this Idempotency-Key was used for another request").hint("give each request a key of its own"))
    }

    pub(super) fn close(&mut self, outcome: Result<(), Refusal>) {
        self.status.error = outcome.err().map(|refusal| *refusal.0);
        self.status.state = match &self.status.error {
            None => State::Succeeded,
            Some(problem) if problem.code == ErrorKind::Cancelled => State::Cancelled,
            Some(_) => State::Failed,
        };
    }
}

pub struct Receipts {
    folder: PathBuf,
    swept: Mutex<Option<Instant>>,
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(cause) })
}

impl Receipts {
    pub fn open(folder: &Path) -> Result<Self> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.and_then(|()| File::open(folder.join(".."))?.sync_all())
            .map_err(|cause| Error::io("create", folder, cause))?;
        Ok(Self { folder: folder.to_owned(), swept: Mutex::default() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, id: Uuid) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }

    pub fn rows(&self, id: Uuid) -> PathBuf {
        skep_warehouse::rows_file(&self.folder, id)
    }

    pub fn load(&self, id: Uuid) -> Result<Option<Receipt>> {
        let path = self.path(id);
        let bytes = unless_missing(fs::read(&path)).map_err(|cause| Error::io("read", &path, cause))?;
        // A power cut can leave one that was not synced empty.
        let parsed = bytes.filter(|bytes| !bytes.is_empty()).map(|bytes| serde_json::from_slice(&bytes)).transpose();
        parsed.map_err(|cause| Error::io("read", &path, cause.into()))
    }

    /// With `sync`, the receipt and its rows survive a power cut.
    pub fn save(&self, receipt: &Receipt, sync: bool) -> Result<()> {
        let (path, rows) = (self.path(receipt.status.id), self.rows(receipt.status.id));
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&serde_json::to_vec(receipt)?)?;
            if receipt.has_rows_file && receipt.status.state != State::Succeeded {
                unless_missing(fs::remove_file(&rows))?;
            } else if receipt.has_rows_file && sync {
                unless_missing(File::open(&rows).and_then(|rows| rows.sync_data()))?;
            }
            if sync {
                file.as_file().sync_data()?;
            }
            file.persist(&path)?;
            if sync { File::open(&self.folder)?.sync_all() } else { Ok(()) }
        };
        write().map_err(|cause| Error::io("write", &path, cause))
    }

    pub fn remove(&self, id: Uuid) -> Result<()> {
        let remove =
            |path: PathBuf| unless_missing(fs::remove_file(&path)).map_err(|cause| Error::io("remove", &path, cause));
        remove(self.path(id)).and(remove(self.rows(id))).map(drop)
    }

    /// Offers the removal of each file that is older than `retention`, with its request's id. It looks about twenty
    /// times in that span, and what cannot be removed is left to the next.
    pub fn expire(&self, retention: Duration, offer: impl Fn(Option<Uuid>, &dyn Fn())) {
        let mut swept = self.swept.lock();
        if swept.is_some_and(|swept| swept.elapsed() < retention / 20) {
            return;
        }
        *swept = Some(Instant::now());
        let is_old = |path: &Path| {
            path.metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > retention))
        };
        for path in fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            let id = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            offer(id, &|| match id {
                // Rows last as long as their receipt.
                Some(id) if self.path(id).exists() => _ = is_old(&self.path(id)).then(|| self.remove(id)),
                _ => _ = is_old(&path).then(|| fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))),
            });
        }
    }
}
