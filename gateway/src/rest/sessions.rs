//! `/v1/sessions`: what keeps `use`, `set` and temporary tables from one request to the next.

use std::collections::HashMap;
use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::http::{StatusCode, header};
use actix_web::web::{self, Bytes, Data, Path, ServiceConfig};
use parking_lot::Mutex;
use skep_schemas::api::{SessionInfo, SessionRequest};
use skep_schemas::catalog::SessionId;
use skep_schemas::{Error, Result};
use tokio_util::sync::CancellationToken;

use super::problem::Refusal;
use super::{OWNER, Server, parse};
use crate::session::{Access, Session};

const MAX_SESSIONS: usize = 10_000;

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<SessionId, Handle>>);

#[derive(Clone)]
pub struct Handle {
    /// A session's requests take turns.
    pub session: Arc<tokio::sync::Mutex<Session>>,
    pub closed: CancellationToken,
}

impl Handle {
    pub fn new(server: &Server, request: &SessionRequest) -> Result<Self> {
        let mut settings = server.service.settings.clone();
        request.settings.iter().try_for_each(|(key, value)| settings.set(key, value))?;
        let mut session = Session::new(&server.service, OWNER, settings, Access::Remote);
        request.variables.iter().for_each(|(name, value)| session.define(name, value));
        request.database.iter().try_for_each(|name| session.use_database(name))?;
        Ok(Self { session: Arc::new(session.into()), closed: server.stopping.child_token() })
    }

    async fn describe(&self) -> SessionInfo {
        let session = self.session.lock().await;
        SessionInfo { id: session.id(), user: OWNER.to_owned(), database: session.database().to_owned() }
    }
}

impl Sessions {
    pub fn get(&self, id: SessionId) -> Result<Handle> {
        self.0.lock().get(&id).cloned().ok_or_else(|| missing(&id.to_string()))
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}

fn missing(id: &str) -> Error {
    Error::not_found(format!("there is no session {id}")).hint("open one with POST /v1/sessions")
}

fn identify(path: &str) -> Result<SessionId> {
    path.parse().map(SessionId).map_err(|_| missing(path))
}

pub fn routes(routes: &mut ServiceConfig) {
    routes
        .route("/sessions", web::post().to(open))
        .route("/sessions/{id}", web::get().to(show))
        .route("/sessions/{id}", web::delete().to(close));
}

async fn open(server: Data<Server>, body: actix_web::Result<Bytes>) -> Result<HttpResponse, Refusal> {
    let (request, shared) = (parse(body)?, server.clone());
    let handle = server.blocking(move || Ok(Handle::new(&shared, &request)?)).await?;
    let info = handle.describe().await;
    let mut sessions = server.sessions.0.lock();
    if sessions.len() >= MAX_SESSIONS {
        let error =
            Error::limit(format!("{MAX_SESSIONS} sessions are open")).hint("close some with DELETE /v1/sessions/ID");
        return Err(Refusal::from(error).with_status(StatusCode::TOO_MANY_REQUESTS));
    }
    sessions.insert(info.id, handle);
    Ok(HttpResponse::Created().insert_header((header::LOCATION, format!("/v1/sessions/{}", info.id))).json(info))
}

async fn show(server: Data<Server>, path: Path<String>) -> Result<HttpResponse, Refusal> {
    Ok(HttpResponse::Ok().json(server.sessions.get(identify(&path)?)?.describe().await))
}

async fn close(server: Data<Server>, path: Path<String>) -> Result<HttpResponse, Refusal> {
    let handle = server.sessions.0.lock().remove(&identify(&path)?).ok_or_else(|| missing(&path))?;
    handle.closed.cancel();
    // Its temporary tables are deleted with it.
    let dropped = move || {
        drop(handle);
        Ok(())
    };
    server.blocking(dropped).await?;
    Ok(HttpResponse::NoContent().finish())
}
