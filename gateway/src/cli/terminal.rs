//! Rows to standard output, and everything else to standard error.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use arrow::array::RecordBatch;
use skep_functions::TimeZone;
use skep_runtime::Output;
use skep_schemas::settings::{ESCAPE_LINE_ENDS, PRINT_HEADER};
use skep_schemas::{Column, Error, Result, Version};

use crate::printing::write_rows;
use crate::session::{Client, Failure, Started};

/// A line on standard error. Unlike `eprintln!`, it does not panic where nobody listens.
pub fn say(line: fmt::Arguments) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

#[derive(Default)]
pub struct Terminal {
    pub timing: bool,
    pub echo: bool,
    closed: bool,
    // Of the running statement.
    started: Option<Instant>,
    header: bool,
    escape_line_ends: bool,
    zone: TimeZone,
    columns: Vec<Column>,
    rows: usize,
    buffer: Vec<u8>,
}

impl Terminal {
    /// Whether the reader of standard output has gone, as `head` does.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    fn flush(&mut self) -> Result<()> {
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
        self.columns = columns.to_vec();
        if self.header {
            let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
            self.buffer = format!("{}\n", names.join("\t")).into();
        }
        Ok(())
    }

    fn rows(&mut self, batch: &RecordBatch) -> Result<()> {
        write_rows(batch, &self.columns, &self.zone, self.escape_line_ends, &mut self.buffer)?;
        self.rows += batch.num_rows();
        self.flush()
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.extend(bytes);
        self.flush()
    }

    fn is_terminal(&self) -> bool {
        true
    }

    fn warning(&mut self, message: &str) {
        message.lines().for_each(|line| say(format_args!("WARNING: {line}")));
    }
}

impl Client for Terminal {
    fn begin(&mut self, started: &Started) {
        if self.echo {
            say(format_args!("{}", skep_hiveql::without_secrets(started.request.text)));
        }
        self.started = started.is_statement.then(Instant::now);
        self.header = started.is_statement && started.settings.get(&PRINT_HEADER);
        self.escape_line_ends = started.settings.get(&ESCAPE_LINE_ENDS);
        self.zone = started.zone;
        self.rows = 0;
        self.buffer.clear();
    }

    fn end(&mut self, _: Option<Version>) -> Result<()> {
        self.flush()?;
        if let Some(started) = self.started.filter(|_| self.timing) {
            let fetched = if self.rows > 0 { format!(", Fetched: {} row(s)", self.rows) } else { String::new() };
            say(format_args!("OK\nTime taken: {:.3} seconds{fetched}", started.elapsed().as_secs_f64()));
        }
        Ok(())
    }

    fn failed(&mut self, failure: &Failure) {
        if !self.closed {
            say(format_args!("FAILED: {failure}"));
        }
    }
}
