//! What statements have read, for the conflict rules and for lineage.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use skep_schemas::catalog::TableId;
use skep_schemas::events::TableRead;
use skep_schemas::{PartitionName, Version};

/// By table, earlier version and destination, the partitions and the columns. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Reads(Arc<Mutex<ByTable>>);

type ByTable = BTreeMap<(TableId, Option<Version>, Option<TableId>), (BTreeSet<PartitionName>, BTreeSet<String>)>;

impl Reads {
    pub(crate) fn add(&self, TableRead { table, partitions, columns, as_of, into }: TableRead) {
        let mut all = self.0.lock();
        let known = all.entry((table, as_of, into)).or_default();
        known.0.extend(partitions);
        known.1.extend(columns);
    }

    pub(crate) fn list(&self) -> Vec<TableRead> {
        let read = |(&(table, as_of, into), (partitions, columns)): (_, &(BTreeSet<_>, BTreeSet<_>))| TableRead {
            table,
            partitions: partitions.iter().cloned().collect(),
            columns: columns.iter().cloned().collect(),
            as_of,
            into,
        };
        self.0.lock().iter().map(read).collect()
    }
}
