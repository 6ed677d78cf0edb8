//! What a statement runs with, and where its results go.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use skep_functions::CallContext;
use skep_hiveql::ast::ObjectName;
use skep_operators::IntoSkep;
use skep_planner::{Definitions, Planner};
use skep_schemas::catalog::{SessionId, StatementId, TableId};
use skep_schemas::events::Origin;
use skep_schemas::{Column, Error, HiveType, Result, Settings, Table, Version, settings};
use skep_warehouse::{Change, Committed, Snapshot, Warehouse};
use tokio_util::sync::CancellationToken;

use crate::transactions::Mode;
use crate::{Engine, Usage, spans};

/// The part of a session that statements read and change.
pub struct Session {
    pub id: SessionId,
    pub user: String,
    pub database: String,
    pub settings: Settings,
    /// Where relative LOCAL paths start.
    pub directory: PathBuf,
    /// The home, with this session's temporary tables.
    pub warehouse: Warehouse,
    /// Macros, temporary functions and added files.
    pub definitions: Definitions,
    pub(crate) mode: Mode,
}

impl Session {
    pub fn new(warehouse: &Warehouse, user: impl Into<String>, settings: Settings, directory: PathBuf) -> Self {
        Self {
            id: SessionId::generate(),
            user: user.into(),
            database: "default".to_owned(),
            settings,
            directory,
            warehouse: warehouse.session(),
            definitions: Definitions::default(),
            mode: Mode::default(),
        }
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin { session: Some(self.id), queue: Some(self.settings.get(&settings::QUEUE)), ..Origin::new(&self.user) }
    }

    /// Adds a statement to `sys.failures`. If that fails too, the statement's own error is the one to tell.
    pub fn record_failure(&self, id: Option<StatementId>, text: &str, error: &Error) {
        if !self.mode.is_checking {
            let origin = Origin { statement: id.unwrap_or_else(StatementId::generate), ..self.origin() };
            let error = skep_hiveql::error_without_secrets(error.clone(), text);
            let _ = self.warehouse.add_failure(origin, &skep_hiveql::without_secrets(text), &error);
        }
    }
}

/// One run of one statement.
pub struct Request<'a> {
    pub id: StatementId,
    /// The text that was parsed, to which the tree's spans refer.
    pub text: &'a str,
    pub trace_id: Option<String>,
    /// The log takes one commit with it, for each user.
    pub idempotency_key: Option<String>,
    pub cancel: CancellationToken,
    pub usage: Arc<Usage>,
}

/// Receives a statement's results, in order, on the statement's thread.
pub trait Output {
    /// Called once, before any rows, by statements that have a result.
    fn columns(&mut self, columns: &[Column]) -> Result<()>;
    /// Told of each table that a query's rows are to come from.
    fn source(&mut self, _table: TableId) -> Result<()> {
        Ok(())
    }
    fn rows(&mut self, batch: &RecordBatch) -> Result<()>;
    /// Bytes to pass on as they are, such as those of `dfs -cat`.
    fn bytes(&mut self, bytes: &[u8]) -> Result<()>;
    fn warning(&mut self, message: &str);
    /// Whether a person reads the rows, for whom DESCRIBE pads its cells.
    fn is_terminal(&self) -> bool {
        false
    }
}

/// One attempt at a statement. After a conflict, the next attempt has a new snapshot.
pub(crate) struct Context<'a> {
    pub engine: &'a Engine,
    pub session: &'a mut Session,
    pub request: &'a Request<'a>,
    pub output: &'a mut dyn Output,
    pub snapshot: Snapshot,
    pub call: CallContext,
    /// The snapshot's version, until the statement commits.
    pub version: Version,
    /// False once the statement has had effects outside the warehouse.
    pub repeatable: bool,
    pub has_purged: bool,
    /// When the attempt began, or its last plan ended.
    pub planning_since: SystemTime,
}

impl<'a> Context<'a> {
    pub fn new(
        engine: &'a Engine,
        session: &'a mut Session,
        request: &'a Request<'a>,
        output: &'a mut dyn Output,
    ) -> Result<Self> {
        let mut snapshot = session.warehouse.snapshot()?;
        let call = CallContext::new(&session.settings, &session.user, &session.database)?;
        if let Some(moment) =
            Planner::new(&snapshot, &session.settings, &session.definitions, &call).session_moment()?
        {
            snapshot = snapshot.as_of(moment)?;
        }
        let call = CallContext { version: snapshot.version().0, ..call };
        Ok(Self {
            engine,
            session,
            request,
            output,
            version: snapshot.version(),
            snapshot,
            call,
            repeatable: true,
            has_purged: false,
            planning_since: SystemTime::now(),
        })
    }

    pub fn table(&self, name: &ObjectName) -> Result<Arc<Table>> {
        self.snapshot.table(&name.resolve(&self.session.database)).map_err(|error| error.at(name.span))
    }

    pub fn planner(&self) -> Planner<'_> {
        Planner::new(&self.snapshot, &self.session.settings, &self.session.definitions, &self.call)
            .with_cluster(self.session)
    }

    /// An empty change, made after the statement has read all that it reads.
    pub fn change(&self) -> Change {
        Change::new(&self.snapshot, self.origin()).with_text(skep_hiveql::without_secrets(self.request.text))
    }

    pub fn origin(&self) -> Origin {
        Origin {
            statement: self.request.id,
            trace: self.request.trace_id.clone(),
            idempotency_key: self.request.idempotency_key.clone(),
            ..self.session.origin()
        }
    }

    /// The statement's one commit.
    pub fn commit(&mut self, mut change: Change) -> Result<()> {
        crate::commands::deltas::check_writes(self, change.operations_mut())?;
        let paths = self.session.warehouse.paths();
        change.operations_mut().iter_mut().try_for_each(|it| crate::commands::indexes::add_filters(paths, it))?;
        self.check_cancelled()?;
        let start = SystemTime::now();
        let committed = self.session.warehouse.commit(change)?;
        spans::step("commit", start);
        self.acknowledge(committed);
        Ok(())
    }

    pub fn acknowledge(&mut self, committed: Committed) {
        self.version = committed.version;
        self.has_purged |= committed.has_purged;
        committed.warning.iter().for_each(|warning| self.output.warning(warning));
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.request.cancel.is_cancelled() { Err(Error::cancelled("the statement was cancelled")) } else { Ok(()) }
    }

    /// Gives a result whose columns are all text. A missing cell, like `None`, is NULL.
    pub fn print(&mut self, names: &[&str], rows: &[Vec<Option<String>>]) -> Result<()> {
        self.output.columns(&names.iter().map(|name| Column::new(*name, HiveType::String)).collect::<Vec<_>>())?;
        let column = |index: usize| -> ArrayRef {
            Arc::new(rows.iter().map(|row| row.get(index)?.as_deref()).collect::<StringViewArray>())
        };
        let columns = names.iter().enumerate().map(|(index, name)| (name, column(index), true));
        self.output.rows(&RecordBatch::try_from_iter_with_nullable(columns).skep()?)
    }

    /// Gives a result of one text column.
    pub fn print_lines(&mut self, name: &str, lines: impl IntoIterator<Item = String>) -> Result<()> {
        self.print(&[name], &lines.into_iter().map(|line| vec![Some(line)]).collect::<Vec<_>>())
    }
}
