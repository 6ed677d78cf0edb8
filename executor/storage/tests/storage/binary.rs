//! ORC, Avro, SequenceFile and RCFile.

use std::sync::Arc;

use arrow::array::RecordBatch;
use skep_schemas::Settings;
use skep_schemas::statistics::Bound;
use skep_storage::{
    AVRO, Classes, ColumnRange, Layout, ORC, PARQUET, RCFILE, SEQUENCEFILE, Split, TEXTFILE, may_contain,
};

use crate::{delimited, file, layout, parsed, printed, read, read_splits, write};

const COLUMNS: &str = "id int; bo boolean; ti tinyint; si smallint; bi bigint; f float; d double; de decimal(38,10); \
    s string; vc varchar(5); c char(4); b binary; da date; ts timestamp; l array<string>; m map<string,int>; \
    st struct<a:int,b:string>; u uniontype<int,string>";

const EDGES: &str = "\
0,true,-128,-32768,-9223372036854775808,-3.4028235E38,4.9E-324,-9999999999999999999999999999.9999999999,,a,é,AAEC,0001-01-01,0001-01-01 00:00:00,,,|,0|1
1,false,127,32767,9223372036854775807,NaN,-Infinity,0.0000000001,a text of more than twelve bytes,ééééé,abcd,/w==,9999-12-31,9999-12-31 23:59:59.999,a|\\N|c,k:1|l:\\N,1|x,1|y
2,\\N,\\N,\\N,\\N,\\N,\\N,\\N,\\N,\\N,\\N,\\N,\\N,\\N,\\N,\\N,\\N,\\N
3,true,0,0,0,-0.0,0.0,0,日本語,b,c,QQ==,1969-12-31,1969-12-31 23:59:59.5,\\N|\\N,:0,\\N|\\N,0|-7
4,true,0,0,0,1,1,-1,x,b,c,QQ==,1970-01-01,1970-01-01 00:00:00.5,z,z:2,2|z,1|
";

/// The edges of each type, and then rows with runs, steps, few values and many.
pub fn rows(count: usize) -> Vec<RecordBatch> {
    let mut text = EDGES.to_owned();
    for id in 5..count {
        let (scattered, few) = (id * 2_654_435_761 % (1 << 40), id % 7);
        let or_null = |every: usize, value: String| if id % every == 0 { "\\N".to_owned() } else { value };
        let values = [
            id.to_string(),
            or_null(5, (id % 3 == 0).to_string()),
            (id / 300 % 100).to_string(),
            or_null(11, (30_000 - (id * id / 4096 % 60_000) as i64).to_string()),
            scattered.to_string(),
            format!("{few}.5"),
            or_null(2, format!("{scattered}.25")),
            or_null(13, format!("-{scattered}.{few}")),
            if id < 15_000 { format!("kind number {few} of seven") } else { format!("{scattered:x}") },
            or_null(3, format!("v{few}")),
            format!("c{}", id % 100),
            or_null(4, "AAEC".to_owned()),
            format!("{}-01-01", 1900 + id % 200),
            or_null(6, format!("{}-06-01 12:00:0{few}.{:03}", 1900 + id % 200, id % 1000)),
            or_null(9, vec!["item"; few].join("|")),
            or_null(8, format!("a:{id}|b:{few}")),
            or_null(10, format!("{}|s{few}", or_null(4, id.to_string()))),
            or_null(12, format!("{}|{few}", id % 2)),
        ];
        text += &(values.join(",") + "\n");
    }
    parsed(&delimited(COLUMNS, &[]), text.as_bytes())
}

fn compressed(layout: Layout, settings: &[(&str, &str)]) -> Layout {
    let mut session = Settings::default();
    settings.iter().for_each(|(key, value)| session.set(key, value).unwrap());
    layout.compressed_as(&session).unwrap()
}

/// Each format with each SerDe and codec, under a name that suits its files.
pub fn formats() -> Vec<(String, Layout)> {
    let mut all = Vec::new();
    let mut add = |classes: &Classes, property: (&str, &str), setting: Option<(&str, &str)>| {
        let settings = setting.map(|setting| [("hive.exec.compress.output", "true"), setting]);
        let layout = compressed(layout(classes, COLUMNS, &[property]), settings.as_ref().map_or(&[], |both| both));
        all.push((
            format!("{}-{}-{}{}", classes.name, property.1, setting.unwrap_or_default().1, layout.extension()),
            layout,
        ));
    };
    for codec in ["NONE", "ZLIB", "SNAPPY", "ZSTD", "LZ4", "LZO"] {
        add(&ORC, ("orc.compress", codec), None);
    }
    for codec in ["null", "deflate", "snappy", "zstandard", "bzip2"] {
        add(&AVRO, ("", ""), Some(("avro.output.codec", codec)));
    }
    let codec = |class| Some(("mapred.output.compression.codec", class));
    for (classes, serde, settings) in [
        (&SEQUENCEFILE, "LazySimpleSerDe", [None, codec("DefaultCodec"), codec("LzoCodec")]),
        (&SEQUENCEFILE, "LazyBinarySerDe", [None, codec("SnappyCodec"), codec("ZStandardCodec")]),
        (&RCFILE, "ColumnarSerDe", [None, codec("GzipCodec"), codec("LzopCodec")]),
        (&RCFILE, "LazyBinaryColumnarSerDe", [None, codec("DefaultCodec"), codec("Lz4Codec")]),
        (&TEXTFILE, "LazySimpleSerDe", [codec("LzopCodec"), codec("LzoCodec"), codec("Lz4Codec")]),
    ] {
        settings.into_iter().for_each(|setting| add(classes, ("serde", serde), setting));
    }
    all
}

#[test]
fn every_type_reads_back_whole_and_in_any_splits() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), rows(22_000));
    let expected = printed(&delimited(COLUMNS, &[]), &rows);
    for (name, layout) in formats() {
        let path = folder.path().join(&name);
        let (written, file) = (write(&layout, &path, &rows), file(&path));
        let cuts = if name.starts_with("TEXT") {
            vec![0, file.size]
        } else {
            (0..=7).map(|part| file.size * part / 7).collect()
        };
        let splits: Vec<_> =
            cuts.windows(2).map(|ends| Split { file: file.clone(), start: ends[0], end: ends[1] }).collect();
        let found = printed(&layout, &read_splits(&layout, &splits).unwrap());
        assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None, "{name}");
        assert_eq!(found.len(), expected.len(), "{name}");
        assert_eq!(written, layout.measure(&file).unwrap(), "{name}");
    }
}

#[test]
fn a_file_of_no_rows_reads() {
    let folder = tempfile::tempdir().unwrap();
    for (name, layout) in formats() {
        write(&layout, &folder.path().join(&name), &[]);
        assert_eq!(read(&layout, &file(&folder.path().join(&name))).unwrap(), [], "{name}");
    }
}

#[test]
fn orc_skips_stripes_and_groups_of_rows() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), rows(22_000));
    let expected = printed(&delimited(COLUMNS, &[]), &rows);
    for codec in ["NONE", "ZLIB"] {
        let sizes = [("orc.row.index.stride", "1001"), ("orc.compress.size", "4096"), ("orc.compress", codec)];
        let (layout, path) = (compressed(layout(&ORC, COLUMNS, &sizes), &[]), folder.path().join(codec));
        write(&layout, &path, &rows);
        let (split, all) = (&layout.splits(&file(&path)).unwrap()[0], Vec::from_iter(0..layout.columns().len()));
        for (low, high, kept) in [
            (5_100, 5_100, 5_005..6_006),
            (17_000, 18_100, 16_016..19_019),
            (21_999, 30_000, 21_021..22_000),
            (-9, -1, 0..0),
        ] {
            let range = ColumnRange { column: 0, low: Some(Bound::Integer(low)), high: Some(Bound::Integer(high)) };
            let batches = layout.read(split, &all, &[range], &Arc::default()).unwrap().map(Result::unwrap);
            assert!(printed(&layout, &batches.collect::<Vec<_>>()) == expected[kept], "{codec} from {low}");
        }
    }
}

#[test]
fn files_that_name_their_columns_follow_the_table() {
    const DEFAULTS: &str = r#"{"type": "record", "name": "r", "fields": [
        {"name": "key", "aliases": ["a"], "type": "long"},
        {"name": "n", "type": {"type": "array", "items": "string"}, "default": ["x", "y"]}]}"#;
    let (named, numbered) = ("a int; s struct<x:int,y:string>", "_col0 int; _col1 struct<x:int,y:string>");
    let changed = "s struct<y:string,z:int>; new date; a string";
    let cases: [(_, _, _, &[(&str, &str)], _); 7] = [
        (&ORC, named, changed, &[], r#"{"y":"b","z":null};NULL;300"#),
        (&AVRO, named, changed, &[], r#"{"y":"b","z":null};NULL;300"#),
        (&ORC, numbered, "one bigint; two struct<x:double>; three int", &[], r#"300;{"x":2.0};NULL"#),
        (&ORC, named, "one int", &[("orc.force.positional.evolution", "true")], "300"),
        (&ORC, named, "a tinyint", &[], "NULL"),
        (&AVRO, named, "key bigint; n array<string>", &[("avro.schema.literal", DEFAULTS)], r#"300;["x","y"]"#),
        (
            &ORC,
            named,
            "s int",
            &[],
            "cannot read f: in the column s, the file has struct<x:int,y:string> where the table has int",
        ),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (classes, stored, columns, properties, expected) in cases {
        let (path, table) = (folder.path().join("f"), layout(classes, columns, properties));
        write(&layout(classes, stored, &[]), &path, &parsed(&delimited(stored, &[]), b"300,2|b"));
        let found =
            read(&table, &file(&path)).map_or_else(|error| error.message, |rows| printed(&table, &rows).concat());
        assert_eq!(found, expected);
    }
}

#[test]
fn a_filter_passes_each_value_of_its_file_and_few_others() {
    let (folder, columns) = (tempfile::tempdir().unwrap(), "n bigint; s string");
    let text: String = (0..20_000).map(|n| format!("{},name {}\n", 2 * n, 2 * n)).collect();
    let (layout, path) = (layout(&PARQUET, columns, &[]), folder.path().join("f"));
    let mut statistics = write(&layout, &path, &parsed(&delimited(columns, &[]), text.as_bytes()));
    layout.index(&file(&path), &[0, 1], &mut statistics).unwrap();
    let values: [fn(i128) -> Bound; 2] = [Bound::Integer, |n| Bound::Text(format!("name {n}"))];
    for (filter, value) in statistics.filters.iter().zip(values) {
        let passed = |odd: i128| (0..20_000).filter(|n| may_contain(filter, &value(2 * n + odd))).count();
        assert!(passed(0) == 20_000 && passed(1) < 100, "{} and {}", passed(0), passed(1));
    }
    // Filters are stored, so their bits must never change.
    let mut statistics = write(&layout, &path, &parsed(&delimited(columns, &[]), b"-5,a text of some length"));
    layout.index(&file(&path), &[0, 1], &mut statistics).unwrap();
    assert_eq!(
        statistics.filters.iter().map(|filter| crc32fast::hash(&filter.bits)).collect::<Vec<_>>(),
        [2027020999, 870638067]
    );
}
