//! Skep's own statements, about the past.

use super::{Expr, Ident, ObjectName, TableTarget};

#[derive(Debug, Clone)]
pub enum AsOf {
    Version(Expr),
    Time(Expr),
}

#[derive(Debug, Clone)]
pub enum History {
    /// SHOW HISTORY, of a table, of a database, or with neither, of everything.
    Show {
        table: Option<TableTarget>,
        database: Option<Ident>,
        limit: Option<usize>,
    },
    /// With no `to`, up to the present.
    Changes {
        from: u64,
        to: Option<u64>,
        table: Option<ObjectName>,
    },
    UndropTable(ObjectName),
    UndropDatabase(Ident),
    Restore {
        target: TableTarget,
        to: AsOf,
    },
    Revert(u64),
    Vacuum {
        table: Option<ObjectName>,
        dry_run: bool,
    },
    Purge(TableTarget),
}
