//! Joins on equalities.
//!
//! All tasks read the build side, and then share one table of it. Its keys go as filters to the scans of the probe
//! side, which is not started before. A build side that does not fit is dealt out to buckets on disk, and so are the
//! probe rows; a bucket that still does not fit, as that of a very common key, is joined a part at a time.

mod keys;
mod probe;
mod table;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::ExecutionPlan;
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(crate) use self::keys::{KeyFilter, pack};
use self::probe::{Matches, Prober};
use self::table::Table;
use crate::Condition;
use crate::batches::Batches;
use crate::outlet::{Outlet, produced};
use crate::spill::{BUCKETS, Pile, Spilled};
use crate::task::{Allowance, Task};

/// About what a table's index takes for each row.
const INDEX_BYTES: usize = 24;

/// Which rows of one side a join gives without the other side.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Alone {
    None,
    Matched,
    Unmatched,
    /// All, each with whether it has a match.
    Marked,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Kind {
    /// Whether it gives each pair of matching rows.
    pub pairs: bool,
    pub build: Alone,
    pub probe: Alone,
}

impl Kind {
    /// Whether a probe row with no match has no part in the result.
    pub fn needs_match(self) -> bool {
        matches!(self.probe, Alone::None | Alone::Matched)
    }
}

/// Its first input is the build side. Columns are numbered through that and then the probe side.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Join {
    pub kind: Kind,
    /// Each by its position in its own side.
    pub keys: Vec<(usize, usize)>,
    pub null_safe: bool,
    pub condition: Option<Condition>,
    pub output: Vec<usize>,
    /// Columns of the build side, each with the id under which scans look for its filter.
    pub filters: Vec<(usize, usize)>,
    pub meeting: Meeting,
}

/// How the rows of the two sides find one another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Meeting {
    /// Each task has the whole build side.
    Whole,
    /// The same on a cluster, where an executor's tasks find the table under this number.
    Broadcast(usize),
    /// Both sides have been dealt out by their keys, and a task of a cluster has its own part of each.
    Dealt,
}

/// What joins have made of their build sides, for other operators and tasks.
#[derive(Default)]
pub struct Builds {
    filters: Mutex<HashMap<usize, Arc<KeyFilter>>>,
    tables: Mutex<HashMap<usize, Building>>,
}

impl Builds {
    pub(crate) fn filter(&self, id: usize) -> Option<Arc<KeyFilter>> {
        self.filters.lock().get(&id).cloned()
    }

    /// A table that is still being built refers back to this, so dropping is not enough.
    pub fn close(&self) {
        let tables = std::mem::take(&mut *self.tables.lock());
        drop(tables);
    }
}

enum Built {
    Held {
        table: Table,
        matches: Matches,
        _memory: Allowance,
    },
    /// The parts of each bucket.
    Spilled(Vec<Vec<(Vec<Spilled>, Matches)>>),
}

type Building = Shared<BoxFuture<'static, Result<Arc<Built>, Arc<DataFusionError>>>>;

impl Join {
    /// In `output`, the mark.
    pub const MARK: usize = usize::MAX;

    pub(crate) fn describe(&self, inputs: &[Arc<dyn ExecutionPlan>]) -> String {
        let kind = match (self.kind.pairs, self.kind.build, self.kind.probe) {
            (true, Alone::None, Alone::None) => "inner",
            (true, Alone::Unmatched, Alone::Unmatched) => "full outer",
            (true, ..) => "outer",
            (_, Alone::Matched, _) | (_, _, Alone::Matched) => "semi",
            (_, Alone::Marked, _) | (_, _, Alone::Marked) => "mark",
            _ => "anti",
        };
        let name = |side: usize, index: usize| inputs[side].schema().field(index).name().clone();
        let keys = self.keys.iter().map(|(build, probe)| format!("{} = {}", name(0, *build), name(1, *probe)));
        let all = keys.chain(self.condition.iter().map(|condition| condition.test.1.to_string()));
        let meeting = if matches!(self.meeting, Meeting::Broadcast(_)) { ", broadcast" } else { "" };
        format!("{kind}{meeting}, on {}", Vec::from_iter(all).join(" and "))
    }

    pub(crate) fn start(
        &self,
        [build, probe]: [&Arc<dyn ExecutionPlan>; 2],
        schema: SchemaRef,
        task: Task,
    ) -> Result<Batches> {
        let (join, build_schema) = (self.clone(), build.schema());
        let begin = || -> Result<Building> {
            let built = self.clone().build(task.open_all(build)?, build.schema(), task.clone());
            Ok(built.map_ok(Arc::new).map_err(Arc::new).boxed().shared())
        };
        let building = match self.meeting {
            Meeting::Broadcast(number) => match task.execution.builds.tables.lock().entry(number) {
                Entry::Occupied(begun) => begun.get().clone(),
                Entry::Vacant(none) => none.insert(begin()?).clone(),
            },
            _ => task.execution.common(self, task.count, begin)?,
        };
        // Some of DataFusion's operators start their inputs as soon as they are opened.
        let (probe, early) =
            (probe.clone(), self.filters.is_empty().then(|| task.open(probe, task.number)).transpose()?);
        Ok(produced(move |out| async move {
            let built = building.await.map_err(DataFusionError::Shared)?;
            let mut input = early.map_or_else(|| task.open(&probe, task.number), Ok)?;
            let (table, matches) = match &*built {
                Built::Held { table, matches, .. } => (table, matches),
                Built::Spilled(buckets) => {
                    return join.by_bucket(buckets, input, [build_schema, schema], &task, &out).await;
                }
            };
            let prober = Prober { join: &join, table, matches, schema: &schema, out: &out };
            while (table.length > 0 || !join.kind.needs_match())
                && let Some(rows) = input.try_next().await?
            {
                let flagged = if join.kind.probe == Alone::None { 0 } else { rows.num_rows() };
                prober.probe(&rows, &mut vec![false; flagged], true).await?;
            }
            drop(input);
            prober.finish().await
        }))
    }

    async fn build(self, inputs: Vec<SendableRecordBatchStream>, schema: SchemaRef, task: Task) -> Result<Built> {
        let (keys, width) = (Vec::from_iter(self.keys.iter().map(|(build, _)| *build)), inputs.len());
        let gather = |mut input: SendableRecordBatchStream| {
            let mut pile = Pile::new(&task.among(width), &keys, INDEX_BYTES, 0);
            let gathering = async move {
                while let Some(rows) = input.try_next().await? {
                    pile.push(&rows).await?;
                }
                Result::<_>::Ok(pile)
            };
            // A task of its own would cost a small statement more than it saves.
            match width {
                1 => gathering.boxed(),
                _ => SpawnedTask::spawn(task.timed(gathering))
                    .join_unwind()
                    .map(|ended| ended.map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))?)
                    .boxed(),
            }
        };
        let mut piles: Vec<Pile> = try_join_all(Vec::from_iter(inputs.into_iter().map(gather))).await?;
        if !piles.iter().any(Pile::has_spilled) {
            let table = Table::build(&self, &schema, piles.iter_mut().flat_map(Pile::take_held).collect()).await?;
            let memory = task.allowance();
            drop(piles);
            memory.insist(table.bytes())?;
            for &(column, id) in &self.filters {
                let filter = table.filter(column)?;
                task.execution.builds.filters.lock().extend(filter.map(|filter| (id, Arc::new(filter))));
            }
            return Ok(Built::Held { matches: Matches::new(&self, table.length, task.count), table, _memory: memory });
        }
        let piles = try_join_all(Vec::from_iter(piles.into_iter().map(Pile::into_buckets))).await?;
        let most = task.allowance().most;
        let parts = |bucket: usize| {
            let (mut parts, mut bytes) = (vec![Vec::new()], 0);
            for piece in piles.iter().flat_map(|buckets| &buckets[bucket]) {
                if bytes > most {
                    (bytes, _) = (0, parts.push(Vec::new()));
                }
                bytes += piece.bytes + INDEX_BYTES * piece.rows;
                parts.last_mut().into_iter().for_each(|part| part.push(piece.clone()));
            }
            let flagged =
                |part: Vec<Spilled>| (Matches::new(&self, part.iter().map(|piece| piece.rows).sum(), task.count), part);
            parts.into_iter().map(flagged).map(|(matches, part)| (part, matches)).collect()
        };
        Ok(Built::Spilled((0..BUCKETS).map(parts).collect()))
    }

    /// Each task builds each table for itself, so that none waits for another.
    async fn by_bucket(
        &self,
        buckets: &[Vec<(Vec<Spilled>, Matches)>],
        mut input: SendableRecordBatchStream,
        [build_schema, schema]: [SchemaRef; 2],
        task: &Task,
        out: &Outlet,
    ) -> Result<()> {
        let mut pile = Pile::new(task, &Vec::from_iter(self.keys.iter().map(|(_, probe)| *probe)), 0, 0);
        pile.spill().await?;
        while let Some(rows) = input.try_next().await? {
            pile.push(&rows).await?;
        }
        drop(input);
        for (parts, pieces) in buckets.iter().zip(pile.into_buckets().await?) {
            let mut matched = Vec::from_iter(pieces.iter().map(|piece| vec![false; piece.rows]));
            for (index, (part, matches)) in parts.iter().enumerate() {
                let table =
                    Table::build(self, &build_schema, part.iter().map(Spilled::read).collect::<Result<_>>()?).await?;
                let memory = task.allowance();
                memory.covers(table.bytes());
                let prober = Prober { join: self, table: &table, matches, schema: &schema, out };
                for (piece, matched) in pieces.iter().zip(&mut matched) {
                    prober.probe(&piece.read()?, matched, index + 1 == parts.len()).await?;
                }
                prober.finish().await?;
            }
        }
        Ok(())
    }
}
