//! Bases, character sets, digests and ciphers.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyInit};
use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use skep_schemas::HiveType::*;
use skep_schemas::{Error, Result};

use super::Latest;
use crate::Typed;
use crate::call::Call;
use crate::java::Charset;
use crate::kernel::Put;
use crate::registry::declare;
use crate::text::decode_base64;

declare! {
    /// A number in base 2, taken as 64 bits without a sign.
    scalar "bin" ("bigint n") "bin(13)" => "1101", |c| c.kernel(String, |b| b.text(|n: i64, out| write_digits(n as u64, 2, out)));
    /// An integer, or the bytes of a text or BINARY, in base 16.
    scalar "hex" ("primitive x") "hex('ab')" => "6162", hex;
    /// The bytes that a text spells in base 16.
    scalar "unhex" ("string digits") "unhex('6162')" => "ab", |c| c.kernel(Binary, |b| b.text(|digits: &[u8], out| {
        let value = |pair: &[u8]| pair.iter().try_fold(0, |byte, digit| Some(byte << 4 | char::from(*digit).to_digit(16)? as u8));
        digits.rchunks(2).rev().try_for_each(|pair| out.put([value(pair)?]))
    }));
    /// A number taken from one base to another, both from 2 to 36. The result has a sign only if its base is negative.
    scalar "conv" ("string digits, int from, int to") "conv('ff', 16, 10)" => "255", |c| c.kernel(String, |b| b.text(conv));
    /// The bytes in Base64.
    scalar "base64" ("binary b") "base64(binary('ab'))" => "YWI=",
        |c| c.kernel(String, |b| b.text(|bytes: &[u8], out| out.put(BASE64_STANDARD.encode(bytes))));
    /// The bytes that a text spells in Base64.
    scalar "unbase64" ("string s") "unbase64('YWI=')" => "ab", |c| c.kernel(Binary, |b| b.text(|s, out| out.put(decode_base64(s))));
    /// The bytes of a text in a character set.
    scalar "encode" ("text s, text charset") "hex(encode('茶', 'GBK'))" => "B2E8", |c| recode(c, true);
    /// The text of bytes in a character set.
    scalar "decode" ("binary b, text charset") "decode(unhex('E9'), 'ISO-8859-1')" => "é", |c| recode(c, false);
    /// The CRC-32 checksum.
    scalar "crc32" ("primitive s") "crc32('ABC')" => "2743272264",
        |c| as_bytes(c)?.kernel(BigInt, |b| b.map(|bytes| Some(i64::from(crc32fast::hash(bytes)))));
    /// The MD5 digest, in base 16.
    scalar "md5" ("primitive s") "md5('ABC')" => "902fbdd2b1df0c4f70b4a5d23525e932",
        |c| as_bytes(c)?.kernel(String, |b| b.text(write_digest::<Md5>));
    /// The SHA-1 digest, in base 16.
    scalar "sha1" | "sha" ("primitive s") "sha1('ABC')" => "3c01bdbb26f358bab27f267924aa2c9a03fcfdb8",
        |c| as_bytes(c)?.kernel(String, |b| b.text(write_digest::<sha1::Sha1>));
    /// The SHA-2 digest of 224, 256 (or 0), 384 or 512 bits, in base 16.
    scalar "sha2" ("binary s, int bits") "substr(sha2('ABC', 256), 1, 8)" => "b5d4045c",
        |c| c.kernel(String, |b| b.text(|(bytes, bits): (&[u8], i32), out| match bits {
            224 => write_digest::<sha2::Sha224>(bytes, out),
            0 | 256 => write_digest::<sha2::Sha256>(bytes, out),
            384 => write_digest::<sha2::Sha384>(bytes, out),
            512 => write_digest::<sha2::Sha512>(bytes, out),
            _ => None,
        }));
    /// The bytes encrypted by AES in ECB mode, with a key of 16, 24 or 32 bytes.
    scalar "aes_encrypt" ("binary s, binary key") "base64(aes_encrypt('ABC', '1234567890123456'))" => "y6Ss+zCYObpCbgfWfyNWTw==",
        |c| c.kernel(Binary, |b| b.text(|(bytes, key), out| out.put(aes(bytes, key, true)?)));
    /// The bytes that aes_encrypt was given; NULL for a wrong key.
    scalar "aes_decrypt" ("binary b, binary key") "aes_decrypt(unbase64('y6Ss+zCYObpCbgfWfyNWTw=='), '1234567890123456')" => "ABC",
        |c| c.kernel(Binary, |b| b.text(|(bytes, key), out| out.put(aes(bytes, key, false)?)));
}

fn as_bytes(c: Call) -> Result<Call> {
    if *c.ty(0) == Binary { Ok(c) } else { c.cast_all(&String) }
}

#[inline]
fn write_hex(bytes: &[u8], digits: &[u8; 16], out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    for (pair, byte) in out[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = [digits[usize::from(byte >> 4)], digits[usize::from(byte & 15)]];
    }
    Some(())
}

#[inline]
pub fn write_digest<D: Digest>(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    write_hex(&D::digest(bytes), b"0123456789abcdef", out)
}

fn hex(c: Call) -> Result<Typed> {
    if c.ty(0).is_integer() {
        return c.cast_all(&BigInt)?.kernel(String, |b| b.text(|n: i64, out| write_digits(n as u64, 16, out)));
    }
    as_bytes(c)?.kernel(String, |b| b.text(|bytes, out| write_hex(bytes, b"0123456789ABCDEF", out)))
}

#[inline]
fn write_digits(mut value: u64, base: u32, out: &mut Vec<u8>) -> Option<()> {
    if base == 10 {
        return out.put(itoa::Buffer::new().format(value));
    }
    let start = out.len();
    while value > 0 || out.len() == start {
        out.push(char::from_digit((value % u64::from(base)) as u32, base)?.to_ascii_uppercase() as u8);
        value /= u64::from(base);
    }
    out[start..].reverse();
    Some(())
}

/// As in MySQL: digits count up to the first that is not one, and too large a number is the largest of 64 bits.
fn conv((text, from, to): (&[u8], i32, i32), out: &mut Vec<u8>) -> Option<()> {
    let from = Some(from as u32).filter(|from| (2..=36).contains(from) && (2..=36).contains(&to.unsigned_abs()))?;
    let is_negative = *text.first()? == b'-';
    let mut digits = text[usize::from(is_negative)..].iter().map_while(|digit| char::from(*digit).to_digit(from));
    let size = digits
        .try_fold(0u64, |size, digit| size.checked_mul(from.into())?.checked_add(digit.into()))
        .unwrap_or(u64::MAX);
    let has_top_bit = (size as i64) < 0;
    let value = match (to > 0, is_negative, has_top_bit) {
        (true, true, true) => u64::MAX,
        (true, true, false) | (false, _, true) => size.wrapping_neg(),
        _ => size,
    };
    out.put(if to < 0 && (is_negative || has_top_bit) { "-" } else { "" });
    write_digits(value, to.unsigned_abs(), out)
}

fn recode(c: Call, encodes: bool) -> Result<Typed> {
    let is_known = c.constant_text(1).map(Charset::named).transpose()?.is_some();
    c.fallible(!is_known).kernel(if encodes { Binary } else { String }, move |b| {
        let mut latest = Latest::new();
        b.text(|(bytes, name): (&[u8], &str), out| {
            let charset = *b.check(latest.get(name, Charset::named).as_ref().map_err(Error::clone))?;
            if encodes {
                str::from_utf8(bytes).ok().map(|text| charset.encode(text, out))
            } else {
                out.put(charset.decode(bytes))
            }
        })
    })
}

fn aes(bytes: &[u8], key: &[u8], encrypts: bool) -> Option<Vec<u8>> {
    macro_rules! with {
        ($cipher:ty) => {
            if encrypts {
                Some(ecb::Encryptor::<$cipher>::new_from_slice(key).ok()?.encrypt_padded_vec::<Pkcs7>(bytes))
            } else {
                ecb::Decryptor::<$cipher>::new_from_slice(key).ok()?.decrypt_padded_vec::<Pkcs7>(bytes).ok()
            }
        };
    }
    match key.len() {
        16 => with!(aes::Aes128),
        24 => with!(aes::Aes192),
        _ => with!(aes::Aes256),
    }
}
