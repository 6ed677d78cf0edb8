//! Which key of a JSON object a column or a struct's field has. Only OpenX's SerDe lets a table choose.

use std::borrow::Cow;

use hashbrown::HashMap;
use skep_schemas::{HiveType, StructField};

use crate::Layout;
use crate::classes::is_openx;

#[derive(Default)]
pub struct Keys {
    /// From `mapping.NAME`.
    renamed: HashMap<String, String>,
    is_openx: bool,
    keeps_case: bool,
    replaces_dots: bool,
}

impl Keys {
    pub fn new(layout: &Layout) -> Self {
        if !is_openx(&layout.serde) {
            return Self::default();
        }
        let renamed = layout
            .properties
            .iter()
            .filter_map(|(property, key)| Some((property.strip_prefix("mapping.")?.to_lowercase(), key.clone())));
        Self {
            renamed: renamed.collect(),
            is_openx: true,
            keeps_case: layout.property("case.insensitive").is_some() && !layout.flag("case.insensitive"),
            replaces_dots: layout.flag("dots.in.keys"),
        }
    }

    fn spelt<'a>(&'a self, name: &'a str) -> &'a str {
        self.renamed.get(name).map_or(name, String::as_str)
    }

    /// The key of a column or a field, folded.
    pub fn of<'a>(&'a self, name: &'a str) -> Cow<'a, str> {
        self.fold(self.spelt(name))
    }

    /// The form in which keys are compared.
    pub fn fold<'a>(&self, key: &'a str) -> Cow<'a, str> {
        let is_lower = self.keeps_case || !key.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii());
        let key = if is_lower { Cow::from(key) } else { key.to_lowercase().into() };
        if self.replaces_dots && key.contains('.') { key.replace('.', "_").into() } else { key }
    }

    /// OpenX folds every key as it parses, those of maps too.
    pub fn of_entry(&self, key: String) -> String {
        if self.is_openx { self.fold(&key).into_owned() } else { key }
    }

    /// The type with each field named as it is written.
    pub fn written(&self, ty: &HiveType) -> HiveType {
        let field =
            |field: &StructField| StructField { name: self.spelt(&field.name).to_owned(), ty: self.written(&field.ty) };
        match ty {
            HiveType::Struct(fields) => HiveType::Struct(fields.iter().map(field).collect()),
            HiveType::Array(item) => HiveType::Array(self.written(item).into()),
            HiveType::Map(key, value) => HiveType::Map(key.clone(), self.written(value).into()),
            _ => ty.clone(),
        }
    }
}
