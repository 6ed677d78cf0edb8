//! The configured queues, checked and flattened. A queue's name is its path, such as `etl.night`; the root's is empty.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;
use skep_schemas::api::QueueInfo;
use skep_schemas::queues::QueueConfig;
use skep_schemas::settings::{Bytes, QUEUE, SettingValue};
use skep_schemas::{Error, Result};

/// With no queues in it, any name is a queue with an equal share.
#[derive(Default)]
pub struct Layout(BTreeMap<String, Limits>);

#[derive(Default)]
pub(super) struct Limits {
    /// Its part of its parent's time.
    pub share: f64,
    /// A fraction of the machine.
    pub cap: Option<f64>,
    pub memory: Option<u64>,
    statement_memory: Option<u64>,
    pub running: Option<usize>,
    pub waiting: Option<usize>,
    users: Option<Vec<String>>,
    is_leaf: bool,
}

impl Layout {
    /// YARN's `capacity-scheduler.xml` if the name ends so, and otherwise JSON.
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?;
        let root = match path.extension().is_some_and(|extension| extension == "xml") {
            true => super::yarn::translate(&text),
            false => serde_json::from_str(&text).map_err(|cause| Error::invalid(cause.to_string())),
        };
        let layout = root.and_then(|root| Self::new(&root));
        layout.map_err(|error| Error { message: format!("{}: {}", path.display(), error.message), ..error })
    }

    pub fn new(root: &QueueConfig) -> Result<Self> {
        if root.queues.is_empty() {
            return Err(Error::invalid("there are no queues").hint("most scripts need one named default"));
        }
        let mut layout = Self::default();
        layout.add("", root, 1.0).map(|()| layout)
    }

    fn add(&mut self, name: &str, config: &QueueConfig, share: f64) -> Result<()> {
        let wrong =
            |what: &str| Error::invalid(format!("the queue {}: {what}", if name.is_empty() { "root" } else { name }));
        let size = |text: &Option<String>| {
            let parse = |text: &String| Bytes::parse(text).map(|size| size.0).filter(|size| *size > 0);
            text.as_ref().map(|text| parse(text).ok_or_else(|| wrong("memory is a size such as 512MB"))).transpose()
        };
        if config.cap.is_some_and(|cap| !(0.01..=100.0).contains(&cap)) {
            return Err(wrong("a cap is a percentage from 0.01 to 100"));
        }
        let (memory, running) = (size(&config.memory)?, config.running);
        let limits = Limits {
            share,
            cap: config.cap.filter(|cap| *cap < 100.0).map(|cap| cap / 100.0),
            memory,
            statement_memory: size(&config.statement_memory)?,
            running,
            waiting: config.waiting,
            users: config.users.clone(),
            is_leaf: config.queues.is_empty(),
        };
        self.0.insert(name.to_owned(), limits);
        let total: f64 = config.queues.values().map(|child| child.share.unwrap_or(1.0)).sum();
        for (child, config) in &config.queues {
            let share = config.share.unwrap_or(1.0);
            if child.is_empty() || !child.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
                return Err(wrong(&format!("'{child}' is not a name of letters, digits, dashes and underscores")));
            }
            if !(0.001..=1e9).contains(&share) {
                return Err(wrong(&format!("the share of {child} is not from 0.001 to 1000000000")));
            }
            self.add(format!("{name}.{child}").trim_start_matches('.'), config, share / total)?;
        }
        Ok(())
    }

    pub(super) fn limits(&self, name: &str) -> Option<&Limits> {
        self.0.get(name)
    }

    /// The root, and each queue from there down to `name`.
    pub(super) fn lineage<'a>(&'a self, name: &'a str) -> impl Iterator<Item = (&'a str, &'a Limits)> {
        let ends = std::iter::once(0).chain(name.match_indices('.').map(|(end, _)| end)).chain([name.len()]).dedup();
        ends.filter_map(|end| Some((&name[..end], self.0.get(&name[..end])?)))
    }

    fn leaves(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, limits)| limits.is_leaf).map(|(name, _)| name)
    }

    /// The queue that `user` means by `given`. As in YARN, the last part of a name is enough where it is unique.
    pub(super) fn resolve(&self, given: &str, user: &str, roles: &BTreeSet<String>) -> Result<String> {
        let given = given.trim();
        let given = given.strip_prefix("root.").unwrap_or(given);
        let given = if given.is_empty() { "default" } else { given };
        if self.0.is_empty() {
            return Ok(given.chars().take(255).collect());
        }
        let short = || self.leaves().filter(|name| name.rsplit('.').next() == Some(given)).exactly_one().ok();
        let name = self.leaves().find(|name| *name == given).or_else(short).ok_or_else(|| {
            let hint = format!("set {} to one of: {}", QUEUE.key, self.leaves().join(", "));
            Error::not_found(format!("there is no queue {given} to run in")).hint(hint)
        })?;
        match self.lineage(name).filter_map(|(_, limits)| limits.users.as_ref()).last() {
            Some(users)
                if !users.iter().any(|allowed| allowed == user || allowed == "*" || roles.contains(allowed)) =>
            {
                Err(Error::denied(format!("{user} may not use the queue {name}")))
            }
            _ => Ok(name.clone()),
        }
    }

    /// The steps by which [`super::Shares`] comes to a user's work in a queue.
    pub fn path(&self, name: &str, user: &str) -> Vec<String> {
        let parents = self.lineage(name).map(|(step, _)| step).filter(|step| !step.is_empty() && *step != name);
        // No queue's name has an @.
        ["".to_owned()]
            .into_iter()
            .chain(parents.chain([name]).map(str::to_owned))
            .chain([format!("@{user}")])
            .collect()
    }

    /// The memory that a statement of the queue may hold.
    pub(super) fn grant(&self, name: &str) -> Option<u64> {
        let stated = self.lineage(name).filter_map(|(_, limits)| limits.statement_memory).last();
        let budget = |(_, limits): (_, &Limits)| {
            Some(limits.memory? / if stated.is_some() { 1 } else { limits.running.unwrap_or(4).max(1) as u64 })
        };
        self.lineage(name).filter_map(budget).chain(stated).min()
    }

    pub(super) fn describe(&self) -> BTreeMap<String, QueueInfo> {
        let describe = |name: &String| {
            let percent = |fraction: f64| (fraction * 1e4).round() / 100.0;
            let share = Some(percent(self.lineage(name).map(|(_, limits)| limits.share).product()));
            let cap = self.lineage(name).filter_map(|(_, limits)| limits.cap).reduce(f64::min).map(percent);
            (name.clone(), QueueInfo { name: name.clone(), share, cap, users: BTreeMap::new() })
        };
        self.leaves().map(describe).collect()
    }
}
