//! Finding the values in a block, and decoding them a column at a time.

use std::io;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int8Array, NullArray, RecordBatch};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use bytes::Bytes;
use skep_functions::decimal;
use skep_functions::time::{in_range, join};
use skep_schemas::{Column, HiveType};

use crate::arrays::{Cell, booleans, lists, maps, portions, presence, primitives, strings, structs};
use crate::split::Projection;
use crate::wire::{Input, big_integer, corrupt, length};

/// The bytes of the next value, without the length before them.
#[inline(always)]
fn next<'a>(rest: &mut &'a [u8], ty: &HiveType) -> io::Result<&'a [u8]> {
    use HiveType::*;
    let mut after = *rest;
    let count = match ty {
        Void => 0,
        Boolean | TinyInt => 1,
        SmallInt => 2,
        Float => 4,
        Double => 8,
        String | Varchar(_) | Char(_) | Binary => length(rest.vlong()?)?,
        Array(_) | Map(..) | Struct(_) | Union(_) => length(rest.int()?)?,
        Int | BigInt | Date | IntervalYearMonth => after.vlong().map(|_| rest.len() - after.len())?,
        IntervalDayTime => after.vlong().and_then(|_| after.vlong()).map(|_| rest.len() - after.len())?,
        Decimal(..) => digits(&mut after).map(|_| rest.len() - after.len())?,
        Timestamp | TimestampLocal => time(&mut after).map(|_| rest.len() - after.len())?,
    };
    rest.front(count)
}

/// A decimal's scale, and its unscaled value.
#[inline]
fn digits<'a>(rest: &mut &'a [u8]) -> io::Result<(i64, &'a [u8])> {
    let (scale, count) = (rest.vlong()?, length(rest.vlong()?)?);
    Ok((scale, rest.front(count)?))
}

/// 31 bits of seconds, after a bit for whether more follows: the nanoseconds with their digits reversed, and, if that
/// number is stored as its complement, the higher bits of the seconds.
#[inline]
fn time(rest: &mut &[u8]) -> io::Result<Option<i128>> {
    let first = rest.int()?;
    let second = if first < 0 { rest.vlong()? } else { 0 };
    let (high, reversed) = if second < 0 { (rest.vlong()?, !second) } else { (0, second) };
    Ok(in_range(join(high << 31 | i64::from(first & i32::MAX), reverse_digits(reversed))))
}

/// Of a fraction with nine digits.
#[inline]
pub(super) fn reverse_digits(mut digits: i64) -> i64 {
    let (mut reversed, mut place) = (0, 100_000_000);
    while digits > 0 {
        (reversed, digits, place) = (reversed + digits % 10 * place, digits / 10, place / 10);
    }
    reversed
}

pub fn parse_rows(
    block: &Bytes,
    rows: &[Cell],
    columns: &[Column],
    wanted: &Projection,
) -> io::Result<Vec<RecordBatch>> {
    let needed = wanted.columns.iter().map(|(index, _)| index + 1).max().unwrap_or(0);
    let types: Vec<_> = columns[..needed].iter().map(|column| &column.ty).collect();
    let batch = |range: std::ops::Range<usize>| {
        let fields = fields(block, &rows[range.clone()], &types)?;
        let arrays = wanted.columns.iter().map(|(index, _)| parse(block, &fields[*index], types[*index]));
        wanted.batch(arrays.collect::<io::Result<_>>()?, range.len()).map_err(io::Error::other)
    };
    portions(rows.len()).map(batch).collect()
}

/// The cells of the first fields of each struct. Fields that were added after it was written are missing.
fn fields(block: &[u8], cells: &[Cell], types: &[&HiveType]) -> io::Result<Vec<Vec<Cell>>> {
    let mut fields = vec![vec![Cell::MISSING; cells.len()]; types.len()];
    for (row, cell) in cells.iter().enumerate() {
        let mut rest = cell.text(block).unwrap_or_default();
        for (types, fields) in types.chunks(8).zip(fields.chunks_mut(8)) {
            let present = rest.split_off_first().copied().unwrap_or(0);
            for (bit, (ty, field)) in types.iter().zip(fields).enumerate() {
                if present >> bit & 1 == 1 {
                    field[row] = Cell::of(next(&mut rest, ty)?, block);
                }
            }
        }
    }
    Ok(fields)
}

/// The offsets of lists, and an array of their items for each of `types`, which take turns.
fn items<const N: usize>(
    block: &Bytes,
    cells: &[Cell],
    types: [&HiveType; N],
) -> io::Result<(Vec<i32>, Vec<ArrayRef>)> {
    let (mut offsets, mut items) = (vec![0], [const { Vec::new() }; N]);
    for cell in cells {
        if let Some(mut rest) = cell.text(block) {
            let count = length(rest.vlong()?)?.saturating_mul(N);
            let present = rest.front(count.div_ceil(8))?;
            for item in 0..count {
                items[item % N].push(match present[item / 8] >> (item % 8) & 1 {
                    1 => Cell::of(next(&mut rest, types[item % N])?, block),
                    _ => Cell::MISSING,
                });
            }
        }
        offsets.push(i32::try_from(items[0].len()).map_err(|_| corrupt("its lists have too many items"))?);
    }
    Ok((offsets, items.iter().zip(types).map(|(items, ty)| parse(block, items, ty)).collect::<io::Result<_>>()?))
}

pub fn parse(block: &Bytes, cells: &[Cell], ty: &HiveType) -> io::Result<ArrayRef> {
    macro_rules! each {
        ($arrow:ty, $rest:ident => $value:expr) => {
            return primitives::<$arrow>(block, cells, ty, |mut $rest| {
                let value = $value;
                if $rest.is_empty() { Ok(value) } else { Err(corrupt(format!("a value in it is no {ty}"))) }
            })
        };
    }
    let nested = match ty {
        HiveType::Void => return Ok(Arc::new(NullArray::new(cells.len()))),
        HiveType::Boolean if cells.iter().any(|cell| !matches!(cell.text(block), None | Some([0 | 1]))) => {
            return Err(corrupt("a value in it is no boolean"));
        }
        HiveType::Boolean => return Ok(booleans(block, cells)),
        HiveType::TinyInt => each!(Int8Type, rest => Some(rest.byte()? as i8)),
        HiveType::SmallInt => each!(Int16Type, rest => Some(i16::from_be_bytes(rest.array()?))),
        HiveType::Int | HiveType::IntervalYearMonth => each!(Int32Type, rest => Some(rest.vlong()? as i32)),
        HiveType::Date => each!(Date32Type, rest => Some(rest.vlong()? as i32)),
        HiveType::BigInt => each!(Int64Type, rest => Some(rest.vlong()?)),
        HiveType::Float => each!(Float32Type, rest => Some(f32::from_be_bytes(rest.array()?))),
        HiveType::Double => each!(Float64Type, rest => Some(f64::from_be_bytes(rest.array()?))),
        HiveType::Timestamp | HiveType::TimestampLocal => each!(Decimal128Type, rest => time(&mut rest)?),
        HiveType::IntervalDayTime => each!(Decimal128Type, rest => Some(join(rest.vlong()?, rest.vlong()?))),
        &HiveType::Decimal(precision, scale) => each!(Decimal128Type, rest => {
            let (own, digits) = digits(&mut rest)?;
            big_integer(digits).and_then(|value| decimal::fit(decimal::at_scale(value, own, scale)?, precision))
        }),
        HiveType::String | HiveType::Varchar(_) | HiveType::Char(_) | HiveType::Binary => {
            return strings(block, cells, ty);
        }
        HiveType::Array(element) => {
            let (offsets, items) = items(block, cells, [element])?;
            lists(offsets, items[0].clone(), presence(cells))
        }
        HiveType::Map(key, value) => {
            let (offsets, items) = items(block, cells, [key, value])?;
            maps(offsets, items[0].clone(), items[1].clone(), presence(cells))
        }
        HiveType::Struct(members) => {
            let types: Vec<_> = members.iter().map(|member| &member.ty).collect();
            let fields = fields(block, cells, &types)?;
            let members = fields.iter().zip(types).map(|(cells, ty)| parse(block, cells, ty));
            structs(ty, members.collect::<io::Result<_>>()?, presence(cells))
        }
        HiveType::Union(members) => {
            let (mut tags, mut chosen) =
                (vec![None; cells.len()], vec![vec![Cell::MISSING; cells.len()]; members.len()]);
            for (row, cell) in cells.iter().enumerate() {
                let Some(mut rest) = cell.text(block) else { continue };
                let tag = usize::from(rest.byte()?);
                let member = members.get(tag).ok_or_else(|| corrupt("a union in it has an unknown tag"))?;
                tags[row] = Some(tag as i8);
                if !rest.is_empty() {
                    chosen[tag][row] = Cell::of(next(&mut rest, member)?, block);
                }
            }
            let members = chosen.iter().zip(members).map(|(cells, member)| parse(block, cells, member));
            let arrays = std::iter::once(Ok(Arc::new(Int8Array::from(tags)) as ArrayRef)).chain(members);
            structs(ty, arrays.collect::<io::Result<_>>()?, presence(cells))
        }
    };
    nested.map_err(io::Error::other)
}
