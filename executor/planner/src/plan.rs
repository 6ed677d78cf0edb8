//! The logical plan.
//!
//! Every column of a statement is a [`Slot`] with a name of its own, such as `price#7`, and keeps it through every
//! node. So there are no projections and no renames: `Compute` adds slots, and a plan's `slots` say which it passes
//! on. Moving a condition or a join then never means rewriting an expression.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::JoinType;
use datafusion::logical_expr::{AggregateUDF, Expr};
use hashbrown::HashSet;
use skep_operators::sort::Direction;
use skep_operators::window::Function;
use skep_operators::{transform, write};

use crate::expressions::names_in;
use crate::scan::Scan;
pub use crate::slots::{Slot, Slots, schema};

pub type SortKey = (Slot, Direction);

#[derive(Debug, Clone)]
pub struct Plan {
    pub node: Node,
    pub inputs: Vec<Plan>,
    pub slots: Vec<Slot>,
    /// An estimate, once the optimizer has made it.
    pub rows: f64,
}

#[derive(Debug, Clone)]
pub enum Node {
    Scan(Box<Scan>),
    Values {
        columns: Vec<(Slot, ArrayRef)>,
        rows: usize,
    },
    /// Reads one of the statement's shared plans; each pair is a slot here and the slot there.
    Shared {
        id: usize,
        columns: Vec<(Slot, Slot)>,
    },
    Filter(Vec<Expr>),
    /// No item uses another.
    Compute(Vec<(Slot, Expr)>),
    /// A mark join has a `mark`: whether the left row has a match.
    Join {
        kind: JoinType,
        conditions: Vec<Expr>,
        mark: Option<Slot>,
    },
    Aggregate {
        keys: Vec<Slot>,
        calls: Vec<(Slot, AggregateCall)>,
    },
    /// Gives the calls' states, perhaps several times for one group, for an aggregate above to merge.
    Partial {
        keys: Vec<Slot>,
        calls: Vec<(Slot, AggregateCall)>,
        groups: f64,
    },
    /// Repeats rows for grouping sets; each key is a new slot and its source.
    Expand {
        keys: Vec<(Slot, Slot)>,
        id: Slot,
        sets: Vec<i64>,
    },
    Window(Window),
    Generate {
        list: Slot,
        element: Slot,
        outer: bool,
    },
    Sort {
        keys: Vec<SortKey>,
        fetch: Option<usize>,
        /// DISTRIBUTE BY. A cluster may then sort apart, as long as the rows that agree on these are together.
        spread: Vec<Slot>,
    },
    Limit {
        skip: usize,
        fetch: usize,
    },
    /// Each slot, and what stands for it in each input. With `or_else`, the second input counts only if the first is empty.
    Union {
        columns: Vec<(Slot, Vec<Slot>)>,
        or_else: bool,
    },
    /// Fails if two rows have the same keys.
    Unique {
        keys: Vec<Slot>,
        message: String,
    },
    /// Fails if the slot is false for a row.
    Require {
        condition: Slot,
        message: String,
    },
    Transform {
        script: Box<transform::Transform>,
        arguments: Vec<Slot>,
        results: Vec<Slot>,
        /// Whether it follows a DISTRIBUTE BY, which only a cluster acts on. Elsewhere, one process then gets all the rows.
        is_reducer: bool,
    },
    /// The root of a query.
    Return(Vec<Slot>),
    /// The root of an insert. The last `keys` of the columns choose the file; `order` holds within each file.
    Write {
        write: Box<write::Write>,
        columns: Vec<Slot>,
        keys: usize,
        order: Vec<SortKey>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AggregateCall {
    pub function: Arc<AggregateUDF>,
    /// Slots and constants only.
    pub arguments: Vec<Expr>,
    pub distinct: bool,
    /// If the argument is a state, the types of the arguments that it was made from.
    pub merges: Option<Vec<DataType>>,
}

#[derive(Debug, Clone)]
pub struct Window {
    pub partition_by: Vec<Slot>,
    pub order_by: Vec<SortKey>,
    pub calls: Vec<(Slot, Function, Vec<Slot>)>,
    /// A rank, and the most that the plan above wants of it.
    pub top: Option<(Slot, i32)>,
}

fn firsts<T>(pairs: &[(Slot, T)]) -> impl Iterator<Item = Slot> {
    pairs.iter().map(|(slot, _)| slot.clone())
}

impl Node {
    /// The slots that begin here.
    pub fn made(&self) -> Vec<Slot> {
        match self {
            Self::Scan(scan) => firsts(&scan.columns).collect(),
            Self::Values { columns, .. } => firsts(columns).collect(),
            Self::Shared { columns, .. } => firsts(columns).collect(),
            Self::Compute(items) => firsts(items).collect(),
            Self::Join { mark, .. } => mark.iter().cloned().collect(),
            Self::Aggregate { calls, .. } | Self::Partial { calls, .. } => firsts(calls).collect(),
            Self::Expand { keys, id, .. } => firsts(keys).chain([id.clone()]).collect(),
            Self::Window(window) => window.calls.iter().map(|(slot, ..)| slot.clone()).collect(),
            Self::Generate { element, .. } => vec![element.clone()],
            Self::Union { columns, .. } => firsts(columns).collect(),
            Self::Transform { results, .. } => results.clone(),
            _ => Vec::new(),
        }
    }

    /// The names of the slots that it reads.
    pub fn used<'a>(&'a self) -> Vec<&'a str> {
        let slots = |slots: &'a [Slot]| slots.iter().map(Slot::name);
        let keys = |keys: &'a [SortKey]| keys.iter().map(|(slot, _)| slot.name());
        match self {
            Self::Scan(_) | Self::Values { .. } | Self::Shared { .. } | Self::Limit { .. } => Vec::new(),
            Self::Filter(conditions) | Self::Join { conditions, .. } => conditions.iter().flat_map(names_in).collect(),
            Self::Compute(items) => items.iter().flat_map(|(_, expr)| names_in(expr)).collect(),
            Self::Aggregate { keys, calls } | Self::Partial { keys, calls, .. } => {
                slots(keys).chain(calls.iter().flat_map(|(_, call)| &call.arguments).flat_map(names_in)).collect()
            }
            Self::Expand { keys, .. } => keys.iter().map(|(_, source)| source.name()).collect(),
            Self::Window(window) => {
                let arguments = window.calls.iter().flat_map(|(_, _, arguments)| slots(arguments));
                slots(&window.partition_by).chain(keys(&window.order_by)).chain(arguments).collect()
            }
            Self::Generate { list: slot, .. } | Self::Require { condition: slot, .. } => vec![slot.name()],
            Self::Sort { keys: order, spread, .. } => keys(order).chain(slots(spread)).collect(),
            Self::Union { columns, .. } => columns.iter().flat_map(|(_, sources)| slots(sources)).collect(),
            Self::Unique { keys: used, .. } | Self::Transform { arguments: used, .. } | Self::Return(used) => {
                slots(used).collect()
            }
            Self::Write { columns, order, .. } => slots(columns).chain(keys(order)).collect(),
        }
    }
}

impl Plan {
    /// A plan that passes on all that it can.
    pub fn new(node: Node, inputs: Vec<Plan>) -> Self {
        let mut slots = match &node {
            Node::Aggregate { keys, .. } | Node::Partial { keys, .. } => keys.clone(),
            Node::Union { .. } | Node::Transform { .. } | Node::Return(_) | Node::Write { .. } => Vec::new(),
            Node::Join { kind: JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark, .. } => {
                inputs[0].slots.clone()
            }
            _ => inputs.iter().flat_map(|input| input.slots.iter().cloned()).collect(),
        };
        slots.extend(node.made());
        Self { node, inputs, slots, rows: 1.0 }
    }

    /// One row with no columns, which is what a SELECT with no FROM reads.
    pub fn one_row() -> Self {
        Self::new(Node::Values { columns: Vec::new(), rows: 1 }, Vec::new())
    }

    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::one_row())
    }

    pub fn then(self, node: Node) -> Self {
        match &node {
            Node::Filter(conditions) if conditions.is_empty() => self,
            Node::Compute(items) if items.is_empty() => self,
            _ => Self::new(node, vec![self]),
        }
    }

    pub fn push(&mut self, node: Node) {
        *self = self.take().then(node);
    }

    pub fn join(self, kind: JoinType, right: Plan, conditions: Vec<Expr>) -> Self {
        Self::new(Node::Join { kind, conditions, mark: None }, vec![self, right])
    }

    pub fn distinct(self, keys: &[Slot]) -> Self {
        self.then(Node::Aggregate { keys: unique(keys), calls: Vec::new() })
    }

    pub fn names(&self) -> HashSet<&str> {
        self.slots.iter().map(Slot::name).collect()
    }

    /// The literal that the last steps of this plan put in `slot`, if they do.
    pub fn constant(&self, slot: &Slot) -> Option<&Expr> {
        match &self.node {
            Node::Compute(items) => match items.iter().find(|(own, _)| own == slot) {
                Some((_, expr)) => expr.as_literal().and(Some(expr)),
                None => self.inputs[0].constant(slot),
            },
            Node::Limit { .. } | Node::Sort { .. } | Node::Filter(_) => self.inputs[0].constant(slot),
            _ => None,
        }
    }

    /// Calls `visit` on each plan, inputs first.
    pub fn each<E>(&mut self, visit: &mut impl FnMut(&mut Plan) -> Result<(), E>) -> Result<(), E> {
        self.inputs.iter_mut().try_for_each(|input| input.each(visit))?;
        visit(self)
    }

    pub fn any(&self, test: &impl Fn(&Plan) -> bool) -> bool {
        test(self) || self.inputs.iter().any(|input| input.any(test))
    }
}

/// Each slot once, in order.
pub fn unique(slots: &[Slot]) -> Vec<Slot> {
    let mut seen = HashSet::new();
    slots.iter().filter(|slot| seen.insert(slot.name())).cloned().collect()
}
