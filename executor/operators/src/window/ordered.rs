//! A window's rows in its order, in memory or on disk. A position counts rows in that order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use datafusion::common::resources_datafusion_err;
use datafusion::error::Result;
use futures::{StreamExt, TryStreamExt};

use super::Window;
use crate::batch;
use crate::batches::{Held, pick};
use crate::groups::{Groups, arrange};
use crate::outlet::pause;
use crate::sort::{Direction, Sort, SortKeys, converter};
use crate::spill::{SpillFile, Spilled, read_all};
use crate::task::Task;

enum Store {
    /// With the held row at each position.
    Held(Held, Vec<u32>),
    /// With the position of each piece's first row.
    Spilled(Vec<Spilled>, Vec<u32>),
}

pub(super) struct Ordered {
    store: Store,
    /// The position at which each partition starts, and last the number of rows.
    pub starts: Vec<u32>,
    /// Likewise for each run of a partition's rows with equal sort keys. None if no call tells those apart.
    peers: Option<Vec<u32>>,
}

/// Rows of one partition with equal sort keys.
pub(super) struct Peers {
    /// Those of `all` that were asked for.
    pub rows: Range<usize>,
    pub all: Range<usize>,
    /// How many such runs the partition has before this one.
    pub index: usize,
    pub partition: Range<usize>,
}

/// Which of the runs that begin at `starts` has the position.
pub(super) fn run_at(starts: &[u32], position: usize) -> usize {
    starts.partition_point(|start| *start as usize <= position) - 1
}

impl Ordered {
    pub async fn in_memory(window: &Window, schema: &Schema, batches: Vec<RecordBatch>) -> Result<Self> {
        let (mut groups, mut held, mut numbers) =
            (Groups::new(schema, &window.partition_by)?, Held::default(), Vec::new());
        for batch in batches {
            groups.make_room(batch.num_rows()).await;
            numbers.extend(groups.number(&batch)?.iter().map(|&number| number as u32));
            held.push(batch);
            pause().await;
        }
        let ((mut rows, starts), mut peers) = (arrange(&numbers, groups.count()), None);
        drop((groups, numbers));
        if !window.order_by.is_empty() {
            let keys = SortKeys::of(schema, held.batches(), &window.order_by).await?;
            keys.sort(&mut rows, &starts).await;
            let begins = |bounds: &[u32]| {
                let (first, rows, keys) = (bounds[0], &rows, &keys);
                (first..bounds[1])
                    .filter(move |at| *at == first || !keys.are_equal(rows[*at as usize - 1], rows[*at as usize]))
            };
            peers =
                window.needs_peers().then(|| starts.windows(2).flat_map(begins).chain([rows.len() as u32]).collect());
        }
        Ok(Self { store: Store::Held(held, rows), starts, peers })
    }

    /// Sorts by each partition's number, as a column after the others, and then by the window's order.
    pub async fn on_disk(window: &Window, schema: &Schema, pieces: Vec<Spilled>, task: &Task) -> Result<Self> {
        if pieces.iter().map(|piece| piece.rows).sum::<usize>() > i32::MAX as usize {
            return Err(resources_datafusion_err!("a window's partition has too many rows"));
        }
        let (mut groups, last) = (Groups::new(schema, &window.partition_by)?, schema.fields().len());
        let fields = schema.fields().iter().cloned().chain([Field::new("partition", DataType::UInt32, true).into()]);
        let schema: SchemaRef = Arc::new(Schema::new(Vec::from_iter(fields)));
        let wider = schema.clone();
        let numbered = read_all(pieces).map(move |rows| {
            let rows = rows?;
            let numbers = UInt32Array::from_iter_values(groups.number(&rows)?.iter().map(|&number| number as u32));
            batch(&wider, [rows.columns(), &[Arc::new(numbers) as _]].concat(), rows.num_rows())
        });
        let order = [&[(last, Direction::ASCENDING)], &window.order_by[..]].concat();
        let (converter, keys) = (converter(&schema, &order)?, Vec::from_iter(order.iter().map(|(index, _)| *index)));
        let mut sorted = Sort(order).start(numbered.boxed(), schema, task.clone());

        let (file, mut pieces, mut firsts) = (SpillFile::of(task)?, Vec::new(), Vec::new());
        let (mut starts, mut peers, mut position, mut latest) =
            (Vec::new(), window.needs_peers().then(Vec::new), 0, Vec::new());
        while let Some(rows) = sorted.try_next().await? {
            for (at, number) in (position..).zip(rows.column(last).as_primitive::<UInt32Type>().values()) {
                starts.extend((*number as usize == starts.len()).then_some(at));
            }
            if let Some(peers) = &mut peers {
                for (at, key) in (position..).zip(&converter.convert_columns(&pick(&rows, &keys))?) {
                    if key.data() != latest {
                        key.data().clone_into(&mut latest);
                        peers.push(at);
                    }
                }
            }
            pieces.push(file.put(&rows)?);
            firsts.push(position);
            position += rows.num_rows() as u32;
        }
        peers.iter_mut().chain([&mut starts]).for_each(|starts| starts.push(position));
        Ok(Self { store: Store::Spilled(pieces, firsts), starts, peers })
    }

    pub fn len(&self) -> usize {
        self.starts.last().map_or(0, |end| *end as usize)
    }

    /// The memory that it takes, if its rows are on disk.
    pub fn index_bytes(&self) -> usize {
        4 * (self.starts.len() + self.peers.as_ref().map_or(0, Vec::len))
    }

    /// The values at some positions, which are in order. There is at least one.
    pub fn take(&self, columns: &[usize], positions: impl IntoIterator<Item = usize>) -> Result<Vec<ArrayRef>> {
        let (pieces, firsts) = match &self.store {
            _ if columns.is_empty() => return Ok(Vec::new()),
            Store::Held(held, rows) => {
                return held.take(columns, &Vec::from_iter(positions.into_iter().map(|at| rows[at])));
            }
            Store::Spilled(pieces, firsts) => (pieces, firsts),
        };
        // The piece that was read last has these positions, and its rows are held from `offset` on.
        let (mut held, mut rows, mut present, mut offset) = (Held::default(), Vec::new(), 0..0, 0);
        for position in positions {
            if !present.contains(&position) {
                let piece = run_at(firsts, position);
                (present, offset) = (firsts[piece] as usize..firsts[piece] as usize + pieces[piece].rows, held.len());
                held.push(crate::batches::compact(&pieces[piece].read()?.project(columns)?, 0)?);
            }
            rows.push((offset + position - present.start) as u32);
        }
        held.take(&Vec::from_iter(0..columns.len()), &rows)
    }

    /// The runs that have a row in `chunk`.
    pub fn peers(&self, chunk: Range<usize>) -> impl Iterator<Item = Peers> {
        let (starts, peers) = (&self.starts, self.peers.as_ref().unwrap_or(&self.starts));
        let (mut partition, first) = (run_at(starts, chunk.start), run_at(peers, chunk.start));
        let mut index = first - run_at(peers, starts[partition] as usize);
        peers[first..].windows(2).take_while(move |ends| (ends[0] as usize) < chunk.end).map(move |ends| {
            if ends[0] == starts[partition + 1] {
                (partition, index) = (partition + 1, 0);
            }
            let all = ends[0] as usize..ends[1] as usize;
            index += 1;
            Peers {
                rows: all.start.max(chunk.start)..all.end.min(chunk.end),
                all,
                index: index - 1,
                partition: starts[partition] as usize..starts[partition + 1] as usize,
            }
        })
    }
}
