//! `/v1/statements`: runs a script, and gives the result of its last statement, at once or when asked.

use std::sync::Arc;

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::web::Bytes;
use serde_json::value::RawValue;
use skep_hiveql::Parameter;
use skep_schemas::api::{
    Format, ResultQuery, Seconds, SessionRequest, State, StatementRequest, StatementResult, WaitQuery,
};
use skep_schemas::settings::HTTP_MAX_RESULT;
use skep_schemas::{Error, Result};

use super::call::{Call, Reply};
use crate::server::requests::{Order, Receipt, Request, fingerprint, submit};
use crate::server::results::{Cursor, Download, too_large};
use crate::server::{Refusal, Server};

/// JSON is held whole until it is sent.
const MAX_ANSWER_BYTES: usize = 64 << 20;
const PAGE_BYTES: usize = 8 << 20;
const PAGE_ROWS: u64 = 1000;

fn format(call: &Call) -> Format {
    let known = |accepted| Format::ALL.into_iter().find(|format| format.media_type() == accepted);
    call.accepted().find_map(known).unwrap_or(Format::Json)
}

fn parameter(name: &str, value: &RawValue) -> Result<Parameter> {
    let refused = |why: &str| Error::invalid(format!("the parameter {name} {why}"));
    Ok(match value.get() {
        "null" => Parameter::Null,
        text @ ("true" | "false") => Parameter::Boolean(text == "true"),
        text if text.starts_with('"') => {
            Parameter::Text(serde_json::from_str(text).map_err(|_| refused("is not Unicode"))?)
        }
        text if text.starts_with(['[', '{']) => return Err(refused("must be a string, a number, a boolean or null")),
        text => Parameter::Number(text.to_owned()),
    })
}

pub async fn run(mut call: Call) -> Reply {
    let StatementRequest { sql, parameters, session, database, settings, variables, timeout, wait, page, terminal } =
        call.body().await?;
    let (setup, format, key) =
        (SessionRequest { database, settings, variables }, format(&call), call.idempotency_key()?);
    if session.is_some() && setup != SessionRequest::default() {
        let error = Error::invalid("`database`, `settings` and `variables` are for a request with no `session`");
        return Err(error.hint("give them when you open the session, or with `use` and `set`").into());
    }
    if page.is_some() && format != Format::Json {
        return Err(Error::invalid("`page` is for JSON; the other formats are streamed whole").into());
    }
    let (is_kept, mut room) = (wait.is_some() || page.is_some(), call.server.service.settings.get(&HTTP_MAX_RESULT).0);
    if !is_kept && key.is_none() && format == Format::Json {
        // No value takes more than eight times as much in Arrow as in JSON.
        room = room.min(8 * MAX_ANSWER_BYTES as u64);
    }
    let order = Order {
        // A repeat may come in a new session, since the first may have ended with its server.
        fingerprint: key.as_ref().map(|_| fingerprint(&(&sql, &parameters, &setup))).unwrap_or_default(),
        parameters: parameters
            .iter()
            .map(|(name, value)| Ok((name.clone(), parameter(name, value)?)))
            .collect::<Result<_>>()?,
        timeout: timeout.map(Seconds::duration),
        is_terminal: terminal,
        trace: call.trace.clone(),
        files: None,
        overlay: Default::default(),
        user: call.user.clone(),
        sql,
        session,
        setup,
        is_kept,
        key,
        room,
    };
    let request = submit(&call.server, order).await?;
    if let Some(wait) = wait
        && !ends_within(&request, wait).await
    {
        let location = (header::LOCATION, format!("/v1/statements/{}", request.id));
        return Ok(HttpResponse::Accepted().insert_header(location).json(request.status()));
    }
    let receipt = outcome(&request).await?;
    rows(&call.server, request, receipt, format, 0, page.map(u64::from)).await
}

/// Waits for the end. This future is dropped if the client hangs up, which cancels a request that is not kept.
pub async fn outcome(request: &Request) -> Result<Receipt, Refusal> {
    let _hang_up = (!request.is_kept).then(|| request.cancel.clone().drop_guard());
    request.ended.cancelled().await;
    request.outcome()
}

async fn ends_within(request: &Request, wait: Seconds) -> bool {
    wait.0 > 0.0 && tokio::time::timeout(wait.duration(), request.ended.cancelled()).await.is_ok()
}

async fn find(call: &Call) -> Result<Arc<Request>, Refusal> {
    let (id, user) = (call.part("id"), call.user.clone());
    call.server.blocking(move |server| Ok(server.requests.find(server, &id, &user)?)).await
}

pub async fn list(call: Call) -> Reply {
    let user = call.user.clone();
    let standing = call.server.blocking(move |server| Ok(server.service.warehouse_of(&user)?.standing()?)).await?;
    Ok(HttpResponse::Ok().json(call.server.requests.running((!standing.is_admin).then_some(&call.user))))
}

pub async fn show(call: Call) -> Reply {
    let (WaitQuery { wait }, request) = (call.query()?, find(&call).await?);
    ends_within(&request, wait.unwrap_or_default()).await;
    Ok(HttpResponse::Ok().json(request.status()))
}

pub async fn plan(call: Call) -> Reply {
    let request = find(&call).await?;
    Ok(HttpResponse::Ok().json(call.server.blocking(move |_| Ok(request.plan())).await?))
}

async fn stop(call: &Call) -> Result<Arc<Request>, Refusal> {
    let request = find(call).await?;
    request.cancel.cancel();
    request.ended.cancelled().await;
    Ok(request)
}

pub async fn cancel(call: Call) -> Reply {
    Ok(HttpResponse::Ok().json(stop(&call).await?.status()))
}

pub async fn forget(call: Call) -> Reply {
    let id = stop(&call).await?.id;
    call.server.blocking(move |server| Ok(server.requests.forget(id)?)).await?;
    Ok(HttpResponse::NoContent().finish())
}

pub async fn result(call: Call) -> Reply {
    let (query, request): (ResultQuery, _) = (call.query()?, find(&call).await?);
    if request.status().state != State::Succeeded {
        let error = Error::conflict("the request has not succeeded, so it has no result");
        return Err(error.hint(format!("see /v1/statements/{}", request.id)).into());
    }
    let (format, receipt) = (query.format.unwrap_or_else(|| format(&call)), request.outcome()?);
    let limit = query.limit.or((format == Format::Json).then_some(PAGE_ROWS));
    rows(&call.server, request, receipt, format, query.offset, limit).await
}

/// JSON with no `limit` is the whole result, or an error.
pub async fn rows(
    server: &Arc<Server>,
    request: Arc<Request>,
    receipt: Receipt,
    format: Format,
    offset: u64,
    limit: Option<u64>,
) -> Reply {
    let Receipt { status, shape, .. } = receipt;
    let (id, version) = (request.is_kept.then_some(request.id), status.version.unwrap_or_default());
    let columns = shape.columns.iter().map(Into::into).collect();
    let open = move || Cursor::open(&request.rows, shape, offset, limit.unwrap_or(u64::MAX));
    if format != Format::Json {
        let download = server.blocking(move |_| Ok(Download::new(open()?, format)?)).await?;
        let chunks = futures::stream::try_unfold((server.clone(), download), async |(server, mut download)| {
            let (chunk, download) = server.blocking(move |_| Ok((download.chunk()?, download))).await?;
            Ok::<_, Refusal>((!chunk.is_empty()).then(|| (Bytes::from(chunk), (server, download))))
        });
        let mut response = HttpResponse::Ok();
        if let Some(id) = id {
            response.insert_header(("Skep-Request", id.to_string()));
        }
        response.insert_header(("Skep-Version", version.0)).insert_header(("Skep-Warnings", status.warnings.len()));
        return Ok(response.content_type(format.media_type()).streaming(chunks));
    }
    let page = move |_: &_| {
        let mut cursor = open()?;
        Ok((cursor.page(if limit.is_some() { PAGE_BYTES } else { MAX_ANSWER_BYTES })?, cursor.position))
    };
    let (rows, position) = if status.progress.rows == 0 { page(server) } else { server.blocking(page).await }?;
    if limit.is_none() && rows.get().len() > MAX_ANSWER_BYTES {
        return Err(too_large(MAX_ANSWER_BYTES as u64).into());
    }
    let next = id.zip(limit).filter(|_| position < status.progress.rows).map(|(id, limit)| {
        format!("/v1/statements/{id}/result?offset={position}&limit={}", if limit == 0 { PAGE_ROWS } else { limit })
    });
    let statement = status.statement.ok_or_else(|| Error::internal("a result has no statement"))?;
    let (trace, warnings) = (status.trace, status.warnings);
    Ok(HttpResponse::Ok().json(StatementResult { id, statement, trace, version, columns, rows, next, warnings }))
}
