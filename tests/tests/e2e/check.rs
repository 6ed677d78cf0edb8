//! `skep check` and `--atomic`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use crate::home::Home;

fn files(home: &Home) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = walkdir::WalkDir::new(home.path()).into_iter().map(Result::unwrap);
    entries.map(|entry| (entry.path().to_owned(), std::fs::read(entry.path()).ok())).collect()
}

const SCRIPT: &str = "create table ${name} (a int) partitioned by (d string);
insert into ${name} partition (d='1') select n from old;
alter table ${name} partition (d='1') rename to partition (d='2');
select nope from ${name};
!touch made;
dfs -mkdir /made;
load data local inpath 'made' into table old;
insert overwrite local directory 'out' select transform (n) using 'touch ran' as (x) from old;
drop table old;
selec 1;
select * from old;
select a from ${name};
";

#[test]
fn a_check_lists_what_would_fail_and_changes_nothing() {
    let home = Home::new();
    home.write("night.hql", SCRIPT);
    home.write("next.hql", "start transaction; drop table fresh; rollback; select a from fresh;");
    home.sql("create table old (n int); insert into old values (1)");
    let before = files(&home);
    let ran = home.run(&["check", "night.hql", "-hivevar", "name=fresh", "next.hql"]);
    let failures: Vec<_> = ran.err.lines().filter(|line| line.starts_with("FAILED: night.hql")).collect();
    assert_eq!((ran.status, &*ran.out, ran.err.matches("FAILED").count()), (1, "", 3), "{}", ran.err);
    for (failure, parts) in failures.iter().zip([["line 4", "nope"], ["line 10", "selec"], ["line 11", "default.old"]])
    {
        assert!(parts.iter().all(|part| failure.contains(part)), "{failure}");
    }
    assert!(before == files(&home));
}

#[test]
fn a_check_makes_no_home() {
    let home = Home::new();
    home.write("good.hql", "create table t as select 1 a; select a from t;");
    assert_eq!(home.run(&["check", "good.hql"]).status, 0);
    assert!(!home.path().join(".skep").exists());
}

#[test]
fn an_atomic_script_can_come_through_a_pipe() {
    let home = Home::new();
    let mut child = home.command(&["--atomic", "-f", "/dev/stdin"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"create table t (a int)").unwrap();
    assert!(child.wait_with_output().unwrap().status.success());
    assert_eq!(home.sql("show tables"), "t\n");
}

#[test]
fn an_atomic_script_is_published_whole_or_not_at_all() {
    let home = Home::new();
    home.sql("create table t as select 1 a");
    let swap =
        "create table next as select a + 1 a from t; drop table t; alter table next rename to t; select a from t";
    for (rest, cause, out) in [("select nope", "nope", "2\n"), ("!true", "take back", ""), ("commit", "take back", "")]
    {
        let script = format!("set hive.cli.errors.ignore=true; {swap}; {rest}; select 3");
        let ran = home.run(&["--atomic", "-S", "-e", &script]);
        assert!(ran.status == 1 && ran.err.contains(cause) && ran.out == out, "{}{}", ran.out, ran.err);
        assert_eq!(home.sql("show tables; select a from t"), "t\n1\n");
    }
    home.write("night.hql", swap);
    assert_eq!(home.run(&["--atomic", "-f", "night.hql"]).status, 0);
    assert_eq!(home.sql("dfs -cat /user/hive/warehouse/*/*; show tables"), "2\nt\n");
}
