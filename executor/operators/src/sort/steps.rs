//! Sorting in steps that are short enough for a cancellation, or another queue, not to wait.

use std::cmp::Ordering;

use crate::outlet::pause;

/// So many items are sorted, or moved, between pauses.
pub(super) const STEP: usize = 1 << 17;
const SAMPLES: usize = 31;

/// Splits around pivots until the parts are small enough for the library. No two items may be equal.
pub(super) async fn sort<T: Copy + Send>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering + Copy + Send + Sync) {
    let mut parts = vec![items];
    while let Some(part) = parts.pop() {
        if part.len() <= STEP {
            part.sort_unstable_by(compare);
            pause().await;
            continue;
        }
        let mut samples: [T; SAMPLES] = std::array::from_fn(|index| part[part.len() / SAMPLES * index]);
        let (pivot, mut lesser) = (*samples.select_nth_unstable_by(SAMPLES / 2, compare).1, 0);
        for start in (0..part.len()).step_by(STEP) {
            for index in start..part.len().min(start + STEP) {
                let is_lesser = compare(&part[index], &pivot).is_lt();
                part.swap(index, lesser);
                lesser += usize::from(is_lesser);
            }
            pause().await;
        }
        parts.extend(<[_; 2]>::from(part.split_at_mut(lesser)));
    }
}
