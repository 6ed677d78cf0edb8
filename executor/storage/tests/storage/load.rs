use skep_storage::PARQUET;

use crate::{delimited, file, layout, printed, read, saved};

const COLUMNS: &str = "id int; name string; price double; day date";

#[test]
fn a_file_that_is_not_the_tables_is_refused_with_the_cause_and_the_fix() {
    let folder = tempfile::tempdir().unwrap();
    let cases: &[(&[u8], &str, &str)] = &[
        (b"1\ta\t1.5\n2\tb\t2.5\n", "separated by '\\t', but the table's by ','", "FIELDS TERMINATED BY '\\t'"),
        (b"1;a;1,5;2024-01-01\n", "separated by '\\073'", "FIELDS TERMINATED BY '\\073'"),
        (b"ID,Name,Price,Day\n1,a,1.5\n", "line 1 is a header", "'skip.header.line.count'='1'"),
        (b"Prices\n\nno,what,cost\n1,a,1.5\n", "line 3 is a header", "'skip.header.line.count'='3'"),
        (b"Price list\n1,a,1.5\n2,b,2\n", "line 1 is a title", "'skip.header.line.count'='1'"),
        (b"\xFF\xFE1\0,\0a\0\n\0", "UTF-16", "iconv"),
        (b"1,a\n2,\xD6\xD0\xCE\xC4\n", "line 2 is not UTF-8", "'serialization.encoding'='GBK'"),
        (b"1,caf\xE9\n", "line 1 is not UTF-8", "windows-1252"),
        (b"1,\"a\",1.5\n2,\"b\",2\n", "line 1 has fields in quotes", "OpenCSVSerde"),
        (b"1,a,1,2024-01-01\n2,\"b, c\",2,2024-01-01\n", "line 2 has fields in quotes", "OpenCSVSerde"),
        (
            b"1,a,1.5,\n2,b,2,31/01/2024\n",
            "no value of day can be read as date, starting with '31/01/2024' in line 2",
            "yyyy-MM-dd",
        ),
        (b"a,1\nb,2\n", "no value of id can be read as int", "in the table's order"),
        (b"PAR1\x15\x00", "looks like PARQUET", "STORED AS PARQUET"),
        (b"\x1F\x8B\x08\x00", "it is compressed", ".gz"),
    ];
    for (bytes, cause, fix) in cases {
        let checked = delimited(COLUMNS, &[]).check(&saved(folder.path(), "in", bytes), &folder.path().join("clean"));
        let error = checked.expect_err(cause);
        assert!(error.message.contains(cause) && error.hint.as_ref().unwrap().contains(fix), "{error}");
    }
    let checked = layout(&PARQUET, COLUMNS, &[]).check(&saved(folder.path(), "in", b"1,a\n"), folder.path());
    assert!(checked.unwrap_err().message.contains("looks like TEXTFILE"));
}

#[test]
fn serdes_encodings_and_headers_lose_nothing_silently() {
    let folder = tempfile::tempdir().unwrap();
    let (csv, json) = (("serde", "OpenCSVSerde"), ("serde", "JsonSerDe"));
    let header = ("skip.header.line.count", "1");
    let (latin, gbk) = (("serialization.encoding", "ISO-8859-1"), ("serialization.encoding", "GBK"));
    let cases: &[(_, &[u8], Result<&str, &str>)] = &[
        (csv, b"1,a\n2,\"two\nlines\"\n", Err("a quote in line 2 is not closed")),
        (csv, b"1,C:\\tea\n", Ok("OpenCSVSerde will drop its escapeChar")),
        (csv, b"1,\"a \\\"b\\\", \"\"c\"\"\"\n", Ok("")),
        (json, b"{\"row\":{\"id\":1}}\n", Err("none of its lines has a value")),
        (json, b"{\"id\":1,\"title\":\"a\"}\n", Ok("no line of in has a value for name")),
        (latin, "1,a\n2,café\n".as_bytes(), Err("line 2 is UTF-8, not ISO-8859-1")),
        (gbk, "1,中文\n".as_bytes(), Err("line 1 is UTF-8, not GBK")),
        (header, b"Name,ID\na,1\n", Ok("the header of in has id as field 2, but the table has it as column 1")),
        (header, b"ID,Name,More\n1,a\n", Ok("")),
        (gbk, b"1,\xC5\xAE\n", Ok("")),
    ];
    for (property, bytes, expected) in cases {
        let layout = delimited("id string; name string", &[*property]);
        match (layout.check(&saved(folder.path(), "in", bytes), &folder.path().join("clean")), expected) {
            (Ok(checked), Ok("")) => assert_eq!(checked.warnings, [""; 0]),
            (Ok(checked), Ok(warning)) => assert!(checked.warnings.concat().contains(warning), "{checked:?}"),
            (Err(error), Err(cause)) => assert!(error.message.contains(cause), "{error}"),
            (found, _) => panic!("{found:?} is not {expected:?}"),
        }
    }
}

#[test]
fn lines_of_only_separators_are_reported_whatever_the_serde() {
    let folder = tempfile::tempdir().unwrap();
    for (serde, key, separator) in [("OpenCSVSerde", "separatorChar", ";"), ("MultiDelimitSerDe", "field.delim", "||")]
    {
        let layout = delimited("id string; name string", &[("serde", serde), (key, separator)]);
        let file = saved(folder.path(), "in", format!("1{separator}a\n{separator}\n").as_bytes());
        assert!(layout.check(&file, folder.path()).unwrap().warnings.concat().contains("only separators in 1"));
    }
}

#[test]
fn a_row_in_the_place_of_the_header_is_reported() {
    let (folder, layout) = (tempfile::tempdir().unwrap(), delimited("id int", &[("skip.header.line.count", "1")]));
    let warnings = |bytes| layout.check(&saved(folder.path(), "in", bytes), folder.path()).unwrap().warnings.concat();
    assert!(warnings(b"1\n2\n").starts_with("the header of in looks like a row"));
    assert_eq!(warnings(b"number\n2\n"), "");
}

#[test]
fn decimal_commas_are_refused_although_whole_numbers_parse() {
    let folder = tempfile::tempdir().unwrap();
    let file = saved(folder.path(), "in", b"1;a;2\n2;b;1,5\n3;c;0,25\n");
    let error = delimited(COLUMNS, &[("field.delim", ";")]).check(&file, &folder.path().join("clean")).unwrap_err();
    assert!(error.to_string().contains("'1,5' in line 2; the numbers have decimal commas"), "{error}");
}

#[test]
fn a_file_that_is_only_untidy_loads() {
    let folder = tempfile::tempdir().unwrap();
    let cases: &[(&[u8], &[&str], &str)] = &[
        (b"", &[], ""),
        (b"\xEF\xBB\xBF1,a\r\n2,b", &["1;a", "2;b"], ""),
        (b"\n1,a\n  \n2,b\n\n", &["1;a", "2;b"], "left out 3 blank lines of in"),
        (b"1\n2\n", &["1;NULL", "2;NULL"], "no line of in has a value for name"),
        (b"1\n2,b,extra\n", &["1;NULL", "2;b"], ""),
        (
            b"N/A,a\n2,5\" nail\n",
            &["NULL;a", "2;5\" nail"],
            "id int will read as NULL for 1 of the values in in, first for 'N/A' in line 1",
        ),
        (b"1,a\n,\n", &["1;a", "NULL;"], "in has only separators in 1 of its lines, which load as rows"),
        (b"NULL,ORC\n", &["NULL;ORC"], ""),
    ];
    for (bytes, rows, warning) in cases {
        let (layout, clean) = (delimited("id int; name string", &[]), folder.path().join("clean"));
        let given = saved(folder.path(), "in", bytes);
        let checked = layout.check(&given, &clean).unwrap();
        assert_eq!(
            printed(&layout, &read(&layout, &if checked.cleaned { file(&clean) } else { given }).unwrap()),
            *rows
        );
        assert_eq!(
            (checked.statistics.unwrap().rows, checked.warnings.concat().as_str()),
            (rows.len() as u64, *warning)
        );
    }
}

#[test]
fn a_separator_of_several_bytes_is_refused_where_the_file_has_it() {
    let folder = tempfile::tempdir().unwrap();
    for (separator, text, is_refused) in [
        ("||", "a||b||c\n", true),
        ("|@", "a|@b|@c\n", true),
        ("，", "a，b，c\n", true),
        ("||", "a|b|c\n", false),
        ("||", "a||c\n", false),
        ("44", "44,b,c\n", false),
    ] {
        let layout = delimited("x string; y string; z string", &[("field.delim", separator)]);
        let checked = layout.check(&saved(folder.path(), "in", text.as_bytes()), &folder.path().join("clean"));
        let remedy = checked.err().map(|error| error.to_string().contains("MultiDelimitSerDe"));
        assert_eq!(remedy, is_refused.then_some(true), "{text}");
    }
}
