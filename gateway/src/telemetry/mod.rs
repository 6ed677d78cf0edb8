//! Traces and metrics. Neither holds a statement's text, a value or a credential.

mod otlp;

use std::fmt::Write;
use std::sync::Arc;

use itertools::Itertools;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use skep_schemas::settings::OTLP_ENDPOINT;
use skep_schemas::{Result, Settings};

use self::otlp::{Receiver, Spans};

pub struct Telemetry {
    pub provider: SdkTracerProvider,
    pub receiver: Option<Arc<Receiver>>,
}

impl Telemetry {
    pub fn start(settings: &Settings) -> Result<Self> {
        let endpoint = Some(settings.get(&OTLP_ENDPOINT)).filter(|endpoint| !endpoint.is_empty());
        let receiver = endpoint.map(|endpoint| Receiver::new(&endpoint).map(Arc::new)).transpose()?;
        // With no receiver, spans only have ids, which commits and answers carry.
        let provider = match &receiver {
            Some(receiver) => SdkTracerProvider::builder().with_batch_exporter(Spans(receiver.clone())).build(),
            None => SdkTracerProvider::builder().with_sampler(Sampler::AlwaysOff).build(),
        };
        opentelemetry::global::set_tracer_provider(provider.clone());
        Ok(Self { provider, receiver })
    }

    /// Sends the spans that are left.
    pub fn stop(&self) {
        // The exporter has told of its own failures.
        let _ = self.provider.shutdown();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
}

pub type Labels = Vec<(&'static str, String)>;

pub struct Metric {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: Kind,
    pub points: Vec<(Labels, f64)>,
}

pub fn prometheus(metrics: &[Metric]) -> String {
    let mut text = String::new();
    for Metric { name, help, kind, points } in metrics {
        let kind = if *kind == Kind::Counter { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        for (labels, value) in points {
            let escape = |value: &str| value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let labels = labels.iter().map(|(key, value)| format!("{key}=\"{}\"", escape(value))).join(",");
            let _ = if labels.is_empty() {
                writeln!(text, "{name} {value}")
            } else {
                writeln!(text, "{name}{{{labels}}} {value}")
            };
        }
    }
    text
}
