//! Aggregates that fold each group's rows into a Rust value, which travels between partitions as bytes.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_schemas::{HiveType, Result};

use super::{Aggregate, Emit, Groups, Usage};
use crate::arrow_type;
use crate::call::Call;
use crate::kernel::{Batch, Computed, Reader, Row, Texts};

pub trait Fold: Send + Sync + 'static {
    type State: Default + Serialize + DeserializeOwned + Send;

    /// Whether a state owns memory, which [`heap`](Self::heap) then counts.
    const GROWS: bool = false;

    fn update(&self, rows: Rows<Self::State>) -> Computed<()>;

    fn merge(&self, state: &mut Self::State, other: Self::State);

    fn finish(&self, states: &[Self::State], ty: &DataType) -> Computed;

    fn heap(_state: &Self::State) -> usize {
        0
    }
}

/// A batch of arguments, and the state that each of its rows belongs to.
pub struct Rows<'a, S> {
    pub batch: Batch<'a>,
    groups: &'a [usize],
    states: &'a mut [S],
}

impl<'a, S> Rows<'a, S> {
    /// Calls `add` for each row in which the arguments that it takes are not NULL.
    #[inline]
    pub fn each<A: Row<'a>>(self, mut add: impl FnMut(&mut S, A)) -> Computed<()> {
        let readers = A::open(&self.batch, 0)?;
        self.each_row(|state, row| A::read(&readers, row).into_iter().for_each(|args| add(state, args)))
    }

    #[inline]
    pub fn each_row(self, mut add: impl FnMut(&mut S, usize)) -> Computed<()> {
        self.groups.iter().enumerate().for_each(|(row, group)| add(&mut self.states[*group], row));
        Ok(())
    }
}

struct Folding<F: Fold> {
    fold: Arc<F>,
    states: Vec<F::State>,
    output: DataType,
}

impl<F: Fold> Folding<F> {
    fn reach(&mut self, count: usize) {
        self.states.resize_with(count.max(self.states.len()), Default::default);
    }
}

fn malformed(cause: impl std::fmt::Display) -> ArrowError {
    ArrowError::ParseError(format!("the state of an aggregate: {cause}"))
}

impl<F: Fold> Groups for Folding<F> {
    fn update(&mut self, args: &[ArrayRef], groups: &[usize], count: usize) -> Computed<()> {
        self.reach(count);
        self.fold.update(Rows { batch: Batch::new(args, groups.len(), &self.output), groups, states: &mut self.states })
    }

    fn merge(&mut self, states: &ArrayRef, groups: &[usize], count: usize) -> Computed<()> {
        self.reach(count);
        let states = Reader::<&[u8]>::new(states, groups.len())?;
        for (row, group) in groups.iter().enumerate() {
            if let Some(bytes) = states.get(row) {
                self.fold.merge(&mut self.states[*group], postcard::from_bytes(bytes).map_err(malformed)?);
            }
        }
        Ok(())
    }

    fn emit(&mut self, count: usize, emit: Emit) -> Computed {
        self.reach(count);
        let values = if emit == Emit::State {
            let mut bytes = Texts::binary(count);
            self.states[..count].iter().for_each(|state| bytes.write(|out| postcard::to_extend(state, out).ok()));
            bytes.finish()
        } else {
            self.fold.finish(&self.states[..count], &self.output)
        };
        if emit != Emit::Peek {
            self.states = self.states.split_off(count);
        }
        values
    }

    fn state_type(&self) -> DataType {
        DataType::BinaryView
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<F::State>()
            + if F::GROWS { self.states.iter().map(F::heap).sum() } else { 0 }
    }
}

impl Call<'_> {
    pub(super) fn fold<F: Fold>(self, usage: Usage, ty: HiveType, fold: F) -> Result<Aggregate> {
        let (fold, output) = (Arc::new(fold), arrow_type(&ty));
        let fresh = move || Folding { fold: fold.clone(), states: Vec::new(), output: output.clone() };
        self.groups(usage, ty, Arc::new(move || Ok(Box::new(fresh()))))
    }
}
