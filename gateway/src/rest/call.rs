//! One HTTP request: its span, its token, its parts, and the way to its handler.

use std::sync::Arc;
use std::time::Instant;

use actix_web::http::{Method, StatusCode, header};
use actix_web::web::{self, Data, Payload, Query, ServiceConfig};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use futures::StreamExt;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use serde::de::DeserializeOwned;
use skep_hiveql::MAX_STATEMENT_BYTES;
use skep_schemas::api::{Endpoint, Operation, endpoints};
use skep_schemas::{Error, ErrorKind};

use super::{catalog, events, monitoring, sessions, statements};
use crate::server::{Refusal, Server, credential};

pub type Reply = Result<HttpResponse, Refusal>;

pub struct Call {
    pub server: Arc<Server>,
    /// Empty for what anyone may ask.
    pub user: String,
    /// Holds the request's span.
    pub trace: Context,
    request: HttpRequest,
    payload: Payload,
}

pub fn routes(routes: &mut ServiceConfig) {
    for endpoint in endpoints() {
        let (path, endpoint) = (endpoint.path.replace("{partition}", "{partition:.+}"), Arc::new(endpoint));
        let method = Method::from_bytes(endpoint.method.as_bytes()).unwrap_or_default();
        let handler = move |server, request, payload| answer(Some(endpoint.clone()), server, request, payload);
        routes.route(&path, web::method(method).to(handler));
    }
    routes.default_service(web::to(|server, request, payload| answer(None, server, request, payload)));
}

async fn answer(
    endpoint: Option<Arc<Endpoint>>,
    server: Data<Server>,
    request: HttpRequest,
    payload: Payload,
) -> HttpResponse {
    let (start, server) = (Instant::now(), server.into_inner());
    let (method, route) = endpoint.as_ref().map_or(("", "unknown"), |endpoint| (endpoint.method, endpoint.path));
    let mut call = Call { server: server.clone(), user: String::new(), trace: Context::new(), request, payload };
    let carried = ["traceparent", "tracestate"].map(|name| Some((name.to_owned(), call.header(name)?.to_owned())));
    let parent = TraceContextPropagator::new()
        .extract(&carried.into_iter().flatten().collect::<std::collections::HashMap<_, _>>());
    let tracer = &server.service.tracer;
    let trace = parent
        .with_span(tracer.span_builder("request").with_kind(SpanKind::Server).start_with_context(tracer, &parent));
    call.trace = trace.clone();

    let is_public = endpoint.as_ref().is_some_and(|endpoint| endpoint.is_public);
    let admitted = if is_public { Ok(()) } else { call.authenticate().await };
    let reply = match endpoint {
        _ if let Err(refusal) = admitted => Err(refusal),
        Some(endpoint) => Box::pin(dispatch(endpoint.operation, call)).await,
        None => Err(Error::not_found(format!("there is no {} {}", call.request.method(), call.request.path())).into()),
    };
    let response = reply.unwrap_or_else(|refusal| refusal.error_response());
    let (span, status) = (trace.span(), response.status());
    span.set_attributes([
        KeyValue::new("http.request.method", method),
        KeyValue::new("http.route", route),
        KeyValue::new("http.response.status_code", i64::from(status.as_u16())),
    ]);
    if status.is_server_error() {
        span.set_status(Status::error(""));
    }
    span.end();
    server.traffic.count(method, route, status.as_u16(), start.elapsed());
    response
}

async fn dispatch(operation: Operation, call: Call) -> Reply {
    use Operation as O;
    use catalog::{changes, history, partitions};
    match operation {
        O::Run => statements::run(call).await,
        O::ListRequests => statements::list(call).await,
        O::ShowRequest => statements::show(call).await,
        O::ShowPlan => statements::plan(call).await,
        O::ReadResult => statements::result(call).await,
        O::CancelRequest => statements::cancel(call).await,
        O::ForgetRequest => statements::forget(call).await,
        O::OpenSession => sessions::open(call).await,
        O::ShowSession => sessions::show(&call),
        O::CloseSession => sessions::close(call).await,
        O::ListDatabases => catalog::databases(call).await,
        O::CreateDatabase => changes::create_database(call).await,
        O::ShowDatabase => catalog::database(call).await,
        O::AlterDatabase => changes::alter_database(call).await,
        O::DropDatabase => changes::drop_database(call).await,
        O::ListTables => catalog::tables(call).await,
        O::CreateTable => changes::create_table(call).await,
        O::ShowTable => catalog::table(call).await,
        O::AlterTable => changes::alter_table(call).await,
        O::DropTable => changes::drop_table(call).await,
        O::Upload => changes::upload(call).await,
        O::ListPartitions => partitions::list(call).await,
        O::AddPartition => changes::add_partition(call).await,
        O::ShowPartition => partitions::show(call).await,
        O::DropPartition => changes::drop_partition(call).await,
        O::History => history::commits(call).await,
        O::Diff => history::diff(call).await,
        O::Lineage => history::lineage(call).await,
        O::Revert => history::revert(call).await,
        O::RestoreTable => history::restore(call).await,
        O::UndropTable => history::undrop_table(call).await,
        O::UndropDatabase => history::undrop_database(call).await,
        O::Events => events::follow(call).await,
        O::Queues => Ok(HttpResponse::Ok().json(call.server.service.engine.queues().describe())),
        O::Metrics => monitoring::metrics(call).await,
        O::Health => Ok(monitoring::healthy()),
        O::Ready => monitoring::ready(call).await,
        O::Document => Ok(monitoring::document()),
        O::Viewer => Ok(monitoring::viewer()),
    }
}

impl Call {
    pub async fn authenticate(&mut self) -> Result<(), Refusal> {
        let refused = |error: Error| match error.kind {
            ErrorKind::Denied => {
                let hint =
                    "send `Authorization: Bearer TOKEN`; the owner's is in the file `token` in the server's home";
                Refusal::from(error.hint(hint)).with_status(StatusCode::UNAUTHORIZED)
            }
            _ => error.into(),
        };
        // No answer ever asks a browser for Basic, so none sends it by itself for another site's page.
        let (user, secret) =
            credential(&self.request).ok_or_else(|| refused(Error::denied("the request has no token")))?;
        let is_token = user.is_none();
        let check = move |server: &Arc<Server>| server.service.authenticate(user.as_deref(), &secret).map_err(refused);
        // A token takes one look at the catalog, but a password a slow hash.
        self.user = if is_token { check(&self.server) } else { self.server.blocking(check).await }?;
        Ok(())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.request.headers().get(name)?.to_str().ok()
    }

    /// The media types of the Accept header, in the order given.
    pub fn accepted(&self) -> impl Iterator<Item = &str> {
        let choices = self.header(header::ACCEPT.as_str()).unwrap_or_default().split(',');
        choices.filter_map(|choice| choice.split(';').next()).map(str::trim)
    }

    pub fn idempotency_key(&self) -> Result<Option<String>, Error> {
        let Some(key) = self.request.headers().get("idempotency-key") else { return Ok(None) };
        let key = key.to_str().ok().filter(|key| (1..=255).contains(&key.len()));
        key.map(|key| Some(key.to_owned()))
            .ok_or_else(|| Error::invalid("an Idempotency-Key has 1 to 255 characters of ASCII"))
    }

    /// The part of the path that the route calls `name`.
    pub fn part(&self, name: &str) -> String {
        percent_encoding::percent_decode_str(self.request.match_info().query(name)).decode_utf8_lossy().into_owned()
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let query = Query::from_query(self.request.query_string());
        query
            .map(Query::into_inner)
            .map_err(|cause| Error::invalid(format!("the query is not one that this request takes: {cause}")))
    }

    /// The next part of the body. `room` is how much more of it may come.
    pub async fn chunk(&mut self, room: u64, limit: &str) -> Result<Option<web::Bytes>, Refusal> {
        match self.payload.next().await.transpose() {
            Ok(Some(chunk)) if chunk.len() as u64 > room => {
                let error = Error::limit(format!("the request is larger than {limit}"));
                Err(Refusal::from(error).with_status(StatusCode::PAYLOAD_TOO_LARGE))
            }
            chunk => Ok(chunk.map_err(|cause| Error::invalid(format!("cannot read the request: {cause}")))?),
        }
    }

    /// Reads the body as JSON whatever its content type, since `curl -d` names another. No body is an empty object.
    pub async fn body<T: DeserializeOwned>(&mut self) -> Result<T, Refusal> {
        let (mut body, limit) = (Vec::new(), format!("the limit of {} MiB", MAX_STATEMENT_BYTES >> 20));
        while let Some(chunk) = self.chunk((MAX_STATEMENT_BYTES - body.len()) as u64, &limit).await? {
            body.extend_from_slice(&chunk);
        }
        let parsed = serde_json::from_slice(if body.is_empty() { b"{}" } else { &body });
        Ok(parsed
            .map_err(|cause| Error::invalid(format!("the body is not the JSON that this request takes: {cause}")))?)
    }
}
