//! The algorithms alone, on one block and with no framing.

use std::cell::RefCell;
use std::io::{self, Read};

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use super::Codec;
use crate::wire::corrupt;

/// No block of Snappy shrinks to a 22nd, nor one of LZ4 or LZO to a 256th. A larger claim gets no memory.
const SNAPPY_RATIO: usize = 22;
const LZ_RATIO: usize = 256;

/// Up to this size, Zstandard gets all the room that it may need at once, which is quicker than streaming.
const ZSTD_AT_ONCE: usize = 8 << 20;

/// What is costly to set up for each block.
#[derive(Default)]
struct Contexts {
    inflate: Option<Decompress>,
    deflate: Option<Compress>,
    unzstd: Option<zstd::bulk::Decompressor<'static>>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    snappy: Option<snap::raw::Encoder>,
    lzo: Option<Box<lzokay::compress::Dict>>,
}

thread_local! {
    static CONTEXTS: RefCell<Contexts> = RefCell::default();
}

/// Lets `fill` use up to `room` bytes at the end of `out`, and keeps as many as it says.
fn filled(out: &mut Vec<u8>, room: usize, fill: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<()> {
    let start = out.len();
    out.resize(start + room, 0);
    let used = fill(&mut out[start..])?;
    out.truncate(start + used);
    Ok(())
}

fn too_large() -> io::Error {
    corrupt("a compressed block holds more than it should")
}

/// Appends what `stream` gives, which must be `most` bytes or fewer.
pub(super) fn drain(stream: impl Read, most: usize, out: &mut Vec<u8>) -> io::Result<()> {
    let read = stream.take(most as u64 + 1).read_to_end(out).map_err(corrupt)?;
    if read > most { Err(too_large()) } else { Ok(()) }
}

impl Codec {
    /// Appends the plain bytes of `block`, which must be `most` or fewer.
    pub fn decompress_block(self, block: &[u8], most: usize, out: &mut Vec<u8>) -> io::Result<()> {
        let lz_room = most.min(LZ_RATIO * block.len());
        match self {
            Self::Snappy => match snap::raw::decompress_len(block).map_err(corrupt)? {
                claimed if claimed > most.min(SNAPPY_RATIO * block.len()) => Err(too_large()),
                claimed => {
                    filled(out, claimed, |room| snap::raw::Decoder::new().decompress(block, room).map_err(corrupt))
                }
            },
            Self::Lz4 => filled(out, lz_room, |room| lz4_flex::block::decompress_into(block, room).map_err(corrupt)),
            Self::Lzo | Self::Lzop => filled(out, lz_room, |room| {
                lzokay::decompress::decompress(block, room).map_err(|_| corrupt("an LZO block is corrupt"))
            }),
            Self::Deflate => CONTEXTS.with_borrow_mut(|contexts| {
                inflate(contexts.inflate.get_or_insert_with(|| Decompress::new(false)), block, most, out)
            }),
            Self::Zstd => {
                let claimed = zstd::zstd_safe::get_frame_content_size(block).ok().flatten();
                let room = claimed.map_or(most, |claimed| most.min(claimed as usize));
                let start = out.len();
                let at_once = |contexts: &mut Contexts| {
                    let context = contexts.unzstd.get_or_insert_default();
                    filled(out, room, |room| context.decompress_to_buffer(block, room))
                };
                // A block of several frames claims only the first one's size.
                if room <= ZSTD_AT_ONCE && CONTEXTS.with_borrow_mut(at_once).is_ok() {
                    return Ok(());
                }
                out.truncate(start);
                drain(zstd::Decoder::with_buffer(block)?, most, out)
            }
            Self::Gzip | Self::Bzip2 => self.decompress_all(block, most, out),
        }
    }

    /// Appends `plain` compressed, at the quickest level where there is a choice.
    pub fn compress_block(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let room = plain.len() + plain.len() / 4 + 128;
        CONTEXTS.with_borrow_mut(|contexts| match self {
            Self::Snappy => filled(out, room, |room| {
                Ok(contexts.snappy.get_or_insert_with(snap::raw::Encoder::new).compress(plain, room)?)
            }),
            Self::Lz4 => {
                filled(out, room, |room| lz4_flex::block::compress_into(plain, room).map_err(io::Error::other))
            }
            Self::Lzo | Self::Lzop => filled(out, room, |room| {
                let dictionary = contexts.lzo.get_or_insert_with(lzokay::compress::Dict::new);
                lzokay::compress::compress_no_alloc(plain, room, dictionary).map_err(|_| io::Error::other("LZO failed"))
            }),
            Self::Deflate => filled(out, room, |room| {
                let context = contexts.deflate.get_or_insert_with(|| Compress::new(Compression::fast(), false));
                context.reset();
                match context.compress(plain, room, FlushCompress::Finish)? {
                    Status::StreamEnd => Ok(context.total_out() as usize),
                    _ => Err(io::Error::other("a deflated block outgrew its room")),
                }
            }),
            Self::Zstd => filled(out, room, |room| {
                let context = contexts.zstd.get_or_insert_default();
                context.set_compression_level(1)?;
                context.include_checksum(true)?;
                context.compress_to_buffer(plain, room)
            }),
            Self::Gzip | Self::Bzip2 => self.compress(plain).map(|compressed| out.extend(compressed)),
        })
    }
}

fn inflate(context: &mut Decompress, block: &[u8], most: usize, out: &mut Vec<u8>) -> io::Result<()> {
    context.reset(false);
    loop {
        let (read, written) = (context.total_in() as usize, context.total_out() as usize);
        let (room, mut status) = ((4 * block.len()).max(written).min(most - written) + 1, Status::Ok);
        filled(out, room, |room| {
            status = context.decompress(&block[read..], room, FlushDecompress::None).map_err(corrupt)?;
            Ok(context.total_out() as usize - written)
        })?;
        match (context.total_in() as usize, context.total_out() as usize) {
            (_, total) if total > most => return Err(too_large()),
            _ if status == Status::StreamEnd => return Ok(()),
            now if now == (read, written) => return Err(corrupt("a deflated block is cut short")),
            _ => {}
        }
    }
}
