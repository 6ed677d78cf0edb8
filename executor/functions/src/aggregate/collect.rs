//! Aggregates that keep their values: `collect_list` and `collect_set`.
//!
//! The values of all groups lie together in the order of arrival, and are sorted into groups only when asked for.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_empty_array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use hashbrown::HashSet;

use super::{Emit, Groups};
use crate::kernel::{Computed, list, mismatch};
use crate::list_field;

pub struct Collect {
    ty: DataType,
    /// For each kept value, its group and its place in the store.
    entries: Vec<(u32, u32)>,
    store: Store,
}

enum Store {
    All {
        chunks: Vec<ArrayRef>,
        count: usize,
        bytes: usize,
    },
    /// Each different value is stored once, whatever its groups.
    Different {
        values: Box<dyn GroupValues>,
        seen: HashSet<(u32, u32)>,
        places: Vec<usize>,
    },
}

impl Collect {
    pub fn new(ty: DataType, is_set: bool) -> Computed<Self> {
        let store = if is_set {
            let schema = Arc::new(Schema::new(vec![Field::new("value", ty.clone(), true)]));
            Store::Different {
                values: new_group_values(schema, &GroupOrdering::None)?,
                seen: HashSet::new(),
                places: Vec::new(),
            }
        } else {
            Store::All { chunks: Vec::new(), count: 0, bytes: 0 }
        };
        Ok(Self { ty, entries: Vec::new(), store })
    }

    /// Keeps the values at the given slots, each for its group, unless they are NULL.
    fn add(&mut self, values: &ArrayRef, slots: impl Iterator<Item = (usize, usize)>) -> Computed<()> {
        let nulls = values.logical_nulls();
        let slots = slots.filter(|(_, slot)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*slot)));
        match &mut self.store {
            Store::All { chunks, count, bytes } => {
                self.entries.extend(slots.map(|(group, slot)| (group as u32, (*count + slot) as u32)));
                // Texts may be small parts of large buffers, which would otherwise stay alive.
                let chunk = values.as_string_view_opt().map_or_else(|| values.clone(), |texts| Arc::new(texts.gc()));
                *count += chunk.len();
                *bytes += chunk.to_data().get_slice_memory_size()?;
                chunks.push(chunk);
            }
            Store::Different { values: known, seen, places } => {
                known.intern(std::slice::from_ref(values), places)?;
                let entries = slots.map(|(group, slot)| (group as u32, places[slot] as u32));
                self.entries.extend(entries.filter(|entry| seen.insert(*entry)));
            }
        }
        Ok(())
    }

    /// The values of the first `count` groups, group after group, and how many each has.
    fn take(&mut self, count: usize, keep: bool) -> Computed<(ArrayRef, Vec<usize>)> {
        let stored = match &mut self.store {
            _ if self.entries.is_empty() => return Ok((new_empty_array(&self.ty), vec![0; count])),
            Store::All { chunks, .. } => concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?,
            Store::Different { values, .. } => values.emit(EmitTo::All)?.swap_remove(0),
        };
        let fresh = Self::new(self.ty.clone(), matches!(self.store, Store::Different { .. }))?;
        let entries = std::mem::replace(self, fresh).entries;
        let given = || entries.iter().filter(|(group, _)| (*group as usize) < count);
        let mut lengths = vec![0; count];
        given().for_each(|(group, _)| lengths[*group as usize] += 1);
        let starts = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)));
        let (mut next, mut places): (Vec<usize>, _) = (starts.collect(), vec![0; lengths.iter().sum()]);
        for (group, place) in given() {
            places[next[*group as usize]] = *place;
            next[*group as usize] += 1;
        }
        let gone = if keep { 0 } else { count as u32 };
        let (groups, staying): (Vec<u32>, Vec<u32>) =
            entries.iter().filter(|(group, _)| *group >= gone).copied().unzip();
        let staying = take(&stored, &UInt32Array::from(staying), None)?;
        self.add(&staying, groups.into_iter().map(|group| (group - gone) as usize).zip(0..))?;
        Ok((take(&stored, &UInt32Array::from(places), None)?, lengths))
    }
}

impl Groups for Collect {
    fn update(&mut self, args: &[ArrayRef], groups: &[usize], _: usize) -> Computed<()> {
        self.add(&args[0], groups.iter().copied().zip(0..))
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize], _: usize) -> Computed<()> {
        let lists = states.as_list_opt::<i32>().ok_or_else(|| mismatch(states))?;
        let offsets = lists.offsets();
        let values = lists.values().slice(offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize);
        let groups =
            groups.iter().zip(offsets.lengths()).flat_map(|(group, length)| std::iter::repeat_n(*group, length));
        self.add(&values, groups.zip(0..))
    }

    fn emit(&mut self, count: usize, emit: Emit) -> Computed {
        let (values, lengths) = self.take(count, emit == Emit::Peek)?;
        list(lengths.into_iter().map(Some), values)
    }

    fn state_type(&self) -> DataType {
        DataType::List(list_field(self.ty.clone()))
    }

    fn size(&self) -> usize {
        self.entries.capacity() * size_of::<(u32, u32)>()
            + match &self.store {
                Store::All { bytes, .. } => *bytes,
                Store::Different { values, seen, .. } => values.size() + seen.allocation_size(),
            }
    }
}
