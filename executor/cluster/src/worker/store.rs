//! Has one of Ballista's writers put an attempt's rows on the executor's disk.

use std::ops::Range;
use std::sync::Arc;

use ballista_core::JobId;
use ballista_core::execution_plans::sort_shuffle::{ShuffleIndex, SortShuffleConfig, get_index_path};
use ballista_core::execution_plans::{ShuffleWriterExec, SortShuffleWriterExec, create_shuffle_path};
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use super::job::Session;
use crate::shuffle::is_one_file;

type Plan = Arc<dyn ExecutionPlan>;

/// What a task may hold of its rows while it deals them out into one file.
const DEALT_BYTES: u64 = 64 << 20;

pub struct Store<'a> {
    pub session: &'a Session,
    pub job: JobId,
    pub stage: usize,
    /// The attempt's.
    pub number: u64,
    pub context: Arc<TaskContext>,
}

impl Store<'_> {
    /// As one partition of the stage.
    pub async fn whole(&self, rows: Plan, partition: usize) -> Result<()> {
        self.file_each(rows, vec![partition]).await.map(drop)
    }

    /// Gives the bytes of each partition in its file.
    pub async fn dealt(&self, rows: Plan, (keys, width): (Vec<usize>, usize), memory: u64) -> Result<Vec<Range<u64>>> {
        let keys = keys.into_iter().map(|key| Arc::new(Column::new("key", key)) as _).collect();
        let hash = Partitioning::Hash(keys, width);
        if !is_one_file(width) {
            let mut blocks = vec![0..0; width];
            let files = self.file_each(Arc::new(RepartitionExec::try_new(rows, hash)?), (0..width).collect()).await?;
            let filled = files.into_iter().filter(|file| file.num_rows > 0);
            filled.for_each(|file| blocks[file.partition_id as usize] = 0..file.num_bytes);
            return Ok(blocks);
        }
        let config = SortShuffleConfig::new(true, self.session.config.batch_size());
        let config = config.with_memory_limit_per_task_bytes(DEALT_BYTES.min(memory / 8) as usize);
        let writer = SortShuffleWriterExec::try_new(self.job.clone(), self.stage, rows, String::new(), hash, config)?;
        self.run(Arc::new(writer), vec![0]).await?;
        let file = create_shuffle_path(self.session.scratch.path(), &self.job, self.stage, 0, Some(self.number), true)?;
        let index = ShuffleIndex::read_from_file(&get_index_path(&file)).map_err(|cause| cause.into_datafusion())?;
        let places = (0..width).map(|partition| index.get_partition_range(partition));
        Ok(places.map(|(start, end)| start as u64..end as u64).collect())
    }

    async fn file_each(&self, rows: Plan, partitions: Vec<usize>) -> Result<Vec<ShuffleWritePartition>> {
        self.run(Arc::new(ShuffleWriterExec::try_new(self.job.clone(), self.stage, rows, String::new())?), partitions)
            .await
    }

    async fn run(&self, writer: Plan, partitions: Vec<usize>) -> Result<Vec<ShuffleWritePartition>> {
        let (Self { session, job, stage, .. }, id) = (self, self.number as usize);
        let (engine, folder) = (DefaultExecutionEngine::new(), session.scratch.path().to_string_lossy());
        let writer =
            engine.create_query_stage_exec(job.clone(), *stage, id, partitions, writer, &folder, &session.config)?;
        writer.execute_query_stage(id, self.context.clone()).await
    }
}
