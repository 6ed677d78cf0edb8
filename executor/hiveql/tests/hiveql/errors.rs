use skep_hiveql::{Position, parse_command, render_error};

fn rendered(text: &str) -> String {
    render_error(&parse_command(text).expect_err(text), text, Position::default())
}

#[test]
fn errors_give_the_place_and_a_remedy() {
    for (text, first_line) in [
        ("selct 1", "line 1:1: expected a statement, found 'selct'; did you mean SELECT?"),
        ("select a\nform t", "line 2:6: expected the end of the statement, found 't'; did you mean FROM?"),
        ("select a from t group bye a", "line 1:23: expected BY, found 'bye'; did you mean BY?"),
        ("select a, from t", "line 1:11: expected an expression, found 'from'; remove the comma before FROM"),
        (
            "select 1；",
            "line 1:9: unexpected character ； (U+FF1B); it only looks like ;: type the ASCII ; in its place",
        ),
        ("select 'a", "line 1:8: this string has no closing quote"),
        ("select ${x}", "line 1:8: the variable ${x} has no value"),
        ("create table t (date date)", "date is a reserved word; as a name, write `date`"),
        ("create table t (a strng)", "expected a type, found 'strng'; did you mean STRING?"),
        ("create table t (a datetime)", "Hive calls it TIMESTAMP"),
        ("create table t (a decimal(5, 6))", "the scale of this DECIMAL must be from 0 to 5, not 6"),
        ("create table t (a int) stored as orc partitioned by (p int)", "the clauses go in this order"),
        ("select * from (select 1)", "a subquery in FROM needs a name"),
        ("select 1 limit 1 union select 2", "line 1:18: expected the end of the statement, found 'union'"),
        ("drop database if not exists d", "line 1:18: expected EXISTS, found 'not'"),
        ("select f() over (cluster by f() over (cluster by a))", "line 1:39: CLUSTER BY cannot stand in the keys"),
        ("insert into t partition (d=2020-01-02) select 1", "put it in quotes: '2020-01-02'"),
        ("grant all on t to group g", "Skep does not support groups"),
    ] {
        assert!(rendered(text).lines().next().unwrap().contains(first_line), "{}", rendered(text));
    }
}

#[test]
fn the_mark_stands_under_the_offending_text() {
    assert!(rendered("select 名字,\tfrom t").ends_with("\n  select 名字, from t\n               ^^^^"));
}
