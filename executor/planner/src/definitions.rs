//! What a session has defined for itself.

use std::collections::BTreeMap;
use std::path::PathBuf;

use skep_hiveql::ast::{Expr, ResourceKind};
use skep_schemas::Column;

#[derive(Default)]
pub struct Definitions {
    pub macros: BTreeMap<String, Macro>,
    /// The class of each temporary function.
    pub functions: BTreeMap<String, String>,
    /// What ADD JAR, FILE and ARCHIVE have named, as it was written and where it is.
    pub resources: BTreeMap<ResourceKind, Vec<(String, PathBuf)>>,
}

pub struct Macro {
    pub parameters: Vec<Column>,
    pub body: Expr,
}

impl Definitions {
    pub(crate) const NONE: &Self =
        &Self { macros: BTreeMap::new(), functions: BTreeMap::new(), resources: BTreeMap::new() };

    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.resources.get(&ResourceKind::File).into_iter().flatten().map(|(_, path)| path)
    }

    /// The built-in or macro that the class of a CREATE FUNCTION stands for: the one of that very name, or the
    /// built-in that Hive implements with that class.
    pub fn bound_to(&self, class: &str) -> Option<String> {
        let name = class.to_lowercase();
        if skep_functions::kind(&name).is_some() || self.macros.contains_key(&name) {
            return Some(name);
        }
        let simple = name.strip_prefix("org.apache.hadoop.hive.ql.udf.")?.rsplit('.').next()?;
        let simple = simple.trim_start_matches("generic");
        let simple = ["udaf", "udtf", "udf"].iter().find_map(|prefix| simple.strip_prefix(prefix))?;
        let simple = if simple == "average" { "avg" } else { simple };
        skep_functions::names().into_iter().find(|known| known.replace('_', "") == simple).map(str::to_owned)
    }
}
