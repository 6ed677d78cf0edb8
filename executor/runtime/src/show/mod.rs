//! SHOW and DESCRIBE.

use skep_hiveql::ast::{Describe, Show};
use skep_schemas::{Error, Result};

use crate::context::Context;

pub fn show(_: &mut Context, _: &Show) -> Result<()> {
    Err(Error::unsupported("Skep does not run SHOW"))
}

pub fn describe(_: &mut Context, _: &Describe) -> Result<()> {
    Err(Error::unsupported("Skep does not run DESCRIBE"))
}
