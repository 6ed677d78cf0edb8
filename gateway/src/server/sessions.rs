//! Sessions: what keeps `use`, `set` and temporary tables from one request to the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use skep_schemas::api::{SessionInfo, SessionRequest};
use skep_schemas::catalog::SessionId;
use skep_schemas::settings::HTTP_SESSION_IDLE;
use skep_schemas::{Error, Result};
use tokio_util::sync::CancellationToken;

use super::Server;
use super::requests::has_room;
use crate::session::Session;

const MAX_SESSIONS: usize = 10_000;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<SessionId, Arc<Handle>>>);

pub struct Handle {
    /// A session's requests take turns.
    pub session: Arc<tokio::sync::Mutex<Session>>,
    pub closed: CancellationToken,
    /// The session as its last request left it, and when it was last used.
    seen: Mutex<(SessionInfo, Instant)>,
}

impl Handle {
    pub fn new(server: &Server, user: &str, request: &SessionRequest) -> Result<Arc<Self>> {
        let mut session = Session::remote(&server.service, user, &request.settings)?;
        request.variables.iter().for_each(|(name, value)| session.define(name, value));
        request.database.iter().try_for_each(|name| session.use_database(name))?;
        let seen = Mutex::new((describe(&session), Instant::now()));
        Ok(Arc::new(Self { session: Arc::new(session.into()), closed: CancellationToken::new(), seen }))
    }

    pub fn note_use(&self, session: &Session) {
        *self.seen.lock() = (describe(session), Instant::now());
    }

    pub fn info(&self) -> SessionInfo {
        self.seen.lock().0.clone()
    }
}

fn describe(session: &Session) -> SessionInfo {
    let (user, database) = (session.user().to_owned(), session.database().to_owned());
    SessionInfo { id: session.id(), user, database, uncommitted: session.has_uncommitted() }
}

impl Sessions {
    /// Blocks.
    pub fn open(&self, server: &Server, user: &str, request: &SessionRequest) -> Result<SessionInfo> {
        let handle = Handle::new(server, user, request)?;
        let (info, mut sessions) = (handle.info(), self.0.lock());
        let own = sessions.values().filter(|handle| handle.seen.lock().0.user == user);
        if !has_room(user, own, sessions.len(), MAX_SESSIONS) {
            return Err(Error::limit(format!("{} sessions are open", sessions.len())).hint("close some"));
        }
        sessions.insert(info.id, handle);
        Ok(info)
    }

    /// Cancels its requests, and blocks to delete its temporary tables.
    pub fn close(&self, id: SessionId) {
        let closed = self.0.lock().remove(&id);
        closed.iter().for_each(|handle| handle.closed.cancel());
    }

    pub fn has(&self, id: SessionId) -> bool {
        self.0.lock().contains_key(&id)
    }

    /// Another user's session is as good as none.
    pub fn get(&self, id: SessionId, user: &str) -> Result<Arc<Handle>> {
        let handle = self
            .0
            .lock()
            .get(&id)
            .filter(|it| it.seen.lock().0.user == user)
            .cloned()
            .ok_or_else(|| missing(&id.to_string()))?;
        handle.seen.lock().1 = Instant::now();
        Ok(handle)
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    /// Closes those that have been idle for too long. One that a request holds is not idle.
    pub fn expire(&self, server: &Server) {
        let most = server.seconds(&HTTP_SESSION_IDLE);
        let is_idle = |handle: &Arc<Handle>| Arc::strong_count(handle) == 1 && handle.seen.lock().1.elapsed() > most;
        // Their temporary tables are deleted once the lock is free again.
        let _expired: Vec<_> = self.0.lock().extract_if(|_, handle| !most.is_zero() && is_idle(handle)).collect();
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

pub fn missing(id: &str) -> Error {
    Error::not_found(format!("there is no session {id}")).hint("open one with POST /v1/sessions")
}
