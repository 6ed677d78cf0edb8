//! Finding the streams of a stripe.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};
use orc_rust::proto::stream::Kind;
use orc_rust::proto::{ColumnEncoding, RowIndex, RowIndexEntry, StripeFooter, StripeInformation};
use skep_functions::TimeZone;

use super::streams::{Compression, Stream};
use super::tail::Tail;
use crate::OpenFile;
use crate::wire::{corrupt, cut_short};

pub struct Stripe {
    file: OpenFile,
    compression: Compression,
    encodings: Vec<ColumnEncoding>,
    /// Where the streams of the wanted columns lie.
    streams: HashMap<(u32, Kind), Range<u64>>,
    pub zone: TimeZone,
}

/// For each column, the statistics of each group of rows and where it starts.
#[derive(Default)]
pub struct Index(HashMap<u32, RowIndex>);

impl Index {
    pub fn entry(&self, column: u32, group: usize) -> Option<&RowIndexEntry> {
        self.0.get(&column)?.entry.get(group)
    }
}

impl Stripe {
    pub fn open(tail: &Tail, place: &StripeInformation, columns: &HashSet<u32>) -> io::Result<Self> {
        let end = place.offset() + place.index_length() + place.data_length();
        let footer: StripeFooter = tail.compression.message(tail.file.read(end, place.footer_length())?)?;
        let (mut streams, mut next) = (HashMap::new(), place.offset());
        for stream in &footer.streams {
            let start = next;
            next = start.saturating_add(stream.length());
            if let (Ok(kind), true) = (Kind::try_from(stream.kind.unwrap_or(0)), columns.contains(&stream.column())) {
                streams.insert((stream.column(), kind), start..next);
            }
        }
        if next != end {
            return Err(cut_short());
        }
        let zone = match footer.writer_timezone() {
            "" => TimeZone::system(),
            name => TimeZone::parse(name).ok_or_else(|| corrupt(format!("it names the unknown time zone {name}")))?,
        };
        Ok(Self { file: tail.file.clone(), compression: tail.compression, encodings: footer.columns, streams, zone })
    }

    fn places(&self, wanted: fn(Kind) -> bool) -> Vec<Range<u64>> {
        let places = self.streams.iter().filter(|((_, kind), _)| wanted(*kind));
        let mut places: Vec<_> = places.map(|(_, place)| place.clone()).collect();
        places.sort_by_key(|place| place.start);
        places
    }

    /// Gets ready for [`Self::stream`].
    pub fn fetch_values(&mut self) -> io::Result<()> {
        self.file = self.file.prefetched(self.places(|kind| kind < Kind::RowIndex))?;
        Ok(())
    }

    /// None unless each of `columns` has an entry for each group.
    pub fn index(&self, columns: &HashSet<u32>, groups: u64) -> io::Result<Option<Index>> {
        let (file, mut index) = (self.file.prefetched(self.places(|kind| kind == Kind::RowIndex))?, Index::default());
        for column in columns {
            let Some(place) = self.streams.get(&(*column, Kind::RowIndex)) else { return Ok(None) };
            match self.compression.message::<RowIndex>(file.read(place.start, place.end - place.start)?) {
                Ok(entries) if entries.entry.len() as u64 == groups => index.0.insert(*column, entries),
                _ => return Ok(None),
            };
        }
        Ok(Some(index))
    }

    pub fn encoding(&self, column: u32) -> io::Result<&ColumnEncoding> {
        self.encodings.get(column as usize).ok_or_else(|| corrupt("a stripe lacks a column"))
    }

    pub fn has(&self, column: u32, kind: Kind) -> bool {
        self.streams.get(&(column, kind)).is_some_and(|place| !place.is_empty())
    }

    /// Writers leave out a stream that is empty.
    pub fn stream(&self, column: u32, kind: Kind) -> io::Result<Stream> {
        let bytes = match self.streams.get(&(column, kind)) {
            Some(place) => self.file.read(place.start, place.end - place.start)?,
            None => Bytes::new(),
        };
        Ok(Stream::new(bytes, self.compression))
    }
}
