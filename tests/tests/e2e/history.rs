//! History where files, time or other processes take part. The scripts in `tests/sql` have the rest.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use crate::home::Home;

fn fails(home: &Home, arguments: &[&str], cause: &str) {
    let ran = home.run(arguments);
    assert!(ran.status == 1 && ran.err.contains(cause), "{arguments:?}: {}{}", ran.out, ran.err);
}

fn succeeds(home: &Home, arguments: &[&str]) -> String {
    let ran = home.run(arguments);
    assert_eq!(ran.status, 0, "{arguments:?}: {}", ran.err);
    ran.out
}

pub fn holding(home: &Home, text: &str) -> Vec<PathBuf> {
    let paths = walkdir::WalkDir::new(home.path()).into_iter().flatten().map(walkdir::DirEntry::into_path);
    paths.filter(|path| fs::read(path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))).collect()
}

#[test]
fn history_follows_a_table_a_partition_or_a_database() {
    let home = Home::new();
    home.sql(
        "create table t (a int) partitioned by (d int); insert into t partition (d=1)\n values (1); create database x;
        alter table t add partition (d=2); alter table t rename to x.u; create table t (b int); drop table x.u",
    );
    for (scope, versions) in [
        ("limit 2", "76"),
        ("for table t", "6"),
        ("for table x.u", "75421"),
        ("for table x.u partition (d=1)", "72"),
        ("for database x limit 4", "7543"),
    ] {
        let shown = home.sql(&format!("show history {scope}"));
        assert_eq!(shown.lines().map(|line| &line[..1]).collect::<String>(), versions, "{scope}");
    }
    fails(&home, &["-e", "set skep.as.of=soon; select 1"], "neither a version nor a time");
    let shown = home.sql("show history");
    let second: Vec<_> = shown.lines().nth(5).unwrap().split('\t').collect();
    assert_eq!(second[4..], ["default.t", "insert into t partition (d=1) values (1)"]);
    assert_eq!(home.sql(&format!("set skep.as.of={}; select current_version(), a from t", second[1])), "2\t1\n");
}

#[test]
fn tables_on_one_root_share_their_history() {
    let shown = Home::new().sql(
        "create table c (x int); create external table e (x int) location '/user/hive/warehouse/c';
        insert into e values (2); show history for table c limit 1",
    );
    assert!(shown.ends_with("insert into e values (2)\n"), "{shown}");
}

#[test]
fn what_was_changed_from_outside_is_an_error_and_never_other_rows() {
    let home = Home::new();
    fs::create_dir(home.path().join("in")).unwrap();
    home.write("in/a", "1\n");
    let create = format!("create external table t (a int) location 'file://{}/in'", home.path().display());
    let version = home.sql(&format!("{create}; select current_version()"));
    let past = ["-e", &format!("select a from t for system_version as of {version}")];
    let place = |name: &str, modified| {
        home.write(name, "2\n");
        File::open(home.path().join(name)).unwrap().set_modified(modified).unwrap();
    };
    place("in/later", SystemTime::now() + Duration::from_secs(1));
    assert_eq!(succeeds(&home, &past), "1\n");
    place("in/older", SystemTime::UNIX_EPOCH);
    fails(&home, &past, "older was put there from outside");
    fs::remove_file(home.path().join("in/older")).unwrap();
    place("in/a", SystemTime::now() + Duration::from_secs(1));
    fails(&home, &past, "changed or deleted from outside");
}

#[test]
fn purge_leaves_no_trace_of_the_rows() {
    let home = Home::new();
    let table = "create table t (s string) partitioned by (d int)";
    home.sql(&format!(
        "{table}; insert into t partition (d=1) values ('Qx7Zk2'); insert into t partition (d=2) values ('Jw4Vb9')"
    ));
    fails(&home, &["-e", "insert into t values ('Jw4Vb9', 1, 2)"], "FAILED");
    assert!(holding(&home, "Qx7Zk2").len() >= 2);
    home.sql("alter table t drop partition (d=1) purge");
    assert_eq!(holding(&home, "Qx7Zk2"), [] as [PathBuf; 0]);
    assert_eq!(home.sql("select count(*) from sys.commits where statement like '%Jw4%'; drop table t purge"), "1\n");
    assert_eq!(holding(&home, "Jw4Vb9"), [] as [PathBuf; 0]);
    assert_eq!(
        home.sql("select version from sys.commits where statement is not null; select * from sys.failures"),
        "5\n"
    );
    succeeds(&home, &["verify"]);
}

#[test]
fn vacuum_erases_only_what_has_expired() {
    let home = Home::new();
    let shown = home.sql(
        "create table long as select 'a'; create table short tblproperties ('skep.retention'='1 second') as select 'b';
        truncate table long; truncate table short; !sleep 1; vacuum table long; vacuum dry run; vacuum; vacuum;
        select table_name, history_files from sys.space",
    );
    let expired = "default\tshort\tdfs:/user/hive/warehouse/short/000000_0\t2\t4\n";
    assert_eq!(shown, format!("{expired}{expired}long\t1\nshort\t0\n"));
}

#[test]
fn a_server_cleans_up_by_itself() {
    let home = Home::new();
    let mut server = home.command(&["serve", "--hiveconf", "skep.http.port=0"]).spawn().unwrap();
    home.sql("create table t tblproperties ('skep.retention'='1s') as select 'Qx7Zk2'; drop table t");
    let is_erased = || !holding(&home, "Qx7Zk2").iter().any(|path| path.starts_with(home.path().join(".skep/store")));
    let was_erased = (0..600).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        is_erased()
    });
    let backed_up = home.run(&["backup", "copy"]).status;
    let rebuilt = home.run(&["rebuild"]).err;
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(was_erased && backed_up == 0 && rebuilt.contains("is in use"), "{rebuilt}");
}

#[test]
fn a_transaction_neither_sees_nor_loses_what_others_commit() {
    let home = Home::new();
    home.sql("create table t as select 1 a");
    let other = format!("!{} -S -e 'insert into t values (2)'", home.command(&[]).get_program().display());
    let appended = format!(
        "start transaction; {other}; insert into t values (4); select sum(a) from t; commit; select sum(a) from t"
    );
    assert_eq!(home.sql(&appended), "5\n7\n");
    for rewrite in [
        "insert overwrite table t select a from t",
        "create table n as select a from t; drop table t; alter table n rename to t",
    ] {
        fails(&home, &["-e", &format!("start transaction; {rewrite}; {other}; commit")], "rolled back");
    }
    assert_eq!(home.sql("show tables; select sum(a) from t"), "t\n11\n");
}

#[test]
fn a_catalog_can_be_verified_rebuilt_and_restored() {
    let (home, past) = (Home::new(), "select a from t for system_version as of 1; select a from t");
    home.sql("create table t as select 1 a; insert overwrite table t select 2");
    let log = succeeds(&home, &["log", "--from", "2"]);
    let line: serde_json::Value = serde_json::from_str(&log).unwrap();
    assert_eq!(
        (line["version"].as_u64(), line["statement"].as_str()),
        (Some(2), Some("insert overwrite table t select 2"))
    );
    succeeds(&home, &["rebuild"]);
    succeeds(&home, &["backup", "copy"]);
    fails(&home, &["backup", "copy"], "already exists");
    fails(&home, &["restore", "copy"], "--force");
    fails(&home, &["restore", "nothing", "--force"], "skep backup");
    fs::remove_dir_all(home.path().join(".skep/catalog")).unwrap();
    succeeds(&home, &["restore", "copy"]);
    succeeds(&home, &["verify"]);
    assert_eq!(home.sql(past), "1\n2\n");
    fs::remove_file(home.path().join(".skep/dfs/user/hive/warehouse/t/000000_0")).unwrap();
    fails(&home, &["verify"], "t/000000_0 is missing");
    assert_eq!(home.sql("restore table t to version as of 2; select a from t"), "2\n");
    succeeds(&home, &["verify"]);
}

/// `tests/homes/format-1.hql` made it. It must never be made again.
#[test]
fn a_home_of_the_first_release_opens() {
    let (home, archive) = (Home::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("homes/format-1.tar.gz"));
    assert!(Command::new("tar").arg("-xzf").arg(archive).current_dir(home.path()).status().unwrap().success());
    succeeds(&home, &["verify"]);
    let shown = home.sql(
        "select * from shop.totals; select id, tags from shop.orders for system_version as of 3; undrop table notes;
        insert into notes values ('new'); select count(*) from notes; select statement from sys.commits where version = 1;
        select error_kind from sys.failures",
    );
    assert_eq!(shown, "tue\t7.50\n1\t[\"tea\"]\n2\ncreate database shop\nnot_found\n");
    succeeds(&home, &["verify"]);
}

#[test]
fn thirty_two_clients_lose_no_row_and_see_no_mixture() {
    let home = Home::new();
    let overwrite = |v: usize| format!("insert overwrite table t partition (p) values (1, {v}, 'b'), (1, {v}, 'c')");
    let dynamic = "set hive.exec.dynamic.partition.mode=nonstrict";
    home.sql(&format!(
        "{dynamic}; create table t (k int, v int) partitioned by (p string) stored as parquet
        tblproperties ('transactional'='true'); insert into t partition (p='a') values (0, 0), (-1, 0); {}",
        overwrite(0)
    ));
    // Each append and each overwrite writes two partitions, and each update two rows.
    let whole = "select sum(if(p='a' and k>0, 1, 0)) = sum(if(p='d', 1, 0)), count(distinct if(k<=0, v, null)),
        count(distinct if(p in ('b', 'c'), v, null)), sum(if(p in ('b', 'c') or k<=0, 1, 0)) from t";
    let start = |client: usize| {
        let statement = match client % 4 {
            0 => format!("insert into t partition (p) values (1, {client}, 'a'), (1, {client}, 'd')"),
            1 => overwrite(client),
            2 => "update t set v = v + 1 where p = 'a' and k <= 0".to_owned(),
            _ => format!("{whole}; {whole}"),
        };
        home.command(&["-S", "-e", &format!("{dynamic}; {statement}; {whole}")]).spawn().unwrap()
    };
    for client in Vec::from_iter((0..32).map(start)) {
        let ran = crate::home::Ran::from(client.wait_with_output().unwrap());
        assert!(ran.status == 0 && ran.out.lines().all(|line| line == "true\t1\t1\t4"), "{}{}", ran.out, ran.err);
    }
    assert_eq!(home.sql("select count(*), max(if(k = 0, v, null)) from t"), "20\t8\n");
    succeeds(&home, &["verify"]);
}

/// `SKEP_LONG_LOG` gives another number of commits, and `--nocapture` shows the figures.
#[test]
fn the_benchmark_of_a_long_log_gets_right_answers() {
    let commits = std::env::var("SKEP_LONG_LOG").map_or(200, |count| count.parse().unwrap());
    let figures = crate::million::measure(Path::new(Home::new().command(&[]).get_program()), commits).unwrap();
    println!("{figures:#?}");
    assert_eq!(figures[0].1, (commits + 3).to_string());
}
