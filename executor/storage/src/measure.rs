//! Reading a whole file for what can be said of it: for ANALYZE, and for the LOAD of a binary format.

use std::sync::Arc;

use skep_schemas::statistics::FileStatistics;
use skep_schemas::{Error, Result};

use crate::statistics::Summary;
use crate::{Checked, DataFile, Layout, Strays};

impl Layout {
    /// Reads the file as a query would, on all cores.
    pub fn measure(&self, file: &DataFile) -> Result<FileStatistics> {
        self.measure_noting(file, &Arc::default())
    }

    fn measure_noting(&self, file: &DataFile, strays: &Arc<Strays>) -> Result<FileStatistics> {
        let columns = Vec::from_iter(0..self.columns().len());
        let parts = self.each_split(file, |split| {
            let mut summary = Summary::new(columns.len());
            self.read(split, &columns, &[], strays)?.try_for_each(|batch| batch.map(|batch| summary.add(&batch)))?;
            Ok(summary)
        })?;
        Ok(self.statistics(parts))
    }

    /// The check on LOAD, for a format whose `columns` can be looked at before its rows are.
    pub(crate) fn checked(&self, file: &DataFile, columns: impl FnOnce() -> Result<Vec<String>>) -> Result<Checked> {
        let (mut warnings, strays) = (if file.size == 0 { Vec::new() } else { columns()? }, Arc::default());
        let statistics = self.measure_noting(file, &strays)?;
        warnings.extend(strays.warning());
        Ok(Checked { statistics: Some(statistics), warnings, cleaned: false })
    }

    /// Refuses a file in which none of the table's columns is `found`, and warns of those that it lacks.
    pub(crate) fn check_names<'a>(
        &self,
        file: &DataFile,
        found: impl Iterator<Item = bool>,
        names: impl Iterator<Item = &'a str>,
        by_position: Option<&str>,
    ) -> Result<Vec<String>> {
        let missing = self.columns().iter().zip(found).filter(|(_, found)| !found);
        let missing: Vec<&str> = missing.map(|(column, _)| column.name.as_str()).collect();
        if missing.len() == self.columns().len() {
            let (name, names) = (&file.name, names.collect::<Vec<_>>().join(", "));
            let otherwise =
                by_position.map(|key| format!(", or match by position with TBLPROPERTIES ('{key}'='true')"));
            return Err(Error::data(format!("cannot load {name}: none of its columns ({names}) is the table's"))
                .hint(format!("use the file's names{}", otherwise.unwrap_or_default())));
        }
        let warning = format!("{} lacks these columns, which will read as NULL: {}", file.name, missing.join(", "));
        Ok(Vec::from_iter((!missing.is_empty()).then_some(warning)))
    }
}
