//! Numbers and other values, written by Java's formats.

use skep_schemas::{Error, HiveType, Result};

use super::Latest;
use crate::Typed;
use crate::call::Call;
use crate::java::{self, DecimalPattern, Object};
use crate::kernel::Put;
use crate::registry::declare;

declare! {
    /// The values written into a format of Java's String.format.
    scalar "printf" ("text format, primitive values...") "printf('%-3s|%05.1f|%,d', 'a', 2.25, 1234)" => "a  |002.3|1,234", printf;
    /// The number with commas between thousands and so many decimals, or written by a pattern of Java's DecimalFormat.
    scalar "format_number" ("primitive x, primitive decimals_or_pattern") "format_number(12332.126, 2)" => "12,332.13", format_number;
}

fn printf(c: Call) -> Result<Typed> {
    let (types, zone) = (c.types(), c.ctx.zone);
    c.fallible(true).kernel(HiveType::String, move |b| {
        let read = Object::reader(b, &types, &zone)?;
        b.text_by_row(|row, out| match &read(row)[..] {
            [Object::Text(format), values @ ..] => out.put(b.check(java::printf(format, values, &zone))?),
            _ => None,
        })
    })
}

fn format_number(mut c: Call) -> Result<Typed> {
    if !c.ty(0).is_numeric() && *c.ty(0) != HiveType::Void {
        return Err(c.wrong_type(0, "a number"));
    }
    let (types, zone) = (c.types(), c.ctx.zone);
    if c.ty(1).is_text() {
        return c.kernel(HiveType::String, move |b| {
            let (read, patterns, mut latest) = (Object::reader(b, &types[..1], &zone)?, b.reader(1)?, Latest::new());
            b.text_by_row(|row, out| {
                out.put(latest.get(patterns.get(row)?, DecimalPattern::new).format(&read(row)[0])?)
            })
        });
    }
    c.expect(1, "int")?;
    let is_safe = c.constant_integer(1).is_some_and(|places| places >= 0);
    c.fallible(!is_safe).kernel(HiveType::String, move |b| {
        let (read, places) = (Object::reader(b, &types[..1], &zone)?, b.reader::<i32>(1)?);
        let refusal = |_| Error::invalid("format_number cannot write a negative number of decimals");
        b.text_by_row(|row, out| {
            let pattern = DecimalPattern::with_places(b.check(usize::try_from(places.get(row)?).map_err(refusal))?);
            out.put(pattern.format(&read(row)[0])?)
        })
    })
}
