//! Reading the rows that tasks have left: from an executor's own disk, from another's Flight service, or, for a statement,
//! from the files that the server has fetched.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use ballista_core::JobId;
use ballista_core::client::BallistaClient;
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::scheduler::{
    ByteRange, ExecutorMetadata, PartitionId, PartitionLocation, PartitionStats, ShuffleFileKind,
};
use datafusion::common::internal_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use skep_operators::input::Shuffle;
use skep_operators::{Batches, batch};
use skep_schemas::{Error, ErrorKind};
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tonic::transport::Endpoint;

use crate::Secret;
use crate::messages::{Block, Fault, Holder, Outputs};
use crate::wire::PATIENCE;

/// How many blocks a reader has asked for at a time, and how much of each may arrive before it is read.
const BLOCKS_AHEAD: usize = 4;
const BLOCK_WINDOW: u32 = 1_000_000;
/// A merge has a stream open for each task, so the connection must never hold one back for the sake of the others.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
/// Ballista sends files in messages of 8 MiB.
pub const LONGEST_BLOCK: usize = 16 << 20;

/// Whether a task that deals its rows out so many ways puts them in one file. That costs a second copy of most of them,
/// and otherwise each partition takes a file and a thread.
pub fn is_one_file(width: usize) -> bool {
    width > 32
}

/// A process's connections to executors, by their numbers.
pub struct Peers {
    endpoint: Arc<BallistaConfigGrpcEndpoint>,
    clients: Mutex<HashMap<u64, Arc<OnceCell<BallistaClient>>>>,
    /// Where they are served. On a thread that computes, they would seem silent.
    network: Handle,
    /// An executor's `--scratch`. It reads the files of all who have their folder there, itself included.
    scratch: Option<(PathBuf, Arc<TaskContext>)>,
}

/// What Ballista knows of an executor.
pub fn metadata(executor: u64, address: SocketAddr) -> ExecutorMetadata {
    let host = if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() };
    let (specification, os_info) = Default::default();
    ExecutorMetadata { id: executor.to_string(), host, port: address.port(), grpc_port: 0, specification, os_info }
}

impl Peers {
    pub fn new(secret: &Secret, scratch: Option<PathBuf>) -> Arc<Self> {
        let tls = secret.flight_client.clone();
        let secure = move |endpoint: Endpoint| {
            let endpoint = endpoint.connect_timeout(PATIENCE).http2_keep_alive_interval(PATIENCE / 4);
            Ok(endpoint.keep_alive_timeout(PATIENCE).tls_config(tls.clone())?)
        };
        let scratch = scratch.map(|scratch| (scratch, Arc::default()));
        Arc::new(Self {
            endpoint: BallistaConfigGrpcEndpoint::new(Arc::new(secure)).into(),
            clients: Mutex::default(),
            network: Handle::current(),
            scratch,
        })
    }

    pub fn forget(&self, executor: u64) {
        self.clients.lock().remove(&executor);
    }

    async fn open(&self, job: &JobId, stage: usize, block: Block, schema: SchemaRef) -> Result<Batches> {
        let Block { holder: Holder { executor, address, folder }, number, partition, bytes, shares_file } = block;
        let block = PartitionLocation {
            map_partition_id: 0,
            partition_id: PartitionId::new(job, stage, partition),
            executor_meta: metadata(executor, address),
            partition_stats: PartitionStats::default(),
            file_id: Some(number),
            is_sort_shuffle: shares_file,
        };
        if let Some((scratch, context)) = &self.scratch
            && let folder = scratch.join(folder.to_string())
            && folder.is_dir()
        {
            let reader =
                ShuffleReaderExec::try_new(stage, vec![vec![block]], schema, Partitioning::UnknownPartitioning(1))?;
            return Ok(reader.with_work_dir(folder.display().to_string()).execute(0, context.clone())?.boxed());
        }
        let ExecutorMetadata { id, host, port, .. } = &block.executor_meta;
        let connect = async || {
            let (host, port, endpoint) = (host.clone(), *port, Some(self.endpoint.clone()));
            let client = self.network.spawn(async move {
                BallistaClient::try_new(
                    &host,
                    port,
                    LONGEST_BLOCK,
                    true,
                    endpoint,
                    1,
                    0,
                    CONNECTION_WINDOW,
                    BLOCK_WINDOW,
                )
                .await
            });
            client.await.map_err(std::io::Error::from)?.map_err(|cause| cause.into_datafusion())
        };
        let client = self.clients.lock().entry(executor).or_default().clone();
        let mut client = client.get_or_try_init(connect).await?.clone();
        // Asked for a partition of a file by its number, Ballista's service reads past that partition's end.
        let ranges =
            Vec::from_iter(bytes.map(|bytes| ByteRange { offset: bytes.start, length: bytes.end - bytes.start }));
        let (layout, kind) = (block.layout(), ShuffleFileKind::Data);
        let rows = client.fetch_byte_ranges(id, &block.partition_id, block.file_id, layout, kind, ranges, None).await;
        Ok(rows.map_err(|cause| cause.into_datafusion())?.boxed())
    }
}

/// The inputs of one task.
pub struct Inputs {
    pub peers: Arc<Peers>,
    pub job: JobId,
    pub outputs: Vec<Outputs>,
}

impl Shuffle for Inputs {
    fn read(&self, stage: usize, partitions: Range<usize>, schema: SchemaRef) -> Batches {
        let covers = |known: &Range<usize>| known.start <= partitions.start && partitions.end <= known.end;
        let Some(outputs) = self.outputs.iter().find(|known| known.stage == stage && covers(&known.partitions)) else {
            return stream::iter([Err(internal_datafusion_err!("a task was not told of its input"))]).boxed();
        };
        let blocks =
            Vec::from_iter(outputs.blocks.iter().filter(|block| partitions.contains(&block.partition)).cloned());
        let (peers, job, dealt) = (self.peers.clone(), self.job.clone(), as_dealt(&schema));
        let open = move |block: Block| {
            let (Holder { executor, address, .. }, is_dealt) = (block.holder, block.bytes.is_some());
            let stored = if is_dealt { &dealt } else { &schema }.clone();
            let (peers, job, schema) = (peers.clone(), job.clone(), schema.clone());
            async move {
                let opened = peers.open(&job, stage, block, stored).await;
                let lost = move |cause| {
                    peers.forget(executor);
                    let cause =
                        Error::new(ErrorKind::Io, format!("cannot get rows from the executor at {address}: {cause}"));
                    DataFusionError::External(Box::new(Fault::Lost { executor, stage, cause }))
                };
                let rows = stream::iter([opened]).try_flatten().map_err(lost);
                rows.map(move |rows| if is_dealt { converted(&rows?, &schema) } else { rows })
            }
        };
        stream::iter(blocks).map(open).buffered(BLOCKS_AHEAD).flatten().boxed()
    }
}

/// The schema in which rows are dealt out. Ballista copies the texts of a column as it does so, but not those within a
/// list or a struct: as views, they would take all their buffers along into every partition.
pub fn as_dealt(schema: &SchemaRef) -> SchemaRef {
    fn plain(field: &FieldRef, is_nested: bool) -> FieldRef {
        let ty = match field.data_type() {
            DataType::Utf8View if is_nested => DataType::LargeUtf8,
            DataType::BinaryView if is_nested => DataType::LargeBinary,
            DataType::List(element) => DataType::List(plain(element, true)),
            DataType::Struct(members) => DataType::Struct(members.iter().map(|it| plain(it, true)).collect()),
            _ => return field.clone(),
        };
        Arc::new(field.as_ref().clone().with_data_type(ty))
    }
    let field = |field| plain(field, false).as_ref().clone().with_nullable(true);
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(field))))
}

pub fn converted(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = rows.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    batch(schema, columns.collect::<Result<_, _>>()?, rows.num_rows())
}

/// A job's results, in its statement's folder.
pub struct Fetched(pub PathBuf);

fn result_file(folder: &Path, stage: usize, partition: usize) -> PathBuf {
    folder.join(format!("rows-{stage}-{partition}"))
}

impl Inputs {
    /// Copies a partition to where [`Fetched`] finds it.
    pub async fn fetch(&self, stage: usize, partition: usize, folder: &Path) -> Result<()> {
        let (mut batches, mut writer) = (self.read(stage, partition..partition + 1, Schema::empty().into()), None);
        let mut file = Some(BufWriter::new(File::create(result_file(folder, stage, partition))?));
        while let Some(rows) = batches.try_next().await? {
            if let Some(file) = file.take() {
                writer = Some(StreamWriter::try_new(file, rows.schema_ref())?);
            }
            writer.iter_mut().try_for_each(|writer| writer.write(&rows))?;
        }
        Ok(writer.map_or(Ok(()), |mut writer| writer.finish().and_then(|()| writer.flush()))?)
    }
}

impl Shuffle for Fetched {
    fn read(&self, stage: usize, partitions: Range<usize>, _: SchemaRef) -> Batches {
        let folder = self.0.clone();
        let open = move |partition| {
            let file = File::open(result_file(&folder, stage, partition))?;
            let batches = (file.metadata()?.len() > 0).then(|| StreamReader::try_new(BufReader::new(file), None));
            Result::<_>::Ok(stream::iter(batches.transpose()?.into_iter().flatten()).err_into())
        };
        stream::iter(partitions).map(open).try_flatten().boxed()
    }
}
