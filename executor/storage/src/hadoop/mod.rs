//! Hadoop's containers, SequenceFile and RCFile. They only hold bytes, of rows or of single values; a SerDe gives
//! those their meaning.

pub(crate) mod lazy_binary;
mod rcfile;
mod sequence;

use std::io;

pub(crate) use self::rcfile::RcFile;
pub(crate) use self::sequence::SequenceFile;
use crate::Split;
use crate::codec::Codec;
use crate::synced::Reader;
use crate::wire::{Input, corrupt, cut_short, length, put_vlong};

const SEQUENCE_MAGIC: &[u8] = b"SEQ\x06";
const RCFILE_MAGIC: &[u8] = b"RCF\x01";

/// What stands where a record's length would, before each marker but the header's.
const ESCAPE: [u8; 4] = [0xFF; 4];

/// RCFile began as a kind of SequenceFile, so one header serves both.
#[derive(Default)]
struct Header {
    /// The classes of the keys and the values. A recent RCFile has none.
    classes: Option<[String; 2]>,
    codec: Option<Codec>,
    in_blocks: bool,
    metadata: Vec<(String, String)>,
}

fn read_length(reader: &mut Reader) -> io::Result<usize> {
    length(reader.number(|rest| rest.vlong())?)
}

fn read_text(reader: &mut Reader) -> io::Result<String> {
    let count = read_length(reader)?;
    Ok(String::from_utf8_lossy(reader.bytes(count)?).into_owned())
}

fn put_counted(bytes: &[u8], out: &mut Vec<u8>) {
    put_vlong(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

impl Header {
    /// Leaves the reader at the split's first record.
    fn read(reader: &mut Reader, split: &Split, read_ahead: usize) -> io::Result<Self> {
        let classes = match reader.bytes(4)? {
            SEQUENCE_MAGIC => Some([read_text(reader)?, read_text(reader)?]),
            RCFILE_MAGIC => None,
            _ => return Err(corrupt("it does not start as one")),
        };
        let is_compressed = reader.bytes(1)? != [0];
        let in_blocks = classes.is_some() && reader.bytes(1)? != [0];
        let class = is_compressed.then(|| read_text(reader)).transpose()?;
        let codec = class.map(|class| Codec::of_class(&class)).transpose().map_err(io::Error::other)?;
        let pairs = (0..reader.length()?).map(|_| Ok((read_text(reader)?, read_text(reader)?)));
        let metadata = pairs.collect::<io::Result<_>>()?;
        let marker = [&ESCAPE, reader.bytes(16)?].concat();
        reader.enter(split, marker, read_ahead)?;
        Ok(Self { classes, codec, in_blocks, metadata })
    }

    /// All but the marker.
    fn encode(&self) -> Vec<u8> {
        let mut out = if self.classes.is_some() { SEQUENCE_MAGIC } else { RCFILE_MAGIC }.to_vec();
        self.classes.iter().flatten().for_each(|class| put_counted(class.as_bytes(), &mut out));
        out.push(self.codec.is_some().into());
        out.extend(self.classes.is_some().then_some(u8::from(self.in_blocks)));
        self.codec.iter().for_each(|codec| put_counted(codec.class().as_bytes(), &mut out));
        out.extend((self.metadata.len() as u32).to_be_bytes());
        self.metadata
            .iter()
            .flat_map(|(key, value)| [key, value])
            .for_each(|text| put_counted(text.as_bytes(), &mut out));
        out
    }
}

/// Passes any markers, and says whether the split has another record. Only between single records can a program put a
/// marker that nothing follows.
#[inline]
fn has_record(reader: &mut Reader, blocks_follow: bool) -> io::Result<bool> {
    while !reader.is_done() && reader.peek(4)?.starts_with(&ESCAPE) {
        reader.pass_marker()?;
        if blocks_follow && reader.peek(1)?.is_empty() {
            return Err(cut_short());
        }
    }
    Ok(!reader.is_done())
}
