//! `docs/functions.md` is made from the declarations.

use std::fmt::Write;

use skep_functions::FAMILIES;

const INTRODUCTION: &str = "\
# Functions

Skep has the built-in functions and operators of Hive 3.1, and two of its own for JSON arrays: `json_array_elements` and
`explode_json_array`. `DESCRIBE FUNCTION EXTENDED name` prints the same text as this page.

A parameter that ends in `?` is optional, and one that ends in `...` may be repeated or left out. Unless a function says
otherwise, a NULL argument gives NULL.

| parameter | takes |
|---|---|
| `any`, `primitive` | any value; any but an array, a map, a struct or a union |
| `text` | STRING, VARCHAR or CHAR |
| `string` | any primitive, as its text |
| `binary` | BINARY, or the bytes of a text |
| `integer` | an integer of any width |
| `int`, `bigint` | an integer or a text, converted to that type |
| `number` | any number; a text is a DOUBLE |
| `double` | any number, a text or a TIMESTAMP, as a DOUBLE |
| `date`, `timestamp` | a DATE, either TIMESTAMP or a text, converted to that type |

JSON that is nested more than 500 deep counts as malformed. XML may be nested 200 deep. A function may make a text of
1 GB, and 2 GB for one batch of rows.

The page is generated from `executor/functions/src`; running that crate's tests with `SKEP_UPDATE_DOCS=1` rewrites it.
";

fn code(text: &str) -> String {
    format!("`{}`", text.replace('|', "\\|").replace('\t', ", ").replace('\n', "`, `"))
}

#[test]
fn the_manual_is_current() {
    let mut page = INTRODUCTION.to_owned();
    for (title, functions) in
        FAMILIES.iter().filter(|(_, family)| family.iter().any(|function| function.example.is_some()))
    {
        write!(page, "\n## {title}\n\n| function | gives | example | result |\n|---|---|---|---|\n").unwrap();
        for function in *functions {
            let Some((example, result)) = function.example else { continue };
            let synonyms: String = function.names[1..].iter().map(|name| format!(", {}", code(name))).collect();
            let call = code(&format!("{}({})", function.names[0], function.parameters));
            let help = function.help.replace('*', "\\*").replace('_', "\\_");
            writeln!(page, "| {call}{synonyms} | {help} | {} | {} |", code(example), code(result)).unwrap();
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/functions.md");
    if std::env::var_os("SKEP_UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "docs/functions.md is stale: run this with SKEP_UPDATE_DOCS=1"
    );
}
