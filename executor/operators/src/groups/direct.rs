//! Numbers for keys of one word that lie close together, as ids do: each is at its key's place in an array.

use super::ABSENT;

/// The array may have so many places for each key, or be small anyway.
const PLACES_A_KEY: u64 = 16;
const FEW_PLACES: u64 = 1 << 12;

pub(super) struct Direct {
    least: u64,
    /// Each is a number plus one, or zero.
    places: Vec<u32>,
}

impl Direct {
    /// Has room for `coming` too. None if the keys lie too far apart.
    pub fn of(keys: &[u64], coming: &[u64]) -> Option<Self> {
        let (least, most) =
            keys.iter().chain(coming).fold((u64::MAX, 0), |ends, key| (ends.0.min(*key), ends.1.max(*key)));
        let allowed = FEW_PLACES.max(PLACES_A_KEY * (keys.len() + coming.len()) as u64);
        let span = most.checked_sub(least).filter(|span| *span < allowed)? + 1;
        // The room at both ends takes no memory until it is written to.
        let start = least.saturating_sub(span / 2);
        let mut places = vec![0; (least - start + 2 * span) as usize];
        (1..).zip(keys).for_each(|(number, key)| places[(key - start) as usize] = number);
        Some(Self { least: start, places })
    }

    pub fn bytes(&self) -> usize {
        4 * self.places.len()
    }

    /// Numbers the words from row `first` on, up to one that has no place, and gives the row at which it stopped.
    pub fn insert(
        &mut self,
        words: &[u64],
        first: usize,
        keys: &mut Vec<u64>,
        numbers: &mut [usize],
        firsts: &mut Vec<u32>,
    ) -> usize {
        for (row, (word, number)) in (first..).zip(words[first..].iter().zip(&mut numbers[first..])) {
            let Some(place) = self.places.get_mut(word.wrapping_sub(self.least) as usize) else { return row };
            if *place == 0 {
                keys.push(*word);
                firsts.push(row as u32);
                *place = keys.len() as u32;
            }
            *number = *place as usize - 1;
        }
        words.len()
    }

    pub fn find(&self, words: &[u64]) -> Vec<u32> {
        let place = |word: &u64| self.places.get(word.wrapping_sub(self.least) as usize);
        words.iter().map(|word| place(word).map_or(ABSENT, |place| place.wrapping_sub(1))).collect()
    }
}
