//! PURGE: choosing what of a table's history to erase.

use std::collections::BTreeSet;

use skep_metastore::FileState;
use skep_schemas::events::{Commit, Digest, Event, Target};
use skep_schemas::{PartitionName, Result, Table};

use super::Plan;
use crate::holder::Holder;
use crate::{ATTACHED_STATISTICS, results};

impl Plan<'_> {
    pub(super) fn purge(&mut self, table: &Table, partitions: Option<&[PartitionName]>) -> Result<()> {
        let (log, view) = (&self.holder.log, self.view());
        let partitions: Option<BTreeSet<_>> = partitions.map(|names| names.iter().collect());
        let is_meant = |target: &Target| {
            target.table == table.id
                && partitions
                    .as_ref()
                    .is_none_or(|names| target.partition.as_ref().is_some_and(|name| names.contains(name)))
        };
        let (mut files, mut records, mut in_use) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let mut attached = BTreeSet::new();
        let mut gather = |events: &[Event]| {
            let mut is_concerned = partitions.is_none();
            for event in events {
                let properties = match event {
                    Event::TableAltered { table: altered, .. } if altered.id == table.id => vec![&altered.properties],
                    Event::PartitionsAltered { table: id, partitions: altered } if *id == table.id => {
                        let is_meant = |name| partitions.as_ref().is_none_or(|names| names.contains(name));
                        altered.iter().filter(|one| is_meant(&one.name)).map(|one| &one.properties).collect()
                    }
                    _ => Vec::new(),
                };
                attached.extend(properties.iter().filter_map(|all| all.get(ATTACHED_STATISTICS).cloned()));
                let (Event::FilesReplaced { target: Some(target), retired: old, added: new, .. }
                | Event::FilesAdopted { target: Some(target), vanished: old, found: new, .. }) = event
                else {
                    continue;
                };
                if is_meant(target) {
                    is_concerned = true;
                    for file in old.iter().chain(new) {
                        match view.file_state(file.id)? {
                            Some(FileState::InUse) => in_use.extend(file.statistics.clone()),
                            Some(FileState::Purged) => {}
                            _ => {
                                files.insert(file.id);
                                records.extend(file.statistics.clone());
                            }
                        }
                    }
                }
            }
            Result::<_>::Ok(is_concerned)
        };
        let mut texts = Vec::new();
        for version in view.table_history(table.id, usize::MAX)? {
            let Commit { events, text, .. } = log.commit(version)?;
            if gather(&events)? {
                texts.extend(text);
            }
        }
        gather(&self.made.adoptions)?;
        gather(&self.made.events)?;
        for name in attached {
            records.extend(self.holder.attachment(table.id, name.clone())?.map(|_| Digest(name)));
        }
        for text in texts {
            records.extend(log.side_record(&text)?.map(|_| text));
        }
        let (files, records) = (Vec::from_iter(files), Vec::from_iter(records.difference(&in_use).cloned()));
        if !self.is_rehearsal {
            erase_traces(self.holder, table, partitions.is_none())?;
        }
        if files.is_empty() && records.is_empty() {
            return Ok(());
        }
        self.record(Event::HistoryPurged { table: table.id, files, records })
    }
}

/// Those that are beside the log: the kept rows of its queries, and if it is purged whole, its failed statements.
pub(crate) fn erase_traces(holder: &Holder, table: &Table, is_whole: bool) -> Result<()> {
    results::erase(&holder.paths, table.id)?;
    if !is_whole {
        return Ok(());
    }
    let (mut failures, name) = (holder.log.failures(i64::MAX, usize::MAX)?, &table.name.table);
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    failures.retain(|failure| {
        let text = failure.text.to_lowercase();
        let is_word = |at: usize| !text[..at].ends_with(is_in_name) && !text[at + name.len()..].starts_with(is_in_name);
        text.match_indices(name).any(|(at, _)| is_word(at))
    });
    holder.log.forget_failures(&failures, true)
}
