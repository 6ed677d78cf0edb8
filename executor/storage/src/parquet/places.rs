//! A page stores no value for a NULL. This finds where the values of some rows are among those that it has.

use arrow::array::{Array, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};

/// For each byte of flags, how many are set before each one.
static BEFORE: [[u8; 8]; 256] = {
    let (mut table, mut index) = ([[0; 8]; 256], 0);
    while index < 256 * 8 {
        table[index / 8][index % 8] = ((index / 8) & ((1 << (index % 8)) - 1)).count_ones() as u8;
        index += 1;
    }
    table
};

/// Each row's place, which is None if they are all the values in order; a NULL has that of the next value.
pub(super) fn places(nulls: Option<&NullBuffer>, wanted: Option<&[u32]>) -> Option<UInt32Array> {
    let Some(nulls) = nulls else { return wanted.map(|rows| rows.to_vec().into()) };
    let (flags, mut count) = (nulls.inner().sliced(), 0);
    let starts = flags.iter().map(|byte| {
        let set = u32::from(BEFORE[usize::from(*byte)][7] + (byte >> 7));
        (count, count += set).0
    });
    let Some(wanted) = wanted else {
        let eight = |(start, byte): (u32, &u8)| BEFORE[usize::from(*byte)].map(|before| start + u32::from(before));
        let mut all = Vec::from_iter(starts.zip(flags.iter()).map(eight)).into_flattened();
        all.truncate(nulls.len());
        return Some(UInt32Array::new(all.into(), Some(nulls.clone())));
    };
    let starts = Vec::from_iter(starts);
    let place = |row: usize| starts[row / 8] + u32::from(BEFORE[usize::from(flags[row / 8])][row % 8]);
    let present = BooleanBuffer::collect_bool(wanted.len(), |index| nulls.is_valid(wanted[index] as usize));
    let places = UInt32Array::new(wanted.iter().map(|row| place(*row as usize)).collect(), Some(present.into()));
    Some(if places.null_count() == 0 { UInt32Array::new(places.into_parts().1, None) } else { places })
}
