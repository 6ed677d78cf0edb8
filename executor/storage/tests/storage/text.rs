use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use skep_schemas::Settings;
use skep_storage::{ROW_OFFSET, Split, Strays};

use crate::{delimited, file, parsed, printed, read, read_splits, saved, write};

type Case = (&'static str, &'static [(&'static str, &'static str)], &'static [u8], &'static [&'static str]);

const CASES: &[Case] = &[
    (
        "a int; b string",
        &[],
        b"1,x\n\\N,\\N\n,\n2\n3,y,z\nx,y",
        &["1;x", "NULL;NULL", "NULL;", "2;NULL", "3;y", "NULL;y"],
    ),
    ("a string", &[], b"\xEF\xBB\xBFa\r\nb\rc\n\r\nd\r", &["a", "b", "c", "", "d"]),
    ("a string; b varchar(2); c char(3)", &[], b"a\xFFb,xyz,x\n", &["a\u{FFFD}b;xy;x  "]),
    ("a string; b string", &[("serialization.null.format", "")], b",\\N\n", &["NULL;\\N"]),
    ("a string; b string", &[("escape.delim", "\\")], b"a\\,b,c\\\\\n\\N,\\\\N\n", &["a,b;c\\", "NULL;\\N"]),
    ("a int; b string", &[("serialization.last.column.takes.rest", "true")], b"1,x,y\n", &["1;x,y"]),
    ("a int; b int", &[("field.delim", "-2")], b"1\xFE2\n", &["1;2"]),
    ("a int", &[("skip.header.line.count", "2"), ("skip.footer.line.count", "1")], b"1\n2\n3\n4\n5", &["3", "4"]),
    ("a string", &[("serialization.encoding", "GBK")], b"\xD6\xD0\xCE\xC4\n", &["中文"]),
    ("a string", &[("serialization.encoding", "ISO8859_1")], b"caf\xE9\n", &["café"]),
    (
        "a boolean; b decimal(3,1); c date",
        &[],
        b"TRUE,1.25,2024-02-29\n1,100,x\n",
        &["true;1.3;2024-02-29", "NULL;NULL;NULL"],
    ),
    (
        "a timestamp",
        &[("timestamp.formats", "dd/MM/yyyy HH:mm,millis")],
        b"29/02/2024 10:30\n1500\n2024-01-01 00:00:00\n",
        &["2024-02-29 10:30:00", "1970-01-01 00:00:01.5", "2024-01-01 00:00:00"],
    ),
    (
        "a array<int>; b map<int,string>",
        &[],
        b"1||3,1:a|1:b|x:c|2\n,\n\\N\n",
        &[r#"[1,null,3];{1:"a",2:null}"#, "[];{}", "NULL;NULL"],
    ),
    (
        "a struct<x:int,y:array<string>>; b uniontype<int,string>",
        &[],
        b"1|a:b|c,1|s\n2,0|7\n",
        &[r#"{"x":1,"y":["a","b"]};{1:"s"}"#, r#"{"x":2,"y":null};{0:7}"#],
    ),
    (
        "a string; b string",
        &[("serde", "OpenCSVSerde")],
        b"\"a,\"\"b\"\"\",\\N\nx\n,\"\"\n",
        &["a,\"b\";N", "x;NULL", ";"],
    ),
    (
        "a int; b array<int>",
        &[("serde", "MultiDelimitSerDe"), ("field.delim", "::")],
        b"1::2|3\n\\N\n",
        &["1;[2,3]", "NULL;NULL"],
    ),
    (
        "a int; b string",
        &[("serde", "RegexSerDe"), ("input.regex", r"(\d+)(?: (.*))?")],
        b"1 x\n2\nno\n",
        &["1;x", "2;NULL", "NULL;NULL"],
    ),
    (
        "a decimal(20,1); b struct<c:array<string>>; m map<string,int>",
        &[("serde", "JsonSerDe")],
        b"{\"A\":1234567890123456789.1,\"b\":{\"c\":[\"\\\"\",null]},\"m\":{\"K\":1}}\n{}\n",
        &[r#"1234567890123456789.1;{"c":["\"",null]};{"K":1}"#, "NULL;NULL;NULL"],
    ),
    (
        "ts int; a_b struct<ts:int>; m map<string,int>",
        &[("serde", OPENX), ("mapping.ts", "TimeStamp"), ("dots.in.keys", "TRUE")],
        b"{\"timestamp\":1,\"ts\":9,\"A.b\":{\"TIMESTAMP\":2},\"m\":{\"K\":3}}\n",
        &[r#"1;{"ts":2};{"k":3}"#],
    ),
    (
        "a int; b int; c int",
        &[("serde", OPENX), ("case.insensitive", "false"), ("mapping.a", "URL"), ("mapping.b", "Url")],
        b"{\"Url\":2,\"URL\":1,\"C\":3}\n",
        &["1;2;NULL"],
    ),
    (
        "d array<double>; b binary; m map<int,date>",
        &[("serde", "JsonSerDe")],
        b"{\"d\":[\"NaN\",\"-Infinity\",1e30],\"b\":\"IgA=\",\"m\":{\"1\":\"2024-02-29\"}}\n",
        &["[NaN,-Infinity,1.0E30];\"\0;{1:\"2024-02-29\"}"],
    ),
    (
        "t array<timestamp>",
        &[("serde", OPENX)],
        br#"{"t":[86400,"1.5",1000000000123,"2020-01-01T00:30:00+01:00","2020-01-01T00:00:00Z"]}"#,
        &[concat!(
            r#"["1970-01-02 00:00:00","1970-01-01 00:00:01.5","2001-09-09 01:46:40.123","#,
            r#""2019-12-31 23:30:00","2020-01-01 00:00:00"]"#
        )],
    ),
    ("s string", &[("serde", "JsonSerDe")], br#"{"s":"\ud83d\ude00 \ud83d"}"#, &["\u{1F600} ?"]),
    (
        "a string; b string; c string",
        &[("serde", "OpenCSVSerde")],
        b"\"a,b\",c,\n\"\",\"x\"\"y\",\"z\"\n1,\"open\n",
        &["a,b;c;", ";x\"y;z", "1;NULL;NULL"],
    ),
    ("a string; b int", &[(ROW_END, "\n")], b"a\rb,1\n", &["a\rb;1"]),
];

const OPENX: &str = "org.openx.data.jsonserde.JsonSerDe";
const ROW_END: &str = "textinputformat.record.delimiter";

#[test]
fn rows_that_end_in_a_delimiter_hold_line_ends_and_straddle_blocks() {
    let folder = tempfile::tempdir().unwrap();
    let skips = [(ROW_END, "<>"), ("skip.header.line.count", "1"), ("skip.footer.line.count", "1")];
    let layout = delimited("a string; b int", &skips);
    for length in [0, (1 << 20) - 12, (1 << 20) - 11, 3 << 20] {
        let long = "x".repeat(length);
        let file = saved(folder.path(), "in", format!("\u{FEFF}head<>{long},1<>two\nlines,2<><>foot").as_bytes());
        assert!(printed(&layout, &read(&layout, &file).unwrap()) == [&format!("{long};1"), "two\nlines;2", ";NULL"]);
        let batches = layout.read(&layout.splits(&file).unwrap()[0], &[ROW_OFFSET], &[], &Arc::default()).unwrap();
        let offsets = batches.flat_map(|batch| batch.unwrap().column(0).as_primitive::<Int64Type>().values().to_vec());
        assert!(offsets.eq([9, length as i64 + 13, length as i64 + 26]));
    }
}

#[test]
fn lines_read_as_in_hive_and_are_written_so_that_they_read_the_same() {
    let folder = tempfile::tempdir().unwrap();
    for (columns, properties, bytes, rows) in CASES {
        let layout = delimited(columns, properties);
        let batches = read(&layout, &saved(folder.path(), "in", bytes)).unwrap();
        assert_eq!(printed(&layout, &batches), *rows, "{columns} {properties:?}");
        if !properties.iter().any(|(_, value)| ["RegexSerDe", "OpenCSVSerde"].contains(value)) {
            let out = folder.path().join("out");
            assert_eq!(write(&layout, &out, &batches).rows, rows.len() as u64);
            assert_eq!(printed(&layout, &read(&layout, &file(&out)).unwrap()), *rows, "{columns} {properties:?}");
        }
    }
}

#[test]
fn any_bytes_cut_anywhere_give_the_rows_of_a_simple_model() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(2));
    let pieces: [&[u8]; 10] =
        [b",", b",", b"\n", b"\r", b"\r\n", b"\\N", b"a", "中".as_bytes(), b"longer than a view", b"\xFF"];
    for round in 0..300 {
        let choices = &pieces[..9 + round % 2];
        let bytes: Vec<u8> =
            (0..random.random_range(1..200)).flat_map(|_| choices.choose(&mut random).unwrap().to_vec()).collect();
        let header = round % 3;
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
        let row = |line: &str| {
            let mut fields = line.split(',');
            [(); 3].map(|()| fields.next().filter(|field| *field != "\\N").unwrap_or("NULL")).join(";")
        };
        let layout = delimited("a string; b string; c string", &[("skip.header.line.count", &header.to_string())]);
        let (file, step) = (saved(folder.path(), "in", &bytes), random.random_range(1..300));
        let split = |start: u64| Split { file: file.clone(), start, end: file.size.min(start + step) };
        let splits: Vec<_> = (0..file.size).step_by(step as usize).map(split).collect();
        let expected: Vec<_> = text.lines().skip(header).map(row).collect();
        assert_eq!(printed(&layout, &read_splits(&layout, &splits).unwrap()), expected, "round {round}");
    }
}

#[test]
fn any_bytes_are_valid_rows_of_every_layout() {
    let mut random = StdRng::seed_from_u64(3);
    for (columns, properties, sample, _) in CASES {
        let layout = delimited(columns, &[*properties, &[("ignore.malformed.json", "true")]].concat());
        for _ in 0..100 {
            let mut bytes = sample.repeat(3);
            for _ in 0..6 {
                let at = random.random_range(0..bytes.len());
                bytes[at] = if random.random() { random.random() } else { *sample.choose(&mut random).unwrap() };
            }
            assert!(printed(&layout, &parsed(&layout, &bytes)).len() <= bytes.len());
        }
    }
}

#[test]
fn lines_and_their_ends_may_straddle_blocks() {
    let layout = delimited("a string", &[("skip.footer.line.count", "1")]);
    for length in [(1 << 20) - 2, (1 << 20) - 1, 1 << 20, 3 << 20] {
        let long = "x".repeat(length);
        assert!(printed(&layout, &parsed(&layout, format!("{long}\r\nb\r\nfooter").as_bytes())) == [&long, "b"]);
    }
}

#[test]
fn chunks_compressed_apart_read_as_one_file_and_a_cut_one_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    for codec in ["DefaultCodec", "GzipCodec", "BZip2Codec", "SnappyCodec", "ZStandardCodec"] {
        let mut settings = Settings::default();
        settings.set("hive.exec.compress.output", "true").unwrap();
        settings.set("mapred.output.compression.codec", codec).unwrap();
        let layout = delimited("a int", &[]).compressed_as(&settings).unwrap();
        let path = folder.path().join(format!("out{}", layout.extension()));
        let writer = layout.create(&path).unwrap();
        for lines in [b"1\n2\n", b"3\n4\n"] {
            let mut part = writer.part();
            part.write(&parsed(&layout, lines)[0]).and_then(|()| part.flush()).unwrap();
        }
        assert_eq!(writer.finish().unwrap().rows, 4);
        assert_eq!(printed(&layout, &read(&layout, &file(&path)).unwrap()), ["1", "2", "3", "4"], "{codec}");
        let bytes = std::fs::read(&path).unwrap();
        let cut = saved(folder.path(), &format!("cut{}", layout.extension()), &bytes[..bytes.len() - 5]);
        assert!(read(&layout, &cut).expect_err(codec).message.contains(&cut.name));
    }
}

#[test]
fn a_projection_gives_offsets_and_counts_only_its_own_bad_values() {
    let (folder, strays) = (tempfile::tempdir().unwrap(), Arc::<Strays>::default());
    let layout = delimited("a int; b int", &[]);
    let splits = layout.splits(&saved(folder.path(), "in", b"x,1\r\nx,N/A\nx,\n")).unwrap();
    let batch = layout.read(&splits[0], &[ROW_OFFSET, 1], &[], &strays).unwrap().next().unwrap().unwrap();
    assert_eq!(batch.column(0).as_primitive::<Int64Type>().values(), &[0, 5, 11]);
    assert_eq!(strays.warning().unwrap(), "1 value was read as NULL: 'N/A' in in does not fit b int");
    assert_eq!(layout.read(&splits[0], &[], &[], &strays).unwrap().next().unwrap().unwrap().num_rows(), 3);
}

#[test]
fn statistics_describe_what_a_reader_will_see() {
    let folder = tempfile::tempdir().unwrap();
    let two_lines = parsed(&delimited("a string", &[("escape.delim", "\\")]), b"a\\nb\n");
    assert_eq!(write(&delimited("a string", &[]), &folder.path().join("out"), &two_lines).rows, 2);
}

#[test]
fn statistics_taken_from_the_rows_are_those_that_reading_finds() {
    let texts =
        ["", "a", " a ", "\\N", "x\\N", "null", "a,b", "a\"b", "\"", "a\\", "a\nb", "a\rb", "\u{1}", "\0", "é\u{2028}"];
    let texts = texts.map(|text| serde_json::to_string(text).unwrap());
    let cases = [
        ("string", Vec::from_iter(texts.iter().map(String::as_str))),
        ("boolean", vec!["true", "false"]),
        ("bigint", vec!["-9223372036854775808", "0"]),
        ("float", vec!["0.1", "-0.0", "1.4e-45", "3.4028235e38", "\"NaN\"", "\"-Infinity\""]),
        ("double", vec!["0.1", "-0.0", "4.9e-324", "1.7976931348623157e308", "2e23", "\"NaN\"", "\"Infinity\""]),
        ("decimal(38,20)", vec!["-999999999999999999.99999999999999999999", "1e-20", "0"]),
        ("date", vec!["\"0000-01-01\"", "\"0001-01-01\"", "\"1582-10-10\"", "\"9999-12-31\""]),
        (
            "timestamp",
            vec!["\"0001-01-01 00:00:00\"", "\"1969-12-31 23:59:59.999999999\"", "\"9999-12-31 23:59:59.5\""],
        ),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (ty, values) in cases {
        for (value, columns) in values.iter().chain(&["null"]).flat_map(|value| [(value, "v "), (value, "n int; v ")]) {
            let columns = format!("{columns}{ty}");
            let rows =
                parsed(&delimited(&columns, &[("serde", "JsonSerDe")]), format!("{{\"v\": {value}}}").as_bytes());
            for serde in ["LazySimpleSerDe", "OpenCSVSerde", "JsonSerDe"] {
                let (layout, path) = (delimited(&columns, &[("serde", serde)]), folder.path().join("out"));
                let statistics = write(&layout, &path, &rows);
                assert_eq!(statistics, layout.measure(&file(&path)).unwrap(), "{value} in {columns} by {serde}");
            }
        }
    }
}
