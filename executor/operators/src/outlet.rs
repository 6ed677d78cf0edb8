//! An operator as an `async fn` that sends batches.

use std::sync::Arc;
use std::task::Poll;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::error::Result;
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;

use crate::batches::{BATCH_ROWS, Batches};

/// Smaller batches are joined before they go on, but no more than so many, lest a LIMIT wait for a few rows.
const SMALL_ROWS: usize = BATCH_ROWS / 4;
const MOST_WAITING: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct Outlet(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    ready: Vec<RecordBatch>,
    small: Vec<RecordBatch>,
    rows: usize,
    waited: usize,
}

impl Queue {
    fn flush(&mut self) -> Result<()> {
        let small = std::mem::take(&mut self.small);
        (self.rows, self.waited) = (0, 0);
        match &small[..] {
            [] | [_] => self.ready.extend(small),
            [first, ..] => self.ready.push(concat_batches(first.schema_ref(), &small)?),
        }
        Ok(())
    }
}

impl Outlet {
    /// Yields even if the batch is empty, so that the task can be cancelled, and other queues have their turn.
    pub async fn send(&self, batch: RecordBatch) -> Result<()> {
        {
            let (mut queue, rows) = (self.0.lock(), batch.num_rows());
            if rows >= SMALL_ROWS {
                queue.flush()?;
            }
            queue.small.extend((rows > 0).then_some(batch));
            (queue.rows, queue.waited) = (queue.rows + rows, queue.waited + 1);
            if rows >= SMALL_ROWS || queue.rows >= 2 * SMALL_ROWS || queue.waited >= MOST_WAITING {
                queue.flush()?;
            }
        }
        pause().await;
        Ok(())
    }
}

pub(crate) async fn pause() {
    let mut is_due = true;
    std::future::poll_fn(|task| {
        if !std::mem::take(&mut is_due) {
            return Poll::Ready(());
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// What `body` sends, in order. It runs only while the stream is polled.
pub(crate) fn produced<F: Future<Output = Result<()>> + Send + 'static>(body: impl FnOnce(Outlet) -> F) -> Batches {
    let outlet = Outlet::default();
    let mut running = Some(body(outlet.clone()).boxed());
    let next = move |task: &mut std::task::Context| {
        if outlet.0.lock().ready.is_empty()
            && let Some(Poll::Ready(outcome)) = running.as_mut().map(|running| running.poll_unpin(task))
        {
            running = None;
            if let Err(error) = outcome.and_then(|()| outlet.0.lock().flush()) {
                return Poll::Ready(Some(Err(error)));
            }
        }
        match &mut outlet.0.lock().ready {
            ready if !ready.is_empty() => Poll::Ready(Some(Ok(ready.remove(0)))),
            _ if running.is_some() => Poll::Pending,
            _ => Poll::Ready(None),
        }
    };
    stream::poll_fn(next).boxed()
}
