//! Matching one batch of probe rows against a table, and giving what the kind of join wants of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;

use super::keys::pack;
use super::table::Table;
use super::{Alone, Join};
use crate::batch;
use crate::batches::BATCH_ROWS;
use crate::groups::ABSENT;
use crate::outlet::{Outlet, pause};

/// Which build rows have had a match in any task, and how many tasks have yet to say.
pub(super) struct Matches {
    flags: Vec<AtomicBool>,
    waiting: AtomicUsize,
}

impl Matches {
    pub fn new(join: &Join, rows: usize, tasks: usize) -> Self {
        let rows = if join.kind.build == Alone::None { 0 } else { rows };
        Self { flags: (0..rows).map(|_| AtomicBool::new(false)).collect(), waiting: AtomicUsize::new(tasks) }
    }

    /// Writing a flag that is set already would take its line from the other cores.
    #[inline]
    fn set(&self, row: u32) -> bool {
        let flag = &self.flags[row as usize];
        let is_new = !flag.load(Ordering::Relaxed);
        if is_new {
            flag.store(true, Ordering::Relaxed);
        }
        is_new
    }
}

pub(super) struct Prober<'a> {
    pub join: &'a Join,
    pub table: &'a Table,
    pub matches: &'a Matches,
    pub schema: &'a SchemaRef,
    pub out: &'a Outlet,
}

/// Rows of the two sides that go together. A missing side is NULL.
#[derive(Default)]
struct Pairs<'a> {
    build: Option<UInt32Array>,
    probe: Option<(&'a RecordBatch, UInt32Array)>,
    /// Whether they are all the probe rows, once each.
    is_whole: bool,
    marks: Option<BooleanArray>,
}

impl Prober<'_> {
    fn columns(&self, wanted: &[usize], schema: &SchemaRef, pairs: &Pairs, rows: usize) -> Result<Vec<ArrayRef>> {
        let column = |(position, &index): (usize, &usize)| {
            let null = || new_null_array(schema.field(position).data_type(), rows);
            Ok(match (index.checked_sub(self.table.columns.len()), &pairs.build, &pairs.probe) {
                _ if index == Join::MARK => pairs.marks.clone().map_or_else(null, |marks| Arc::new(marks)),
                (None, Some(build), _) if build.null_count() < rows => take(&self.table.columns[index], build, None)?,
                (Some(index), _, Some((batch, _))) if pairs.is_whole => batch.column(index).clone(),
                (Some(index), _, Some((batch, probe))) => take(batch.column(index), probe, None)?,
                _ => null(),
            })
        };
        wanted.iter().enumerate().map(column).collect()
    }

    async fn send(&self, pairs: Pairs<'_>, rows: usize) -> Result<()> {
        self.out.send(batch(self.schema, self.columns(&self.join.output, self.schema, &pairs, rows)?, rows)?).await
    }

    /// `matched` says which probe rows have had a match in earlier parts of the build side, and is brought up to date.
    /// With the last part, the rows that the join gives by themselves follow from it.
    pub async fn probe(&self, input: &RecordBatch, matched: &mut [bool], is_last: bool) -> Result<()> {
        let (kind, rows) = (self.join.kind, input.num_rows());
        let keys = Vec::from_iter(self.join.keys.iter().map(|(_, probe)| input.column(*probe).clone()));
        let numbers = self.table.find(&keys, rows)?;
        if kind.pairs || self.join.condition.is_some() {
            self.pair(input, &numbers, matched, is_last).await?;
        } else if kind.build == Alone::None {
            matched.iter_mut().zip(&numbers).for_each(|(matched, number)| *matched |= *number != ABSENT);
        } else {
            // A key's rows are flagged together, in order, so whoever flags its first flags them all.
            for places in numbers.iter().map(|number| self.table.places(*number)) {
                let mut rows = places.map(|place| self.table.row(place));
                if rows.next().is_some_and(|first| self.matches.set(first)) {
                    rows.for_each(|row| _ = self.matches.set(row));
                }
            }
        }
        if kind.pairs || kind.probe == Alone::None || !is_last {
            pause().await;
            return Ok(());
        }
        let (chosen, marks) = kind.probe.choose(0, matched.iter().copied());
        let count = chosen.len();
        self.send(Pairs { probe: Some((input, chosen)), is_whole: count == rows, marks, ..Pairs::default() }, count)
            .await
    }

    async fn pair(&self, input: &RecordBatch, numbers: &[u32], matched: &mut [bool], is_last: bool) -> Result<()> {
        let kind = self.join.kind;
        // The probe row that is next, and how many of its matches have been tried.
        let (mut row, mut tried) = (0, 0);
        while row < numbers.len() {
            let (first, mut build, mut probe) =
                (row, Vec::with_capacity(numbers.len()), Vec::with_capacity(numbers.len()));
            if self.table.is_unique() {
                probe.extend(pack(numbers, |number| number != ABSENT).set_indices_u32());
                build.extend(probe.iter().map(|row| numbers[*row as usize]));
                row = numbers.len();
            }
            while row < numbers.len() && build.len() < BATCH_ROWS {
                // One match settles a row that is wanted only for having one.
                let is_settled = !kind.pairs && kind.build == Alone::None && matched[row];
                let places = self.table.places(if is_settled { ABSENT } else { numbers[row] });
                let start = places.end.min(places.start + tried);
                let end = places.end.min(start + (BATCH_ROWS - build.len()) as u32);
                (start..end).for_each(|place| (build.push(place), probe.push(row as u32)).0);
                (row, tried) = if end == places.end { (row + 1, 0) } else { (row, end - places.start) };
            }
            build.iter_mut().for_each(|place| *place = self.table.row(*place));
            if let Some(condition) = self.join.condition.as_ref().filter(|_| !build.is_empty()) {
                let (count, pairs) = (build.len(), self.pairs(input, build.clone(), probe.clone(), false));
                let holds =
                    condition.holds(self.columns(&condition.columns, &condition.test.0, &pairs, count)?, count)?;
                (build, probe) = holds.set_indices().map(|pair| (build[pair], probe[pair])).unzip();
            }
            if kind.build != Alone::None {
                build.iter().for_each(|row| _ = self.matches.set(*row));
            }
            if kind.probe != Alone::None {
                probe.iter().for_each(|row| matched[*row as usize] = true);
            }
            let lacks = kind.pairs && kind.probe == Alone::Unmatched && is_last && matched[first..row].contains(&false);
            if lacks {
                (build, probe) = with_unmatched(&build, &probe, first, &matched[first..row]);
            }
            let count = build.len();
            if kind.pairs { self.send(self.pairs(input, build, probe, lacks), count).await? } else { pause().await }
        }
        Ok(())
    }

    fn pairs<'b>(&self, input: &'b RecordBatch, build: Vec<u32>, probe: Vec<u32>, lacks: bool) -> Pairs<'b> {
        let is_whole = probe.len() == input.num_rows()
            && (self.table.is_unique() || probe.iter().copied().eq(0..probe.len() as u32));
        let nulls = lacks.then(|| NullBuffer::new(pack(&build, |row| row != ABSENT)));
        let build =
            if lacks { build.into_iter().map(|row| if row == ABSENT { 0 } else { row }).collect() } else { build };
        Pairs {
            build: Some(UInt32Array::new(build.into(), nulls)),
            probe: Some((input, probe.into())),
            is_whole,
            marks: None,
        }
    }

    /// The last task to finish gives the build rows that the join wants by themselves.
    pub async fn finish(&self) -> Result<()> {
        if self.matches.waiting.fetch_sub(1, Ordering::AcqRel) > 1 {
            return Ok(());
        }
        for (first, flags) in (0..).step_by(BATCH_ROWS).zip(self.matches.flags.chunks(BATCH_ROWS)) {
            let (chosen, marks) =
                self.join.kind.build.choose(first, flags.iter().map(|flag| flag.load(Ordering::Relaxed)));
            let count = chosen.len();
            self.send(Pairs { build: Some(chosen), marks, ..Pairs::default() }, count).await?;
        }
        Ok(())
    }
}

/// Puts each probe row that has no match in its place among the pairs, as Hive's map join does.
fn with_unmatched(build: &[u32], probe: &[u32], first: usize, matched: &[bool]) -> (Vec<u32>, Vec<u32>) {
    let mut pairs = build.iter().copied().zip(probe.iter().copied()).peekable();
    let mut all = (Vec::with_capacity(build.len() + matched.len()), Vec::with_capacity(build.len() + matched.len()));
    for (row, _) in (first as u32..).zip(matched).filter(|(_, matched)| !**matched) {
        while let Some(pair) = pairs.next_if(|(_, probe)| *probe < row) {
            all.extend([pair]);
        }
        all.extend([(ABSENT, row)]);
    }
    all.extend(pairs);
    all
}

impl Alone {
    /// Of rows that are numbered from `first`, those to give, and their marks.
    fn choose(self, first: u32, matched: impl Iterator<Item = bool> + Clone) -> (UInt32Array, Option<BooleanArray>) {
        let is_wanted = |matched: bool| self == Self::Marked || matched == (self == Self::Matched);
        let chosen = (first..).zip(matched.clone()).filter(|(_, matched)| is_wanted(*matched)).map(|(row, _)| row);
        (Vec::from_iter(chosen).into(), (self == Self::Marked).then(|| Vec::from_iter(matched).into()))
    }
}
