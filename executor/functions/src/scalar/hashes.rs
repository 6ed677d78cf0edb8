//! The hashes that place a row in its bucket. They must be Hive's bit for bit, quirks included.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use skep_schemas::catalog::BucketingVersion::{self, V1, V2};
use skep_schemas::{HiveType, Result};

use crate::call::{Call, apply};
use crate::kernel::{Computed, Reader, Value, mismatch};
use crate::registry::declare;
use crate::types::decimal;
use crate::{CallContext, TimeZone, Typed, time};

declare! {
    /// Java's hash code of the values, by which tables of bucketing version 1 place rows.
    scalar "hash" ("any values...") "hash('abc', 1)" => "2986975", |c| hash(c, V1);
    /// The Murmur3 hash of the values, by which tables of bucketing version 2 place rows.
    scalar "murmur_hash" ("any values...") "murmur_hash(null, true)" => "1", |c| hash(c, V2);
    /// The bucket of a hash.
    scalar "bucket_of" ("int hash, int buckets"),
        |c| c.kernel(HiveType::Int, |b| b.combine(|hash: i32, buckets| ((hash & i32::MAX) as u32 % buckets.max(1) as u32) as i32));
}

/// The INT bucket number of a row.
pub fn bucket(args: Vec<Typed>, version: BucketingVersion, count: u32) -> Result<Typed> {
    let ctx = CallContext { zone: TimeZone::system(), ..CallContext::default() };
    let hash = apply(if version == V1 { "hash" } else { "murmur_hash" }, args, &ctx)?;
    apply("bucket_of", [hash, Typed::int(count as i32)], &ctx)
}

#[inline]
fn chain(hash: i32, next: i32) -> i32 {
    hash.wrapping_mul(31).wrapping_add(next)
}

fn hash(c: Call, version: BucketingVersion) -> Result<Typed> {
    let (types, zone) = (c.types(), c.ctx.zone);
    c.kernel(HiveType::Int, move |b| {
        let codes = together(&b.all_expanded()?, types.iter(), b.rows, version, zone)?;
        Ok(std::sync::Arc::new(arrow::array::Int32Array::from(codes)))
    })
}

fn together<'a>(
    columns: &[ArrayRef],
    types: impl Iterator<Item = &'a HiveType>,
    rows: usize,
    version: BucketingVersion,
    zone: TimeZone,
) -> Computed<Vec<i32>> {
    let mut hashes = vec![0; rows];
    for (column, ty) in columns.iter().zip(types) {
        hashes.iter_mut().zip(codes(column, ty, version, zone)?).for_each(|(hash, code)| *hash = chain(*hash, code));
    }
    Ok(hashes)
}

/// The code of each value; 0 for NULL.
fn each<'a, V: Value<'a>>(array: &'a ArrayRef, code: impl Fn(V) -> i32) -> Computed<Vec<i32>> {
    let values = Reader::new(array, array.len())?;
    Ok((0..array.len()).map(|row| values.get(row).map_or(0, &code)).collect())
}

fn halves(bits: i64) -> i32 {
    (bits >> 32 ^ bits) as i32
}

fn signed_bytes(start: i32, bytes: &[u8]) -> i32 {
    bytes.iter().fold(start, |hash, byte| chain(hash, (*byte as i8).into()))
}

/// The code of commons-lang's HashCodeBuilder.
fn built(parts: &[i32]) -> i32 {
    parts.iter().fold(17i32, |hash, part| hash.wrapping_mul(37).wrapping_add(*part))
}

fn codes(array: &ArrayRef, ty: &HiveType, version: BucketingVersion, zone: TimeZone) -> Computed<Vec<i32>> {
    use HiveType::*;
    let int = move |value: i32| if version == V1 { value } else { murmur(&value.to_be_bytes()) };
    let members = |array: &ArrayRef| {
        Ok::<_, arrow::error::ArrowError>(array.as_struct_opt().ok_or_else(|| mismatch(array))?.columns().to_vec())
    };
    let elements = || array.as_list_opt::<i32>().map(|lists| lists.values()).ok_or_else(|| mismatch(array));
    let unless_null = |codes: Vec<i32>| {
        codes.into_iter().enumerate().map(|(row, code)| code * i32::from(array.is_valid(row))).collect()
    };
    match (ty, version) {
        _ if *array.data_type() == DataType::Null => Ok(vec![0; array.len()]),
        (Boolean, _) => each::<bool>(array, i32::from),
        (TinyInt, _) => each::<i8>(array, i32::from),
        (SmallInt, V1) => each::<i16>(array, i32::from),
        (SmallInt, V2) => each(array, |x: i16| murmur(&x.to_be_bytes())),
        (Int | Date | IntervalYearMonth, _) => each(array, int),
        (BigInt, V1) => each(array, halves),
        (BigInt, V2) => each(array, |x: i64| murmur(&x.to_be_bytes())),
        (Float, V1) => each(array, |x: f32| x.to_bits() as i32),
        (Double, V1) => each(array, |x: f64| halves(x.to_bits() as i64)),
        // Hive takes the bits as an integer, and then writes that integer as a floating-point number.
        (Float, V2) => each(array, |x: f32| murmur(&(x.to_bits() as i32 as f32).to_be_bytes())),
        (Double, V2) => each(array, |x: f64| murmur(&(x.to_bits() as i64 as f64).to_be_bytes())),
        (String, V1) => each(array, |text| signed_bytes(0, text)),
        (Varchar(_) | Char(_) | Binary, V1) => each(array, |bytes| signed_bytes(1, bytes)),
        (String | Varchar(_) | Char(_) | Binary, V2) => each(array, murmur),
        (Decimal(_, scale), _) => each(array, |x| decimal_code(decimal::normalize(x, *scale), version)),
        (Timestamp | TimestampLocal, V1) => {
            // This hash is Hive 2's, to which a timestamp was the instant that it names in the machine's zone.
            let zone = if *ty == Timestamp { zone } else { TimeZone::default() };
            each(array, |clock| {
                let (seconds, nanos) = time::split(zone.instant_of(clock));
                halves(seconds << 30 | nanos)
            })
        }
        (Timestamp | TimestampLocal, V2) => each(array, |at| murmur(&timestamp_bytes(at))),
        (IntervalDayTime, _) => {
            let second = i128::from(time::NANOS);
            each(array, |nanos: i128| int(built(&[halves((nanos / second) as i64), (nanos % second) as i32])))
        }
        (Array(element), _) => {
            let codes = codes(elements()?, element, version, zone)?;
            each(array, |slots: Range<usize>| codes[slots].iter().copied().fold(0, chain))
        }
        (Map(key, value), _) => {
            let entries = members(elements()?)?;
            let (keys, values) = (codes(&entries[0], key, version, zone)?, codes(&entries[1], value, V1, zone)?);
            each(array, |slots: Range<usize>| slots.map(|slot| keys[slot] ^ values[slot]).fold(0, i32::wrapping_add))
        }
        (Struct(fields), _) => {
            together(&members(array)?, fields.iter().map(|field| &field.ty), array.len(), version, zone)
                .map(unless_null)
        }
        (Union(types), _) => {
            // All members but one are NULL.
            let mut sums = vec![0; array.len()];
            for (member, ty) in members(array)?[1..].iter().zip(types) {
                sums.iter_mut().zip(codes(member, ty, version, zone)?).for_each(|(sum, code)| *sum |= code);
            }
            Ok(unless_null(sums))
        }
        (Void, _) => Err(mismatch(array)),
    }
}

fn decimal_code((value, scale): (i128, u8), version: BucketingVersion) -> i32 {
    if version == V2 {
        let redundant = (value ^ value >> 127).leading_zeros() - 1;
        return murmur(&value.to_be_bytes()[redundant as usize / 8..]);
    }
    let size = (0..4).rev().fold(0, |hash, word| chain(hash, (value.unsigned_abs() >> (32 * word)) as i32));
    chain(size.wrapping_mul(value.signum() as i32), scale.into())
}

/// A timestamp as Hive's TimestampWritable holds it: 31 bits of seconds, the fraction's digits reversed, and the rest.
fn timestamp_bytes(at: i128) -> Vec<u8> {
    fn write_varint(value: i64, out: &mut Vec<u8>) {
        if (-112..=127).contains(&value) {
            return out.push(value as u8);
        }
        let (size, marker) = if value < 0 { (!value, -120) } else { (value, -112) };
        let bytes = &size.to_be_bytes()[size.leading_zeros() as usize / 8..];
        out.push((marker - bytes.len() as i64) as u8);
        out.extend(bytes);
    }
    let (seconds, nanos) = time::split(at);
    let is_long = !(0..=i32::MAX.into()).contains(&seconds);
    let has_more = is_long || nanos != 0;
    let mut bytes = (seconds as u32 & i32::MAX as u32 | u32::from(has_more) << 31).to_be_bytes().to_vec();
    let reversed = (0..9).fold(0, |reversed, place| reversed * 10 + nanos / 10i64.pow(place) % 10);
    if has_more {
        write_varint(if is_long { -reversed - 1 } else { reversed }, &mut bytes);
    }
    if is_long {
        write_varint(seconds >> 31, &mut bytes);
    }
    bytes
}

/// Hive's 32-bit Murmur3, which has its own seed and takes the last few bytes as signed.
#[inline]
fn murmur(bytes: &[u8]) -> i32 {
    let scramble = |word: u32| word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let (words, tail) = bytes.as_chunks();
    let mix = |hash: u32, word| {
        (hash ^ scramble(u32::from_le_bytes(word))).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    };
    let last = tail.iter().enumerate().fold(0, |word, (place, byte)| word ^ (*byte as i8 as u32) << (8 * place));
    let hash = words.iter().copied().fold(104_729, mix) ^ scramble(last) ^ bytes.len() as u32;
    let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    (hash ^ hash >> 16) as i32
}
