//! Taking a nested column apart into its leaves, with Parquet's repetition and definition levels.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::datatypes::DataType;
use skep_schemas::{Error, HiveType, Result};

use crate::split::internal;

/// One leaf of a column, for one batch.
pub struct Leaf {
    /// Only those that are there.
    pub values: ArrayRef,
    pub repetitions: Vec<u8>,
    pub definitions: Vec<u8>,
}

/// One entry in the levels of every leaf below: a row of the array at hand, or the NULL or empty list that cut it short.
#[derive(Clone, Copy)]
struct Slot {
    row: Option<u32>,
    repetition: u8,
    definition: u8,
}

pub fn shred(array: &ArrayRef, ty: &HiveType) -> Result<Vec<Leaf>> {
    let slots = (0..array.len() as u32).map(|row| Slot { row: Some(row), repetition: 0, definition: 0 });
    let mut leaves = Vec::new();
    optional(array, ty, slots.collect(), 0, &mut leaves)?;
    Ok(leaves)
}

/// `depth` counts the lists above.
fn optional(array: &ArrayRef, ty: &HiveType, mut slots: Vec<Slot>, depth: u8, leaves: &mut Vec<Leaf>) -> Result<()> {
    let nulls = array.nulls();
    for slot in &mut slots {
        slot.row = slot.row.filter(|row| nulls.is_none_or(|nulls| nulls.is_valid(*row as usize)));
        slot.definition += u8::from(slot.row.is_some());
    }
    match ty {
        HiveType::Array(element) => {
            optional(array.as_list::<i32>().values(), element, items(array, &slots, depth + 1), depth + 1, leaves)
        }
        HiveType::Map(_, value) => {
            let (entries, slots) = (array.as_list::<i32>().values().as_struct(), items(array, &slots, depth + 1));
            let keys = leaf(entries.column(0), &slots)?;
            if keys.values.null_count() > 0 || keys.values.data_type() == &DataType::Null {
                return Err(Error::data("Parquet cannot hold a map with a NULL key"));
            }
            leaves.push(keys);
            optional(entries.column(1), value, slots, depth + 1, leaves)
        }
        HiveType::Struct(fields) => {
            let mut members = array.as_struct().columns().iter().zip(fields);
            members.try_for_each(|(member, field)| optional(member, &field.ty, slots.clone(), depth, leaves))
        }
        _ => leaf(array, &slots).map(|leaf| leaves.push(leaf)),
    }
}

fn items(lists: &ArrayRef, slots: &[Slot], depth: u8) -> Vec<Slot> {
    let (offsets, mut items) = (lists.as_list::<i32>().value_offsets(), Vec::with_capacity(slots.len()));
    for slot in slots {
        let rows = slot.row.map_or(0..0, |row| offsets[row as usize] as u32..offsets[row as usize + 1] as u32);
        if rows.is_empty() {
            items.push(Slot { row: None, ..*slot });
        }
        let repetition = |row| if row == rows.start { slot.repetition } else { depth };
        items.extend(rows.clone().map(|row| Slot {
            row: Some(row),
            repetition: repetition(row),
            definition: slot.definition + 1,
        }));
    }
    items
}

fn leaf(array: &ArrayRef, slots: &[Slot]) -> Result<Leaf> {
    let rows: Vec<u32> = slots.iter().filter_map(|slot| slot.row).collect();
    // The rows rise, so as many as the array has are all of them.
    let values = match rows.len() == array.len() {
        true => array.clone(),
        false => arrow::compute::take(array, &UInt32Array::from(rows), None).map_err(internal)?,
    };
    let levels = |level: fn(&Slot) -> u8| slots.iter().map(level).collect();
    Ok(Leaf { values, repetitions: levels(|slot| slot.repetition), definitions: levels(|slot| slot.definition) })
}
