//! Character sets, by Java's names.

use encoding_rs::Encoding;
use skep_schemas::{Error, Result};

#[derive(Clone, Copy)]
pub enum Charset {
    /// One byte a character, up to this code.
    Bytes(u8),
    /// Big-endian unless said otherwise; `has_mark` if a byte-order mark comes first.
    Utf16 {
        is_little: bool,
        has_mark: bool,
    },
    Other(&'static Encoding),
}

impl Charset {
    pub fn named(name: &str) -> Result<Self> {
        // The web's standard, which encoding_rs follows, reads the first of these as Windows-1252 and writes no UTF-16.
        Ok(match name.to_ascii_uppercase().replace(['-', '_'], "").as_str() {
            "USASCII" | "ASCII" => Self::Bytes(127),
            "ISO88591" | "LATIN1" => Self::Bytes(255),
            "UTF16" => Self::Utf16 { is_little: false, has_mark: true },
            "UTF16BE" => Self::Utf16 { is_little: false, has_mark: false },
            "UTF16LE" => Self::Utf16 { is_little: true, has_mark: false },
            _ => Self::Other(Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
                Error::invalid(format!("there is no character set {name}"))
                    .hint("write one like UTF-8, ISO-8859-1 or GBK")
            })?),
        })
    }

    /// A character that the set lacks becomes `?`.
    pub fn encode(self, text: &str, out: &mut Vec<u8>) {
        match self {
            Self::Bytes(last) => {
                out.extend(text.chars().map(|c| u8::try_from(c).ok().filter(|byte| *byte <= last).unwrap_or(b'?')))
            }
            Self::Utf16 { is_little, has_mark } => {
                let units = (has_mark && !text.is_empty()).then_some(0xFEFF).into_iter().chain(text.encode_utf16());
                out.extend(units.flat_map(if is_little { u16::to_le_bytes } else { u16::to_be_bytes }));
            }
            Self::Other(encoding) => match encoding.encode(text) {
                (bytes, _, false) => out.extend_from_slice(&bytes),
                _ if text.chars().nth(1).is_none() => out.push(b'?'),
                _ => text.chars().for_each(|character| self.encode(character.encode_utf8(&mut [0; 4]), out)),
            },
        }
    }

    pub fn decode(self, bytes: &[u8]) -> String {
        match self {
            Self::Bytes(last) => {
                bytes.iter().map(|byte| if *byte <= last { char::from(*byte) } else { '\u{fffd}' }).collect()
            }
            Self::Utf16 { has_mark: true, .. } => encoding_rs::UTF_16BE.decode(bytes).0.into_owned(),
            Self::Utf16 { is_little: true, .. } => Self::Other(encoding_rs::UTF_16LE).decode(bytes),
            Self::Utf16 { .. } => Self::Other(encoding_rs::UTF_16BE).decode(bytes),
            Self::Other(encoding) => encoding.decode_without_bom_handling(bytes).0.into_owned(),
        }
    }
}
