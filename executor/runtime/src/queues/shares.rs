//! Whose turn it is on a core. This knows no clock and no thread: times are seconds that the caller gives.
//!
//! Each queue, and each user in one, has a *virtual time*: what it has had, divided by its share. From the root down,
//! the turn goes to the child with the least that has something waiting. So shares hold among those that are busy, and
//! what one leaves goes to its siblings first. A capped queue rests after each turn, for as long as keeps it to its cap.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Layout;

/// One that has been idle may be this many seconds behind the others, or ahead of its cap, and no more.
const CREDIT: f64 = 0.05;
/// What a turn counts for until it has ended. Any turn may prove long, so one does not get every core while another
/// that is nearly as deserving gets none.
const ADVANCE: f64 = 0.02;
/// Seconds after which one that is idle is forgotten.
const MEMORY: f64 = 60.0;

pub struct Shares<T> {
    cores: f64,
    top: Node<T>,
    arrivals: u64,
}

struct Node<T> {
    name: String,
    time: f64,
    share: f64,
    /// The virtual time of the child that had the last turn.
    clock: f64,
    rests_until: f64,
    used_at: f64,
    /// In and below it.
    waiting: usize,
    running: usize,
    children: Vec<Self>,
    /// A user's work, by priority and then arrival.
    line: BTreeMap<(Reverse<i8>, u64), T>,
}

impl<T> Node<T> {
    fn new(name: &str) -> Self {
        let (name, children, line) = (name.to_owned(), Vec::new(), BTreeMap::new());
        let (time, clock, rests_until, used_at, waiting, running) = Default::default();
        Self { name, time, share: 1.0, clock, rests_until, used_at, waiting, running, children, line }
    }

    fn child(&mut self, layout: &Layout, name: &str, now: f64) -> &mut Self {
        let index = self.children.iter().position(|child| child.name == name).unwrap_or_else(|| {
            self.children.retain(|child| {
                child.waiting + child.running > 0 || child.used_at.max(child.rests_until) + MEMORY > now
            });
            self.children.push(Self::new(name));
            self.children.len() - 1
        });
        let child = &mut self.children[index];
        (child.used_at, child.share) = (now, layout.limits(name).map_or(1.0, |limits| limits.share));
        child
    }

    fn time_with_advances(&self) -> f64 {
        self.time + self.running as f64 * ADVANCE / self.share
    }

    fn is_ready(&self, now: f64) -> bool {
        self.waiting > 0
            && self.rests_until <= now
            && (!self.line.is_empty() || self.children.iter().any(|child| child.is_ready(now)))
    }

    fn pop(&mut self, now: f64) -> Option<T> {
        let next = match self
            .children
            .iter_mut()
            .filter(|child| child.is_ready(now))
            .min_by(|a, b| a.time_with_advances().total_cmp(&b.time_with_advances()))
        {
            Some(child) => {
                self.clock = self.clock.max(child.time);
                child.running += 1;
                child.pop(now)?
            }
            None => self.line.pop_first()?.1,
        };
        self.waiting -= 1;
        Some(next)
    }
}

impl<T> Shares<T> {
    pub fn new(cores: usize) -> Self {
        Self { cores: cores as f64, top: Node::new(""), arrivals: 0 }
    }

    pub fn resize(&mut self, cores: usize) {
        self.cores = cores as f64;
    }

    pub fn waiting(&self) -> usize {
        self.top.waiting
    }

    /// `path` is from [`Layout::path`].
    pub fn push(&mut self, layout: &Layout, path: &[String], priority: i8, item: T, now: f64) {
        let mut node = &mut self.top;
        node.waiting += 1;
        for name in path {
            let clock = node.clock;
            node = node.child(layout, name, now);
            node.time = node.time.max(clock - CREDIT / node.share);
            node.waiting += 1;
        }
        self.arrivals += 1;
        node.line.insert((Reverse(priority), self.arrivals), item);
    }

    /// Begins a turn, which [`Self::charge`] ends. None also while all that wait are in queues that rest.
    pub fn pop(&mut self, now: f64) -> Option<T> {
        self.top.pop(now)
    }

    /// Counts a turn of `seconds` that has ended `now`.
    pub fn charge(&mut self, layout: &Layout, path: &[String], seconds: f64, now: f64) {
        let mut node = &mut self.top;
        for name in path {
            node = node.child(layout, name, now);
            node.time += seconds / node.share;
            node.running = node.running.saturating_sub(1);
            if let Some(cap) = layout.limits(name).and_then(|limits| limits.cap) {
                node.rests_until = node.rests_until.max(now - seconds - CREDIT) + seconds / (cap * self.cores);
            }
        }
    }
}
