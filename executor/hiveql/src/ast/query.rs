//! Queries, and the inserts that are built from them.

use skep_schemas::{Column, Span};

use super::{Call, Expr, FileFormat, Ident, ObjectName, RowFormat, TableTarget, Window};

#[derive(Debug, Clone)]
pub struct Query {
    pub with: Vec<Cte>,
    pub body: QueryBody,
    /// After a set operation, it applies to the whole.
    pub arrangement: Arrangement,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub struct Cte {
    pub name: Ident,
    pub query: Query,
}

#[derive(Debug, Clone)]
pub enum QueryBody {
    /// Also `FROM t SELECT ...`.
    Select(Box<Select>),
    /// `first op second op third ...`, applied from left to right: Hive gives all set operators one precedence.
    /// With no second operand, it is a query in parentheses that has an arrangement of its own.
    Set(Box<Query>, Vec<(SetOperator, Query)>),
    /// `VALUES (...), (...)` of an insert, or `TABLE (VALUES ...)`. In an insert, the word DEFAULT is a `Column`.
    Values(Vec<Vec<Expr>>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SetOperator {
    pub kind: SetKind,
    pub all: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetKind {
    Union,
    Intersect,
    /// Also MINUS.
    Except,
}

/// The clauses that order, spread and cut a result.
#[derive(Debug, Clone, Default)]
pub struct Arrangement {
    pub order_by: Vec<OrderItem>,
    pub cluster_by: Vec<Expr>,
    pub distribute_by: Vec<Expr>,
    pub sort_by: Vec<OrderItem>,
    pub limit: Option<Limit>,
}

impl Arrangement {
    pub fn is_empty(&self) -> bool {
        self.order_by.is_empty()
            && self.cluster_by.is_empty()
            && self.distribute_by.is_empty()
            && self.sort_by.is_empty()
            && self.limit.is_none()
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Limit {
    pub offset: u64,
    pub count: u64,
}

#[derive(Debug, Clone)]
pub struct OrderItem {
    pub expr: Expr,
    pub ascending: bool,
    /// As written, or Hive's default: first when ascending, last when descending.
    pub nulls_first: bool,
}

/// Hints are dropped: none changes a result.
#[derive(Debug, Clone)]
pub struct Select {
    pub distinct: bool,
    /// With `transform`, the script's inputs.
    pub items: Vec<SelectItem>,
    pub transform: Option<Transform>,
    pub from: Option<Relation>,
    pub filter: Option<Expr>,
    pub group_by: Option<GroupBy>,
    pub having: Option<Expr>,
    pub windows: Vec<(Ident, Window)>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub struct SelectItem {
    pub expr: Expr,
    /// None, one, or for a table function several: `AS (k, v)`.
    pub aliases: Vec<Ident>,
}

/// `SELECT TRANSFORM (...)`, `MAP ...` or `REDUCE ...`.
#[derive(Debug, Clone)]
pub struct Transform {
    pub script: String,
    pub input_format: Option<RowFormat>,
    pub output_format: Option<RowFormat>,
    /// Untyped ones are strings. None at all means `key` and `value`.
    pub columns: Vec<Column>,
    pub record_writer: Option<String>,
    pub record_reader: Option<String>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub struct GroupBy {
    pub keys: Vec<Expr>,
    pub grouping: Grouping,
}

#[derive(Debug, Clone)]
pub enum Grouping {
    Plain,
    Rollup,
    Cube,
    Sets(Vec<Vec<Expr>>),
}

#[derive(Debug, Clone)]
pub struct Relation {
    pub kind: RelationKind,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum RelationKind {
    Table {
        name: ObjectName,
        alias: Option<Ident>,
        sample: Option<Sample>,
        properties: Vec<(String, String)>,
        as_of: Option<Box<super::AsOf>>,
    },
    /// `columns` is given only by `TABLE (VALUES ...) AS alias (columns)`.
    Subquery {
        query: Box<Query>,
        alias: Ident,
        columns: Vec<Ident>,
    },
    /// Applied from left to right.
    Join(Box<Relation>, Vec<Join>),
    LateralView(Box<Relation>, Box<LateralView>),
    /// `UNIQUEJOIN PRESERVE a (a.k), b (b.k)`.
    UniqueJoin(Vec<UniqueJoinSource>),
    /// A partitioned table function, such as `noop(ON t PARTITION BY k)`.
    Function(Box<PartitionedFunction>),
}

#[derive(Debug, Clone)]
pub struct Join {
    pub kind: JoinKind,
    pub right: Relation,
    pub condition: Option<JoinCondition>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    /// Also a comma and CROSS JOIN, which in Hive may have a condition.
    Inner,
    Left,
    Right,
    Full,
    LeftSemi,
}

#[derive(Debug, Clone)]
pub enum JoinCondition {
    On(Expr),
    Using(Vec<Ident>),
}

#[derive(Debug, Clone)]
pub struct LateralView {
    pub outer: bool,
    pub call: Call,
    pub alias: Ident,
    /// If empty, the function's own names.
    pub columns: Vec<Ident>,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub struct UniqueJoinSource {
    pub preserve: bool,
    pub relation: Relation,
    pub keys: Vec<Expr>,
}

#[derive(Debug, Clone)]
pub struct PartitionedFunction {
    pub name: Ident,
    pub input: Relation,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<OrderItem>,
    pub arguments: Vec<(Ident, Expr)>,
    pub alias: Option<Ident>,
}

#[derive(Debug, Clone)]
pub enum Sample {
    /// `BUCKET bucket OUT OF of [ON on]`.
    Bucket {
        bucket: u32,
        of: u32,
        on: Vec<Expr>,
    },
    Percent(f64),
    Rows(u64),
    Bytes(u64),
}

/// `INSERT ... SELECT`, `INSERT ... VALUES`, or `FROM source INSERT ... INSERT ...`.
#[derive(Debug, Clone)]
pub struct Insert {
    pub with: Vec<Cte>,
    /// The leading FROM. With one, each branch is a `Select` that has no `from` of its own.
    pub source: Option<Relation>,
    pub branches: Vec<InsertBranch>,
}

#[derive(Debug, Clone)]
pub struct InsertBranch {
    pub destination: Destination,
    /// Lateral views that this branch alone puts on the leading FROM.
    pub lateral_views: Vec<LateralView>,
    pub query: Query,
    pub span: Span,
}

#[derive(Debug, Clone)]
pub enum Destination {
    Table { target: TableTarget, overwrite: bool, if_not_exists: bool, columns: Vec<Ident> },
    Directory { local: bool, path: String, row_format: Option<RowFormat>, file_format: Option<FileFormat> },
}
