//! The spans within a statement's. That one is the current span of the statement's thread.

use std::sync::Arc;
use std::time::SystemTime;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricValue;
use opentelemetry::trace::{Span, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};

/// The most operators of a plan that get a span.
const MAX_OPERATORS: usize = 200;

fn is_recording() -> bool {
    Context::map_current(|context| context.span().is_recording())
}

/// A step that began at `start`, and ends now.
pub fn step(name: &'static str, start: SystemTime) {
    if is_recording() {
        let tracer = global::tracer("skep");
        tracer.span_builder(name).with_start_time(start).start(&tracer).end();
    }
}

/// A run that began at `start`, with a span for each operator under that of the one that took its rows.
pub fn execution(roots: &[Arc<dyn ExecutionPlan>], queue: &str, start: SystemTime) {
    if !is_recording() {
        return;
    }
    let tracer = global::tracer("skep");
    let run = tracer
        .span_builder("execute")
        .with_start_time(start)
        .with_attributes([KeyValue::new("skep.queue", queue.to_owned())]);
    let run = Context::current_with_span(run.start(&tracer));
    let mut pending: Vec<_> = roots.iter().map(|root| (root, run.clone())).collect();
    for _ in 0..MAX_OPERATORS {
        let Some((plan, parent)) = pending.pop() else { break };
        let metrics = plan.metrics().unwrap_or_default();
        let times = || {
            metrics.iter().filter_map(|metric| match metric.value() {
                MetricValue::StartTimestamp(time) | MetricValue::EndTimestamp(time) => {
                    time.value().map(SystemTime::from)
                }
                _ => None,
            })
        };
        let rows = metrics.output_rows().map(|rows| KeyValue::new("skep.rows", rows as i64));
        let span = tracer
            .span_builder(plan.name().to_owned())
            .with_start_time(times().min().unwrap_or(start))
            .with_attributes(rows);
        let mut span = span.start_with_context(&tracer, &parent);
        span.end_with_timestamp(times().max().unwrap_or_else(SystemTime::now));
        let context = parent.with_span(span);
        pending.extend(plan.children().into_iter().map(|child| (child, context.clone())));
    }
    run.span().end();
}
