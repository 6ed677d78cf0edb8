//! The end of a file, which says what is in it.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use orc_rust::proto::{CalendarKind, CompressionKind, Metadata, PostScript, StripeInformation, Type};
use prost::Message;
use skep_schemas::Error;

use super::streams::{Compression, Stream};
use crate::orc::types::Node;
use crate::orc::{CODECS, MAX_CHUNK_BYTES};
use crate::wire::{MAX_BLOCK_BYTES, corrupt, cut_short};
use crate::{OpenFile, Split};

/// Most footers lie within this many bytes of the end.
const FIRST_READ: u64 = 32 << 10;

/// The footer without its statistics, which are slow to decode and can hold text that is not UTF-8.
#[derive(Message)]
struct Footer {
    #[prost(message, repeated, tag = "3")]
    stripes: Vec<StripeInformation>,
    #[prost(message, repeated, tag = "4")]
    types: Vec<Type>,
    #[prost(uint64, tag = "6")]
    rows: u64,
    #[prost(uint32, tag = "8")]
    stride: u32,
    #[prost(uint32, tag = "9")]
    writer: u32,
    #[prost(bytes = "vec", tag = "10")]
    encryption: Vec<u8>,
    #[prost(int32, tag = "11")]
    calendar: i32,
}

pub struct Tail {
    pub file: OpenFile,
    pub compression: Compression,
    pub root: Node,
    pub stripes: Vec<StripeInformation>,
    pub rows: u64,
    /// The rows between entries of the index; zero if there is none.
    pub stride: u64,
    pub is_julian: bool,
    /// The version of the Java library, if that wrote the file. It tells which of its bugs were mended.
    pub java_version: Option<u32>,
    metadata: Range<u64>,
}

impl Compression {
    pub fn message<M: Message + Default>(self, bytes: Bytes) -> io::Result<M> {
        match Stream::new(bytes, self).peek(MAX_BLOCK_BYTES)? {
            plain if plain.len() < MAX_BLOCK_BYTES => M::decode(plain).map_err(corrupt),
            _ => Err(corrupt("a footer or an index in it is larger than 1 GiB")),
        }
    }
}

impl Tail {
    pub fn read(file: OpenFile) -> io::Result<Self> {
        let (size, unfinished) = (file.size(), || corrupt("it does not end as ORC files do, so it may be cut short"));
        let first = size.saturating_sub(FIRST_READ);
        let end = file.read(first, size - first)?;
        let (length, before) = end.split_last().ok_or_else(unfinished)?;
        let start = before.len().checked_sub(usize::from(*length)).ok_or_else(unfinished)?;
        let script = PostScript::decode(&before[start..]).map_err(|_| unfinished())?;
        // Hive 0.11 put the name only at the start.
        if script.footer_length() == 0 || (script.magic() != "ORC" && *file.read(0, 3)? != *b"ORC") {
            return Err(unfinished());
        }
        let kind = CompressionKind::try_from(script.compression.unwrap_or(0));
        let kind = kind.map_err(|_| io::Error::other(Error::unsupported("Skep does not have its codec")))?;
        let compression = Compression {
            codec: CODECS.iter().find(|(known, _)| *known == kind).map(|(_, codec)| *codec),
            chunk_bytes: script.compression_block_size.unwrap_or(256 << 10).min(MAX_CHUNK_BYTES as u64 + 1) as usize,
        };
        let footer_start = (first + start as u64).checked_sub(script.footer_length()).ok_or_else(cut_short)?;
        let footer: Footer = compression.message(match footer_start.checked_sub(first) {
            Some(within) => end.slice(within as usize..start),
            None => file.read(footer_start, script.footer_length())?,
        })?;
        if !footer.encryption.is_empty() {
            return Err(io::Error::other(Error::unsupported("Skep cannot read encrypted columns")));
        }
        let metadata = footer_start.checked_sub(script.metadata_length()).ok_or_else(cut_short)?..footer_start;
        let (mut rows, mut used) = (0_u64, 0);
        for stripe in &footer.stripes {
            let lengths = [stripe.index_length(), stripe.data_length(), stripe.footer_length()];
            let end = lengths.into_iter().fold(stripe.offset(), u64::saturating_add);
            if stripe.offset() < used || end > metadata.start {
                return Err(corrupt("a stripe lies outside its place"));
            }
            (rows, used) = (rows.saturating_add(stripe.number_of_rows()), end);
        }
        if rows != footer.rows || rows > i64::MAX as u64 {
            return Err(corrupt("its stripes do not add up to its rows"));
        }
        Ok(Self {
            file,
            compression,
            // Hive leaves files with no rows and no schema.
            root: Node::root(if rows == 0 && footer.types.is_empty() { &NO_COLUMNS } else { &footer.types })?,
            stripes: footer.stripes,
            rows,
            stride: footer.stride.into(),
            is_julian: footer.calendar == CalendarKind::JulianGregorian as i32,
            java_version: (footer.writer == 0).then(|| script.writer_version()),
            metadata,
        })
    }

    /// The statistics of the stripes. They only save work, so any that cannot be decoded are done without.
    pub fn metadata(&self) -> io::Result<Metadata> {
        let bytes = self.file.read(self.metadata.start, self.metadata.end - self.metadata.start)?;
        let metadata = self.compression.message::<Metadata>(bytes).ok();
        Ok(metadata.filter(|metadata| metadata.stripe_stats.len() == self.stripes.len()).unwrap_or_default())
    }

    /// The stripes whose middle is in the split, each with its number and that of its first row.
    pub fn stripes_of(&self, split: &Split) -> Vec<(usize, u64)> {
        let mut rows = 0;
        let own = self.stripes.iter().enumerate().filter_map(|(number, stripe)| {
            let first = rows;
            rows += stripe.number_of_rows();
            let middle = stripe.offset() + (stripe.index_length() + stripe.data_length()) / 2;
            (split.start..split.end).contains(&middle).then_some((number, first))
        });
        own.collect()
    }
}

static NO_COLUMNS: [Type; 1] = [Type {
    kind: Some(orc_rust::proto::r#type::Kind::Struct as i32),
    subtypes: Vec::new(),
    field_names: Vec::new(),
    maximum_length: None,
    precision: None,
    scale: None,
    attributes: Vec::new(),
}];
