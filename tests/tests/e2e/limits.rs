//! Statements that are very long or very deep either run, or are refused by name.

use crate::home::Home;

fn nest(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

fn each(count: usize, between: &str, item: impl Fn(usize) -> String) -> String {
    (1..=count).map(item).collect::<Vec<_>>().join(between)
}

#[test]
fn long_and_deep_statements_run_or_are_refused() {
    let doubling =
        each(40, "", |n| format!(", c{n} as (select k from c{0} union all select k from c{0} where k > 5)", n - 1));
    let cases = [
        (format!("select count(*) from t where k in ({})", each(10_000, ",", |n| (n + 1).to_string())), Ok("1")),
        (
            format!("select count(*) from ({}) u", each(500, " union all ", |n| format!("select k + {n} from t"))),
            Ok("1000"),
        ),
        (format!("select sum({}) from t", nest("abs(", "k", ")", 900)), Ok("3")),
        (format!("select max(k) from {}", nest("(select k + 1 as k from ", "t", ") s", 300)), Ok("302")),
        (format!("with c0 as (select k from t){doubling} select count(*) from c40"), Ok("2")),
        (format!("select {}", nest("(", "1", ")", 100_000)), Err("1000")),
        (
            format!("create temporary macro twice(x int) x + x; select {} from t", nest("twice(", "k", ")", 40)),
            Err("expands to more than"),
        ),
        (format!("select 1 from t {}", each(1001, " ", |n| format!("join t t{n}"))), Err("1000 joins")),
    ];
    let home = Home::new();
    home.sql("create table t (k int); insert into t values (1), (2)");
    for (statement, expected) in cases {
        home.write("case.sql", &statement);
        let ran = home.run(&["-S", "-f", "case.sql"]);
        let start = &statement[..50];
        match expected {
            Ok(row) => assert_eq!(ran.out.trim_end(), row, "{start}: {}", ran.err),
            Err(limit) => assert!(ran.status == 1 && ran.err.contains(limit), "{start}: {}", ran.err),
        }
    }
}
