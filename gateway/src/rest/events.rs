//! `/v1/events`: the log, for those who follow it. A version is a place to resume from, so nothing is buffered.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header;
use actix_web::web::Bytes;
use skep_schemas::api::{Events, EventsQuery};
use skep_schemas::events::Commit;
use skep_schemas::{Error, Version};
use skep_warehouse::Warehouse;
use tokio::time::Instant;

use super::call::{Call, Reply};
use crate::server::{Refusal, Server};

/// Other processes commit too, and tell nobody.
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// Keeps proxies from closing an idle stream.
const HEARTBEAT: Duration = Duration::from_secs(15);

pub async fn watch_version(server: Arc<Server>) {
    while server.draining.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await.is_some() {
        if server.version.receiver_count() > 0
            && let Ok(latest) = server.blocking(|server| Ok(server.service.warehouse.version()?)).await
        {
            server.version.send_if_modified(|known| std::mem::replace(known, latest) != latest);
        }
    }
}

/// Whether the catalog goes past `seen` before the deadline, and before the server drains.
pub async fn changes(server: &Server, seen: Version, deadline: Instant) -> bool {
    let mut versions = server.version.subscribe();
    let later =
        server.draining.run_until_cancelled(async { versions.wait_for(|version| *version > seen).await.is_ok() });
    Instant::now() < deadline && tokio::time::timeout_at(deadline, later).await == Ok(Some(true))
}

async fn next(
    server: &Arc<Server>,
    warehouse: &Warehouse,
    after: Version,
    limit: usize,
    wait: Duration,
) -> Result<Vec<Commit>, Refusal> {
    let deadline = Instant::now() + wait;
    loop {
        let warehouse = warehouse.clone();
        let read = server.blocking(move |_| {
            let commits = warehouse.commits(Version(after.0 + 1), limit)?;
            Ok(warehouse.redact(commits.into_iter().map(|(commit, _text)| commit).collect())?)
        });
        let commits = read.await?;
        if !commits.is_empty() || !changes(server, after, deadline).await {
            return Ok(commits);
        }
    }
}

pub async fn follow(call: Call) -> Reply {
    let query: EventsQuery = call.query()?;
    let resumed = call.header("last-event-id").map(str::parse).transpose();
    let after =
        Version(resumed.map_err(|_| Error::invalid("Last-Event-ID takes a version"))?.or(query.after).unwrap_or(0));
    let (server, limit) = (call.server.clone(), query.limit.unwrap_or(100).clamp(1, 1000) as usize);
    let warehouse = server.service.warehouse_of(&call.user)?;
    let latest = server.blocking(|server| Ok(server.service.warehouse.version()?)).await?;
    if after > latest {
        return Err(Error::not_found(format!("there is no version {}; the latest is {}", after.0, latest.0)).into());
    }
    if !call.accepted().any(|accepted| accepted == "text/event-stream") {
        let commits = next(&server, &warehouse, after, limit, query.wait.unwrap_or_default().duration()).await?;
        return Ok(
            HttpResponse::Ok().json(Events { after: commits.last().map_or(after, |last| last.version), commits })
        );
    }
    // The first chunk does not wait, so that the client sees the stream open.
    let chunks = futures::stream::try_unfold(
        (call, warehouse, after, Duration::ZERO),
        move |(mut call, warehouse, after, wait)| async move {
            if call.server.draining.is_cancelled() {
                return Ok::<_, Refusal>(None);
            }
            let commits = next(&call.server, &warehouse, after, limit, wait).await?;
            // A stream must not outlast its credential.
            if call.authenticate().await.is_err() {
                return Ok(None);
            }
            let event = |commit: &Commit| {
                format!("id: {}\nevent: commit\ndata: {}\n\n", commit.version.0, serde_json::json!(commit))
            };
            let text = if commits.is_empty() { ":\n\n".to_owned() } else { commits.iter().map(event).collect() };
            Ok(Some((
                Bytes::from(text),
                (call, warehouse, commits.last().map_or(after, |last| last.version), HEARTBEAT),
            )))
        },
    );
    Ok(HttpResponse::Ok()
        .content_type("text/event-stream")
        .insert_header((header::CACHE_CONTROL, "no-cache"))
        .streaming(chunks))
}
