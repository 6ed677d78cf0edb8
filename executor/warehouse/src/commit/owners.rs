//! Whose a directory is. That decides in which table's history a change shows, and how long its files are kept.

use hashbrown::HashMap;
use skep_schemas::catalog::Location;
use skep_schemas::events::Target;
use skep_schemas::partition::{PartitionLocation, unescape};
use skep_schemas::{PartitionName, Result};

use super::Plan;

impl Plan<'_> {
    /// `known`, or the table whose root is nearest above the canonical `directory`.
    pub(super) fn owner(&self, directory: &Location, known: Option<Target>) -> Result<Option<Target>> {
        if known.is_some() {
            return Ok(known);
        }
        let view = self.view();
        let was_read = |id| self.change.reads.iter().any(|read| read.table == id);
        for root in directory.ancestors() {
            let Some((_, id)) = view.roots_at(&root)?.into_iter().min_by_key(|(_, id)| !was_read(*id)) else {
                continue;
            };
            let keys = view.table_by_id(id)?.map_or(0, |table| table.partition_keys.len());
            let levels = directory.below(&root).unwrap_or_default().split('/').take(keys);
            let name = PartitionName(levels.filter_map(|level| Some(unescape(level.split_once('=')?.1))).collect());
            return Ok(Some(Target { table: id, partition: (name.0.len() == keys).then_some(name) }));
        }
        let placed = match self.placed.get() {
            Some(placed) => placed,
            None => self.read_places().map(|placed| self.placed.get_or_init(|| placed))?,
        };
        Ok(directory.ancestors().find_map(|place| placed.get(&place).cloned()))
    }

    /// A statement that rewrites files of a partition with a place of its own has read that partition.
    fn read_places(&self) -> Result<HashMap<Location, Target>> {
        let (view, mut placed) = (self.view(), HashMap::new());
        for read in &self.change.reads {
            for name in read.partitions.iter().filter(|name| !name.0.is_empty()) {
                if let Some(PartitionLocation::Absolute(place)) =
                    view.partition(read.table, name)?.map(|found| found.location)
                {
                    placed.insert(
                        self.holder.paths.canonical(&place)?,
                        Target { table: read.table, partition: Some(name.clone()) },
                    );
                }
            }
        }
        Ok(placed)
    }
}
