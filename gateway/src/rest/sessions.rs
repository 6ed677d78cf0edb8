//! `/v1/sessions`: what keeps `use`, `set` and temporary tables from one request to the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use actix_web::HttpResponse;
use actix_web::http::{StatusCode, header};
use parking_lot::Mutex;
use skep_schemas::api::{SessionInfo, SessionRequest};
use skep_schemas::catalog::SessionId;
use skep_schemas::settings::HTTP_SESSION_IDLE;
use skep_schemas::{Error, Result};
use tokio_util::sync::CancellationToken;

use super::Server;
use super::call::{Call, Reply};
use super::problem::Refusal;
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

    fn info(&self) -> SessionInfo {
        self.seen.lock().0.clone()
    }
}

fn describe(session: &Session) -> SessionInfo {
    SessionInfo { id: session.id(), user: session.user().to_owned(), database: session.database().to_owned() }
}

impl Sessions {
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

fn missing(id: &str) -> Error {
    Error::not_found(format!("there is no session {id}")).hint("open one with POST /v1/sessions")
}

fn identify(call: &Call) -> Result<SessionId> {
    call.part("id").parse().map(SessionId).map_err(|_| missing(&call.part("id")))
}

pub async fn open(mut call: Call) -> Reply {
    let (request, user) = (call.body().await?, call.user.clone());
    if call.server.draining.is_cancelled() {
        return Err(Refusal::draining());
    }
    let handle = call.server.blocking(move |server| Ok(Handle::new(server, &user, &request)?)).await?;
    let (info, mut sessions) = (handle.info(), call.server.sessions.0.lock());
    if sessions.len() >= MAX_SESSIONS {
        let error =
            Error::limit(format!("{MAX_SESSIONS} sessions are open")).hint("close some with DELETE /v1/sessions/ID");
        return Err(Refusal::from(error).with_status(StatusCode::TOO_MANY_REQUESTS));
    }
    sessions.insert(info.id, handle);
    Ok(HttpResponse::Created().insert_header((header::LOCATION, format!("/v1/sessions/{}", info.id))).json(info))
}

pub fn show(call: &Call) -> Reply {
    Ok(HttpResponse::Ok().json(call.server.sessions.get(identify(call)?, &call.user)?.info()))
}

pub async fn close(call: Call) -> Reply {
    let handle = call.server.sessions.get(identify(&call)?, &call.user)?;
    call.server.sessions.0.lock().remove(&identify(&call)?);
    handle.closed.cancel();
    // Its temporary tables are deleted with it.
    let dropped = move |_: &_| {
        drop(handle);
        Ok(())
    };
    call.server.blocking(dropped).await?;
    Ok(HttpResponse::NoContent().finish())
}
