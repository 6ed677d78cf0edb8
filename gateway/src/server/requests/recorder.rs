//! A request's side of its script: it notes progress, and spools the rows of the latest statement.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use skep_hiveql::MAX_STATEMENT_BYTES;
use skep_runtime::Output;
use skep_schemas::api::State;
use skep_schemas::catalog::TableId;
use skep_schemas::{Column, Error, HiveType, Result, Version};
use skep_warehouse::{Sources, Warehouse};

use super::{Order, Receipt, Request};
use crate::server::results::{Shape, Spool};
use crate::session::{Client, Failure, Started};

const MAX_WARNINGS: usize = 1000;

pub struct Recorder<'a> {
    request: &'a Request,
    room: u64,
    is_terminal: bool,
    spool: Option<Spool>,
    shape: Shape,
    sources: Sources,
    /// The unfinished line of what comes as bytes, such as the output of `dfs`, and becomes a row for each line.
    line: Vec<u8>,
}

impl<'a> Recorder<'a> {
    pub fn new(request: &'a Request, order: &Order) -> Self {
        let (room, is_terminal) = (order.room, order.is_terminal);
        let (spool, shape, sources, line) = Default::default();
        Self { request, room, is_terminal, spool, shape, sources, line }
    }

    pub fn finish(self, warehouse: &Warehouse) -> Result<()> {
        self.spool.map_or(Ok(()), Spool::finish)?;
        self.sources.catch_up(&self.request.rows)?;
        let version = self.request.receipt.lock().status.version;
        let version = version.map_or_else(|| warehouse.version(), Ok)?;
        let mut receipt = self.request.receipt.lock();
        (receipt.shape, receipt.status.version) = (self.shape, Some(version));
        receipt.status.statement.map(drop).ok_or_else(|| Error::syntax("`sql` holds no statement"))
    }

    fn spool(&mut self, columns: &[ArrayRef], rows: usize) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => {
                self.request.receipt.lock().has_rows_file = true;
                none.insert(Spool::create(&self.request.rows, columns, self.room)?)
            }
        };
        spool.write(columns)?;
        self.shape.batches.push(rows as u64);
        self.request.receipt.lock().status.progress.rows += rows as u64;
        Ok(())
    }

    fn lines(&mut self, end: usize) -> Result<()> {
        let lines = StringViewArray::from_iter_values(String::from_utf8_lossy(&self.line[..end]).lines());
        self.line.drain(..end);
        let (rows, lines): (usize, ArrayRef) = (lines.views().len(), Arc::new(lines));
        self.spool(&[lines], rows)
    }

    /// Adds what the running statement has used to the request's.
    fn settle(&self) {
        let Some(usage) = self.request.usage.lock().take() else { return };
        let progress = &mut self.request.receipt.lock().status.progress;
        progress.cpu_seconds += usage.cpu_seconds();
        progress.bytes += usage.bytes();
    }
}

impl Output for Recorder<'_> {
    fn columns(&mut self, columns: &[Column]) -> Result<()> {
        self.shape.set_columns(columns)?;
        self.request.receipt.lock().shape.columns.clone_from(&self.shape.columns);
        Ok(())
    }

    fn source(&mut self, table: TableId) -> Result<()> {
        if self.request.is_kept { self.sources.mark(&self.request.rows, table) } else { Ok(()) }
    }

    fn rows(&mut self, batch: &RecordBatch) -> Result<()> {
        self.spool(batch.columns(), batch.num_rows())
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        (self.shape.columns, self.shape.header) = (vec![Column::new("output", HiveType::String)], false);
        let known = self.line.len();
        self.line.extend(bytes);
        match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(last) => self.lines(known + last + 1),
            None if known > MAX_STATEMENT_BYTES => {
                Err(Error::limit(format!("a line is longer than the limit of {} MiB", MAX_STATEMENT_BYTES >> 20)))
            }
            None => Ok(()),
        }
    }

    fn warning(&mut self, message: &str) {
        let warnings = &mut self.request.receipt.lock().status.warnings;
        match warnings.len() {
            ..MAX_WARNINGS => warnings.push(message.to_owned()),
            MAX_WARNINGS => warnings.push("there are more warnings than these".to_owned()),
            _ => {}
        }
    }

    fn is_terminal(&self) -> bool {
        self.is_terminal
    }
}

impl Client for Recorder<'_> {
    fn begin(&mut self, started: &Started) {
        // The rows of the statement before are of no more use, and no purge would find them.
        if self.spool.take().is_some() {
            let _ = std::fs::remove_file(&self.request.rows);
        }
        self.sources.clear();
        self.line.clear();
        self.shape = Shape::of(started);
        *self.request.usage.lock() = Some(started.request.usage.clone());
        let status = &mut self.request.receipt.lock().status;
        (status.state, status.statement, status.progress.rows) = (State::Running, Some(started.request.id), 0);
    }

    fn end(&mut self, version: Option<Version>) -> Result<()> {
        self.lines(self.line.len())?;
        self.settle();
        let Receipt { status, shape, .. } = &mut *self.request.receipt.lock();
        status.version = version.or(status.version);
        status.progress.statements_done += 1;
        // A client that has seen the last statement's columns must not see them go.
        if status.progress.statements_done < status.progress.statements {
            shape.columns.clear();
        }
        Ok(())
    }

    /// If the script goes on, its failures are warnings.
    fn failed(&mut self, failure: &Failure) {
        self.settle();
        self.warning(&format!("FAILED: {failure}"));
    }
}
