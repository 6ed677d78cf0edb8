//! A scan's conditions, and the filters that joins have handed it. Each sees only the rows that those before it passed,
//! and one on a column that the file has as a dictionary is tested on the dictionary alone.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use datafusion::error::Result;

use crate::Condition;
use crate::join::{KeyFilter, pack};

/// The order of the tests is looked at again after so many batches.
const ROUND: usize = 8;
/// A filter that passes more than this costs more than it saves, and sits out so many rounds.
const FUTILE_SHARE: f64 = 0.75;
const RESTING_ROUNDS: usize = 32;

/// A batch whose columns are read as they are asked for.
pub(crate) trait Columns {
    fn column(&mut self, index: usize, rows: Option<&UInt32Array>) -> Result<ArrayRef>;
    fn coded(&mut self, index: usize, rows: Option<&UInt32Array>) -> Result<Option<(ArrayRef, UInt32Array)>>;
}

enum Kind {
    Condition(Condition),
    Keys([usize; 1], Arc<KeyFilter>),
}

struct Test {
    kind: Kind,
    seen: f64,
    passed: f64,
    resting: usize,
    /// A dictionary, and unless the test failed on one of its values, whether each passes, and then whether NULL does.
    verdicts: Option<(ArrayRef, Option<Vec<bool>>)>,
}

#[derive(Default)]
pub(crate) struct Sieve {
    /// Those that may come in any order, the most selective first.
    free: Vec<Test>,
    /// Those that call functions, in the order written: one may guard the next, and they cost more.
    ordered: Vec<Test>,
    batches: usize,
}

impl Test {
    fn new(kind: Kind) -> Self {
        Self { kind, seen: 0.0, passed: 0.0, resting: 0, verdicts: None }
    }

    fn share(&self) -> f64 {
        if self.seen > 0.0 { self.passed / self.seen } else { 0.0 }
    }

    fn columns(&self) -> &[usize] {
        match &self.kind {
            Kind::Condition(condition) => &condition.columns,
            Kind::Keys(column, _) => column,
        }
    }

    fn holds(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        match &self.kind {
            Kind::Condition(condition) => condition.holds(columns, rows),
            Kind::Keys(_, filter) => filter.passes(&columns[0]),
        }
    }

    fn by_codes(&mut self, dictionary: ArrayRef, codes: &UInt32Array) -> Option<BooleanBuffer> {
        if !self.verdicts.as_ref().is_some_and(|(known, _)| Arc::ptr_eq(known, &dictionary)) {
            let values = [dictionary.clone(), new_null_array(dictionary.data_type(), 1)];
            let verdicts = values.map(|values| self.holds(vec![values.clone()], values.len()).ok());
            let verdicts = verdicts.into_iter().collect::<Option<Vec<_>>>();
            self.verdicts = Some((dictionary, verdicts.map(|both| both.iter().flatten().collect())));
        }
        let verdicts = self.verdicts.as_ref()?.1.as_ref()?;
        let passed = pack(codes.values(), |code| verdicts[code as usize]);
        let Some(present) = codes.nulls().map(|nulls| nulls.inner()) else { return Some(passed) };
        Some(if verdicts.last() == Some(&true) { &passed | &!present } else { &passed & present })
    }

    fn narrow(
        &mut self,
        batch: &mut impl Columns,
        length: usize,
        rows: Option<UInt32Array>,
    ) -> Result<Option<UInt32Array>> {
        let count = rows.as_ref().map_or(length, UInt32Array::len);
        let coded = if let [only] = self.columns() { batch.coded(*only, rows.as_ref())? } else { None };
        let passed = match coded.and_then(|(dictionary, codes)| self.by_codes(dictionary, &codes)) {
            Some(passed) => passed,
            None => self.holds(
                self.columns().iter().map(|index| batch.column(*index, rows.as_ref())).collect::<Result<_>>()?,
                count,
            )?,
        };
        let left = passed.count_set_bits();
        (self.seen, self.passed) = (self.seen + count as f64, self.passed + left as f64);
        if left == count {
            return Ok(rows);
        }
        let mut kept = Vec::with_capacity(left);
        match &rows {
            None => kept.extend(passed.set_indices_u32()),
            Some(rows) => kept.extend(passed.set_indices().map(|index| rows.values()[index])),
        }
        Ok(Some(kept.into()))
    }
}

impl Sieve {
    pub fn new(free: &[Condition], ordered: &[Condition]) -> Self {
        let tests = |conditions: &[Condition]| conditions.iter().cloned().map(Kind::Condition).map(Test::new).collect();
        Self { free: tests(free), ordered: tests(ordered), batches: 0 }
    }

    pub fn add(&mut self, column: usize, filter: Arc<KeyFilter>) {
        self.free.push(Test::new(Kind::Keys([column], filter)));
    }

    /// The rows that pass; None for all.
    pub fn sift(&mut self, batch: &mut impl Columns, length: usize) -> Result<Option<UInt32Array>> {
        self.batches += 1;
        if self.batches % ROUND == 2 {
            for test in &mut self.free {
                test.resting = match test.resting {
                    0 if matches!(test.kind, Kind::Keys(..)) && self.batches > ROUND && test.share() > FUTILE_SHARE => {
                        RESTING_ROUNDS
                    }
                    resting => resting.saturating_sub(1),
                };
                (test.seen, test.passed) = (test.seen * 0.75, test.passed * 0.75);
            }
            self.free.sort_by(|a, b| a.share().total_cmp(&b.share()));
        }
        let mut rows = None;
        for test in self.free.iter_mut().filter(|test| test.resting == 0).chain(&mut self.ordered) {
            rows = test.narrow(batch, length, rows)?;
            if rows.as_ref().is_some_and(UInt32Array::is_empty) {
                break;
            }
        }
        Ok(rows)
    }
}
