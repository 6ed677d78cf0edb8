//! Shares the cores among queues while their statements run.
//!
//! Every future that works for a statement, those that DataFusion spawns included, passes the gate before each poll,
//! which is about once a batch. The gate lets as many through as there are cores, in the order that [`Shares`] gives.
//! A statement that runs alone has nothing to share, and passes without a stop.
//!
//! A command's plan on a [`super::loan::Loan`] has a gate of its own, with only the cores that the server lends it.

use std::any::Any;
use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use datafusion::common::runtime::{JoinSetTracer, set_join_set_tracer};
use futures::FutureExt;
use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::loan::Cores;
use crate::queues::{Grant, Layout, Shares, Usage};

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
    shares: Shares<(Arc<[String]>, oneshot::Sender<Turn>)>,
    will_look_again: bool,
    borrowed: Option<Cores>,
}

impl State {
    fn trade(&mut self) {
        if let Some(cores) = &mut self.borrowed {
            self.free -= cores.trade(self.free, self.shares.waiting());
        }
    }
}

/// The right to one poll. Dropping it lets the next future through.
pub struct Turn {
    gate: Option<Arc<Gate>>,
    path: Arc<[String]>,
    pub used: Duration,
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(gate) = self.gate.take() {
            gate.update(|state, layout, now| {
                state.shares.charge(layout, &self.path, self.used.as_secs_f64(), now);
                state.free += 1;
                state.borrowed.iter_mut().for_each(|cores| cores.used += self.used);
            });
        }
    }
}

impl Gate {
    pub fn new(cpu: Handle, layout: Arc<Mutex<Arc<Layout>>>) -> Arc<Self> {
        // It fails only if another engine of this process has set the same tracer.
        let _ = set_join_set_tracer(&Inheritance);
        let cores = cpu.metrics().num_workers();
        let state =
            Mutex::new(State { free: cores, shares: Shares::new(cores), will_look_again: false, borrowed: None });
        Arc::new(Self { busy: AtomicUsize::new(0), layout, cpu, opened: Instant::now(), state })
    }

    /// One that has no core until the server lends it one. The server sees to shares and caps.
    pub fn borrowing(cpu: Handle, cores: Cores) -> Arc<Self> {
        let gate = Self::new(cpu, Arc::default());
        gate.update(|state, _, _| (state.free, state.borrowed) = (0, Some(cores)));
        gate
    }

    pub fn add_borrowed_core(self: &Arc<Self>) {
        self.update(|state, _, _| {
            if let Some(cores) = &mut state.borrowed {
                cores.receive();
                state.free += 1;
            }
        });
    }

    /// With no server, every core is the command's.
    pub fn stop_borrowing(self: &Arc<Self>) {
        self.update(|state, _, _| state.free += state.borrowed.take().map_or(0, |cores| cores.lacking()));
    }

    /// Makes a change, and then lets through all whose turn it is.
    fn update(self: &Arc<Self>, change: impl FnOnce(&mut State, &Layout, f64)) {
        let (layout, mut state) = (self.layout.lock().clone(), self.state.lock());
        let now = self.opened.elapsed().as_secs_f64();
        change(&mut state, &layout, now);
        state.trade();
        while state.free > 0
            && let Some((path, waiter)) = state.shares.pop(now)
        {
            match waiter.send(Turn { gate: Some(self.clone()), path, used: Duration::ZERO }) {
                Ok(()) => state.free -= 1,
                Err(mut unwanted) => {
                    unwanted.gate = None;
                    state.shares.charge(&layout, &unwanted.path, 0.0, now);
                }
            }
        }
        // Some that were in line may have gone.
        state.trade();
        if state.free > 0 && state.shares.waiting() > 0 && !std::mem::replace(&mut state.will_look_again, true) {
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
    /// Whether it needs turns even while it runs alone.
    is_bound: bool,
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
    pub fn new(gate: &Arc<Gate>, grant: &Grant, usage: &Arc<Usage>, statement: TaskTrackerToken) -> Self {
        gate.busy.fetch_add(1, Ordering::Relaxed);
        let (gate, path, usage) = (gate.clone(), grant.path.clone(), usage.clone());
        let is_bound = grant.is_capped || gate.state.lock().borrowed.is_some();
        Self(Arc::new(Holder { gate, path, priority: grant.priority, is_bound, usage, _statement: statement }))
    }

    /// Gets in line at once, for a turn that is to be spent in another process.
    pub fn turn(&self) -> oneshot::Receiver<Turn> {
        self.0.turn()
    }

    pub fn admit<F: Future + Send + 'static>(self, future: F) -> impl Future<Output = F::Output> + Send {
        let seat = Seat { holder: Arc::downgrade(&self.0), place: Mutex::new(Place::Away), task: AtomicWaker::new() };
        // The future is dropped before the pass, so that nothing of it outlives the statement.
        let mut owned = (Taken(Arc::new(seat)), Box::pin(future), self);
        std::future::poll_fn(move |task| {
            let (Taken(seat), future, pass) = &mut owned;
            let turn = std::task::ready!(seat.await_turn(&pass.0, task));
            let (_entered, start) = (Entered(CURRENT.replace(Some(pass.clone()))), Instant::now());
            let poll = future.as_mut().poll(&mut Context::from_waker(&Waker::from(seat.clone())));
            let time = start.elapsed();
            pass.0.usage.add(time, 0);
            let before = std::mem::replace(&mut *seat.place.lock(), Place::Away);
            if poll.is_pending() && matches!(before, Place::Running { is_woken: true }) {
                seat.wake_by_ref();
            }
            if let Some(mut turn) = turn {
                turn.used = time;
            }
            poll
        })
    }
}

/// A future's waker. It puts the future in line as soon as it can go on, and not when the runtime gets round to it, so
/// that each turn is given in view of all that want it, the future that had the last included.
struct Seat {
    holder: Weak<Holder>,
    place: Mutex<Place>,
    task: AtomicWaker,
}

enum Place {
    Away,
    InLine(oneshot::Receiver<Turn>),
    Running { is_woken: bool },
    Gone,
}

/// Wakers can outlive their future, and must not keep a turn for it.
struct Taken(Arc<Seat>);

impl Drop for Taken {
    fn drop(&mut self) {
        *self.0.place.lock() = Place::Gone;
    }
}

impl Holder {
    fn line_up(&self) -> Place {
        let is_free = !self.is_bound && self.gate.busy.load(Ordering::Relaxed) < 2;
        if is_free { Place::Away } else { Place::InLine(self.turn()) }
    }

    fn turn(&self) -> oneshot::Receiver<Turn> {
        let (Self { gate, path, priority, .. }, (sender, receiver)) = (self, oneshot::channel());
        gate.update(|state, layout, now| state.shares.push(layout, path, *priority, (path.clone(), sender), now));
        receiver
    }
}

impl Seat {
    /// None where no turn is needed.
    fn await_turn(&self, holder: &Holder, task: &mut Context) -> Poll<Option<Turn>> {
        self.task.register(task.waker());
        let mut place = self.place.lock();
        if matches!(*place, Place::Away) {
            *place = holder.line_up();
        }
        let turn = match &mut *place {
            Place::InLine(turn) => std::task::ready!(turn.poll_unpin(task)).ok(),
            _ => None,
        };
        *place = Place::Running { is_woken: false };
        Poll::Ready(turn)
    }
}

impl Wake for Seat {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let (holder, mut place) = (self.holder.upgrade(), self.place.lock());
        match (&mut *place, &holder) {
            (Place::Running { is_woken }, _) => *is_woken = true,
            (Place::Away, Some(holder)) => {
                *place = holder.line_up();
                self.task.wake();
            }
            _ => {}
        }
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
