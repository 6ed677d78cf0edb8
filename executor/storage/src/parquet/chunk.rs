//! Encoding one leaf column of a row group into compressed pages.

use std::io::Write;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, GenericByteViewArray, StringViewArray};
use arrow::datatypes::{
    ByteViewType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use skep_schemas::HiveType;
use skep_schemas::statistics::Bound;

use super::schema::decimal_bytes;
use super::shred::Leaf;
use super::{JULIAN_DAY_OF_1970, NANOS_PER_DAY, hybrid, snappy};
use crate::BATCH_ROWS;
use crate::codec::Codec;
use crate::dictionary::{Dictionary, plain_bytes};
use crate::statistics::{ColumnSummary, present};
use crate::wire::put;

const PAGE_BYTES: usize = 128 << 10;
const PAGE_VALUES: usize = 32 << 10;
const SAMPLE: usize = 1024;

pub struct Chunk {
    descriptor: ColumnDescPtr,
    ty: HiveType,
    codec: Option<Codec>,
    summary: ColumnSummary,
    dictionary: Dictionary,
    /// Whether values still go through the dictionary. Once they stop, the pages that used it stay as they are.
    indexing: bool,
    indexed: usize,
    // The open page.
    repetitions: Vec<u8>,
    definitions: Vec<u8>,
    indexes: Vec<u16>,
    plain: Vec<u8>,
    // The closed pages.
    pages: Vec<CompressedPage>,
    page_bytes: usize,
}

/// A finished chunk, ready to be appended to a file.
pub struct Encoded {
    pub bytes: Bytes,
    pub close: ColumnCloseResult,
    pub summary: ColumnSummary,
}

impl Chunk {
    pub fn new(descriptor: ColumnDescPtr, ty: HiveType, codec: Option<Codec>) -> Self {
        Self {
            indexing: ty != HiveType::Boolean,
            descriptor,
            ty,
            codec,
            summary: ColumnSummary::default(),
            dictionary: Dictionary::default(),
            indexed: 0,
            repetitions: Vec::new(),
            definitions: Vec::new(),
            indexes: Vec::new(),
            plain: Vec::new(),
            pages: Vec::new(),
            page_bytes: 0,
        }
    }

    pub fn memory(&self) -> usize {
        let open = self.repetitions.capacity() + self.definitions.capacity() + 2 * self.indexes.capacity();
        self.page_bytes + self.dictionary.memory() + open + self.plain.capacity()
    }

    /// Takes a column that is not nested.
    pub fn write_flat(&mut self, array: &ArrayRef) -> Result<()> {
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => self.definitions.extend((0..nulls.len()).map(|row| u8::from(nulls.is_valid(row)))),
            None => self.definitions.resize(self.definitions.len() + array.len(), 1),
        }
        self.summary.nulls += array.null_count() as u64;
        self.write_values(array)
    }

    pub fn write_leaf(&mut self, leaf: Leaf) -> Result<()> {
        // The items of a batch's lists can be too many for one step of the dictionary.
        if self.indexing && leaf.values.len() > 3 * BATCH_ROWS && self.overflows(&leaf.values) {
            self.close_page()?;
            self.indexing = false;
        }
        self.summary.nulls += (leaf.definitions.len() - leaf.values.len()) as u64;
        self.repetitions.extend(leaf.repetitions);
        self.definitions.extend(leaf.definitions);
        self.write_values(&leaf.values)
    }

    /// Enters `values` in the dictionary step by step, and says whether it stopped paying.
    fn overflows(&mut self, values: &ArrayRef) -> bool {
        let known = self.indexes.len();
        let overflows = (0..values.len()).step_by(BATCH_ROWS).any(|start| {
            let step = values.slice(start, BATCH_ROWS.min(values.len() - start));
            self.summary.add_values(&step);
            self.encode(&step);
            !self.dictionary.pays(self.indexed + self.indexes.len())
        });
        self.indexes.truncate(known);
        overflows
    }

    /// Gives the dictionary up before it is used, if hardly any of the first values repeats.
    fn try_dictionary(&mut self, array: &ArrayRef) {
        self.encode(&array.slice(0, SAMPLE));
        self.indexing = 32 * self.dictionary.len() < 31 * self.indexes.len().max(SAMPLE / 2);
        (self.dictionary, self.indexes) = Default::default();
    }

    fn write_values(&mut self, array: &ArrayRef) -> Result<()> {
        if self.indexing && self.dictionary.len() == 0 && array.len() > 2 * SAMPLE {
            self.try_dictionary(array);
        }
        let entries = self.dictionary.len();
        self.encode(array);
        // Text in the dictionary is summarised once, at the end; numbers whenever one is new.
        if !self.indexing || (self.dictionary.len() > entries && !self.ty.is_text()) {
            self.summary.add_values(array);
        }
        let giving_up = self.indexing && !self.dictionary.pays(self.indexed + self.indexes.len());
        if giving_up || self.plain.len() >= PAGE_BYTES || self.definitions.len() >= PAGE_VALUES {
            self.close_page()?;
        }
        self.indexing &= !giving_up;
        Ok(())
    }

    fn encode(&mut self, array: &ArrayRef) {
        match self.ty {
            HiveType::Boolean => self.plain.extend(array.as_boolean().iter().flatten().map(u8::from)),
            HiveType::TinyInt => self.fixed::<Int8Type, 4>(array, 4, |value| i32::from(value).to_le_bytes()),
            HiveType::SmallInt => self.fixed::<Int16Type, 4>(array, 4, |value| i32::from(value).to_le_bytes()),
            HiveType::Int => self.fixed::<Int32Type, 4>(array, 4, i32::to_le_bytes),
            HiveType::Date => self.fixed::<Date32Type, 4>(array, 4, i32::to_le_bytes),
            HiveType::BigInt => self.fixed::<Int64Type, 8>(array, 8, i64::to_le_bytes),
            HiveType::Float => self.fixed::<Float32Type, 4>(array, 4, f32::to_le_bytes),
            HiveType::Double => self.fixed::<Float64Type, 8>(array, 8, f64::to_le_bytes),
            HiveType::Timestamp => self.fixed::<Decimal128Type, 16>(array, 12, int96),
            HiveType::Decimal(precision, _) => {
                let width = decimal_bytes(precision);
                self.fixed::<Decimal128Type, 16>(array, width, |value| (value << (8 * (16 - width))).to_be_bytes());
            }
            HiveType::Binary => self.variable(array.as_binary_view()),
            _ => self.variable(array.as_string_view()),
        }
    }

    /// A value is the first `width` bytes of what `plain` gives.
    fn fixed<T: ArrowPrimitiveType, const N: usize>(
        &mut self,
        array: &ArrayRef,
        width: usize,
        plain: impl Fn(T::Native) -> [u8; N],
    ) {
        let values = present(array.as_primitive::<T>().values(), array.nulls());
        if self.indexing {
            self.indexes.reserve(values.len());
            for value in values.iter() {
                let (bytes, mut key) = (plain(*value), [0; 16]);
                key[..N].copy_from_slice(&bytes);
                self.indexes.push(self.dictionary.index(u128::from_le_bytes(key), |page| page.extend(&bytes[..width])));
            }
        } else if width == N {
            self.plain.extend(values.iter().flat_map(|value| plain(*value)));
        } else {
            self.plain.reserve(width * values.len() + N);
            for value in values.iter() {
                put(plain(*value), width, &mut self.plain);
            }
        }
    }

    fn variable<T: ByteViewType>(&mut self, array: &GenericByteViewArray<T>) {
        let buffers = array.data_buffers();
        for &view in present(array.views(), array.nulls()).iter() {
            let (length, start) = (view as u32 as usize, (view >> 96) as usize);
            if length > 12 {
                let value = &buffers[(view >> 64) as u32 as usize][start..start + length];
                match self.indexing {
                    true => self.indexes.push(self.dictionary.index_of_long(value)),
                    false => plain_bytes(value, &mut self.plain),
                }
                continue;
            }
            // A short value's view is its length and then its bytes, which is just its PLAIN form.
            let write = |out: &mut Vec<u8>| put(view.to_le_bytes(), 4 + length, out);
            match self.indexing {
                true => self.indexes.push(self.dictionary.index(view, write)),
                false => write(&mut self.plain),
            }
        }
    }

    fn close_page(&mut self) -> Result<()> {
        if self.definitions.is_empty() {
            return Ok(());
        }
        let mut body = Vec::with_capacity(self.plain.len() + 2 * self.indexes.len() + self.definitions.len() / 2 + 64);
        for (levels, most) in
            [(&self.repetitions, self.descriptor.max_rep_level()), (&self.definitions, self.descriptor.max_def_level())]
        {
            if most > 0 {
                let start = body.len() + 4;
                body.resize(start, 0);
                hybrid::encode(levels, hybrid::bit_width(most as usize), &mut body);
                let length = (body.len() - start) as u32;
                body[start - 4..start].copy_from_slice(&length.to_le_bytes());
            }
        }
        let encoding = if self.indexes.is_empty() { Encoding::PLAIN } else { Encoding::PLAIN_DICTIONARY };
        if !self.indexes.is_empty() {
            let width = hybrid::bit_width(self.dictionary.len() - 1).max(1);
            body.push(width as u8);
            hybrid::encode(&self.indexes, width, &mut body);
        } else if self.ty == HiveType::Boolean {
            hybrid::pack(&self.plain, 1, &mut body);
        } else {
            body.extend_from_slice(&self.plain);
        }
        let is_longs = self.ty == HiveType::BigInt && self.codec == Some(Codec::Snappy);
        let quick = is_longs.then(|| snappy::compress_longs(&body, self.plain.len())).flatten();
        let page = Page::DataPage {
            buf: quick.map_or_else(|| compress(self.codec, &body), Ok)?,
            num_values: self.definitions.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.page_bytes += page.buffer().len();
        self.pages.push(CompressedPage::new(page, body.len()));
        self.indexed += self.indexes.len();
        self.indexes.clear();
        [&mut self.repetitions, &mut self.definitions, &mut self.plain].into_iter().for_each(Vec::clear);
        Ok(())
    }

    pub fn finish(mut self, rows: u64) -> Result<Encoded> {
        self.close_page()?;
        if self.ty.is_text() {
            let entries = self.dictionary.byte_arrays().map(String::from_utf8_lossy);
            self.summary.add_values(&StringViewArray::from_iter_values(entries));
        }
        let mut encodings: Vec<Encoding> = self.pages.iter().map(CompressedPage::encoding).collect();
        encodings.push(Encoding::RLE);
        let values: i64 = self.pages.iter().map(|page| i64::from(page.num_values())).sum();
        let dictionary = (self.indexed > 0).then(|| {
            let (buf, num_values) = (compress(self.codec, &self.dictionary.page)?, self.dictionary.len() as u32);
            let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN_DICTIONARY, is_sorted: false };
            Result::<_>::Ok(CompressedPage::new(page, self.dictionary.page.len()))
        });
        let mut sink = TrackedWrite::new(Vec::with_capacity(self.page_bytes + self.dictionary.page.len() + 1024));
        let mut writer = SerializedPageWriter::new(&mut sink);
        let dictionary = dictionary.map(|page| writer.write_page(page?)).transpose()?;
        let mut uncompressed = dictionary.as_ref().map_or(0, |written| written.uncompressed_size);
        let statistics = self.statistics();
        for page in self.pages {
            uncompressed += writer.write_page(page)?.uncompressed_size;
        }
        sink.flush()?;
        let bytes = Bytes::from(sink.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(self.descriptor)
            .set_compression(match self.codec {
                None => Compression::UNCOMPRESSED,
                Some(Codec::Snappy) => Compression::SNAPPY,
                Some(Codec::Zstd) => Compression::ZSTD(Default::default()),
                Some(_) => Compression::GZIP(Default::default()),
            })
            .set_encodings(encodings)
            .set_num_values(values)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(uncompressed as i64)
            .set_dictionary_page_offset(dictionary.as_ref().map(|_| 0))
            .set_data_page_offset(dictionary.map_or(0, |written| written.bytes_written as i64))
            .set_statistics(statistics)
            .build()?;
        let close = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok(Encoded { bytes, close, summary: self.summary })
    }

    fn statistics(&self) -> Statistics {
        macro_rules! bounded {
            ($constructor:ident, $bound:pat => $value:expr) => {{
                let value = |bound: &Bound| if let $bound = bound { Some($value) } else { None };
                let (low, high) = self.summary.range().map_or((None, None), |(low, high)| (value(low), value(high)));
                Statistics::$constructor(low, high, None, Some(self.summary.nulls), false)
            }};
        }
        let statistics = match self.ty {
            HiveType::Boolean => bounded!(boolean, Bound::Integer(value) => *value != 0),
            HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::Date => {
                bounded!(int32, Bound::Integer(value) => *value as i32)
            }
            HiveType::BigInt => bounded!(int64, Bound::Integer(value) => *value as i64),
            HiveType::Float => bounded!(float, Bound::Float(value) => *value as f32),
            HiveType::Double => bounded!(double, Bound::Float(value) => *value),
            // The format gives INT96 no order.
            HiveType::Timestamp => Statistics::int96(None, None, None, Some(self.summary.nulls), false),
            HiveType::Decimal(precision, _) => bounded!(fixed_len_byte_array, Bound::Integer(value) => {
                FixedLenByteArray::from(value.to_be_bytes()[16 - decimal_bytes(precision)..].to_vec())
            }),
            _ => bounded!(byte_array, Bound::Text(value) => ByteArray::from(value.as_str())),
        };
        match statistics {
            // Long text has been cut.
            Statistics::ByteArray(text) => {
                Statistics::ByteArray(text.with_min_is_exact(false).with_max_is_exact(false))
            }
            exact => exact,
        }
    }
}

fn int96(nanos: i128) -> [u8; 16] {
    // Dividing 128 bits is a call, and most times fit 64.
    let (day, time) = match i64::try_from(nanos) {
        Ok(nanos) => (nanos.div_euclid(NANOS_PER_DAY), nanos.rem_euclid(NANOS_PER_DAY)),
        Err(_) => (nanos.div_euclid(NANOS_PER_DAY.into()) as i64, nanos.rem_euclid(NANOS_PER_DAY.into()) as i64),
    };
    (u128::from(time as u64) | u128::from((day + JULIAN_DAY_OF_1970) as u32) << 64).to_le_bytes()
}

fn compress(codec: Option<Codec>, body: &[u8]) -> Result<Bytes> {
    Ok(match codec {
        None => Bytes::copy_from_slice(body),
        Some(Codec::Snappy) => snappy::compress(body)?,
        Some(codec) => codec.compress(body)?.into(),
    })
}
