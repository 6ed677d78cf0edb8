//! Hive's base and delta directories.

use skep_storage::{AcidFile, DataFile, ORC};

use crate::{delimited, file, layout, parsed, printed, read, write};

const EVENTS: &str = "operation int; originaltransaction bigint; bucket int; rowid bigint; currenttransaction bigint; \
    row struct<`_col0`:string>";

/// Each file is its path and its rows: `value`, or for an event `operation/write/bucket.statement/row/value`.
fn present_rows(files: &[(&str, &str)]) -> String {
    let (folder, table) = (tempfile::tempdir().unwrap(), layout(&ORC, "v string", &[]));
    let event = |row: &str| match row.split(['/', '.']).collect::<Vec<_>>()[..] {
        [operation, write, bucket, statement, row, value] => {
            let bucket = 1 << 29 | bucket.parse::<i32>().unwrap() << 16 | statement.parse::<i32>().unwrap();
            format!("{operation},{write},{bucket},{row},99,{}\n", if operation == "2" { "\\N" } else { value })
        }
        _ => format!("{row}\n"),
    };
    let saved = |(index, (name, rows)): (usize, &(&str, &str))| {
        let (path, columns) =
            (folder.path().join(index.to_string()), if rows.contains('/') { EVENTS } else { "v string" });
        let text: String = rows.split(' ').map(event).collect();
        write(&layout(&ORC, columns, &[]), &path, &parsed(&delimited(columns, &[]), text.as_bytes()));
        DataFile { name: (*name).to_owned(), ..file(&path) }
    };
    let files: Vec<_> = files.iter().map(|(name, _)| *name).zip(files.iter().enumerate().map(saved)).collect();
    let rows = AcidFile::choose(&files).into_iter().map(|live| {
        let file = &files[live.index].1;
        read(&live.layout(&table), file).map(|batches| printed(&table, &batches))
    });
    rows.collect::<Result<Vec<_>, _>>().map_or_else(|error| error.message, |rows| rows.concat().join(" "))
}

#[test]
fn a_partition_gives_the_rows_that_are_left() {
    let cases: [(&[(&str, &str)], &str); 6] = [
        // An update, and rows that differ from a deleted one only in their bucket or statement.
        (
            &[
                ("base_0000002/bucket_00000", "0/1/0.0/0/a 0/1/0.0/1/b 0/2/0.0/0/c"),
                ("base_0000002/bucket_00001", "0/1/1.0/1/d"),
                ("delete_delta_0000003_0000003_0000/bucket_00000", "2/1/0.0/1/"),
                ("delete_delta_0000004_0000004_0000/bucket_00000", "2/3/0.1/0/"),
                ("delta_0000003_0000003_0000/bucket_00000", "0/3/0.0/0/B"),
                ("delta_0000003_0000003_0001/bucket_00000", "0/3/0.1/0/e"),
            ],
            "a c d B",
        ),
        // What compaction has replaced is still there.
        (
            &[
                ("000000_0", "original"),
                ("base_0000001/bucket_00000", "0/1/0.0/0/old"),
                ("base_0000002_v0000007/bucket_00000", "0/2/0.0/0/attempt"),
                ("base_0000002_v0000009/bucket_00000", "0/2/0.0/0/a"),
                ("delete_delta_0000003_0000004/bucket_00000", "2/3/0.0/0/"),
                ("delta_0000002_0000002_0000/bucket_00000", "0/2/0.0/0/a"),
                ("delta_0000003_0000003_0000/bucket_00000", "0/3/0.0/0/b 0/3/0.0/1/c"),
                ("delta_0000003_0000004/bucket_00000", "0/3/0.0/0/b 0/3/0.0/1/c 0/4/0.0/0/d"),
                ("delta_0000004_0000004_0000/bucket_00000", "0/4/0.0/0/d"),
            ],
            "a c d",
        ),
        // Rows from before the table was transactional are numbered through the files of their bucket.
        (
            &[
                ("000000_0", "a b"),
                ("000000_0_copy_1", "c d"),
                ("000001_0", "e f"),
                ("delete_delta_0000001_0000001_0000/bucket_00000", "2/0/0.0/2/"),
                ("delete_delta_0000001_0000001_0000/bucket_00001", "2/0/1.0/1/"),
            ],
            "a b d e",
        ),
        // LOAD leaves plain files in a delta.
        (
            &[
                ("delete_delta_0000006_0000006_0000/bucket_00000", "2/5/0.0/0/"),
                ("delta_0000005_0000005_0000/000000_0", "a b"),
            ],
            "b",
        ),
        (
            &[("delta_0000001_0000001_0000/bucket_00000", "1/1/0.0/0/a")],
            "cannot read delta_0000001_0000001_0000/bucket_00000: it holds updates or deletes as Hive 2 wrote them",
        ),
        (
            &[
                ("delete_delta_0000002_0000002/bucket_00000", "a"),
                ("delta_0000001_0000001/bucket_00000", "0/1/0.0/0/a"),
            ],
            "delete_delta_0000002_0000002/bucket_00000 is not a readable ORC file: it lies among deletes, but holds none",
        ),
    ];
    cases.iter().for_each(|(files, expected)| assert_eq!(present_rows(files), *expected));
}
