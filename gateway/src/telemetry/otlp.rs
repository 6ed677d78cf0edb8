//! OTLP over HTTP, in its JSON encoding.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use opentelemetry::SpanId;
use opentelemetry::trace::{SpanKind, Status};
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use serde_json::{Value, json};
use skep_schemas::settings::OTLP_ENDPOINT;
use skep_schemas::{Error, ErrorKind, Result};
use uuid::Uuid;

use super::{Kind, Labels, Metric};

#[derive(Debug)]
pub struct Receiver {
    agent: ureq::Agent,
    endpoint: String,
    started: SystemTime,
    instance: Uuid,
}

fn nanoseconds(time: SystemTime) -> String {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos().to_string()
}

fn text(key: &str, value: &str) -> Value {
    json!({ "key": key, "value": { "stringValue": value } })
}

impl Receiver {
    pub fn new(endpoint: &str) -> Result<Self> {
        if !endpoint.starts_with("http://") {
            let error = Error::unsupported(format!("{} takes an http:// address", OTLP_ENDPOINT.key));
            return Err(error.hint("a collector on this machine can pass the data on over TLS"));
        }
        let agent =
            ureq::Agent::config_builder().proxy(None).max_redirects(0).timeout_global(Some(Duration::from_secs(3)));
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        Ok(Self { agent: agent.build().new_agent(), endpoint, started: SystemTime::now(), instance: Uuid::now_v7() })
    }

    /// `signal` is `Spans` or `Metrics`, as the protocol's field names have it.
    fn send(&self, path: &str, signal: &str, items: Vec<Value>) -> Result<()> {
        let resource = json!({ "attributes": [text("service.name", "skep"), text("service.instance.id", &self.instance.to_string())] });
        let scope = json!({ "scope": { "name": "skep" }, signal.to_lowercase(): items });
        let body =
            json!({ format!("resource{signal}"): [{ "resource": resource, format!("scope{signal}"): [scope] }] });
        let sent = self
            .agent
            .post(format!("{}/v1/{path}", self.endpoint))
            .content_type("application/json")
            .send(body.to_string());
        sent.map(drop)
            .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot send {path} to {}: {cause}", OTLP_ENDPOINT.key)))
    }

    pub fn send_metrics(&self, metrics: &[Metric]) -> Result<()> {
        let (start, now) = (nanoseconds(self.started), nanoseconds(SystemTime::now()));
        let point = |(labels, value): &(Labels, f64)| {
            let attributes: Vec<_> = labels.iter().map(|(key, value)| text(key, value)).collect();
            json!({ "attributes": attributes, "startTimeUnixNano": start, "timeUnixNano": now, "asDouble": value })
        };
        let metric = |Metric { name, help, kind, points }: &Metric| {
            const CUMULATIVE: u8 = 2;
            let points: Vec<_> = points.iter().map(point).collect();
            let (kind, data) = match kind {
                Kind::Gauge => ("gauge", json!({ "dataPoints": points })),
                Kind::Counter => {
                    ("sum", json!({ "dataPoints": points, "aggregationTemporality": CUMULATIVE, "isMonotonic": true }))
                }
            };
            json!({ "name": name, "description": help, kind: data })
        };
        self.send("metrics", "Metrics", metrics.iter().filter(|metric| !metric.points.is_empty()).map(metric).collect())
    }
}

#[derive(Debug)]
pub struct Spans(pub Arc<Receiver>);

impl SpanExporter for Spans {
    /// It is called on a thread of its own, so it may block.
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.send("traces", "Spans", batch.iter().map(span).collect()).map_err(|error| {
            let _ = writeln!(std::io::stderr(), "WARNING: {error}");
            OTelSdkError::InternalFailure(error.message)
        })
    }
}

fn span(span: &SpanData) -> Value {
    let attributes = span.attributes.iter().map(|attribute| match &attribute.value {
        opentelemetry::Value::I64(number) => {
            json!({ "key": attribute.key.as_str(), "value": { "intValue": number.to_string() } })
        }
        value => text(attribute.key.as_str(), &value.as_str()),
    });
    let status = match &span.status {
        Status::Error { description } => json!({ "code": 2, "message": description }),
        _ => json!({}),
    };
    json!({
        "traceId": span.span_context.trace_id().to_string(),
        "spanId": span.span_context.span_id().to_string(),
        "parentSpanId": if span.parent_span_id == SpanId::INVALID { String::new() } else { span.parent_span_id.to_string() },
        "name": span.name,
        "kind": if span.span_kind == SpanKind::Server { 2 } else { 1 },
        "startTimeUnixNano": nanoseconds(span.start_time),
        "endTimeUnixNano": nanoseconds(span.end_time),
        "attributes": attributes.collect::<Vec<_>>(),
        "status": status,
    })
}
