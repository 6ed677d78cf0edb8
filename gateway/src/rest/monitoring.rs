//! What the server tells of itself: health, metrics and its own description.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::{StatusCode, header};
use parking_lot::Mutex;
use skep_cluster::Scheduler;
use skep_schemas::api::{self, Account, Health};
use skep_schemas::settings::OTLP_INTERVAL;

use super::call::{Call, Reply};
use crate::server::{Refusal, Server, log};
use crate::telemetry::{Kind, Metric, prometheus};

/// A method, a route and a status.
type Outcome = (&'static str, &'static str, u16);

/// How many requests have had each outcome, and how long they took together.
#[derive(Default)]
pub struct Traffic(Mutex<BTreeMap<Outcome, (u64, Duration)>>);

impl Traffic {
    pub fn count(&self, method: &'static str, route: &'static str, status: u16, time: Duration) {
        let mut traffic = self.0.lock();
        let (count, total) = traffic.entry((method, route, status)).or_default();
        (*count, *total) = (*count + 1, *total + time);
    }
}

fn measure(server: &Server) -> Result<Vec<Metric>, Refusal> {
    let (traffic, queues) = (server.traffic.0.lock().clone(), server.service.engine.queues().describe());
    let gauge = |name, help, value| Metric { name, help, kind: Kind::Gauge, points: vec![(Vec::new(), value)] };
    let http = |name, help, value: fn(&(u64, Duration)) -> f64| {
        let point = |((method, route, status), totals): (&Outcome, _)| {
            (
                vec![("method", method.to_string()), ("route", route.to_string()), ("status", status.to_string())],
                value(totals),
            )
        };
        Metric { name, help, kind: Kind::Counter, points: traffic.iter().map(point).collect() }
    };
    let queue = |name, help, kind, value: fn(&Account) -> f64| {
        let accounts =
            queues.iter().flat_map(|queue| queue.users.iter().map(|(user, account)| (&queue.name, user, account)));
        let points = accounts
            .map(|(queue, user, account)| (vec![("queue", queue.clone()), ("user", user.clone())], value(account)));
        Metric { name, help, kind, points: points.collect() }
    };
    let census = server.scheduler.get().map(Scheduler::census).unwrap_or_default();
    let tasks = gauge("skep_cluster_tasks_total", "Tasks sent to executors.", census.launched as f64);
    Ok(vec![
        gauge("skep_catalog_version", "The number of commits.", server.service.warehouse.version()?.0 as f64),
        gauge("skep_sessions", "Open sessions.", server.sessions.count() as f64),
        gauge("skep_requests", "Scripts that are running or waiting.", server.requests.count() as f64),
        gauge("skep_cluster_executors", "Executors that have joined.", census.executors as f64),
        gauge("skep_cluster_slots", "How many tasks they can run at once.", census.slots as f64),
        gauge("skep_cluster_running", "Tasks that they run.", census.running as f64),
        Metric { kind: Kind::Counter, ..tasks },
        http("skep_http_requests_total", "Requests answered.", |totals| totals.0 as f64),
        http("skep_http_request_seconds_total", "Time until their answers began.", |totals| totals.1.as_secs_f64()),
        queue("skep_queue_running", "Plans that run.", Kind::Gauge, |account| account.running as f64),
        queue("skep_queue_waiting", "Plans that wait.", Kind::Gauge, |account| account.waiting as f64),
        queue("skep_queue_finished_total", "Plans that have ended.", Kind::Counter, |account| account.finished as f64),
        queue("skep_queue_refused_total", "Plans that found the queue full.", Kind::Counter, |account| {
            account.refused as f64
        }),
        queue("skep_queue_cpu_seconds_total", "Time on a core.", Kind::Counter, |account| account.cpu_seconds),
        queue("skep_queue_wait_seconds_total", "Time before admission.", Kind::Counter, |account| account.wait_seconds),
        queue("skep_queue_bytes_total", "The size of the files to scan.", Kind::Counter, |account| {
            account.bytes as f64
        }),
    ])
}

pub async fn metrics(call: Call) -> Reply {
    let metrics = call.server.blocking(|server| measure(server)).await?;
    Ok(HttpResponse::Ok().content_type("text/plain; version=0.0.4; charset=utf-8").body(prometheus(&metrics)))
}

/// Sends the metrics to the OTLP receiver, if there is one.
pub async fn export(server: Arc<Server>) {
    let Some(receiver) = server.service.telemetry.receiver.clone() else { return };
    let interval = server.seconds(&OTLP_INTERVAL).max(Duration::from_secs(1));
    while server.draining.run_until_cancelled(tokio::time::sleep(interval)).await.is_some() {
        let receiver = receiver.clone();
        if let Err(refusal) = server.blocking(move |server| Ok(receiver.send_metrics(&measure(server)?)?)).await {
            log(&format!("WARNING: {refusal}"));
        }
    }
}

pub fn healthy() -> HttpResponse {
    HttpResponse::Ok().json(Health { status: "ok".to_owned() })
}

pub async fn ready(call: Call) -> Reply {
    if call.server.draining.is_cancelled() {
        return Err(Refusal::draining());
    }
    // Anyone may ask, so the cause goes only to the log.
    let answers = call.server.blocking(|server| Ok(server.service.warehouse.version()?)).await;
    answers.map(|_| healthy()).map_err(|cause| {
        log(&format!("WARNING: {cause}"));
        Refusal::from(skep_schemas::Error::busy("the catalog does not answer"))
            .with_status(StatusCode::SERVICE_UNAVAILABLE)
    })
}

pub fn document() -> HttpResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| api::document().to_string());
    HttpResponse::Ok().content_type("application/json").body(DOCUMENT.as_str())
}

pub fn viewer() -> HttpResponse {
    let policy = "default-src 'none'; connect-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; frame-ancestors 'none'";
    let mut response = HttpResponse::Ok();
    response.insert_header((header::CONTENT_SECURITY_POLICY, policy));
    response.content_type("text/html; charset=utf-8").body(include_str!("viewer.html"))
}
