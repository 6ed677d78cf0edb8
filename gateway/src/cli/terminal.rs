//! Rows to standard output, and everything else to standard error.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use arrow::array::RecordBatch;
use skep_runtime::Output;
use skep_schemas::{Column, Error, Result, Version};

use super::arguments::Form;
use super::bar::Bar;
use crate::printing::{Table, rows};
use crate::server::results::Shape;
use crate::session::{Client, Failure, Started};

/// A line on standard error. Unlike `eprintln!`, it does not panic where nobody listens.
pub fn say(line: fmt::Arguments) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn say_done(seconds: f64, rows: u64) {
    let fetched = if rows > 0 { format!(", Fetched: {rows} row(s)") } else { String::new() };
    say(format_args!("OK\nTime taken: {seconds:.3} seconds{fetched}"));
}

#[derive(Default)]
pub struct Terminal {
    pub timing: bool,
    pub echo: bool,
    pub form: Form,
    pub has_bar: bool,
    closed: bool,
    // Of the running statement.
    started: Option<Instant>,
    shape: Shape,
    table: Option<Table>,
    bar: Option<Bar>,
    rows: u64,
    buffer: Vec<u8>,
}

impl Terminal {
    /// Whether the reader of standard output has gone, as `head` does.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    fn flush(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        self.bar = None;
        let mut out = io::stdout().lock();
        let written = out.write_all(&self.buffer).and_then(|()| out.flush());
        self.buffer.clear();
        written.map_err(|cause| {
            self.closed = cause.kind() == io::ErrorKind::BrokenPipe;
            match self.closed {
                true => Error::cancelled("standard output was closed"),
                false => Error::io("write to", Path::new("standard output"), cause),
            }
        })
    }
}

impl Output for Terminal {
    fn columns(&mut self, columns: &[Column]) -> Result<()> {
        self.shape.columns = columns.to_vec();
        let columns = columns.iter().map(|column| (column.name.clone(), column.ty.to_string()));
        self.table = (self.form == Form::Table).then(|| Table::new(columns));
        rows::heading(self.form.format(), &self.shape, &mut self.buffer);
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> Result<()> {
        if let Some(table) = &mut self.table {
            let mut list = b"[".to_vec();
            rows::arrays(batch, &self.shape, &mut list)?;
            list.pop_if(|last| *last == b',');
            table.add(&[&list[..], b"]"].concat(), &mut self.buffer)?;
        } else {
            rows::lines(self.form.format(), batch, &self.shape, &mut self.buffer)?;
        }
        self.rows += batch.num_rows() as u64;
        self.flush()
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.extend(bytes);
        self.flush()
    }

    fn is_terminal(&self) -> bool {
        self.form == Form::Hive
    }

    fn warning(&mut self, message: &str) {
        self.bar = None;
        message.lines().for_each(|line| say(format_args!("WARNING: {line}")));
    }
}

impl Client for Terminal {
    fn begin(&mut self, started: &Started) {
        if self.echo {
            say(format_args!("{}", skep_hiveql::without_secrets(started.request.text)));
        }
        self.started = started.is_statement.then(Instant::now);
        self.shape = Shape::of(started);
        let usage = started.request.usage.clone();
        self.bar = (self.has_bar && started.is_statement).then(|| Bar::start(move || usage.share_read()));
        self.table = None;
        self.rows = 0;
        self.buffer.clear();
    }

    fn end(&mut self, _: Option<Version>) -> Result<()> {
        self.bar = None;
        self.table.take().into_iter().for_each(|table| table.finish(&mut self.buffer));
        self.flush()?;
        if let Some(started) = self.started.filter(|_| self.timing) {
            say_done(started.elapsed().as_secs_f64(), self.rows);
        }
        Ok(())
    }

    fn failed(&mut self, failure: &Failure) {
        self.bar = None;
        if !self.closed {
            say(format_args!("FAILED: {failure}"));
        }
    }
}

pub fn say_rolled_back() {
    say(format_args!("WARNING: the open transaction is rolled back, so none of its changes are kept"));
}
