//! The plans that run or wait, which of them goes next, and what each user has used of each queue.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use hashbrown::{HashMap, HashSet};
use skep_schemas::api::Account;
use skep_schemas::{Error, Result};
use tokio::sync::oneshot;

use super::{Layout, Usage};

/// Where any name is a queue, there could be no end to them. Past this many, the least used account is forgotten.
const MAX_ACCOUNTS: usize = 1000;

pub struct Claim {
    pub queue: String,
    pub user: String,
    pub priority: i8,
    pub memory: u64,
    pub usage: Arc<Usage>,
}

struct Entry {
    claim: Claim,
    /// Present while it waits.
    admit: Option<oneshot::Sender<()>>,
    joined: Instant,
    waited: Option<f64>,
    /// What the statement's earlier plans used.
    before: (f64, u64),
}

impl Entry {
    fn add_to(&self, account: &mut Account) {
        account.cpu_seconds += self.claim.usage.cpu_seconds() - self.before.0;
        account.bytes += self.claim.usage.bytes() - self.before.1;
        account.wait_seconds += self.waited.unwrap_or_else(|| self.joined.elapsed().as_secs_f64());
    }
}

type Accounts = BTreeMap<(String, String), Account>;

#[derive(Default)]
pub struct Ledger {
    /// In order of arrival.
    entries: BTreeMap<u64, Entry>,
    arrivals: u64,
    accounts: Accounts,
}

impl Ledger {
    pub fn join(&mut self, claim: Claim, admit: oneshot::Sender<()>, layout: &Layout) -> Result<u64> {
        self.arrivals += 1;
        let (number, queue, usage) = (self.arrivals, claim.queue.clone(), claim.usage.clone());
        usage.is_waiting.store(true, Ordering::Relaxed);
        let before = (usage.cpu_seconds(), usage.bytes());
        self.entries.insert(number, Entry { claim, admit: Some(admit), joined: Instant::now(), waited: None, before });
        self.admit(layout);
        let waiting = |level| {
            let is_below = |entry: &&Entry| layout.lineage(&entry.claim.queue).any(|(name, _)| name == level);
            self.entries.values().filter(|entry| entry.admit.is_some()).filter(is_below).count()
        };
        let is_full = usage.is_waiting()
            && layout.lineage(&queue).any(|(level, limits)| limits.waiting.is_some_and(|most| waiting(level) > most));
        if is_full && let Some(entry) = self.entries.remove(&number) {
            usage.is_waiting.store(false, Ordering::Relaxed);
            self.account(&entry.claim).refused += 1;
            return Err(Error::busy(format!("the queue {queue} is full")).hint("try again later"));
        }
        Ok(number)
    }

    pub fn leave(&mut self, number: u64, layout: &Layout) {
        if let Some(entry) = self.entries.remove(&number) {
            entry.claim.usage.is_waiting.store(false, Ordering::Relaxed);
            let account = self.account(&entry.claim);
            account.finished += 1;
            entry.add_to(account);
        }
        self.admit(layout);
    }

    /// Lets in all that fit.
    pub fn admit(&mut self, layout: &Layout) {
        while let Some(entry) = self.next(layout).and_then(|number| self.entries.get_mut(&number)) {
            entry.waited = Some(entry.joined.elapsed().as_secs_f64());
            entry.claim.usage.is_waiting.store(false, Ordering::Relaxed);
            entry.admit.take().map(|admit| admit.send(()));
        }
    }

    /// The highest priority goes first, then the user with the fewest running in the queue, then the earliest. One that
    /// lacks room keeps those behind it from that room, so that small ones cannot starve a large one.
    fn next(&self, layout: &Layout) -> Option<u64> {
        let (mut line, running): (Vec<_>, Vec<_>) = self.entries.iter().partition(|(_, entry)| entry.admit.is_some());
        let (mut levels, mut users) = (HashMap::<_, (usize, u64)>::new(), HashMap::<_, usize>::new());
        for (_, Entry { claim, .. }) in running.into_iter().filter(|_| !line.is_empty()) {
            *users.entry((&claim.queue, &claim.user)).or_default() += 1;
            for (level, _) in layout.lineage(&claim.queue) {
                let (count, memory) = levels.entry(level).or_default();
                (*count, *memory) = (*count + 1, memory.saturating_add(claim.memory));
            }
        }
        line.sort_by_key(|(_, Entry { claim, .. })| (Reverse(claim.priority), users.get(&(&claim.queue, &claim.user))));
        let mut blocked = HashSet::new();
        let fits = line.into_iter().find(|(_, Entry { claim, .. })| {
            layout.lineage(&claim.queue).collect::<Vec<_>>().into_iter().rev().all(|(level, limits)| {
                let (count, memory) = levels.get(level).copied().unwrap_or_default();
                let lacks_memory =
                    count > 0 && limits.memory.is_some_and(|most| memory.saturating_add(claim.memory) > most);
                if lacks_memory || limits.running.is_some_and(|most| count >= most) {
                    blocked.insert(level);
                }
                !blocked.contains(level)
            })
        });
        fits.map(|(number, _)| *number)
    }

    fn account(&mut self, claim: &Claim) -> &mut Account {
        let key = (claim.queue.clone(), claim.user.clone());
        if self.accounts.len() >= MAX_ACCOUNTS && !self.accounts.contains_key(&key) {
            let least = self.accounts.iter().min_by_key(|(_, account)| account.finished).map(|(key, _)| key.clone());
            least.map(|key| self.accounts.remove(&key));
        }
        self.accounts.entry(key).or_default()
    }

    /// With what is going on now.
    pub fn accounts(&self) -> Accounts {
        let mut accounts = self.accounts.clone();
        for entry in self.entries.values() {
            let account = accounts.entry((entry.claim.queue.clone(), entry.claim.user.clone())).or_default();
            *if entry.admit.is_some() { &mut account.waiting } else { &mut account.running } += 1;
            entry.add_to(account);
        }
        accounts
    }
}
