//! `/v1/sessions`.

use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::http::{StatusCode, header};
use skep_schemas::catalog::SessionId;
use skep_schemas::{ErrorKind, Result};

use super::call::{Call, Reply};
use crate::server::sessions::missing;
use crate::server::{Refusal, Server};

fn identify(call: &Call) -> Result<SessionId> {
    call.part("id").parse().map(SessionId).map_err(|_| missing(&call.part("id")))
}

pub async fn open(mut call: Call) -> Reply {
    let (request, user) = (call.body().await?, call.user.clone());
    if call.server.draining.is_cancelled() {
        return Err(Refusal::draining());
    }
    let info = match call.server.blocking(move |server| Ok(server.sessions.open(server, &user, &request)?)).await {
        Err(refusal) if refusal.0.code == ErrorKind::Limit => Err(refusal.with_status(StatusCode::TOO_MANY_REQUESTS)),
        opened => opened,
    }?;
    Ok(HttpResponse::Created().insert_header((header::LOCATION, format!("/v1/sessions/{}", info.id))).json(info))
}

pub fn show(call: &Call) -> Reply {
    Ok(HttpResponse::Ok().json(call.server.sessions.get(identify(call)?, &call.user)?.info()))
}

pub async fn close(call: Call) -> Reply {
    let id = call.server.sessions.get(identify(&call)?, &call.user)?.info().id;
    let close = move |server: &Arc<Server>| {
        server.sessions.close(id);
        Ok(())
    };
    call.server.blocking(close).await?;
    Ok(HttpResponse::NoContent().finish())
}
