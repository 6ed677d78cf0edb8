//! Compression, in Hadoop's framing. Each codec reads pieces that were compressed apart and joined as one stream,
//! which is what lets many threads write one file.

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};
use serde::{Deserialize, Serialize};
use skep_schemas::{Error, Result};

use crate::classes::simple_name;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Codec {
    Deflate,
    Gzip,
    Bzip2,
    Snappy,
    Zstd,
}

/// Each codec's class, extension and first bytes.
const CODECS: &[(Codec, &str, &str, &[u8])] = &[
    (Codec::Deflate, "DefaultCodec", ".deflate", b"\x78\x9C"),
    (Codec::Deflate, "DeflateCodec", ".deflate", b"\x78\x9C"),
    (Codec::Gzip, "GzipCodec", ".gz", b"\x1F\x8B"),
    (Codec::Bzip2, "BZip2Codec", ".bz2", b"BZh91AY"),
    (Codec::Snappy, "SnappyCodec", ".snappy", b""),
    (Codec::Zstd, "ZStandardCodec", ".zst", b"\x28\xB5\x2F\xFD"),
];

/// A Snappy block must fit Hadoop's buffer of 256 KiB even where it grows.
const SNAPPY_BLOCK: usize = 128 << 10;

impl Codec {
    pub fn of_class(class: &str) -> Result<Self> {
        let found = CODECS.iter().find(|(_, name, ..)| *name == simple_name(class)).map(|(codec, ..)| *codec);
        found.ok_or_else(|| {
            Error::unsupported(format!("Skep has no codec {class}"))
                .hint("it has DefaultCodec, GzipCodec, BZip2Codec, SnappyCodec and ZStandardCodec")
        })
    }

    pub fn for_parquet(name: &str) -> Result<Option<Self>> {
        match name.to_ascii_uppercase().as_str() {
            "" | "NONE" | "UNCOMPRESSED" => Ok(None),
            "SNAPPY" => Ok(Some(Self::Snappy)),
            "GZIP" => Ok(Some(Self::Gzip)),
            "ZSTD" => Ok(Some(Self::Zstd)),
            _ => Err(Error::unsupported(format!("Skep cannot write Parquet with the codec {name}"))
                .hint("set parquet.compression to SNAPPY, ZSTD, GZIP or UNCOMPRESSED")),
        }
    }

    pub fn of_file(name: &str) -> Option<Self> {
        CODECS.iter().find(|(_, _, extension, _)| name.ends_with(extension)).map(|(codec, ..)| *codec)
    }

    pub fn of_content(head: &[u8]) -> Option<Self> {
        CODECS.iter().find(|(.., magic)| !magic.is_empty() && head.starts_with(magic)).map(|(codec, ..)| *codec)
    }

    pub fn extension(self) -> &'static str {
        CODECS.iter().find(|(codec, ..)| *codec == self).map_or("", |(_, _, extension, _)| extension)
    }

    pub fn compress(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        fn fed<W: Write>(mut encoder: W, plain: &[u8]) -> io::Result<W> {
            encoder.write_all(plain).map(|()| encoder)
        }
        let level = flate2::Compression::default();
        match self {
            Self::Deflate => fed(ZlibEncoder::new(Vec::new(), level), plain)?.finish(),
            Self::Gzip => fed(GzEncoder::new(Vec::new(), level), plain)?.finish(),
            Self::Bzip2 => fed(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::best()), plain)?.finish(),
            Self::Zstd => zstd::bulk::compress(plain, zstd::DEFAULT_COMPRESSION_LEVEL),
            Self::Snappy => {
                let (mut encoder, mut framed) = (snap::raw::Encoder::new(), Vec::new());
                for block in plain.chunks(SNAPPY_BLOCK) {
                    let compressed = encoder.compress_vec(block)?;
                    framed.extend((block.len() as u32).to_be_bytes());
                    framed.extend((compressed.len() as u32).to_be_bytes());
                    framed.extend(compressed);
                }
                Ok(framed)
            }
        }
    }

    pub fn decompress(self, input: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        let input = BufReader::with_capacity(64 << 10, input);
        Ok(match self {
            Self::Deflate => Box::new(ZlibStreams(Some(ZlibDecoder::new(input)))),
            Self::Gzip => Box::new(MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Snappy => Box::new(SnappyBlocks { input, owed: 0, piece: Cursor::default() }),
        })
    }
}

struct ZlibStreams<R>(Option<ZlibDecoder<R>>);

impl<R: BufRead> Read for ZlibStreams<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = &mut self.0 {
            let count = stream.read(buffer)?;
            if count > 0 || buffer.is_empty() || stream.get_mut().fill_buf()?.is_empty() {
                return Ok(count);
            }
            self.0 = self.0.take().map(|ended| ZlibDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

/// Blocks, each its plain length and then one or more compressed pieces with their own lengths.
struct SnappyBlocks<R> {
    input: R,
    /// The plain bytes of the present block that are still to be decompressed.
    owed: usize,
    piece: Cursor<Vec<u8>>,
}

impl<R: BufRead> SnappyBlocks<R> {
    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.input.read_exact(&mut bytes)?;
        Ok(u32::from_be_bytes(bytes) as usize)
    }
}

impl<R: BufRead> Read for SnappyBlocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.fill_buf()?.is_empty() {
            if self.owed == 0 {
                if self.input.fill_buf()?.is_empty() {
                    return Ok(0);
                }
                self.owed = self.length()?;
                continue;
            }
            let (length, mut compressed) = (self.length()?, Vec::new());
            self.input.by_ref().take(length as u64).read_to_end(&mut compressed)?;
            // Snappy shrinks nothing to a 22nd, so a larger claim is false, and gets no memory.
            let claimed = snap::raw::decompress_len(&compressed)?;
            if compressed.len() < length || claimed > self.owed.min(22 * length) {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "a Snappy block is cut short or corrupt"));
            }
            self.piece = Cursor::new(snap::raw::Decoder::new().decompress_vec(&compressed)?);
            self.owed -= claimed;
        }
        self.piece.read(buffer)
    }
}

/// The plain bytes of a stream, by the codec that the file's `name` ends with, if any.
pub fn decompressed(name: &str, stream: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    match Codec::of_file(name) {
        Some(codec) => codec.decompress(stream),
        None => Ok(Box::new(stream)),
    }
}
