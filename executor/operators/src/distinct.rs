//! DISTINCT inside aggregates.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int64Type, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use crate::batch;
use crate::batches::{Batches, pick};
use crate::groups::Groups;
use crate::outlet::{Outlet, produced};
use crate::pairs::{Pairs, RUN};
use crate::spill::{DEEPEST, Pile, read_all};
use crate::task::Task;

/// Adds a flag for each set of columns: whether the row is the first of its group with those values. An aggregate
/// that takes only flagged rows is that aggregate with DISTINCT, and any number of them share one pass.
///
/// A further flag says that the row is no copy. The other aggregates must take only such rows. Last comes the number of
/// the row's group within its partition, or NULL.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MarkFirst {
    pub keys: Vec<usize>,
    pub sets: Vec<Vec<usize>>,
    /// A column of aliases for the keys.
    pub aliases: Option<usize>,
}

struct Seen {
    columns: Vec<usize>,
    values: Groups,
    pairs: Pairs,
}

impl Seen {
    fn new(schema: &Schema, columns: &[usize]) -> Result<Self> {
        Ok(Self { columns: columns.to_vec(), values: Groups::new(schema, columns)?, pairs: Pairs::default() })
    }

    fn bytes(&self) -> usize {
        self.values.bytes() + self.pairs.bytes()
    }

    /// Flags the rows whose values are new to their group. Unless it `learns`, they stay new.
    fn mark(&mut self, input: &RecordBatch, groups: &[usize], learns: bool) -> Result<BooleanArray> {
        let integers = match self.columns.as_slice() {
            [only] => input.column(*only).as_primitive_opt::<Int64Type>(),
            _ => None,
        };
        let (values, nulls): (ScalarBuffer<i64>, _) = match integers {
            Some(integers) => (integers.values().clone(), integers.nulls()),
            None if learns => (self.values.number(input)?.iter().map(|&number| number as i64).collect(), None),
            None => (
                self.values.find(&pick(input, &self.columns), groups.len())?.into_iter().map(i64::from).collect(),
                None,
            ),
        };
        let flags = BooleanBuffer::collect_bool(groups.len(), |row| {
            if row % RUN == 0 && learns {
                self.pairs.prepare(groups[row..].iter().copied().zip(values[row..].iter().copied()).take(RUN));
            }
            // Aggregates skip NULLs, so none needs to be flagged.
            nulls.is_none_or(|nulls| nulls.is_valid(row))
                && if learns {
                    self.pairs.insert(groups[row], values[row])
                } else {
                    !self.pairs.contains(groups[row], values[row])
                }
        });
        Ok(BooleanArray::new(flags, None))
    }
}

struct Run {
    mark: MarkFirst,
    schema: SchemaRef,
    task: Task,
    out: Outlet,
}

impl MarkFirst {
    pub(crate) fn start(&self, input: SendableRecordBatchStream, schema: SchemaRef, task: Task) -> Result<Batches> {
        let mark = self.clone();
        Ok(produced(move |out| async move {
            let all = Vec::from_iter(0..mark.sets.len());
            Run { mark, schema, task, out }.run(input.boxed(), &all, 0).await
        }))
    }
}

impl Run {
    /// Once memory is short, the sets learn no more. A row that one of them does not know goes on without that flag,
    /// and a copy of it goes to disk, where its bucket is marked later.
    async fn run(&self, mut input: Batches, sets: &[usize], depth: u64) -> Result<()> {
        let (mut groups, allowance) = (Groups::new(&self.schema, &self.mark.keys)?, self.task.allowance());
        let mut seen =
            sets.iter().map(|set| Seen::new(&self.schema, &self.mark.sets[*set])).collect::<Result<Vec<_>>>()?;
        let mut piles: Vec<Pile> = Vec::new();
        while let Some(rows) = input.try_next().await? {
            let (learns, length) = (piles.is_empty(), rows.num_rows());
            let constant = |flag| {
                Arc::new(BooleanArray::new(
                    if flag { BooleanBuffer::new_set(length) } else { BooleanBuffer::new_unset(length) },
                    None,
                ))
            };
            if learns {
                groups.make_room(length).await;
            }
            let mut flags: Vec<ArrayRef> = vec![constant(false); self.mark.sets.len()];
            let found: Vec<usize>;
            let numbers = match learns {
                true => groups.number_aliased(
                    &pick(&rows, &self.mark.keys),
                    length,
                    self.mark.aliases.map(|it| rows.column(it)),
                )?,
                false => {
                    found =
                        groups.find(&pick(&rows, &self.mark.keys), length)?.into_iter().map(|it| it as usize).collect();
                    &found
                }
            };
            for (index, seen) in seen.iter_mut().enumerate() {
                let new = seen.mark(&rows, numbers, learns)?;
                match piles.get_mut(index) {
                    Some(pile) => pile.push(&filter_record_batch(&rows, &new)?).await?,
                    None => flags[sets[index]] = Arc::new(new),
                }
            }
            if learns || depth == 0 {
                let aliases: ArrayRef = Arc::new(match learns && depth == 0 {
                    true => UInt32Array::from_iter_values(numbers.iter().map(|number| *number as u32)),
                    false => UInt32Array::new_null(length),
                });
                let columns = rows.columns().iter().cloned().chain(flags).chain([constant(depth == 0) as _, aliases]);
                self.out.send(batch(&self.schema, columns.collect(), length)?).await?;
            }
            let bytes = groups.bytes() + seen.iter().map(Seen::bytes).sum::<usize>();
            if depth == DEEPEST {
                allowance.insist(bytes)?;
            } else if learns && !allowance.covers(bytes) {
                for set in sets {
                    let mut pile =
                        Pile::new(&self.task, &[&self.mark.keys[..], &self.mark.sets[*set]].concat(), 0, depth);
                    pile.spill().await?;
                    piles.push(pile);
                }
            }
        }
        drop((input, groups, seen, allowance));
        for (set, pile) in sets.iter().zip(piles) {
            for bucket in pile.into_buckets().await?.into_iter().filter(|bucket| !bucket.is_empty()) {
                Box::pin(self.run(read_all(bucket), &[*set], depth + 1)).await?;
            }
        }
        Ok(())
    }
}
