//! The spans within a statement's. That one is the current span of the statement's thread.

use std::time::SystemTime;

use datafusion::physical_plan::metrics::MetricValue;
use opentelemetry::trace::{Span, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use skep_cluster::Report;

use crate::progress::Progress;

/// The most operators of a plan that get a span, and the most tasks on a cluster.
const MAX_OPERATORS: usize = 200;
const MAX_TASKS: usize = 1000;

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

/// A run that began at `start`, with a span for each operator under that of the one that took its rows, and one for
/// each task on a cluster.
pub fn execution(progress: &Progress, tasks: &[Report], queue: &str, start: SystemTime) {
    if !is_recording() {
        return;
    }
    let tracer = global::tracer("skep");
    let run = tracer
        .span_builder("execute")
        .with_start_time(start)
        .with_attributes([KeyValue::new("skep.queue", queue.to_owned())]);
    let run = Context::current_with_span(run.start(&tracer));
    for Report { stage, task, executor, began, ended, work } in tasks.iter().take(MAX_TASKS) {
        let rows = work.figures.first().map_or(0, |top| top.rows as usize);
        let numbers = [("skep.stage", *stage), ("skep.task", *task), ("skep.rows", rows)];
        let numbers = numbers.into_iter().map(|(key, number)| KeyValue::new(key, number as i64));
        let attributes = numbers.chain([KeyValue::new("skep.executor", executor.to_string())]);
        let span = tracer.span_builder("task").with_start_time(*began).with_attributes(attributes);
        span.start_with_context(&tracer, &run).end_with_timestamp(*ended);
    }
    let mut pending: Vec<_> = progress.roots.iter().map(|root| (root, run.clone())).collect();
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
        let rows = [KeyValue::new("skep.rows", progress.of(&**plan).rows as i64)];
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
