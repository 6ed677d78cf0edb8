//! Statistics for a file that Skep neither wrote nor loaded.

use std::sync::Arc;

use skep_schemas::Result;
use skep_schemas::statistics::FileStatistics;

use crate::statistics::Summary;
use crate::{DataFile, Layout};

impl Layout {
    /// Reads the file as a query would, on all cores.
    pub fn measure(&self, file: &DataFile) -> Result<FileStatistics> {
        let (columns, strays) = (Vec::from_iter(0..self.columns().len()), Arc::default());
        let parts = self.each_split(file, |split| {
            let mut summary = Summary::new(columns.len());
            self.read(split, &columns, &[], &strays)?.try_for_each(|batch| batch.map(|batch| summary.add(&batch)))?;
            Ok(summary)
        })?;
        Ok(self.statistics(parts))
    }
}
