//! Statements, and the commands that a session answers itself.

use skep_schemas::{Column, Properties};

use super::{
    AlterDatabase, AlterTable, CreateDatabase, CreateTable, CreateView, Expr, Ident, Insert, ObjectName, PartitionSpec,
    Query, Relation, TableTarget,
};

/// One piece of a script. Hive tells commands from statements by the first word, and never parses them as HiveQL.
#[derive(Debug, Clone)]
pub enum Command {
    /// `set`, or `set -v`.
    ListSettings,
    /// `set key`.
    ShowSetting(String),
    Set {
        key: String,
        value: String,
    },
    /// The keys to reset; none means all.
    Reset(Vec<String>),
    Source(String),
    /// `! command`.
    Shell(String),
    Quit,
    Statement(Box<Statement>),
}

#[derive(Debug, Clone)]
pub enum Statement {
    Query(Box<Query>),
    Insert(Insert),
    Update {
        table: ObjectName,
        assignments: Vec<(Ident, Expr)>,
        filter: Option<Expr>,
    },
    Delete {
        table: ObjectName,
        filter: Option<Expr>,
    },
    Merge(Box<Merge>),
    /// `options` are the words after EXPLAIN, in lower case: `extended`, `dependency`, `analyze`...
    Explain {
        options: Vec<String>,
        statement: Box<Statement>,
    },

    Use(Ident),
    CreateDatabase(CreateDatabase),
    AlterDatabase(Ident, AlterDatabase),
    DropDatabase {
        name: Ident,
        if_exists: bool,
        cascade: bool,
    },

    CreateTable(Box<CreateTable>),
    /// Also CREATE MATERIALIZED VIEW and `ALTER VIEW v AS ...`.
    CreateView(Box<CreateView>),
    /// ALTER TABLE, VIEW or MATERIALIZED VIEW.
    Alter {
        kind: ObjectKind,
        target: TableTarget,
        action: Box<AlterTable>,
    },
    Drop {
        kind: ObjectKind,
        name: ObjectName,
        if_exists: bool,
        purge: bool,
    },
    Truncate {
        target: TableTarget,
        columns: Vec<Ident>,
    },
    /// MSCK. With no `repair`, it only reports.
    Msck {
        repair: bool,
        target: Option<TableTarget>,
        add: bool,
        drop: bool,
    },
    Index(Box<super::IndexStatement>),
    /// `columns` is `Some` for FOR COLUMNS, and then empty for all of them.
    Analyze {
        target: TableTarget,
        columns: Option<Vec<Ident>>,
        no_scan: bool,
    },

    Load {
        local: bool,
        path: String,
        overwrite: bool,
        target: TableTarget,
        input_format: Option<(String, String)>,
    },
    Export {
        target: TableTarget,
        path: String,
    },
    Import {
        external: bool,
        target: Option<TableTarget>,
        path: String,
        location: Option<String>,
    },

    CreateFunction {
        name: ObjectName,
        temporary: bool,
        class: String,
        resources: Vec<(ResourceKind, String)>,
    },
    DropFunction {
        name: ObjectName,
        temporary: bool,
        if_exists: bool,
    },
    ReloadFunctions,
    CreateMacro {
        name: Ident,
        parameters: Vec<Column>,
        body: Expr,
    },
    DropMacro {
        name: Ident,
        if_exists: bool,
    },

    Show(Show),
    Describe(Describe),

    /// `dfs -ls /x`: the words after `dfs`.
    Dfs(Vec<String>),
    /// `ADD JAR a b`, `LIST FILES`, `DELETE ARCHIVE a`.
    Resource {
        action: ResourceAction,
        kind: ResourceKind,
        paths: Vec<String>,
    },
    Transaction(Transaction),
    History(Box<super::History>),
    Access(Box<super::Access>),
    KillQuery(Vec<String>),
    /// LOCK or UNLOCK of a table, or with no `target`, of a database.
    Lock {
        acquire: bool,
        target: Option<TableTarget>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObjectKind {
    Table,
    View,
    MaterializedView,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ResourceKind {
    Jar,
    File,
    Archive,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResourceAction {
    Add,
    List,
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transaction {
    Start,
    StartReadOnly,
    Commit,
    Rollback,
    Autocommit(bool),
}

#[derive(Debug, Clone)]
pub struct Merge {
    pub table: ObjectName,
    pub alias: Option<Ident>,
    pub source: Relation,
    pub on: Expr,
    /// Each WHEN, with its AND.
    pub clauses: Vec<(Option<Expr>, MergeAction)>,
}

#[derive(Debug, Clone)]
pub enum MergeAction {
    Update(Vec<(Ident, Expr)>),
    Delete,
    /// The columns, if they are named as in Hive 4, and the values.
    Insert(Vec<Ident>, Vec<Expr>),
}

/// Patterns are Hive's: `*` for any text, `|` between choices.
#[derive(Debug, Clone)]
pub enum Show {
    Databases {
        pattern: Option<String>,
    },
    /// `kind` is `Table` for SHOW TABLES, which lists views too.
    Tables {
        kind: ObjectKind,
        database: Option<Ident>,
        pattern: Option<String>,
    },
    TableExtended {
        database: Option<Ident>,
        pattern: String,
        partition: Option<PartitionSpec>,
    },
    Columns {
        table: ObjectName,
        pattern: Option<String>,
    },
    Partitions(TableTarget),
    Properties {
        table: ObjectName,
        key: Option<String>,
    },
    CreateTable(ObjectName),
    CreateDatabase(Ident),
    /// Without LIKE, the pattern is a regular expression.
    Functions {
        pattern: Option<String>,
        like: bool,
    },
    Conf(String),
    Locks,
    Compactions,
    Queues,
    Queries,
    Transactions,
}

#[derive(Debug, Clone)]
pub enum Describe {
    Database {
        name: Ident,
        extended: bool,
    },
    Function {
        name: String,
        extended: bool,
    },
    /// `column` is a path such as `address.city` or `tags.$elem$`; empty for the whole table.
    Table {
        target: TableTarget,
        column: Vec<Ident>,
        detail: Detail,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Plain,
    Extended,
    Formatted,
}

/// `ROW FORMAT ...`. DELIMITED is given as the SerDe properties that Hive stores for it (`field.delim`,
/// `serialization.format`, `escape.delim`, `collection.delim`, `mapkey.delim`, `line.delim`,
/// `serialization.null.format`), and names no class.
#[derive(Debug, Clone, Default)]
pub struct RowFormat {
    pub serde: Option<String>,
    pub properties: Properties,
}

#[derive(Debug, Clone)]
pub enum FileFormat {
    /// `STORED AS parquet`.
    Named(Ident),
    /// `STORED AS INPUTFORMAT ... OUTPUTFORMAT ...`; only SET FILEFORMAT gives a `serde`.
    Classes { input: String, output: String, serde: Option<String> },
    /// `STORED BY 'class'`.
    Handler { class: String, properties: Properties },
}
