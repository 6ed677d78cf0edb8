//! Each case is an expression and what Hive prints for it. See `harness` for the ways in which it is run.

#![allow(clippy::unwrap_used)]

mod harness;
mod manual;

use harness::{check, check_all};
use skep_functions::{FAMILIES, Kind, Shape, Typed, fuse, table_function, text};
use skep_schemas::HiveType;

macro_rules! cases {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            let lines = include_str!(concat!("cases/", stringify!($name), ".txt")).lines();
            let cases = lines.filter(|line| !line.is_empty() && !line.starts_with("--"));
            check_all(cases.map(|line| line.rsplit_once(" =>").map(|(sql, result)| (sql, result.trim_start())).unwrap()));
        }
    )*};
}

cases!(numbers, casts, strings, patterns, times, collections, documents, aggregates, refusals);

#[test]
fn every_example_in_the_help_is_true() {
    let functions =
        FAMILIES.iter().filter(|(title, _)| !title.starts_with("Windows")).flat_map(|(_, functions)| *functions);
    check_all(functions.filter_map(|function| function.example));
}

#[test]
fn help_names_synonyms_and_an_example() {
    let lines = skep_functions::help("UCASE", true).unwrap();
    assert_eq!(lines[..3], ["ucase(primitive s) - The text in capitals.", "Synonyms: upper", "Example:"]);
    assert_eq!(skep_functions::kind("rank"), Some(Kind::Window));
    assert_eq!(skep_functions::kind("json_values"), None);
}

#[test]
fn calls_on_one_document_share_a_parse() {
    let mut binder = harness::Binder::on_columns();
    let document = binder.hide(Typed::string(r#"{"a.b":1,"a":{"b":"x"},"c":[5,6]}"#));
    let at =
        |path: &str| skep_functions::call("get_json_object", vec![document.clone(), Typed::string(path)], &binder.ctx);
    let tuple = table_function("json_tuple", vec![document.clone(), Typed::string("a.b")], &binder.ctx).unwrap();
    let Shape::OneRow(mut exprs) = tuple.shape else { panic!("json_tuple gives one row") };
    exprs.extend(["$.a.b", "$.c[1]", "$.d"].map(|path| at(path).unwrap().expr));
    let fused = fuse(exprs).unwrap();
    let parse = |expr: &datafusion::prelude::Expr| expr.to_string().rsplit_once(',').unwrap().0.to_owned();
    assert!(fused.iter().all(|expr| parse(expr) == parse(&fused[0])));
    let values = fused.into_iter().map(|expr| binder.print(Typed::new(expr, HiveType::String)).unwrap());
    assert_eq!(values.collect::<Vec<_>>(), ["1", "x", "6", "NULL"]);
}

#[test]
fn a_column_stays_bare_beside_a_constant_that_fits_it() {
    for (sql, plan) in [
        ("7Y = 7", "c0 = Int8(7)"),
        ("7L < '8'", "c0 < Int64(8)"),
        ("7 in (1L, 2.0)", "c0 IN ([Int32(1), Int32(2)])"),
        ("7 < 3000000000", "CAST(c0 AS Int64) < Int64(3000000000)"),
    ] {
        assert_eq!(harness::Binder::on_columns().parse(sql).unwrap().expr.to_string(), plan);
    }
}

#[test]
fn files_are_read_more_strictly_than_casts() {
    assert_eq!(
        [&b"12"[..], b" 12", b"12.9", b"1e2", b"128"].map(text::lazy_integer::<i8>),
        [Some(12), None, Some(12), None, None]
    );
    assert_eq!([&b"TRUE"[..], b"false", b"1"].map(text::lazy_boolean), [Some(true), Some(false), None]);
    assert_eq!(text::lazy_timestamp(b"1970-01-01 00:00:01 UTC"), None);
    assert_eq!([&b"YWI="[..], b"a!"].map(text::lazy_binary), [&b"ab"[..], b"a!"]);
}

#[test]
fn every_day_is_read_as_it_is_written() {
    for days in (-719_162..2_932_896).step_by(13) {
        let mut written = Vec::new();
        text::write_date(days, &mut written);
        assert_eq!(
            written,
            chrono::NaiveDate::from_num_days_from_ce_opt(days + 719_163).unwrap().to_string().as_bytes()
        );
        assert_eq!(text::lazy_date(&written), Some(days));
    }
}

#[test]
fn deep_documents_do_not_overflow_the_stack() {
    assert_eq!(check("get_json_object(concat(repeat('[', 100000), repeat(']', 100000)), '$[0]')"), "NULL");
    assert!(check("xpath_int(concat(repeat('<a>', 100000), repeat('</a>', 100000)), 'a')").contains("nested at most"));
}
