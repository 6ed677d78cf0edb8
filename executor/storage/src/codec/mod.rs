//! Compression, in Hadoop's framing. Each codec reads pieces that were compressed apart and joined as one stream,
//! which is what lets many threads write one file.

mod block;
mod frames;
mod joiner;

use std::io::{self, BufRead, BufReader, Read, Write};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};
use serde::{Deserialize, Serialize};
use skep_schemas::{Error, Result};

pub use self::joiner::Joiner;
use crate::classes::simple_name;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Codec {
    Deflate,
    Gzip,
    Bzip2,
    Snappy,
    Zstd,
    Lz4,
    /// LZO in Hadoop's framing.
    Lzo,
    /// LZO in that of the program lzop.
    Lzop,
}

/// Each codec's class, extension and first bytes.
const CODECS: &[(Codec, &str, &str, &[u8])] = &[
    (Codec::Deflate, "DefaultCodec", ".deflate", b"\x78\x9C"),
    (Codec::Deflate, "DeflateCodec", ".deflate", b"\x78\x9C"),
    (Codec::Gzip, "GzipCodec", ".gz", b"\x1F\x8B"),
    (Codec::Bzip2, "BZip2Codec", ".bz2", b"BZh91AY"),
    (Codec::Snappy, "SnappyCodec", ".snappy", b""),
    (Codec::Zstd, "ZStandardCodec", ".zst", b"\x28\xB5\x2F\xFD"),
    (Codec::Lz4, "Lz4Codec", ".lz4", b""),
    (Codec::Lzo, "LzoCodec", ".lzo_deflate", b""),
    (Codec::Lzop, "LzopCodec", ".lzo", frames::LZOP_MAGIC),
];

impl Codec {
    pub fn of_class(class: &str) -> Result<Self> {
        let found = CODECS.iter().find(|(_, name, ..)| *name == simple_name(class)).map(|(codec, ..)| *codec);
        found.ok_or_else(|| {
            Error::unsupported(format!("Skep has no codec {class}"))
                .hint("it has DefaultCodec, GzipCodec, BZip2Codec, SnappyCodec, ZStandardCodec, Lz4Codec, LzoCodec and LzopCodec")
        })
    }

    pub fn class(self) -> String {
        let package = if matches!(self, Self::Lzo | Self::Lzop) {
            "com.hadoop.compression.lzo"
        } else {
            "org.apache.hadoop.io.compress"
        };
        format!("{package}.{}", CODECS.iter().find(|(codec, ..)| *codec == self).map_or("", |(_, name, ..)| name))
    }

    pub fn for_parquet(name: &str) -> Result<Option<Self>> {
        match name.to_ascii_uppercase().as_str() {
            "" | "NONE" | "UNCOMPRESSED" => Ok(None),
            // Each file names its own codec, and Spark and Hive read LZO only with a library that they do not ship.
            "SNAPPY" | "LZO" | "LZ4" | "LZ4_RAW" => Ok(Some(Self::Snappy)),
            "GZIP" => Ok(Some(Self::Gzip)),
            "ZSTD" => Ok(Some(Self::Zstd)),
            _ => Err(Error::unsupported(format!("Skep cannot write Parquet with the codec {name}"))
                .hint("set parquet.compression to SNAPPY, ZSTD, GZIP or UNCOMPRESSED")),
        }
    }

    pub fn for_orc(name: &str) -> Result<Option<Self>> {
        match name.to_ascii_uppercase().as_str() {
            "NONE" => Ok(None),
            "ZLIB" => Ok(Some(Self::Deflate)),
            "SNAPPY" => Ok(Some(Self::Snappy)),
            "ZSTD" => Ok(Some(Self::Zstd)),
            "LZ4" => Ok(Some(Self::Lz4)),
            "LZO" => Ok(Some(Self::Lzo)),
            _ => Err(Error::invalid(format!("ORC has no codec {name}"))
                .hint("set orc.compress to ZLIB, SNAPPY, ZSTD, LZ4, LZO or NONE")),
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
            Self::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
                compressor.include_checksum(true).and_then(|()| compressor.compress(plain))
            }
            Self::Snappy | Self::Lz4 | Self::Lzo | Self::Lzop => frames::compress(self, plain),
        }
    }

    /// A stream of one piece.
    pub fn compress_whole(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self.compress(plain)? {
            piece if self == Self::Lzop => Ok([&frames::lzop_header(), &piece, frames::LZOP_END].concat()),
            // Hadoop looks for a block's length even where there is nothing.
            piece if piece.is_empty() => Ok(vec![0; 4]),
            piece => Ok(piece),
        }
    }

    /// Appends the plain bytes of a whole stream, which must be `most` or fewer.
    pub fn decompress_all(self, stream: &[u8], most: usize, out: &mut Vec<u8>) -> io::Result<()> {
        block::drain(self.decompress(stream)?, most, out)
    }

    fn decompress<'a>(self, input: impl BufRead + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::Deflate => Box::new(ZlibStreams(Some(ZlibDecoder::new(input)))),
            Self::Gzip => Box::new(MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Snappy | Self::Lz4 | Self::Lzo | Self::Lzop => Box::new(frames::Frames::new(self, input)),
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

/// The plain bytes of a stream, by the codec that the file's `name` ends with, if any.
pub fn decompressed(name: &str, stream: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    match Codec::of_file(name) {
        Some(codec) => codec.decompress(BufReader::with_capacity(64 << 10, stream)),
        None => Ok(Box::new(stream)),
    }
}
