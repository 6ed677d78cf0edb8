//! Operators that put streams one after another.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use futures::{StreamExt, TryStreamExt, future, stream};

use crate::batches::Batches;
use crate::exec::partitions_of;

/// How many batches a partition may compute before its turn comes.
const LOOKAHEAD: usize = 16;

pub(crate) fn in_order(inputs: &[Arc<dyn ExecutionPlan>], context: &Arc<TaskContext>) -> Result<Batches> {
    let mut partitions = Vec::new();
    let all = inputs.iter().flat_map(|input| (0..partitions_of(input)).map(move |partition| (input, partition)));
    for (input, partition) in all {
        let mut batches = input.execute(partition, context.clone())?;
        let mut ahead = RecordBatchReceiverStream::builder(input.schema(), LOOKAHEAD);
        let sender = ahead.tx();
        ahead.spawn(async move {
            while let Some(batch) = batches.try_next().await? {
                if sender.send(Ok(batch)).await.is_err() {
                    break;
                }
            }
            Ok(())
        });
        partitions.push(ahead.build());
    }
    Ok(stream::iter(partitions).flatten().boxed())
}

pub(crate) fn or_else(first: SendableRecordBatchStream, second: SendableRecordBatchStream) -> Batches {
    let choice = async move {
        match first.try_filter(|batch| future::ready(batch.num_rows() > 0)).into_future().await {
            (Some(head), rest) => stream::iter([head]).chain(rest).boxed(),
            (None, _) => second.boxed(),
        }
    };
    stream::once(choice).flatten().boxed()
}
