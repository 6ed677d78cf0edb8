//! Handing the library its pages decompressed. It has no LZO, and takes the memory that a page's header claims.

use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::read::Source;
use crate::codec::Codec;

/// Some row groups of a file.
pub struct Chosen {
    pub source: Arc<Source>,
    pub metadata: Arc<ParquetMetaData>,
    pub groups: Vec<usize>,
}

impl RowGroups for Chosen {
    fn num_rows(&self) -> usize {
        self.row_groups().map(|group| group.num_rows() as usize).sum()
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let (source, metadata, groups) = (self.source.clone(), self.metadata.clone(), self.groups.clone().into_iter());
        Ok(Box::new(Chunks { source, metadata, groups, leaf }))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.groups.iter().map(|group| self.metadata.row_group(*group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}

struct Chunks {
    source: Arc<Source>,
    metadata: Arc<ParquetMetaData>,
    groups: std::vec::IntoIter<usize>,
    leaf: usize,
}

impl Chunks {
    fn open(&self, group: &RowGroupMetaData) -> Result<Box<dyn PageReader>> {
        let chunk = group.column(self.leaf);
        let codec = match chunk.compression() {
            Compression::SNAPPY => Some(Codec::Snappy),
            Compression::GZIP(_) => Some(Codec::Gzip),
            Compression::ZSTD(_) => Some(Codec::Zstd),
            Compression::LZO => Some(Codec::Lzo),
            Compression::LZ4_RAW => Some(Codec::Lz4),
            _ => None,
        };
        let left = if codec.is_some() { Compression::UNCOMPRESSED } else { chunk.compression() };
        let stored = chunk.clone().into_builder().set_compression(left).build()?;
        let pages = SerializedPageReader::new(self.source.clone(), &stored, group.num_rows() as usize, None)?;
        Ok(Box::new(Pages { pages, codec }))
    }
}

impl Iterator for Chunks {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.groups.next().map(|group| self.open(self.metadata.row_group(group)))
    }
}

impl PageIterator for Chunks {}

struct Pages {
    pages: SerializedPageReader<Source>,
    codec: Option<Codec>,
}

impl Pages {
    /// The first `levels` bytes are stored plain.
    fn decompress(&self, page: &mut Bytes, levels: usize) -> Result<()> {
        let Some(codec) = self.codec.filter(|_| levels < page.len()) else { return Ok(()) };
        let (mut plain, most) = (page[..levels].to_vec(), i32::MAX as usize);
        match codec {
            Codec::Lzo => codec.decompress_all(&page[levels..], most, &mut plain)?,
            _ => codec.decompress_block(&page[levels..], most, &mut plain)?,
        }
        // LZ4 gets room for the most that a block could hold, and the cache counts only what a page does.
        plain.shrink_to_fit();
        *page = plain.into();
        Ok(())
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.pages.get_next_page()?;
        match &mut page {
            Some(Page::DataPage { buf, .. }) => self.decompress(buf, 0)?,
            Some(Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, is_compressed: true, .. }) => {
                self.decompress(buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)?;
            }
            Some(Page::DictionaryPage { buf, num_values, .. }) => {
                self.decompress(buf, 0)?;
                if *num_values as usize > 8 * buf.len() {
                    return Err(ParquetError::General("a dictionary has fewer values than it says".to_owned()));
                }
            }
            _ => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
