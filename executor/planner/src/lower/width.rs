//! Into how many partitions a step's rows are split.

use skep_schemas::Settings;
use skep_schemas::settings::CLUSTER_TASK_ROWS;

use super::SMALL_ROWS;

const SMALL_BYTES: u64 = 1 << 20;
/// A task of a cluster scans no more, however few rows that is.
const TASK_BYTES: u64 = 512 << 20;
/// Each task of a stage reads a block from each of the stage before, so their cost grows with the square.
const MOST_TASKS: usize = 2048;
/// Up to this many tasks, twice as many take four times the rows.
const GROWING_TASKS: f64 = 80.0;

#[derive(Clone, Copy)]
pub enum Width {
    /// One for each core of this machine.
    Cores(usize),
    /// On a cluster it follows from the rows alone, so neither answers nor files depend on who has joined. This has
    /// the rows of a full-grown task.
    Tasks(f64),
}

impl Width {
    pub fn cores() -> Self {
        Self::Cores(std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub fn tasks(settings: &Settings) -> Self {
        Self::Tasks(settings.get(&CLUSTER_TASK_ROWS).max(1) as f64)
    }

    pub fn is_cluster(self) -> bool {
        matches!(self, Self::Tasks(_))
    }

    pub fn of(self, rows: f64) -> usize {
        if !self.is_cluster() && rows < SMALL_ROWS { 1 } else { self.even_if_few(rows) }
    }

    /// A cluster's are powers of two, so that steps of about one size agree and need no exchange between them.
    pub fn even_if_few(self, rows: f64) -> usize {
        match self {
            Self::Cores(cores) => cores,
            Self::Tasks(full) => {
                let tasks = (GROWING_TASKS * rows / full).sqrt().max(rows / full);
                1 << (tasks as usize).clamp(1, MOST_TASKS).ilog2()
            }
        }
    }

    pub fn of_scan(self, rows: f64, bytes: u64) -> usize {
        match self {
            Self::Cores(_) if bytes < SMALL_BYTES => 1,
            Self::Cores(cores) => cores,
            Self::Tasks(_) => self.of(rows).max(bytes.div_ceil(TASK_BYTES) as usize),
        }
    }
}
