//! Choosing the stripes, groups of rows and columns of a file, and reading them.

mod columns;
mod skipping;
mod streams;
mod stripe;
mod tail;
mod times;

use std::io;
use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::filter_record_batch;
use hashbrown::{HashMap, HashSet};
use skep_functions::{TimeZone, arrow_type, cast_array};
use skep_schemas::settings::ORC_BY_POSITION;
use skep_schemas::{Column, Error, HiveType, Result};

use self::columns::Decoder;
use self::skipping::Condition;
use self::stripe::{Index, Stripe};
pub(super) use self::tail::Tail;
use self::times::Clock;
use super::types::Node;
use super::{NAME, acid};
use crate::evolve::{evolve, in_column};
use crate::split::{Offsets, Projection};
use crate::wire::corrupt;
use crate::{BATCH_ROWS, Batches, ColumnRange, DataFile, Layout, Split};

pub(super) fn open(file: &DataFile) -> Result<Tail> {
    Tail::read(file.open()?).map_err(|cause| file.failure(NAME, cause))
}

pub fn read(layout: &Layout, split: &Split, projection: Projection, ranges: &[ColumnRange]) -> Result<Batches> {
    let tail = open(&split.file)?;
    let events = acid::row_of(&tail.root).filter(|_| acid::wants_rows(layout));
    let places = places(layout, events.unwrap_or(&tail.root));
    let condition = |range: &ColumnRange| {
        Condition::new(&tail, (*places.get(range.column)?)?, &layout.columns()[range.column].ty, range)
    };
    let conditions = ranges.iter().filter_map(condition).collect();
    let sources: Vec<Option<Node>> = projection.columns.iter().map(|(index, _)| places[*index].cloned()).collect();
    let survivors = acid::Survivors::new(layout, events.is_some())?;
    let identities = survivors.columns(&tail.root).to_vec();
    let skipped = identities.len();
    let nodes = identities.into_iter().chain(sources.iter().flatten().cloned()).collect();
    let mut rows = Rows::new(tail, split, nodes, conditions).map_err(|cause| split.file.failure(NAME, cause))?;
    Ok(split.file.batches(NAME, move || {
        let Some((numbers, arrays)) = rows.next()? else { return Ok(None) };
        let (count, (identities, stored)) = ((numbers.end - numbers.start) as usize, arrays.split_at(skipped));
        let kept: Option<BooleanArray> = survivors.of(numbers, identities)?;
        let mut stored = stored.iter();
        let array = |((_, column), source): (&(usize, Column), &Option<Node>)| match source
            .as_ref()
            .and_then(|node| Some((node, stored.next()?)))
        {
            Some((node, array)) => convert(array, &node.ty, &column.ty).map_err(|error| in_column(&column.name, error)),
            None => Ok(new_null_array(&arrow_type(&column.ty), count)),
        };
        let arrays = projection.columns.iter().zip(&sources).map(array).collect::<Result<_>>();
        let batch: RecordBatch = arrays.and_then(|arrays| projection.batch(arrays, count)).map_err(io::Error::other)?;
        Ok(Some(vec![kept.map_or(Ok(batch.clone()), |kept| filter_record_batch(&batch, &kept)).map_err(corrupt)?]))
    }))
}

fn convert(array: &ArrayRef, stored: &HiveType, wanted: &HiveType) -> Result<ArrayRef> {
    // ORC widens a FLOAT by its digits, so that 0.1 stays 0.1.
    if (stored, wanted) == (&HiveType::Float, &HiveType::Double) {
        let digits = cast_array(array, stored, &HiveType::String, &TimeZone::default())?;
        return evolve(&digits, &HiveType::String, wanted);
    }
    evolve(array, stored, wanted)
}

/// Where each of the table's columns is among the fields of `row`. Hive 1 named them all `_col0` and so on.
fn places<'a>(layout: &Layout, row: &'a Node) -> Vec<Option<&'a Node>> {
    let is_numbered = |name: &str| name.strip_prefix("_col").is_some_and(|rest| rest.parse::<u32>().is_ok());
    if layout.flag(ORC_BY_POSITION.key) || row.names().all(is_numbered) {
        return (0..layout.columns().len()).map(|index| row.children.get(index)).collect();
    }
    let mut named = HashMap::new();
    row.names().zip(&row.children).for_each(|(name, node)| _ = named.entry(name).or_insert(node));
    layout.columns().iter().map(|column| named.get(column.name.as_str()).copied()).collect()
}

/// For LOAD.
pub fn check_columns(layout: &Layout, file: &DataFile) -> Result<Vec<String>> {
    let tail = open(file)?;
    if acid::row_of(&tail.root).is_some() && acid::wants_rows(layout) {
        return Err(Error::data(format!("cannot load {}: it is only a part of a transactional table", file.name))
            .hint("declare a table whose LOCATION is the directory above base_* and delta_*, and INSERT from there"));
    }
    let found = places(layout, &tail.root).into_iter().map(|place| place.is_some() || tail.rows == 0);
    layout.check_names(file, found, tail.root.names(), Some(ORC_BY_POSITION.key))
}

/// For each of the split's rows, where its stripe starts.
pub fn offsets(split: &Split) -> Result<Offsets> {
    let tail = open(&split.file)?;
    Ok(Box::new(tail.stripes_of(split).into_iter().flat_map(move |(number, _)| {
        std::iter::repeat_n(tail.stripes[number].offset() as i64, tail.stripes[number].number_of_rows() as usize)
    })))
}

/// Some columns of a split's rows, as the file has them.
pub(super) struct Rows {
    tail: Tail,
    nodes: Vec<Node>,
    conditions: Vec<Condition>,
    /// Those that are still to be read, each with the number of its first row.
    stripes: std::vec::IntoIter<(usize, u64)>,
    open: Option<OpenStripe>,
}

struct OpenStripe {
    first_row: u64,
    decoders: Vec<Decoder>,
    index: Index,
    clock: Clock,
    /// The rows that are still to be read, the last first, and the row at which the decoders stand.
    wanted: Vec<Range<u64>>,
    at: u64,
}

impl Rows {
    pub fn new(tail: Tail, split: &Split, nodes: Vec<Node>, conditions: Vec<Condition>) -> io::Result<Self> {
        let mut stripes = tail.stripes_of(split);
        if !conditions.is_empty() && !stripes.is_empty() {
            let metadata = tail.metadata()?;
            stripes.retain(|(number, _)| {
                let columns = metadata.stripe_stats.get(*number).map_or(&[][..], |stripe| &stripe.col_stats);
                conditions.iter().all(|condition| condition.may_hold(columns.get(condition.column as usize)))
            });
        }
        Ok(Self { tail, nodes, conditions, stripes: stripes.into_iter(), open: None })
    }

    /// The rows' numbers in the file, and an array for each node.
    pub fn next(&mut self) -> io::Result<Option<(Range<u64>, Vec<ArrayRef>)>> {
        loop {
            if let Some(stripe) = &mut self.open
                && let Some(wanted) = stripe.wanted.pop()
            {
                if stripe.at != wanted.start {
                    let group = (wanted.start / self.tail.stride) as usize;
                    stripe.decoders.iter_mut().try_for_each(|decoder| decoder.seek(&stripe.index, group))?;
                }
                stripe.at = wanted.end.min(wanted.start + BATCH_ROWS as u64);
                stripe.wanted.extend((stripe.at < wanted.end).then_some(stripe.at..wanted.end));
                let count = (stripe.at - wanted.start) as usize;
                let arrays = stripe.decoders.iter_mut().map(|decoder| decoder.read(count, None, &stripe.clock));
                let arrays = arrays.collect::<io::Result<_>>()?;
                return Ok(Some((stripe.first_row + wanted.start..stripe.first_row + stripe.at, arrays)));
            }
            self.open = None;
            let Some((number, first_row)) = self.stripes.next() else { return Ok(None) };
            self.open = self.open_stripe(number, first_row)?;
        }
    }

    fn open_stripe(&self, number: usize, first_row: u64) -> io::Result<Option<OpenStripe>> {
        let (place, stride) = (&self.tail.stripes[number], self.tail.stride);
        let tested = self.conditions.iter().map(|condition| condition.column);
        let columns: HashSet<u32> = self.nodes.iter().flat_map(Node::ids).chain(tested).collect();
        let (mut stripe, rows) = (Stripe::open(&self.tail, place, &columns)?, place.number_of_rows());
        let has_groups = !self.conditions.is_empty() && (1..rows).contains(&stride);
        let index = if has_groups { stripe.index(&columns, rows.div_ceil(stride))? } else { None };
        let mut wanted = Vec::from_iter((rows > 0 && index.is_none()).then_some(0..rows));
        for group in (0..if index.is_some() { rows.div_ceil(stride) } else { 0 }).rev() {
            let statistics = |column| index.as_ref()?.entry(column, group as usize)?.statistics.as_ref();
            if self.conditions.iter().all(|condition| condition.may_hold(statistics(condition.column))) {
                let end = rows.min((group + 1) * stride);
                let end = wanted.pop_if(|later| later.start == end).map_or(end, |later| later.end);
                wanted.push(group * stride..end);
            }
        }
        if wanted.is_empty() {
            return Ok(None);
        }
        stripe.fetch_values()?;
        let decoders = self.nodes.iter().map(|node| Decoder::new(node, &stripe)).collect::<io::Result<_>>()?;
        let clock = Clock::new(stripe.zone, self.tail.is_julian);
        Ok(Some(OpenStripe { first_row, decoders, index: index.unwrap_or_default(), clock, wanted, at: 0 }))
    }
}
