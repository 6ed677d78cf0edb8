use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use skep_hiveql::{MAX_NESTING, Position, parse_command, render_error, split};
use skep_schemas::ErrorKind;

use crate::statements::STATEMENTS;

#[test]
fn nesting_is_taken_below_the_limit_and_refused_above_it() {
    for (start, open, middle, close) in [
        ("select ", "(", "1", ")"),
        ("select ", "not ", "a", ""),
        ("select ", "", "a", " + a"),
        ("select ", "", "a", "[0].b"),
        ("select ", "case when a then ", "1", " end"),
        ("select ", "(a + ", "a", ") * a"),
        ("", "select * from (", "select 1", ") t"),
        ("select * from t", "", "", " lateral view f(a) v"),
        ("alter table t change a a ", "array<", "int", ">"),
    ] {
        let nested = |depth| parse_command(&format!("{start}{}{middle}{}", open.repeat(depth), close.repeat(depth)));
        assert!(nested(MAX_NESTING / 5).is_ok(), "{open}{close}");
        assert_eq!(nested(100 * MAX_NESTING).err().map(|error| error.kind), Some(ErrorKind::Limit), "{open}{close}");
    }
}

#[test]
fn lists_of_any_length_are_flat() {
    for (start, item, end) in [
        ("select a in (0", ", 1", ")"),
        ("select a", " or a = 1 and b", ""),
        ("select a", " || a", ""),
        ("select 1", " union all select 1", ""),
        ("select 1 from t", " join t on a", ""),
        ("insert into t values (0, '')", ", (-1, 'a')", ""),
    ] {
        assert!(parse_command(&format!("{start}{}{end}", item.repeat(20 * MAX_NESTING))).is_ok(), "{item}");
    }
}

#[test]
fn mangled_statements_parse_or_fail_with_a_place_in_the_text() {
    let mut random = StdRng::seed_from_u64(1);
    let mut words: Vec<&str> = STATEMENTS.iter().flat_map(|(text, _)| text.split_inclusive([' ', '(', ')'])).collect();
    words.extend([
        "'",
        "`",
        "``",
        "\\",
        "'\\u12'",
        "/*",
        "--",
        ";",
        "；",
        "é",
        "_a 0xé",
        "99999999999999999999 ",
        "\n",
        ".",
    ]);
    for _ in 0..30_000 {
        let mut parts: Vec<&str> = STATEMENTS.choose(&mut random).unwrap().0.split_inclusive([' ', '(', ')']).collect();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..=parts.len());
            let end = parts.len().min(at + random.random_range(0..3));
            let count = random.random_range(0..3);
            parts.splice(at..end, words.sample(&mut random, count).copied());
        }
        for piece in split(&parts.concat()) {
            if let Err(error) = parse_command(piece.text) {
                assert!(error.span.is_none_or(|span| piece.text.get(span.start..span.end).is_some()), "{}", piece.text);
                assert!(render_error(&error, piece.text, Position::default()).contains(&error.message));
            }
        }
    }
}
