//! Shares the cores among queues while their statements run.
//!
//! Every future that works for a statement, those that DataFusion spawns included, passes the gate before each poll,
//! which is about once a batch. The gate lets as many through as there are cores, and always next one of the queue
//! that has had the least time. So busy queues get equal shares, and one alone gets everything.

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Instant;

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// A queue that has been idle may be this many nanoseconds behind the others, and no more.
const MOST_CREDIT: u64 = 50_000_000;

pub struct Gate {
    /// How many queues have statements running.
    busy: AtomicUsize,
    state: Mutex<State>,
}

struct State {
    free: usize,
    /// The time of the queue that was let through last.
    clock: u64,
    waiting: Vec<(Arc<Queue>, VecDeque<oneshot::Sender<Turn>>)>,
}

pub struct Queue {
    gate: Arc<Gate>,
    /// Nanoseconds on a core, while other queues were busy too.
    time: AtomicU64,
    tasks: AtomicUsize,
}

/// The right to one poll. Dropping it lets the next future through.
struct Turn(Option<Arc<Gate>>);

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(gate) = self.0.take() {
            let mut state = gate.state.lock();
            state.free += 1;
            gate.let_through(&mut state);
        }
    }
}

impl Gate {
    pub fn new(cores: usize) -> Arc<Self> {
        // It fails only if another engine of this process has set the same tracer.
        let _ = set_join_set_tracer(&Inheritance);
        Arc::new(Self {
            busy: AtomicUsize::new(0),
            state: Mutex::new(State { free: cores, clock: 0, waiting: Vec::new() }),
        })
    }

    pub fn queue(self: &Arc<Self>) -> Arc<Queue> {
        Arc::new(Queue { gate: self.clone(), time: AtomicU64::new(0), tasks: AtomicUsize::new(0) })
    }

    fn let_through(self: &Arc<Self>, state: &mut State) {
        while state.free > 0 {
            let neediest = state.waiting.iter_mut().min_by_key(|(queue, _)| queue.time.load(Ordering::Relaxed));
            let Some((queue, line)) = neediest else { return };
            state.clock = state.clock.max(queue.time.load(Ordering::Relaxed));
            match line.pop_front().map(|waiter| waiter.send(Turn(Some(self.clone())))) {
                Some(Ok(())) => state.free -= 1,
                Some(Err(mut unwanted)) => unwanted.0 = None,
                None => {}
            }
            state.waiting.retain(|(_, line)| !line.is_empty());
        }
    }
}

impl Queue {
    /// None while no other queue is busy, when there is nothing to share.
    fn line_up(self: &Arc<Self>) -> Option<oneshot::Receiver<Turn>> {
        if self.gate.busy.load(Ordering::Relaxed) < 2 {
            return None;
        }
        let (sender, receiver) = oneshot::channel();
        let mut state = self.gate.state.lock();
        self.time.fetch_max(state.clock.saturating_sub(MOST_CREDIT), Ordering::Relaxed);
        match state.waiting.iter_mut().find(|(queue, _)| Arc::ptr_eq(queue, self)) {
            Some((_, line)) => line.push_back(sender),
            None => state.waiting.push((self.clone(), VecDeque::from([sender]))),
        }
        self.gate.let_through(&mut state);
        Some(receiver)
    }
}

/// What a task and all the futures that it spawns hold. Their statement waits until the last is dropped.
#[derive(Clone)]
pub struct Pass(Arc<Holder>);

struct Holder {
    queue: Arc<Queue>,
    _statement: TaskTrackerToken,
}

impl Drop for Holder {
    fn drop(&mut self) {
        if self.queue.tasks.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.queue.gate.busy.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

thread_local! {
    /// The pass of the future that this thread is polling.
    static CURRENT: RefCell<Option<Pass>> = const { RefCell::new(None) };
}

/// Makes a pass the current one until dropped.
struct Entered(Option<Pass>);

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

impl Pass {
    pub fn new(queue: Arc<Queue>, statement: TaskTrackerToken) -> Self {
        if queue.tasks.fetch_add(1, Ordering::Relaxed) == 0 {
            queue.gate.busy.fetch_add(1, Ordering::Relaxed);
        }
        Self(Arc::new(Holder { queue, _statement: statement }))
    }

    pub fn admit<F: Future + Send + 'static>(self, future: F) -> impl Future<Output = F::Output> + Send {
        // The future is dropped before the pass, so that nothing of it outlives the statement.
        let mut owned = (Box::pin(future), self);
        let mut place: Option<oneshot::Receiver<Turn>> = None;
        std::future::poll_fn(move |task| {
            let (future, pass) = &mut owned;
            let queue = &pass.0.queue;
            let mut turn = None;
            if place.is_none() {
                place = queue.line_up();
                // Waiting behind the other runnable futures brings them all to the gate, where shares decide.
                if place.is_some() {
                    task.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            if let Some(waiting) = &mut place {
                turn = Some((std::task::ready!(waiting.poll_unpin(task)), Instant::now()));
                place = None;
            }
            let _entered = Entered(CURRENT.replace(Some(pass.clone())));
            let poll = future.as_mut().poll(task);
            if let Some((_, start)) = &turn {
                queue.time.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
            }
            poll
        })
    }
}

/// Gives the futures that DataFusion spawns the pass of the one that spawns them.
struct Inheritance;

type Erased = Box<dyn Any + Send>;

impl JoinSetTracer for Inheritance {
    fn trace_future(&self, future: BoxFuture<'static, Erased>) -> BoxFuture<'static, Erased> {
        match CURRENT.with_borrow(Clone::clone) {
            Some(pass) => pass.admit(future).boxed(),
            None => future,
        }
    }

    fn trace_block(&self, work: Box<dyn FnOnce() -> Erased + Send>) -> Box<dyn FnOnce() -> Erased + Send> {
        let pass = CURRENT.with_borrow(Clone::clone);
        Box::new(move || {
            let _entered = Entered(CURRENT.replace(pass));
            work()
        })
    }
}
