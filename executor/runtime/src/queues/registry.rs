//! The statements that a process is running: SHOW QUERIES, SHOW QUEUES and KILL QUERY.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use skep_schemas::api::Account;
use skep_schemas::catalog::{SessionId, StatementId};
use skep_schemas::{Error, Result, settings};
use tokio_util::sync::CancellationToken;

use super::Usage;
use crate::context::{Context, Request, Session};

/// How many characters of a statement SHOW QUERIES gives.
const SHOWN: usize = 200;

#[derive(Clone, Default)]
pub struct Registry(Arc<Mutex<BTreeMap<StatementId, Running>>>);

/// What tells one statement from another.
#[derive(Serialize, Deserialize)]
pub struct Label {
    id: StatementId,
    user: String,
    session: SessionId,
    queue: String,
    text: String,
}

impl Label {
    pub fn new(session: &Session, request: &Request) -> Self {
        let start: String = skep_hiveql::without_secrets(request.text).chars().take(SHOWN).collect();
        let (queue, text) = (session.settings.get(&settings::QUEUE), start.split_whitespace().join(" "));
        Self { id: request.id, user: session.user.clone(), session: session.id, queue, text }
    }
}

struct Running {
    label: Label,
    started: Instant,
    usage: Arc<Usage>,
    cancel: CancellationToken,
}

/// The statement is listed until this is dropped.
pub struct Listed<'a>(&'a Registry, StatementId);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Registry {
    pub fn list(&self, label: Label, usage: &Arc<Usage>, cancel: &CancellationToken) -> Listed<'_> {
        let id = label.id;
        self.0
            .lock()
            .insert(id, Running { label, started: Instant::now(), usage: usage.clone(), cancel: cancel.clone() });
        Listed(self, id)
    }

    /// For time on another machine's cores.
    pub fn add_time(&self, id: StatementId, time: Duration) {
        self.0.lock().get(&id).inspect(|running| running.usage.add(time, 0));
    }
}

/// Users see and kill their own statements, and administrators all.
fn ownership(context: &Context) -> Result<impl Fn(&Running) -> bool + use<>> {
    let (is_admin, user) = (context.session.warehouse.standing()?.is_admin, context.session.user.clone());
    Ok(move |running: &Running| is_admin || running.label.user == user)
}

pub fn show_queries(context: &mut Context) -> Result<()> {
    let row = |(id, running): (&StatementId, &Running)| {
        let Running { label: Label { user, session, queue, text, .. }, started, usage, .. } = running;
        let state = if usage.is_waiting() { "waiting" } else { "running" };
        let [seconds, cpu] =
            [started.elapsed().as_secs_f64(), usage.cpu_seconds()].map(|seconds| format!("{seconds:.3}"));
        let cells: [&dyn ToString; 9] = [id, user, session, queue, &state, &seconds, &cpu, &usage.bytes(), text];
        cells.map(|cell| Some(cell.to_string())).to_vec()
    };
    let is_theirs = ownership(context)?;
    let is_shown = |(id, running): &(&StatementId, &Running)| **id != context.request.id && is_theirs(running);
    let rows: Vec<_> = context.engine.registry.0.lock().iter().filter(is_shown).map(row).collect();
    context.print(&["id", "user", "session", "queue", "state", "seconds", "cpu_seconds", "bytes", "statement"], &rows)
}

/// A row for each user of each queue, or one with no user.
pub fn show_queues(context: &mut Context) -> Result<()> {
    let mut rows = Vec::new();
    for queue in context.engine.queues.describe() {
        let unused = queue.users.is_empty().then(|| (None, Account::default()));
        for (user, account) in queue.users.into_iter().map(|(user, account)| (Some(user), account)).chain(unused) {
            let [share, cap] = [queue.share, queue.cap].map(|percent| percent.map(|percent| percent.to_string()));
            let counts = [account.running, account.waiting, account.finished, account.refused, account.bytes];
            let used = counts.iter().map(u64::to_string).chain([format!("{:.3}", account.cpu_seconds)]).map(Some);
            rows.push([Some(queue.name.clone()), share, cap, user].into_iter().chain(used).collect());
        }
    }
    context.print(
        &["queue", "share", "cap", "user", "running", "waiting", "finished", "refused", "bytes", "cpu_seconds"],
        &rows,
    )
}

/// Kills all of them, or none if one is unknown.
pub fn kill(context: &mut Context, ids: &[String]) -> Result<()> {
    if context.is_checking() {
        return Ok(());
    }
    let (is_theirs, registry) = (ownership(context)?, context.engine.registry.0.lock());
    let find = |id: &String| {
        let missing =
            || Error::not_found(format!("this process is running no query {id}")).hint("SHOW QUERIES lists them");
        id.parse().ok().and_then(|id| registry.get(&StatementId(id))).filter(|it| is_theirs(it)).ok_or_else(missing)
    };
    ids.iter().map(find).collect::<Result<Vec<_>>>()?.iter().for_each(|running| running.cancel.cancel());
    Ok(())
}
