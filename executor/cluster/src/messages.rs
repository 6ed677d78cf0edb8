//! What the processes of a cluster tell one another.

use std::net::SocketAddr;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};
use skep_filesystem::{Config, RemoteFile};
use skep_operators::stages::Stage;
use skep_operators::{Figures, translate};
use skep_schemas::catalog::{Location, StatementId};
use skep_schemas::{Error, Result};
use uuid::Uuid;

/// Raise the last number with any change to a message, or to how an operator or a function is serialised.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/1");
/// In the home. Its number goes with that one.
pub const SOCKET: &str = "cluster-1.sock";

/// A statement's first message. `Look` is answered with what [`crate::sees_home`] gives, and `Run` with notices.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Look,
    Run(Box<Job>),
}

/// The stages of one plan.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub stages: Vec<Stage>,
    /// Those whose rows are fetched into the statement's folder.
    pub results: Vec<usize>,
    pub claim: Arc<Claim>,
    pub terms: Terms,
    pub files: Vec<Arc<FilePart>>,
    pub needs_home: bool,
    /// Whether a task that runs again gives the same rows.
    pub is_repeatable: bool,
}

/// Whose turns a job's tasks take.
#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub statement: StatementId,
    /// From the root queue to the user.
    pub path: Arc<[String]>,
    pub priority: i8,
}

/// What all the tasks of a job run with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    /// The statement's folder in the home.
    pub folder: PathBuf,
    /// For each destination, the remote folder that gets its files instead.
    pub remote: Vec<Option<Location>>,
    /// What it may hold on each executor, if that is less than the executor's own limit.
    pub memory: Option<u64>,
    /// How the statement's process reaches HDFS and S3.
    pub config: Config,
}

impl Terms {
    /// The home that the job's remote files name. An executor has none open, and goes by this to the configuration.
    pub fn alias(&self) -> PathBuf {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        format!("{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.config)).into()
    }
}

/// The next bytes of a file that travels with a job.
#[derive(Serialize, Deserialize)]
pub struct FilePart {
    /// What the plan names, which may be a directory.
    pub named: PathBuf,
    /// The way from there to the file.
    pub below: PathBuf,
    pub mode: u32,
    pub bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// It may come twice for one task, if that had to run again.
    Ran(Report),
    /// The job begins anew, so nothing that was reported counts.
    Again,
    /// No task is running any more.
    Done(Result<()>),
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub stage: usize,
    pub task: usize,
    pub executor: SocketAddr,
    /// By the server's clock.
    pub began: SystemTime,
    pub ended: SystemTime,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub struct Work {
    /// For each operator, before its inputs.
    pub figures: Vec<Figures>,
    /// How many values were read as NULL, and the first.
    pub strays: (u64, String),
    /// If its rows are dealt out, where in its file each partition lies. The statement is not told.
    pub blocks: Vec<Range<u64>>,
}

/// What a server says to whoever joins it, after its version.
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub home: PathBuf,
    /// A folder in it that only this server has. Whoever can write there has the home on a shared mount.
    pub probe: PathBuf,
}

impl Welcome {
    pub fn is_shared(&self) -> bool {
        tempfile::NamedTempFile::new_in(&self.probe).is_ok()
    }
}

/// The answer. An executor then gets orders. A standby sends pulls, and gets a result for each.
#[derive(Serialize, Deserialize)]
pub enum Hello {
    Executor { address: SocketAddr, folder: Uuid, slots: usize, sees_home: bool },
    Standby,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Before a job's first task there.
    Begin(String, Terms),
    /// For the job that began last.
    File(Arc<FilePart>),
    Run(Launch),
    /// Cancels a job's tasks, and removes what they left.
    Forget(String),
    Trail(u64, Result<Vec<Location>>),
}

/// One attempt at a task.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// No other attempt has it. It also names the file with the task's rows.
    pub number: u64,
    pub job: String,
    pub stage: usize,
    /// How often the stage has been begun before.
    pub round: usize,
    pub task: usize,
    pub plan: Vec<u8>,
    pub hash: Option<(Vec<usize>, usize)>,
    pub inputs: Vec<Outputs>,
}

/// Where the rows of some of a stage's partitions are.
#[derive(Serialize, Deserialize)]
pub struct Outputs {
    pub stage: usize,
    pub partitions: Range<usize>,
    /// In the order of the tasks that wrote them, so that a second attempt sees the same rows in the same order.
    pub blocks: Vec<Block>,
}

/// An executor, as those who read its rows know it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Holder {
    pub executor: u64,
    pub address: SocketAddr,
    /// The name of its own folder in its `--scratch`.
    pub folder: Uuid,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Block {
    pub holder: Holder,
    /// That of the attempt whose file it is in.
    pub number: u64,
    pub partition: usize,
    /// Its place there, if the attempt's rows are dealt out.
    pub bytes: Option<Range<u64>>,
    /// Whether the other partitions are in that file too.
    pub shares_file: bool,
}

#[derive(Serialize, Deserialize)]
pub enum News {
    Ended(u64, Result<Work, Fault>),
    /// Asks where a remote file has gone.
    Trail(u64, RemoteFile),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Fault {
    /// The rows that an executor holds for a stage are out of reach.
    Lost {
        executor: u64,
        stage: usize,
        cause: Error,
    },
    Failed(Error),
}

impl Fault {
    pub fn of(error: &DataFusionError) -> Self {
        let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        causes.find_map(|cause| cause.downcast_ref().cloned()).unwrap_or_else(|| Self::Failed(translate(error)))
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Lost { cause, .. } | Self::Failed(cause)) = self;
        cause.fmt(f)
    }
}

impl std::error::Error for Fault {}
