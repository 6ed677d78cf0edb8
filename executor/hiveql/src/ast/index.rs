//! Hive 2's statements on indexes.

use super::{Ident, ObjectName, TableTarget};

#[derive(Debug, Clone)]
pub enum IndexStatement {
    /// `handler` is what follows AS.
    Create {
        name: Ident,
        table: ObjectName,
        columns: Vec<Ident>,
        handler: String,
        comment: Option<String>,
    },
    /// REBUILD, or else SET IDXPROPERTIES.
    Alter {
        name: Ident,
        target: TableTarget,
        rebuild: bool,
    },
    Drop {
        name: Ident,
        table: ObjectName,
        if_exists: bool,
    },
    Show {
        table: ObjectName,
        formatted: bool,
    },
}
