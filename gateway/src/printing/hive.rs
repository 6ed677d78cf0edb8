//! Rows as Hive's command line prints them.

use arrow::array::RecordBatch;
use skep_functions::TimeZone;
use skep_functions::text::Printer;
use skep_schemas::{Column, Result};

pub fn write_rows(
    batch: &RecordBatch,
    columns: &[Column],
    zone: &TimeZone,
    escape_line_ends: bool,
    out: &mut Vec<u8>,
) -> Result<()> {
    let printers = batch.columns().iter().zip(columns).map(|(array, column)| Printer::new(array, &column.ty, zone));
    let printers = printers.collect::<Result<Vec<_>>>()?;
    for row in 0..batch.num_rows() {
        let start = out.len();
        for (index, printer) in printers.iter().enumerate() {
            out.extend((index > 0).then_some(b'\t'));
            printer.write(row, out);
        }
        if escape_line_ends {
            for byte in out.split_off(start) {
                match byte {
                    b'\n' | b'\r' => out.extend(byte.escape_ascii()),
                    _ => out.push(byte),
                }
            }
        }
        out.push(b'\n');
    }
    Ok(())
}
