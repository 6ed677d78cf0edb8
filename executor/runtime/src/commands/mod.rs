//! The statements that change the catalog or files.

use skep_hiveql::ast::{FileFormat, RowFormat, Statement};
use skep_schemas::{Column, Error, Result, Storage};

use crate::context::Context;

pub fn run(_: &mut Context, _: &Statement) -> Result<()> {
    Err(Error::unsupported("Skep does not run this statement"))
}

pub fn storage(_: Option<&RowFormat>, _: Option<&FileFormat>, _: Vec<Column>) -> Result<Storage> {
    Err(Error::unsupported("Skep does not write to directories"))
}
