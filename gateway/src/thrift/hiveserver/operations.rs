//! A statement or a listing, from its start until the client closes it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use parking_lot::Mutex;
use skep_functions::TimeZone;
use skep_schemas::api::{State, StatementStatus};
use skep_schemas::settings::HTTP_MAX_RESULT;
use skep_schemas::{Column, Error, ErrorKind, HiveType, Properties, Result};

use super::columns::RowSet;
use super::errors::Fault;
use super::metadata::Listing;
use super::{HiveServer, Session};
use crate::server::requests::{Order, Request, submit};
use crate::server::results::{Cursor, Shape};
use crate::thrift::wire::{Opaque, fields};

/// How often a wait looks whether its client is still there.
const TICK: Duration = Duration::from_millis(20);
/// How long a question about a running statement waits for its end. JDBC asks again at once.
const LONG_POLL: Duration = Duration::from_millis(500);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// A fetch takes no more rows once it has this many bytes.
const FETCH_BYTES: usize = 8 << 20;

const FETCH_NEXT: i32 = 0;
const FETCH_FIRST: i32 = 4;

pub struct Statement {
    pub sql: String,
    pub settings: Properties,
    pub is_async: bool,
    /// In seconds; 0 is none.
    pub timeout: i64,
}

pub struct Operation {
    source: Source,
    cursor: Mutex<Option<Cursor>>,
    log: Mutex<Log>,
}

enum Source {
    Statement { request: Arc<Request>, sql: String, timeout: Option<Duration>, started: i64 },
    Listing(Listing),
}

#[derive(Default)]
struct Log {
    lines: Vec<String>,
    fetched: usize,
    warnings: usize,
    /// The state that the last line told of, and when.
    told: Option<(State, Instant)>,
}

/// Waits for the request's end, or until `enough`.
fn wait(hive: &HiveServer, request: &Request, enough: impl Fn() -> bool) {
    while !request.ended.is_cancelled() {
        let _ = hive.runtime.block_on(async { tokio::time::timeout(TICK, request.ended.cancelled()).await });
        if request.ended.is_cancelled() || enough() {
            break;
        }
    }
}

fn progress(status: &StatementStatus) -> String {
    let skep_schemas::api::Progress { seconds, cpu_seconds, bytes, rows, .. } = status.progress;
    format!("{seconds:.1} s, Cumulative CPU {cpu_seconds:.1} sec, {} MiB to read, {rows} rows", bytes >> 20)
}

impl Operation {
    fn new(source: Source) -> Self {
        Self { source, cursor: Mutex::default(), log: Mutex::default() }
    }

    pub fn listed(listing: Listing) -> Self {
        Self::new(Source::Listing(listing))
    }

    /// As in Hive, even an asynchronous statement is planned before this returns, since the client must learn whether
    /// it has a result.
    pub fn execute(
        hive: &HiveServer,
        session: &Session,
        statement: Statement,
        is_gone: &dyn Fn() -> bool,
    ) -> Result<Self, Fault> {
        let Statement { sql, settings, is_async, timeout } = statement;
        let timeout = u64::try_from(timeout).ok().filter(|seconds| *seconds > 0).map(Duration::from_secs);
        let order = Order {
            user: session.user.clone(),
            sql: sql.clone(),
            session: Some(session.id),
            room: hive.server.service.settings.get(&HTTP_MAX_RESULT).0,
            overlay: settings,
            timeout,
            ..Order::default()
        };
        let started = chrono::Utc::now().timestamp_millis();
        let request =
            hive.runtime.block_on(submit(&hive.server, order)).map_err(|refusal| Fault::of(&refusal.0, ""))?;
        wait(hive, &request, || is_async && request.has_result().is_some() || is_gone());
        if is_gone() {
            request.cancel.cancel();
        }
        let has_ended = request.ended.is_cancelled();
        let operation = Self::new(Source::Statement { request, sql, timeout, started });
        if has_ended {
            operation.shape(hive, is_gone)?;
        }
        Ok(operation)
    }

    fn request(&self) -> Option<&Request> {
        match &self.source {
            Source::Statement { request, .. } => Some(request),
            Source::Listing(_) => None,
        }
    }

    pub fn has_result(&self) -> bool {
        self.request().is_none_or(|request| request.has_result() == Some(true))
    }

    /// What KILL QUERY takes.
    pub fn query_id(&self) -> String {
        self.request().and_then(|request| request.status().statement).map(|id| id.to_string()).unwrap_or_default()
    }

    pub fn cancel(&self, hive: &HiveServer, is_gone: &dyn Fn() -> bool) {
        if let Some(request) = self.request() {
            request.cancel.cancel();
            wait(hive, request, is_gone);
        }
    }

    /// Waits for the result.
    fn shape(&self, hive: &HiveServer, is_gone: &dyn Fn() -> bool) -> Result<Shape, Fault> {
        match &self.source {
            Source::Listing((columns, _)) => Ok(Shape { columns: columns.clone(), ..Shape::default() }),
            Source::Statement { request, sql, .. } => {
                wait(hive, request, is_gone);
                if !request.ended.is_cancelled() {
                    return Err(Fault::plain("the statement has not ended"));
                }
                request.outcome().map(|receipt| receipt.shape).map_err(|refusal| Fault::of(&refusal.0, sql))
            }
        }
    }

    pub fn columns(&self, hive: &HiveServer, is_gone: &dyn Fn() -> bool) -> Result<Vec<Column>, Fault> {
        match self.request().map(Request::columns) {
            Some(columns) if !columns.is_empty() => Ok(columns),
            _ => Ok(self.shape(hive, is_gone)?.columns),
        }
    }

    pub fn status(&self, hive: &HiveServer, with_progress: bool) -> Opaque {
        let (running, finished, cancelled, failed, pending, timed_out) = (1, 2, 3, 5, 7, 8);
        let Source::Statement { request, sql, timeout, started } = &self.source else {
            return fields!(2 => finished, 9 => true);
        };
        let asked = Instant::now();
        wait(hive, request, || asked.elapsed() > LONG_POLL);
        let (has_ended, status) = (request.ended.is_cancelled(), request.status());
        let took = Duration::from_secs_f64(status.progress.seconds);
        let is_late = status.error.as_ref().is_some_and(|problem| problem.code == ErrorKind::Limit)
            && timeout.is_some_and(|timeout| took >= timeout);
        let state = match status.state {
            State::Waiting => pending,
            _ if !has_ended => running,
            State::Succeeded => finished,
            State::Cancelled => cancelled,
            _ if is_late => timed_out,
            _ => failed,
        };
        let fault = status.error.as_ref().filter(|_| has_ended).map(|problem| Fault::of(problem, sql));
        // Skep cannot say how much of a statement is left, so it is marked as having no bar for Beeline to draw.
        let update = with_progress.then(|| {
            let (done, not_available) =
                (status.progress.statements_done as f64 / status.progress.statements.max(1) as f64, 2);
            (vec!["PROGRESS"], vec![vec![progress(&status)]], done, not_available, progress(&status), *started)
        });
        fields!(2 => state, 3 => fault.as_ref().map(|fault| fault.state), 4 => fault.as_ref().map(|fault| fault.code),
            5 => fault.as_ref().map(|fault| &fault.message), 7 => started,
            8 => has_ended.then(|| started + took.as_millis() as i64), 9 => self.has_result(), 10 => update)
    }

    pub fn fetch(
        &self,
        hive: &HiveServer,
        orientation: i32,
        most: i64,
        is_log: bool,
        is_gone: &dyn Fn() -> bool,
    ) -> Result<Opaque, Fault> {
        if ![FETCH_NEXT, FETCH_FIRST].contains(&orientation) {
            return Err(Fault { state: "HY106", ..Fault::plain("a fetch goes on from the last, or starts again") });
        }
        let most = usize::try_from(most).ok().filter(|most| *most > 0).unwrap_or(usize::MAX);
        if is_log {
            return Ok(self.fetch_log(orientation == FETCH_FIRST, most)?);
        }
        let mut slot = self.cursor.lock();
        let cursor = match (slot.take().filter(|_| orientation == FETCH_NEXT), &self.source) {
            (Some(cursor), _) => cursor,
            (None, Source::Listing((_, batch))) => Cursor::over(self.shape(hive, is_gone)?, batch.clone()),
            (None, Source::Statement { request, .. }) => {
                Cursor::open(&request.rows, self.shape(hive, is_gone)?, 0, u64::MAX)?
            }
        };
        let cursor = slot.insert(cursor);
        let (offset, columns, zone) = (cursor.position, cursor.shape.columns.clone(), cursor.shape.zone);
        let mut rows = RowSet::new(&columns, &zone);
        while rows.rows < most
            && rows.bytes() < FETCH_BYTES
            && let Some(batch) = cursor.next_at_most((most - rows.rows) as u64)?
        {
            rows.add(&batch)?;
        }
        Ok(rows.response(offset, cursor.has_more()))
    }

    fn fetch_log(&self, from_start: bool, most: usize) -> Result<Opaque> {
        let mut log = self.log.lock();
        self.request().iter().for_each(|request| log.follow(request.status()));
        let start = if from_start { 0 } else { log.fetched };
        let lines: ArrayRef = Arc::new(StringViewArray::from_iter_values(log.lines.iter().skip(start).take(most)));
        log.fetched = start + lines.len();
        let (columns, zone) = ([Column::new("operation_log", HiveType::String)], TimeZone::default());
        let mut rows = RowSet::new(&columns, &zone);
        rows.add(&RecordBatch::try_from_iter([("", lines)]).map_err(|cause| Error::internal(cause.to_string()))?)?;
        Ok(rows.response(start as u64, false))
    }
}

impl Log {
    fn follow(&mut self, status: StatementStatus) {
        let Some(id) = status.statement else { return };
        if self.told.is_none() {
            self.lines.push(format!("INFO  : Executing command(queryId={id})"));
        }
        let warnings = status.warnings.iter().skip(self.warnings).filter(|warning| !warning.starts_with("FAILED: "));
        self.lines.extend(warnings.map(|warning| format!("WARN  : {warning}")));
        self.warnings = status.warnings.len();
        let is_due = |(state, time): (State, Instant)| {
            state != status.state || state == State::Running && time.elapsed() > PROGRESS_EVERY
        };
        if self.told.is_some_and(|told| !is_due(told)) {
            return;
        }
        self.told = Some((status.state, Instant::now()));
        self.lines.push(match status.state {
            State::Waiting => "INFO  : Waiting in the queue".to_owned(),
            State::Running => format!("INFO  : {}", progress(&status)),
            _ => format!(
                "INFO  : Completed executing command(queryId={id}); Time taken: {:.3} seconds",
                status.progress.seconds
            ),
        });
    }
}
