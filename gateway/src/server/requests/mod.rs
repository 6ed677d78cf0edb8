//! The life of a request that runs a script.
//!
//! Only those that have not ended are in memory. One that a client may come back for is *kept*: it has a
//! [`receipts::Receipt`] and its rows in the home's folder `requests`, which outlast the server. A request with an
//! Idempotency-Key has an id that follows from the key, so a repeat finds the first, running or ended.

mod receipts;
mod recorder;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use opentelemetry::Context;
use opentelemetry::trace::TraceContextExt;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use skep_hiveql::{Parameters, split};
use skep_runtime::Usage;
use skep_schemas::access::ADMIN;
use skep_schemas::api::{SessionRequest, State, StatementStatus};
use skep_schemas::catalog::SessionId;
use skep_schemas::settings::{HTTP_MAX_REQUESTS, HTTP_RETENTION};
use skep_schemas::{Column, Error, ErrorKind, Properties, Result};
use tempfile::TempDir;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub use self::receipts::Receipt;
use self::receipts::Receipts;
use self::recorder::Recorder;
use super::sessions::Handle;
use super::{Refusal, Server};
use crate::session::{Terms, statement_threads};

/// Cutting fewer bytes than this into statements takes less time than handing them to another thread.
const SHORT_SCRIPT: usize = 4096;

/// What is to be run.
#[derive(Default)]
pub struct Order {
    pub user: String,
    pub sql: String,
    pub parameters: Parameters,
    pub session: Option<SessionId>,
    /// For a session of its own.
    pub setup: SessionRequest,
    /// Settings for this request alone.
    pub overlay: Properties,
    pub timeout: Option<Duration>,
    pub is_kept: bool,
    pub is_terminal: bool,
    pub key: Option<String>,
    /// Tells a repeat from another request with the same key.
    pub fingerprint: String,
    pub trace: Context,
    /// The most bytes that its rows may take.
    pub room: u64,
    /// Holds the files that `sql` names.
    pub files: Option<TempDir>,
}

pub struct Request {
    pub id: Uuid,
    pub is_kept: bool,
    pub cancel: CancellationToken,
    pub ended: CancellationToken,
    /// The file of its rows.
    pub rows: PathBuf,
    started: Instant,
    receipt: Mutex<Receipt>,
    /// That of the running statement.
    usage: Mutex<Option<Arc<Usage>>>,
}

impl Request {
    fn new(server: &Server, receipt: Receipt, is_kept: bool) -> Arc<Self> {
        let id = receipt.status.id;
        Arc::new(Self {
            id,
            is_kept,
            cancel: server.stopping.child_token(),
            ended: CancellationToken::new(),
            rows: server.requests.receipts.rows(id),
            started: Instant::now(),
            receipt: Mutex::new(receipt),
            usage: Mutex::default(),
        })
    }

    pub fn status(&self) -> StatementStatus {
        let mut status = self.receipt.lock().status.clone();
        if !status.state.is_final() {
            status.progress.seconds = self.started.elapsed().as_secs_f64();
        }
        if let Some(usage) = &*self.usage.lock() {
            status.progress.cpu_seconds += usage.cpu_seconds();
            status.progress.bytes += usage.bytes();
            status.state = if usage.is_waiting() { State::Waiting } else { status.state };
        }
        status
    }

    pub fn plan(&self) -> skep_schemas::api::PlanProgress {
        let usage = self.usage.lock().clone();
        usage.map(|usage| usage.plan()).unwrap_or_default()
    }

    /// Those of the latest statement's result, as soon as they are known.
    pub fn columns(&self) -> Vec<Column> {
        self.receipt.lock().shape.columns.clone()
    }

    /// Whether the last statement has a result, once it has come so far that this is known.
    pub fn has_result(&self) -> Option<bool> {
        let has_ended = self.ended.is_cancelled();
        let Receipt { status: StatementStatus { progress, .. }, shape, .. } = &*self.receipt.lock();
        let has_run = self.usage.lock().as_ref().is_some_and(|usage| usage.is_waiting() || usage.cpu_seconds() > 0.0);
        let (is_last, has_columns) = (progress.statements_done + 1 >= progress.statements, !shape.columns.is_empty());
        (has_ended || is_last && (has_run || has_columns)).then_some(has_columns)
    }

    /// The receipt of a request that has ended well, or else why it has not.
    pub fn outcome(&self) -> Result<Receipt, Refusal> {
        let receipt = self.receipt.lock().clone();
        receipt.status.error.clone().map_or(Ok(receipt), |problem| Err(Refusal(Box::new(problem))))
    }

    pub fn is_of(&self, user: &str) -> bool {
        self.receipt.lock().user == user
    }

    fn check_same(&self, order: &Order) -> Result<()> {
        self.receipt.lock().check_same(&order.fingerprint)
    }

    /// The receipt as it is to be once the request has ended so.
    fn closing(&self, outcome: Result<(), Refusal>) -> Receipt {
        let mut receipt = self.receipt.lock().clone();
        receipt.status.progress.seconds = self.started.elapsed().as_secs_f64();
        receipt.close(outcome);
        receipt
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if !self.is_kept && self.receipt.get_mut().has_rows_file {
            // What stays is removed with the receipts of its time.
            let _ = std::fs::remove_file(&self.rows);
        }
    }
}

pub struct Requests {
    running: Mutex<HashMap<Uuid, Arc<Request>>>,
    receipts: Receipts,
}

pub fn fingerprint(parts: &impl serde::Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(parts).unwrap_or_default()))
}

impl Requests {
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self { running: Mutex::default(), receipts: Receipts::open(folder)? })
    }

    pub fn folder(&self) -> &Path {
        self.receipts.folder()
    }

    /// Those of one user, or of all.
    pub fn running(&self, user: Option<&str>) -> Vec<StatementStatus> {
        let mut running: Vec<_> = self.running.lock().values().cloned().collect();
        running.retain(|request| user.is_none_or(|user| request.is_of(user)));
        running.sort_by_key(|request| request.started);
        running.iter().map(|request| request.status()).collect()
    }

    pub fn count(&self) -> usize {
        self.running.lock().len()
    }

    /// Blocks.
    pub fn find(&self, server: &Server, id: &str, user: &str) -> Result<Arc<Request>> {
        let missing = || Error::not_found(format!("there is no request {id}")).hint("it may have expired");
        let found = self.find_any(server, id.parse().map_err(|_| missing())?)?.ok_or_else(missing)?;
        if found.is_of(user) || server.service.warehouse_of(user)?.standing()?.is_admin {
            Ok(found)
        } else {
            Err(missing())
        }
    }

    fn find_any(&self, server: &Server, id: Uuid) -> Result<Option<Arc<Request>>> {
        if let Some(request) = self.running.lock().get(&id) {
            return Ok(Some(request.clone()));
        }
        let Some(mut receipt) = self.receipts.load(id)? else { return Ok(None) };
        if !receipt.status.state.is_final() {
            let error =
                Error::cancelled("the server stopped during the request, whose first statements may have committed");
            receipt.close(Err(error.hint("if it had an Idempotency-Key, send it again with that").into()));
        }
        let request = Request::new(server, receipt, true);
        request.ended.cancel();
        Ok(Some(request))
    }

    pub fn forget(&self, id: Uuid) -> Result<()> {
        let running = self.running.lock();
        if running.contains_key(&id) {
            return Err(Error::conflict("the request has been sent again meanwhile"));
        }
        self.receipts.remove(id)
    }

    pub fn expire(&self, server: &Server) {
        self.receipts.expire(server.seconds(&HTTP_RETENTION), |id, remove| {
            let running = self.running.lock();
            if !id.is_some_and(|id| running.contains_key(&id)) {
                remove();
            }
        });
    }
}

/// Whether a user who has `own` of the `taken` places gets another. Only the owner can take more than four times as
/// many as are left, so one team's flood leaves room for the others.
pub fn has_room(user: &str, own: impl Iterator, taken: usize, most: usize) -> bool {
    let ample = most.saturating_sub(taken).saturating_mul(4);
    taken < most && (user == ADMIN || taken <= ample || own.count() <= ample)
}

/// Starts the order, or finds the request that it repeats.
pub async fn submit(server: &Arc<Server>, order: Order) -> Result<Arc<Request>, Refusal> {
    let id = order.key.as_ref().map_or_else(Uuid::now_v7, |key| {
        let digest = Sha256::digest(format!("{}\n{key}", order.user));
        uuid::Builder::from_custom_bytes(std::array::from_fn(|index| digest[index])).into_uuid()
    });
    let (accept, accepted) = oneshot::channel();
    let request = {
        let mut running = server.requests.running.lock();
        if let Some(request) = running.get(&id) {
            return Ok(request.check_same(&order).map(|()| request.clone())?);
        }
        if server.draining.is_cancelled() {
            return Err(Refusal::draining());
        }
        let own = running.values().filter(|request| request.is_of(&order.user));
        if !has_room(&order.user, own, running.len(), server.number(&HTTP_MAX_REQUESTS) as usize) {
            let message = format!("{} requests are running or waiting, which leaves no room", running.len());
            return Err(Error::busy(message)
                .hint(format!("try again later, or raise {}", HTTP_MAX_REQUESTS.key))
                .into());
        }
        let trace = order.trace.span().span_context().trace_id().to_string();
        let receipt =
            Receipt::new(StatementStatus { id, trace, ..Default::default() }, &order.fingerprint, &order.user);
        let request = Request::new(server, receipt, order.is_kept || order.key.is_some());
        running.insert(id, request.clone());
        request
    };
    server.work.spawn(conduct(server.clone(), request.clone(), order, accept));
    accepted.await.map_err(|cause| Error::internal(cause.to_string()))?.map(|()| request)
}

/// Goes on whether or not the client is still there.
async fn conduct(
    server: Arc<Server>,
    request: Arc<Request>,
    order: Order,
    accept: oneshot::Sender<Result<(), Refusal>>,
) {
    let is_quick = !request.is_kept && order.session.is_some() && order.sql.len() < SHORT_SCRIPT;
    let shared = request.clone();
    let beginning = move |server: &Arc<Server>| Ok((begin(server, &shared, &order)?, order));
    let begun = if is_quick { beginning(&server) } else { server.blocking(beginning).await };
    let (handle, refusal) = match begun {
        Ok((handle, order)) => (handle.map(|handle| (handle, order)), None),
        Err(refusal) => (None, Some(refusal)),
    };
    let mut accept = Some(accept);
    if let Some((handle, order)) = handle {
        if accept.take().is_some_and(|accept| accept.send(Ok(())).is_err()) && !request.is_kept {
            request.cancel.cancel();
        }
        let is_keyed = order.key.is_some();
        let outcome = run(&server, &request, handle, order).await;
        let mut receipt = request.closing(outcome);
        if request.is_kept {
            let saved = receipt.clone();
            if let Err(refusal) =
                server.blocking(move |server| Ok(server.requests.receipts.save(&saved, is_keyed)?)).await
            {
                receipt.status.warnings.push(format!("the outcome cannot be kept: {refusal}"));
            }
        }
        *request.receipt.lock() = receipt;
    } else if let Some(refusal) = &refusal {
        let receipt = request.closing(Err(refusal.clone()));
        *request.receipt.lock() = receipt;
    }
    server.requests.running.lock().remove(&request.id);
    request.ended.cancel();
    if let Some(accept) = accept {
        let _ = accept.send(refusal.map_or(Ok(()), Err));
    }
}

/// The session in which to run the order; none if an earlier request has done it all.
fn begin(server: &Server, request: &Request, order: &Order) -> Result<Option<Arc<Handle>>> {
    let receipts = &server.requests.receipts;
    if let Some(earlier) = order.key.as_ref().map_or(Ok(None), |_| receipts.load(request.id))? {
        earlier.check_same(&order.fingerprint)?;
        if earlier.status.state == State::Succeeded {
            if earlier.transaction.is_some_and(|session| order.session != Some(session)) {
                let message = "the request with this key was part of a transaction of another session";
                return Err(Error::conflict(message).hint("see whether that committed, and use a new key"));
            }
            *request.receipt.lock() = earlier;
            return Ok(None);
        }
        request.receipt.lock().nonce = earlier.nonce;
    }
    let statements = split(&order.sql).count();
    if statements == 0 {
        return Err(Error::syntax("`sql` holds no statement"));
    }
    request.receipt.lock().status.progress.statements = statements;
    let handle = order
        .session
        .map_or_else(|| Handle::new(server, &order.user, &order.setup), |id| server.sessions.get(id, &order.user))?;
    if request.is_kept {
        let receipt = request.receipt.lock().clone();
        receipts.save(&receipt, order.key.is_some())?;
    }
    Ok(Some(handle))
}

async fn run(server: &Arc<Server>, request: &Arc<Request>, handle: Arc<Handle>, order: Order) -> Result<(), Refusal> {
    let (timeout, closed, shared) = (order.timeout, handle.closed.clone(), request.clone());
    let mut work = std::pin::pin!(async move {
        let turn = shared.cancel.run_until_cancelled(handle.session.clone().lock_owned()).await;
        let mut session = turn.ok_or_else(|| Error::cancelled("the statement was cancelled"))?;
        let script = move |server: &Arc<Server>| -> Result<(), Refusal> {
            let mut recorder = Recorder::new(&shared, &order);
            let ends_here = order.session.is_none();
            let Order { sql, parameters, overlay, trace, key, files, .. } = order;
            files.iter().try_for_each(|folder| session.allow(folder.path()))?;
            let key = key.map(|key| format!("{key}#{}", shared.receipt.lock().nonce.simple()));
            let terms = Terms::new(parameters, trace, key);
            let outcome = session
                .with_settings(&overlay, |session| session.run_on_terms(&sql, terms, &mut recorder, &shared.cancel))?;
            handle.note_use(&session);
            shared.receipt.lock().transaction = session.has_uncommitted().then(|| session.id());
            let is_lost = ends_here && session.has_uncommitted();
            // A session of the request's own ends here, off the threads that serve.
            drop((session, handle));
            let _ = outcome?;
            if is_lost {
                let error = Error::invalid("the request left a transaction open, so it is rolled back");
                return Err(error.hint("end it with COMMIT, or run it in a session").into());
            }
            Ok(recorder.finish(&server.service.warehouse)?)
        };
        let shared = server.clone();
        let ended = server.work.spawn_blocking_on(move || script(&shared), statement_threads()?).await;
        ended.map_err(|cause| Error::internal(cause.to_string()))?
    });
    let timed_out = tokio::select! {
        outcome = &mut work => return outcome,
        () = closed.cancelled() => None,
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => timeout,
    };
    request.cancel.cancel();
    // A statement that has passed its commit point succeeds all the same.
    match (work.await, timed_out) {
        (Err(refusal), Some(timeout)) if refusal.0.code == ErrorKind::Cancelled => {
            let mut late =
                Refusal::from(Error::limit(format!("the request took longer than its timeout of {timeout:?}")));
            (late.0.line, late.0.column) = (refusal.0.line, refusal.0.column);
            Err(late)
        }
        (outcome, _) => outcome,
    }
}
