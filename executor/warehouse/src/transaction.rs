//! Changes that only their session sees, over one snapshot.
//!
//! The holder plans each as it would a commit, and gives back the rows that it would write, which later reads take
//! along. A *transaction* ends by committing all its operations as one change, planned again on the latest version. A
//! *trial* never ends, and so commits nothing.

use std::collections::BTreeSet;

use skep_metastore::Overlay;
use skep_schemas::catalog::Location;
use skep_schemas::events::{Origin, TableRead};
use skep_schemas::{Error, ErrorKind, Result};

use crate::holder::At;
use crate::reads::Reads;
use crate::sharing::Catalog;
use crate::{Change, Committed, Lister, Operation, Scratch, Snapshot, Warehouse, WriteMode, disk, sent};

pub(crate) struct Transaction {
    base: Snapshot,
    overlay: Overlay,
    /// All the statements' operations and texts.
    change: Change,
    /// Their files, which must outlive them.
    folder: Scratch,
    /// Where the disk does not show what the session has done.
    touched: BTreeSet<Location>,
    /// What each statement read, and what those that changed something read.
    seen: Vec<Reads>,
    used: Reads,
    kind: Kind,
}

enum Kind {
    Real,
    /// With what ROLLBACK goes back to, while a transaction is being tried.
    Trial(Option<Overlay>),
}

impl Transaction {
    fn new(warehouse: &Warehouse, kind: Kind) -> Result<Self> {
        let base = Snapshot::take(warehouse.catalog.clone(), None)?;
        let change = Change::at(base.version(), Origin::new(""));
        let (overlay, touched, seen, used) = Default::default();
        Ok(Self { base, overlay, change, folder: warehouse.staging()?, touched, seen, used, kind })
    }

    pub(crate) fn snapshot(&mut self, temporary: Option<Snapshot>) -> Result<Snapshot> {
        let reads = Reads::default();
        self.seen.push(reads.clone());
        self.base.under(self.overlay.clone(), temporary, reads)
    }

    /// A change that fails leaves the transaction as it was.
    pub(crate) fn add(&mut self, catalog: &Catalog, mut change: Change) -> Result<Committed> {
        if change.operations.is_empty() {
            // It filled a temporary table, perhaps, from which a later statement will write.
            change.reads.into_iter().for_each(|read| self.used.add(read));
        } else {
            sent::fetch_all(catalog.paths(), change.staged())?;
            for file in change.new_files() {
                let path = self.folder.new_file();
                disk::link_or_copy(catalog.disk(), &file.path, &path)?;
                (file.path, file.sent) = (path, None);
            }
            (change.began, change.is_transaction) = (self.change.began, true);
            let reads = std::mem::take(&mut change.reads);
            let rehearsed = catalog.rehearse(At { overlay: self.overlay.clone(), ..self.base.at() }, change.clone())?;
            self.overlay.extend(rehearsed.overlay);
            let mut written: BTreeSet<_> =
                change.operations.iter().filter_map(Operation::table).map(|table| Some(table.id)).collect();
            written.extend(written.is_empty().then_some(None));
            for into in written {
                reads.iter().for_each(|read| self.used.add(TableRead { into, ..read.clone() }));
            }
            self.touched.extend(rehearsed.touched);
            self.change.operations.append(&mut change.operations);
            let texts = self.change.text.get_or_insert_default();
            texts.extend([if texts.is_empty() { "" } else { ";\n" }, change.text.as_deref().unwrap_or_default()]);
        }
        Ok(Committed { version: self.base.version(), ..Committed::default() })
    }
}

fn none_open() -> Error {
    Error::invalid("no transaction is open").hint("begin one with START TRANSACTION")
}

impl Warehouse {
    /// From now on, this session's changes are seen by it alone, and are never committed.
    pub fn begin_trial(&self) -> Result<()> {
        *self.transaction.lock() = Some(Transaction::new(self, Kind::Trial(None))?);
        Ok(())
    }

    pub fn begin(&self) -> Result<()> {
        match &mut *self.transaction.lock() {
            slot @ None => *slot = Some(Transaction::new(self, Kind::Real)?),
            Some(Transaction { kind: Kind::Trial(saved @ None), overlay, touched, .. }) => {
                *saved = Some(overlay.clone());
                touched.clear();
            }
            Some(_) => return Err(Error::invalid("a transaction is open already").hint("COMMIT or ROLLBACK it first")),
        }
        Ok(())
    }

    pub fn in_transaction(&self) -> bool {
        self.transaction.lock().as_ref().is_some_and(|open| !matches!(open.kind, Kind::Trial(None)))
    }

    /// Whether ending the session now would lose changes.
    pub fn has_uncommitted(&self) -> bool {
        self.in_transaction() && self.transaction.lock().as_ref().is_some_and(|open| open.change.text.is_some())
    }

    /// Ends the transaction, whether or not it can be committed.
    pub fn commit_transaction(&self, origin: Origin) -> Result<Committed> {
        let mut slot = self.transaction.lock();
        if let Some(Transaction { kind: Kind::Trial(saved), base, .. }) = &mut *slot {
            return saved
                .take()
                .map(|_| Committed { version: base.version(), ..Committed::default() })
                .ok_or_else(none_open);
        }
        let Transaction { base: _pin, mut change, folder: _folder, seen, used, .. } =
            slot.take().ok_or_else(none_open)?;
        // Its text can hold the very rows that it purges.
        if change.purges() {
            change.text = None;
        }
        // A client may overwrite a table with what it made of a query's rows. An append loses nobody's update.
        let displacing = change
            .operations
            .iter()
            .filter(|operation| !matches!(operation, Operation::Write { mode: WriteMode::Append, .. }));
        let displaced: BTreeSet<_> = displacing.filter_map(Operation::table).map(|table| table.id).collect();
        seen.iter()
            .flat_map(Reads::list)
            .filter(|read| displaced.contains(&read.table))
            .for_each(|read| used.add(read));
        (change.origin, change.reads, change.is_transaction) = (origin, used.list(), true);
        self.commit_now(change).map_err(|error| match error.kind {
            ErrorKind::Conflict => error.hint("the transaction is rolled back; run it again"),
            _ => error,
        })
    }

    pub fn roll_back(&self) -> Result<()> {
        match &mut *self.transaction.lock() {
            Some(Transaction { kind: Kind::Trial(saved), overlay, .. }) => {
                *overlay = saved.take().ok_or_else(none_open)?;
            }
            slot => drop(slot.take().ok_or_else(none_open)?),
        }
        Ok(())
    }

    /// For a statement that looks at the disk itself, which shows nothing of an open transaction.
    pub fn check_published(&self, location: &Location) -> Result<()> {
        if !self.in_transaction() {
            return Ok(());
        }
        // A pattern may match anything below its fixed part.
        let fixed =
            location.0.find(['*', '?', '[', '{']).and_then(|at| Location(location.0[..=at].to_owned()).parent());
        let location = self.paths().canonical(fixed.as_ref().unwrap_or(location))?;
        let holder = location.parent().filter(|_| !Lister::new(self.paths()).is_directory(&location).unwrap_or(false));
        let is_near = |touched: &Location| touched.below(&location).is_some() || Some(touched) == holder.as_ref();
        if self.transaction.lock().as_ref().is_some_and(|open| open.touched.iter().any(is_near)) {
            let message =
                format!("this statement reads {location} itself, where the transaction's changes are not yet");
            return Err(Error::unsupported(message).hint("run it after COMMIT"));
        }
        Ok(())
    }
}
