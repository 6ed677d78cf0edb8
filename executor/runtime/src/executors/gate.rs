//! Shares the cores among queues while their statements run.
//!
//! Every future that works for a statement, those that DataFusion spawns included, passes the gate before each poll,
//! which is about once a batch. The gate lets as many through as there are cores, in the order that [`Shares`] gives.
//! A statement that runs alone has nothing to share, and passes without a stop.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::{Duration, Instant};

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::queues::{Layout, Shares, Ticket, Usage};

/// How often the gate looks again while cores are free and only queues at their caps wait.
const REST: Duration = Duration::from_millis(2);

pub struct Gate {
    /// How many statements are running.
    busy: AtomicUsize,
    layout: Arc<Mutex<Arc<Layout>>>,
    cpu: Handle,
    opened: Instant,
    state: Mutex<State>,
}

struct State {
    free: usize,
    shares: Shares<oneshot::Sender<Turn>>,
    will_look_again: bool,
}

/// The right to one poll. Dropping it lets the next future through.
struct Turn(Option<Arc<Gate>>);

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(gate) = self.0.take() {
            gate.update(|state, _, _| state.free += 1);
        }
    }
}

impl Gate {
    pub fn new(cpu: Handle, layout: Arc<Mutex<Arc<Layout>>>) -> Arc<Self> {
        // It fails only if another engine of this process has set the same tracer.
        let _ = set_join_set_tracer(&Inheritance);
        let cores = cpu.metrics().num_workers();
        let state = Mutex::new(State { free: cores, shares: Shares::new(cores), will_look_again: false });
        Arc::new(Self { busy: AtomicUsize::new(0), layout, cpu, opened: Instant::now(), state })
    }

    /// Makes a change, and then lets through all whose turn it is.
    fn update(self: &Arc<Self>, change: impl FnOnce(&mut State, &Layout, f64)) {
        let (layout, mut state) = (self.layout.lock().clone(), self.state.lock());
        let now = self.opened.elapsed().as_secs_f64();
        change(&mut state, &layout, now);
        while state.free > 0
            && let Some(waiter) = state.shares.pop(now)
        {
            match waiter.send(Turn(Some(self.clone()))) {
                Ok(()) => state.free -= 1,
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
        if state.free > 0 && !state.shares.is_empty() && !std::mem::replace(&mut state.will_look_again, true) {
            self.look_again_soon();
        }
    }

    fn look_again_soon(self: &Arc<Self>) {
        let gate = self.clone();
        self.cpu.spawn(async move {
            tokio::time::sleep(REST).await;
            gate.update(|state, _, _| state.will_look_again = false);
        });
    }
}

/// What a statement's tasks and all the futures that they spawn hold. The statement waits until the last is dropped.
#[derive(Clone)]
pub struct Pass(Arc<Holder>);

struct Holder {
    gate: Arc<Gate>,
    path: Arc<[String]>,
    priority: i8,
    is_capped: bool,
    usage: Arc<Usage>,
    _statement: TaskTrackerToken,
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.gate.busy.fetch_sub(1, Ordering::Relaxed);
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
    pub fn new(gate: &Arc<Gate>, ticket: &Ticket, usage: &Arc<Usage>, statement: TaskTrackerToken) -> Self {
        gate.busy.fetch_add(1, Ordering::Relaxed);
        let (gate, path, usage) = (gate.clone(), ticket.path.clone(), usage.clone());
        let Ticket { priority, is_capped, .. } = *ticket;
        Self(Arc::new(Holder { gate, path, priority, is_capped, usage, _statement: statement }))
    }

    fn line_up(&self) -> Option<oneshot::Receiver<Turn>> {
        let Holder { gate, path, priority, is_capped, .. } = &*self.0;
        (*is_capped || gate.busy.load(Ordering::Relaxed) > 1).then(|| {
            let (sender, receiver) = oneshot::channel();
            gate.update(|state, layout, now| state.shares.push(layout, path, *priority, sender, now));
            receiver
        })
    }

    pub fn admit<F: Future + Send + 'static>(self, future: F) -> impl Future<Output = F::Output> + Send {
        // The future is dropped before the pass, so that nothing of it outlives the statement.
        let mut owned = (Box::pin(future), self);
        let mut place: Option<oneshot::Receiver<Turn>> = None;
        std::future::poll_fn(move |task| {
            let (future, pass) = &mut owned;
            if place.is_none() {
                place = pass.line_up();
                // Waiting behind the other runnable futures brings them all to the gate, where shares decide.
                if place.is_some() {
                    task.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            let mut turn = None;
            if let Some(waiting) = &mut place {
                turn = std::task::ready!(waiting.poll_unpin(task)).ok();
                place = None;
            }
            let (_entered, start) = (Entered(CURRENT.replace(Some(pass.clone()))), Instant::now());
            let poll = future.as_mut().poll(task);
            let time = start.elapsed();
            pass.0.usage.add(time, 0);
            if let Some(gate) = turn.and_then(|mut turn| turn.0.take()) {
                gate.update(|state, layout, now| {
                    state.shares.charge(layout, &pass.0.path, time.as_secs_f64(), now);
                    state.free += 1;
                });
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
