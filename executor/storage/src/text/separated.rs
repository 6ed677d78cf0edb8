//! Files whose rows end in `textinputformat.record.delimiter`, and so can hold line ends. One core reads each.

use std::io::{self, Read};
use std::sync::Arc;

use memchr::memmem::find_iter;
use skep_schemas::{Error, Result};

use super::Text;
use super::lines::{BLOCK_BYTES, MAX_LINE_BYTES};
use crate::codec::decompressed;
use crate::split::{Offsets, Projection};
use crate::{Batches, DataFile, Strays};

pub struct Separated {
    stream: Option<Box<dyn Read + Send>>,
    delimiter: Vec<u8>,
    /// What has been read but not given, and where in the stream that starts.
    carried: Vec<u8>,
    offset: usize,
    header: usize,
    footer: usize,
}

/// Rows, each followed by a line end.
#[derive(Default)]
struct Run {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    offsets: Vec<i64>,
}

impl Separated {
    pub fn new(stream: Box<dyn Read + Send>, delimiter: &str) -> Self {
        Self { stream: Some(stream), delimiter: delimiter.into(), carried: Vec::new(), offset: 0, header: 0, footer: 0 }
    }

    pub fn open(text: &Text, file: &DataFile, delimiter: &str) -> Result<Self> {
        let stream = decompressed(&file.name, file.open()?.stream(0..file.size));
        let stream = stream.map_err(|cause| file.unreadable(cause))?;
        Ok(Self { header: text.header, footer: text.footer, ..Self::new(stream, delimiter) })
    }

    fn advance(&mut self) -> io::Result<Option<Run>> {
        let Some(mut stream) = self.stream.take() else { return Ok(None) };
        if self.carried.len() > MAX_LINE_BYTES {
            let message = format!("it has a row longer than the limit of {} MiB", MAX_LINE_BYTES >> 20);
            return Err(io::Error::other(Error::limit(message)));
        }
        let (wanted, width) = (BLOCK_BYTES.max(self.carried.len()), self.delimiter.len());
        let is_last = stream.by_ref().take(wanted as u64).read_to_end(&mut self.carried)? < wanted;
        self.stream = (!is_last).then_some(stream);
        let mut start = if self.offset == 0 && self.carried.starts_with("\u{FEFF}".as_bytes()) { 3 } else { 0 };
        let mut cuts = Vec::from_iter(find_iter(&self.carried[start..], &self.delimiter).map(|cut| start + cut));
        if is_last && cuts.last().map_or(start, |cut| cut + width) < self.carried.len() {
            cuts.push(self.carried.len());
        }
        cuts.truncate(cuts.len().saturating_sub(self.footer));
        let (mut run, header) = (Run::default(), self.header.min(cuts.len()));
        for (index, cut) in cuts.into_iter().enumerate() {
            if index >= header {
                run.bytes.extend(&self.carried[start..cut]);
                run.ends.push(run.bytes.len());
                run.bytes.push(b'\n');
                run.offsets.push((self.offset + start) as i64);
            }
            start = self.carried.len().min(cut + width);
        }
        self.carried.drain(..start);
        (self.offset, self.header) = (self.offset + start, self.header - header);
        Ok(Some(run))
    }

    pub fn batches(mut self, text: &Text, file: &DataFile, wanted: Projection, strays: Arc<Strays>) -> Batches {
        let (text, name) = (text.clone(), file.name.clone());
        file.batches("text", move || {
            let parse = |run: Run| text.parse_records(&name, run.bytes, &run.ends, &wanted, &strays);
            self.advance()?.map(parse).transpose().map_err(io::Error::other)
        })
    }

    pub fn offsets(mut self) -> Offsets {
        Box::new(std::iter::from_fn(move || Some(self.advance().ok()??.offsets)).flatten())
    }
}
