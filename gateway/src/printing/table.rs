//! Rows as aligned tables, for people to read.

use comfy_table::{Cell, CellAlignment, presets};
use serde_json::value::RawValue;
use skep_schemas::{Error, Result};

/// A longer result is several tables, so that it starts at once and takes no more memory.
const BLOCK_ROWS: usize = 1000;

pub struct Table {
    /// Each one's name, and whether it has numbers.
    columns: Vec<(String, bool)>,
    block: Vec<Vec<String>>,
    has_printed: bool,
}

/// A value must not give the terminal orders.
fn harmless(text: &str) -> String {
    text.chars().fold(String::new(), |mut shown, letter| {
        if letter.is_control() {
            shown.extend(letter.escape_default())
        } else {
            shown.push(letter)
        }
        shown
    })
}

impl Table {
    /// Takes each column's name, and that of its type.
    pub fn new(columns: impl Iterator<Item = (String, String)>) -> Self {
        let numeric = ["tinyint", "smallint", "int", "bigint", "float", "double", "decimal"];
        let column = |(name, ty): (String, String)| (name, numeric.contains(&ty.split('(').next().unwrap_or_default()));
        Self { columns: columns.map(column).collect(), block: Vec::new(), has_printed: false }
    }

    /// Takes rows as REST gives them: a JSON array of arrays.
    pub fn add(&mut self, rows: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let rows: Vec<Vec<&RawValue>> =
            serde_json::from_slice(rows).map_err(|cause| Error::internal(cause.to_string()))?;
        let cell = |value: &&RawValue| match serde_json::from_str::<Option<String>>(value.get()) {
            Ok(text) => harmless(text.as_deref().unwrap_or("NULL").trim_end_matches(' ')),
            Err(_) => harmless(value.get()),
        };
        for row in rows {
            self.block.push(row.iter().map(cell).collect());
            if self.block.len() == BLOCK_ROWS {
                self.print(out);
            }
        }
        Ok(())
    }

    pub fn finish(mut self, out: &mut Vec<u8>) {
        if !(self.columns.is_empty() || self.has_printed && self.block.is_empty()) {
            self.print(out);
        }
    }

    fn print(&mut self, out: &mut Vec<u8>) {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::ASCII_FULL_CONDENSED).add_rows(self.block.drain(..));
        table.set_header(self.columns.iter().map(|(name, _)| Cell::new(harmless(name))));
        for (column, _) in table.column_iter_mut().zip(&self.columns).filter(|(_, (_, is_numeric))| *is_numeric) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        out.extend(format!("{table}\n").bytes());
        self.has_printed = true;
    }
}
