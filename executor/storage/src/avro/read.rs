//! Finding the values in a block of rows, and decoding them a column at a time.

use std::io;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int8Array, StringViewArray, UInt32Array, new_null_array};
use arrow::compute::{interleave, take};
use arrow::datatypes::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use bytes::Bytes;
use skep_functions::time::in_range;
use skep_functions::{TimeZone, arrow_type, decimal};
use skep_schemas::{Error, HiveType};

use super::schema::{Field, Kind, Node};
use super::write::put_default;
use crate::arrays::{Cell, booleans, lists, maps, presence, primitives, strings, structs};
use crate::evolve::{evolve, in_column, mismatch};
use crate::wire::{Input, big_integer, corrupt, length};

fn unknown_branch() -> io::Error {
    corrupt("a union in it has an unknown branch")
}

/// Where the next value lies, without the branch and the length before it.
#[inline(always)]
fn next(rest: &mut &[u8], node: &Node, block: &[u8]) -> io::Result<Cell> {
    if let Some(null) = node.null_branch {
        match rest.byte()? {
            branch if i64::from(branch) == 2 * null => return Ok(Cell::MISSING),
            0 | 2 => {}
            _ => return Err(unknown_branch()),
        }
    }
    let count = match node.kind {
        Kind::Integer | Kind::Enum(_) => rest.varint_length()?,
        Kind::Counted => length(rest.zigzag()?)?,
        Kind::Fixed(count) => count,
        Kind::Boolean => 1,
        Kind::Null => return Ok(Cell::MISSING),
        _ => nested_length(rest, node)?,
    };
    Ok(Cell::of(rest.front(count)?, block))
}

#[inline(never)]
fn nested_length(all: &[u8], node: &Node) -> io::Result<usize> {
    let rest = &mut &all[..];
    match &node.kind {
        Kind::Array(item) => each_item(rest, |rest| next(rest, item, all).map(drop))?,
        Kind::Map(value) => each_item(rest, |rest| key(rest, all).and_then(|_| next(rest, value, all)).map(drop))?,
        Kind::Record(fields) => fields.iter().try_for_each(|field| next(rest, &field.node, all).map(drop))?,
        Kind::Union(branches) => drop(branch(rest, branches, all)?),
        _ => {}
    }
    Ok(all.len() - rest.len())
}

fn key(rest: &mut &[u8], block: &[u8]) -> io::Result<Cell> {
    let count = length(rest.zigzag()?)?;
    Ok(Cell::of(rest.front(count)?, block))
}

fn branch(rest: &mut &[u8], branches: &[Node], block: &[u8]) -> io::Result<(usize, Cell)> {
    let index = length(rest.zigzag()?)?;
    Ok((index, next(rest, branches.get(index).ok_or_else(unknown_branch)?, block)?))
}

/// Items come in runs, each after its count; a negative count has the run's size after it.
#[inline]
fn each_item(rest: &mut &[u8], mut item: impl FnMut(&mut &[u8]) -> io::Result<()>) -> io::Result<()> {
    loop {
        match rest.zigzag()? {
            0 => return Ok(()),
            count => {
                if count < 0 {
                    rest.zigzag()?;
                }
                (0..count.unsigned_abs()).try_for_each(|_| item(rest))?;
            }
        }
    }
}

/// Adds the cells of one record's fields to the columns that want them.
#[inline]
pub fn scatter(rest: &mut &[u8], fields: &[Field], block: &[u8], columns: &mut [Option<Vec<Cell>>]) -> io::Result<()> {
    for (field, column) in fields.iter().zip(columns) {
        let cell = next(rest, &field.node, block)?;
        if let Some(column) = column {
            column.push(cell);
        }
    }
    Ok(())
}

/// Where a column or a struct's field comes from.
pub struct Source<'a> {
    name: &'a str,
    ty: &'a HiveType,
    /// Its place among the writer's fields.
    pub place: Option<usize>,
    /// Its field in the table's schema, if the table has one.
    declared: Option<&'a Field>,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, ty: &'a HiveType, written: &[Field], declared: &'a [Field]) -> Self {
        let declared = declared.iter().find(|field| field.names[0] == name);
        let aliases = declared.into_iter().flat_map(|field| &field.names[1..]).map(String::as_str);
        let mut names = std::iter::once(name).chain(aliases);
        let place = names.find_map(|name| written.iter().position(|field| field.names[0] == name));
        Self { name, ty, place, declared }
    }

    pub fn has_values(&self) -> bool {
        self.place.is_some()
            || self.declared.is_some_and(|field| field.default.as_ref().is_some_and(|value| !value.is_null()))
    }
}

pub struct Decoder<'a> {
    pub block: &'a Bytes,
    /// That from which the writer shifted its timestamps to UTC.
    pub zone: TimeZone,
}

impl Decoder<'_> {
    /// `cells` are those of the field that the source names, if the writer had it.
    pub fn field(&self, source: &Source, written: &[Field], cells: &[Cell], rows: usize) -> io::Result<ArrayRef> {
        let declared = source.declared.map(|field| &field.node);
        let array = match (source.place, source.declared.and_then(|field| Some((&field.node, field.default.as_ref()?))))
        {
            (Some(place), _) => self.column(cells, &written[place].node, declared, source.ty),
            (None, Some((node, default))) if !default.is_null() => {
                let mut bytes = Vec::new();
                let unfit =
                    || Error::invalid(format!("the default of {} in the Avro schema is not of its type", source.name));
                put_default(default, node, &mut bytes).ok_or_else(|| io::Error::other(unfit()))?;
                let block = Bytes::from(bytes);
                let cell = next(&mut &block[..], node, &block)?;
                let value = Decoder { block: &block, zone: self.zone }.column(&[cell], node, None, source.ty)?;
                take(&value, &UInt32Array::from(vec![0; rows]), None).map_err(corrupt)
            }
            _ => Ok(new_null_array(&arrow_type(source.ty), rows)),
        };
        array.map_err(|cause| match cause.downcast() {
            Ok(error) => io::Error::other(in_column(source.name, error)),
            Err(cause) => cause,
        })
    }

    fn column(&self, cells: &[Cell], node: &Node, declared: Option<&Node>, ty: &HiveType) -> io::Result<ArrayRef> {
        let block = &self.block[..];
        let declared_item = declared.and_then(|declared| match &declared.kind {
            Kind::Array(item) | Kind::Map(item) => Some(&**item),
            _ => None,
        });
        let nested = match (&node.kind, ty) {
            (Kind::Null, _) => Ok(new_null_array(&arrow_type(ty), cells.len())),
            (Kind::Union(branches), _) => {
                let chosen =
                    cells.iter().map(|cell| cell.text(block).map(|mut rest| branch(&mut rest, branches, block)));
                let chosen = chosen.map(|chosen| Ok(chosen.transpose()?.unwrap_or((usize::MAX, Cell::MISSING))));
                return self.union(&chosen.collect::<io::Result<Vec<_>>>()?, branches, ty);
            }
            (_, HiveType::Union(_)) => {
                let chosen = cells.iter().map(|cell| (if *cell == Cell::MISSING { usize::MAX } else { 0 }, *cell));
                return self.union(&chosen.collect::<Vec<_>>(), std::slice::from_ref(node), ty);
            }
            (Kind::Array(item), HiveType::Array(wanted)) => {
                let (offsets, _, items) = self.items(cells, item, false)?;
                lists(offsets, self.column(&items, item, declared_item, wanted)?, presence(cells))
            }
            (Kind::Map(item), HiveType::Map(key, wanted)) => {
                let (offsets, keys, items) = self.items(cells, item, true)?;
                let items = self.column(&items, item, declared_item, wanted)?;
                let keys = evolve(&strings(self.block, &keys, &HiveType::String)?, &HiveType::String, key);
                keys.and_then(|keys| maps(offsets, keys, items, presence(cells)))
            }
            (Kind::Record(written), HiveType::Struct(fields)) => {
                let mut columns = vec![Some(Vec::with_capacity(cells.len())); written.len()];
                for cell in cells {
                    match cell.text(block) {
                        Some(mut rest) => scatter(&mut rest, written, block, &mut columns)?,
                        None => columns.iter_mut().flatten().for_each(|column| column.push(Cell::MISSING)),
                    }
                }
                let declared =
                    if let Some(Node { kind: Kind::Record(fields), .. }) = declared { &fields[..] } else { &[] };
                let members = fields.iter().map(|field| {
                    let source = Source::new(&field.name, &field.ty, written, declared);
                    let own = source.place.and_then(|place| columns[place].as_deref());
                    self.field(&source, written, own.unwrap_or_default(), cells.len())
                });
                structs(ty, members.collect::<io::Result<_>>()?, presence(cells))
            }
            _ if !ty.is_primitive() || !node.ty.is_primitive() => Err(mismatch(&node.ty, ty)),
            _ => self.primitives(cells, node, ty).map(|(array, stored)| evolve(&array, &stored, ty))?,
        };
        nested.map_err(io::Error::other)
    }

    /// The offsets of lists or maps, and the cells of their keys and values.
    fn items(&self, cells: &[Cell], item: &Node, keyed: bool) -> io::Result<(Vec<i32>, Vec<Cell>, Vec<Cell>)> {
        let (mut offsets, mut keys, mut items) = (vec![0], Vec::new(), Vec::new());
        for cell in cells {
            if let Some(mut rest) = cell.text(self.block) {
                each_item(&mut rest, |rest| {
                    keys.extend(keyed.then(|| key(rest, self.block)).transpose()?);
                    next(rest, item, self.block).map(|cell| items.push(cell))
                })?;
            }
            offsets.push(items.len() as i32);
        }
        Ok((offsets, keys, items))
    }

    /// `chosen` has each row's branch and value.
    fn union(&self, chosen: &[(usize, Cell)], branches: &[Node], ty: &HiveType) -> io::Result<ArrayRef> {
        let members = if let HiveType::Union(members) = ty { members } else { std::slice::from_ref(ty) };
        // Each branch goes to the member in its own place, or else to the first of its type, or of its family.
        let mut place = 0;
        let targets = branches.iter().map(|branch| {
            if matches!(branch.kind, Kind::Null) {
                return None;
            }
            place += 1;
            let alike = |member: &HiveType| {
                std::mem::discriminant(member) == std::mem::discriminant(&branch.ty)
                    || (member.is_text() && branch.ty.is_text())
            };
            let own = members.get(place - 1).is_some_and(alike).then_some(place - 1);
            let wider = || members.iter().position(|member| member.is_numeric() && branch.ty.is_numeric());
            Some(own.or_else(|| members.iter().position(alike)).or_else(wider).unwrap_or(0))
        });
        let targets: Vec<Option<usize>> = targets.collect();
        let target = |branch: usize| targets.get(branch).copied().flatten();
        let member = |(tag, member): (usize, &HiveType)| {
            let (mut arrays, mut places) = (vec![new_null_array(&arrow_type(member), 1)], vec![(0, 0); chosen.len()]);
            for (index, node) in branches.iter().enumerate().filter(|(index, _)| target(*index) == Some(tag)) {
                let mut cells = Vec::new();
                for (place, (_, cell)) in places.iter_mut().zip(chosen).filter(|(_, (branch, _))| *branch == index) {
                    *place = (arrays.len(), cells.len());
                    cells.push(*cell);
                }
                if !cells.is_empty() {
                    arrays.push(self.column(&cells, node, None, member)?);
                }
            }
            interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places).map_err(corrupt)
        };
        let mut arrays = members.iter().enumerate().map(member).collect::<io::Result<Vec<_>>>()?;
        if !matches!(ty, HiveType::Union(_)) {
            return Ok(arrays.remove(0));
        }
        let tags: Int8Array = chosen.iter().map(|(branch, _)| target(*branch).map(|tag| tag as i8)).collect();
        let present = (0..tags.len()).map(|row| tags.is_valid(row)).collect();
        arrays.insert(0, Arc::new(tags));
        structs(ty, arrays, present).map_err(io::Error::other)
    }

    /// The values, and the type that they then have.
    fn primitives(&self, cells: &[Cell], node: &Node, wanted: &HiveType) -> io::Result<(ArrayRef, HiveType)> {
        let (block, ticks) = (self.block, node.ticks.filter(|_| *wanted != HiveType::BigInt));
        let ty = match node.ty {
            _ if ticks.is_some() => HiveType::Timestamp,
            HiveType::Timestamp => HiveType::BigInt,
            HiveType::Decimal(..) if *wanted == HiveType::Binary => HiveType::Binary,
            _ => node.ty.clone(),
        };
        macro_rules! each {
            ($arrow:ty, $rest:ident => $value:expr) => {
                primitives::<$arrow>(block, cells, &ty, |mut $rest| Ok($value))?
            };
        }
        let array = match (&node.kind, &ty) {
            (Kind::Enum(symbols), _) => {
                let indexes = primitives::<Int64Type>(block, cells, &HiveType::BigInt, |mut rest| {
                    let index = Some(rest.zigzag()?).filter(|index| (0..symbols.len() as i64).contains(index));
                    index.map(Some).ok_or_else(|| corrupt("an enum in it has an unknown symbol"))
                })?;
                take(&StringViewArray::from_iter_values(symbols.iter()), &indexes, None).map_err(corrupt)?
            }
            (_, HiveType::Boolean) => booleans(block, cells),
            (_, HiveType::Int) => each!(Int32Type, rest => Some(rest.zigzag()? as i32)),
            (_, HiveType::Date) => each!(Date32Type, rest => Some(rest.zigzag()? as i32)),
            (_, HiveType::BigInt) => each!(Int64Type, rest => Some(rest.zigzag()?)),
            (_, HiveType::Float) => each!(Float32Type, rest => Some(f32::from_le_bytes(rest.array()?))),
            (_, HiveType::Double) => each!(Float64Type, rest => Some(f64::from_le_bytes(rest.array()?))),
            (_, HiveType::Timestamp) => {
                let (unit, is_instant) = ticks.unwrap_or((1, false));
                let zone = if is_instant { self.zone } else { TimeZone::default() };
                each!(Decimal128Type, rest => in_range(i128::from(rest.zigzag()?) * i128::from(unit)).map(|time| zone.clock_of(time)))
            }
            (_, HiveType::Decimal(precision, _)) => primitives::<Decimal128Type>(block, cells, &ty, |bytes| {
                Ok(big_integer(bytes).and_then(|value| decimal::fit(value, *precision)))
            })?,
            _ => strings(block, cells, &ty)?,
        };
        Ok((array, ty))
    }
}
