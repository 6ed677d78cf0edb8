//! What an operator has done, wherever it ran.

use std::ops::AddAssign;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use datafusion::physical_plan::ExecutionPlan;
use serde::{Deserialize, Serialize};

use crate::OperatorExec;

/// DataFusion's operators hold only a few batches, and so have only rows and time.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Figures {
    pub rows: u64,
    /// On all cores together, and without that of its inputs.
    pub time: Duration,
    pub peak_bytes: usize,
    pub spilled_bytes: usize,
    /// The files that a scan found it need not open, once its joins had their keys.
    pub skipped_files: usize,
    /// Those that a scan has read or passed over.
    pub scanned_bytes: u64,
}

impl Figures {
    /// So far, in this process.
    pub fn of(plan: &dyn ExecutionPlan) -> Self {
        let metrics = plan.metrics().unwrap_or_default();
        let rows = metrics.output_rows().unwrap_or(0) as u64;
        let Some(OperatorExec { gauge, .. }) = plan.downcast_ref() else {
            let exchange = metrics.sum_by_name("repartition_time").map(|time| time.as_usize());
            let nanos: usize = metrics.elapsed_compute().into_iter().chain(exchange).sum();
            return Self { rows, time: Duration::from_nanos(nanos as u64), ..Self::default() };
        };
        Self {
            rows,
            time: gauge.time(),
            peak_bytes: gauge.peak_bytes.load(Relaxed),
            spilled_bytes: gauge.spilled_bytes.load(Relaxed),
            skipped_files: gauge.skipped_files.load(Relaxed),
            scanned_bytes: gauge.scanned_bytes.load(Relaxed),
        }
    }
}

/// Adds those of another task. The peak is that of the hungriest.
impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.time += other.time;
        self.peak_bytes = self.peak_bytes.max(other.peak_bytes);
        self.spilled_bytes += other.spilled_bytes;
        self.skipped_files += other.skipped_files;
        self.scanned_bytes += other.scanned_bytes;
    }
}
