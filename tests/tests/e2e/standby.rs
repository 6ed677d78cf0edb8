//! A second home that follows the first, and takes its place.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use skep_tests::s3::Bucket;

use crate::cluster::{Executor, PORT};
use crate::history::holding;
use crate::home::Home;
use crate::remote;
use crate::server::{Server, eventually};

const FIRST: &str = "create table t (n int) partitioned by (p int); insert into t values (1, 1), (2, 2)";

fn follow(home: &Home, primary: &Server, settings: &[&str]) -> Server {
    Server::with_flags(home, settings, &["--follow", primary.door()])
}

fn refusal(server: &Server, sql: &str) -> String {
    let (status, problem) = server.post("/v1/statements", json!({ "sql": sql }));
    assert_eq!(status, 403, "{problem}");
    problem["detail"].to_string()
}

/// Waits for it to stop by itself, and gives its last words.
fn last_words(mut server: Server) -> String {
    assert_eq!(eventually(|| server.process.try_wait().unwrap()).code(), Some(1));
    std::io::read_to_string(server.process.stderr.take().unwrap()).unwrap()
}

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
fn a_standby_reads_what_the_primary_has_acknowledged_and_takes_over_with_its_executors() {
    let (old, new, port) = (Home::new(), Home::new(), free_port());
    let primary = Server::with(&old, &[PORT]);
    primary.rows(FIRST);
    let standby = follow(&new, &primary, &[&format!("skep.cluster.port={port}")]);
    let _executor = Executor::join(&format!("{},127.0.0.1:{port}", primary.door()));
    for round in 3..20 {
        old.sql(&format!("insert overwrite table t partition (p=2) values ({round})"));
        assert_eq!(standby.rows("select sum(n) from t"), json!([[1 + round]]));
    }
    assert_eq!(standby.rows("select sum(n) from t for system_version as of 2"), json!([[3]]));
    for change in
        ["insert into t values (0, 0)", "drop table t", "create database d", "dfs -rm -r /user/hive/warehouse/t/p=1"]
    {
        assert!(refusal(&standby, change).contains("this is a standby"), "{change}");
    }

    let promoted = new.run(&["promote"]);
    assert_eq!(promoted.err, "OK: promoted the catalog up to version 19\n");
    assert!(old.run(&["-e", "insert into t values (0, 0)"]).err.contains("a standby has taken this home's place"));
    assert!(last_words(primary).contains("a standby has taken this home's place"));
    eventually(|| (standby.metric("skep_cluster_executors") == 1.0).then_some(()));
    assert!(old.run(&["serve"]).err.contains("a standby has taken this home's place"));
    let script =
        "set skep.execution.mode=cluster; insert into t values (100, 1); revert version 19; select sum(n) from t";
    assert_eq!(standby.rows(script), json!([[119]]));
    assert_eq!(new.run(&["verify"]).status, 0);
    assert!(new.run(&["promote"]).err.contains("is not a standby"));
    drop(standby);
    Server::with_flags(&new, &[], &["--follow", "127.0.0.1:1"]).rows("drop table t");
}

#[test]
fn on_a_shared_mount_nothing_is_lost_with_a_dead_primary() {
    let (old, new) = (Home::new(), Home::new());
    let primary = Server::with(&old, &[PORT]);
    primary.rows(FIRST);
    let standby = follow(&new, &primary, &[]);
    drop(primary);
    old.sql("insert overwrite table t partition (p=2) values (7)");
    let stale = standby.sql("select sum(n) from t", &Value::Null);
    assert!(stale["rows"] == json!([[3]]) && stale["warnings"].to_string().contains("cannot ask it"), "{stale}");
    assert_eq!(new.run(&["promote"]).err, "OK: promoted the catalog up to version 3\n");
    assert_eq!(standby.rows("insert into t values (10, 3); select sum(n) from t"), json!([[18]]));
    assert!(old.run(&["-e", "insert into t values (0, 0)"]).err.contains("a standby has taken"));
    assert_eq!(new.run(&["verify"]).status, 0);
}

#[test]
fn with_only_a_bucket_in_common_a_dead_primary_takes_force_and_is_fenced_there() {
    let (old, new, bucket) = (Home::new(), Home::new(), Bucket::start().unwrap());
    let settings = remote::settings(&bucket);
    let settings = Vec::from_iter(settings.iter().map(|setting| &**setting));
    let flags = Vec::from_iter(settings.iter().flat_map(|setting| ["--hiveconf", setting]));
    let primary = Server::with(&old, &[&settings[..], &[PORT]].concat());
    crate::cluster::hide_home(&old);
    primary.rows(FIRST);
    let (standby, other) = (follow(&new, &primary, &settings), Home::new());
    drop(follow(&other, &primary, &settings));
    assert_eq!(standby.rows("select sum(n) from t"), json!([[3]]));
    drop(primary);
    let on_old = |sql| old.run(&[&flags[..], &["-e", sql]].concat());
    assert_eq!(on_old("create table lost (n int)").status, 0);

    let refused = new.run(&[&flags[..], &["promote"]].concat());
    assert!(refused.status == 1 && refused.err.contains("after version 2 is lost"), "{}", refused.err);
    assert_eq!(new.run(&[&flags[..], &["promote", "--force"]].concat()).status, 0);
    assert!(
        other.run(&[&flags[..], &["promote", "--force"]].concat()).err.contains("another standby has been promoted")
    );
    assert!(on_old("insert into t values (0, 0)").err.contains("a standby has taken"));
    assert_eq!(standby.rows("show tables"), json!([["t"]]));
    let script =
        "insert overwrite table t partition (p=1) values (5); restore table t to version as of 2; select sum(n) from t";
    assert_eq!(standby.rows(script), json!([[3]]));
}

#[test]
fn a_home_with_a_catalog_of_its_own_follows_no_other() {
    let (old, new) = (Home::new(), Home::new());
    let primary = Server::with(&old, &[PORT]);
    new.sql("create table own (n int)");
    assert!(new.run(&["serve", "--follow", primary.door()]).err.contains("has a catalog of its own"));
    assert_eq!(new.sql("insert into own values (1); select * from own"), "1\n");
}

#[test]
fn of_two_standbys_one_takes_over_and_the_other_can_follow_and_replace_that() {
    let (old, first, second) = (Home::new(), Home::new(), Home::new());
    let primary = Server::with(&old, &[PORT]);
    primary.rows(FIRST);
    let port = free_port();
    let (heir, other) =
        (follow(&first, &primary, &[&format!("skep.cluster.port={port}")]), follow(&second, &primary, &[]));
    assert_eq!(first.run(&["promote"]).status, 0);
    assert!(second.run(&["promote", "--force"]).err.contains("another standby has been promoted"));
    assert!(last_words(other).contains("another standby has been promoted"));

    eventually(|| std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    drop(Server::with_flags(&second, &[], &["--follow", &format!("127.0.0.1:{port}")]));
    heir.rows("insert into t values (4, 4)");
    drop(heir);
    assert_eq!(second.run(&["promote"]).err, "OK: promoted the catalog up to version 3\n");
    assert_eq!(second.sql("select sum(n) from t"), "7\n");
    assert!(first.run(&["-e", "drop table t"]).err.contains("a standby has taken"));
}

#[test]
fn a_standby_of_another_log_is_refused_and_leaves_the_primary_alone() {
    let (old, new) = (Home::new(), Home::new());
    old.sql(FIRST);
    assert_eq!(old.run(&["backup", "copy"]).status, 0);
    let port = format!("skep.cluster.port={}", free_port());
    let primary = Server::with(&old, &[&port]);
    primary.rows("create database undone");
    drop((follow(&new, &primary, &[]), primary));
    assert_eq!(old.run(&["restore", "copy", "--force"]).status, 0);
    let primary = Server::with(&old, &[&port]);
    primary.rows("create database kept");
    assert!(new.run(&["promote"]).err.contains("lacks this standby's version 3"));
    primary.rows("create database later");
}

#[test]
fn a_standby_s_commands_are_current_and_a_purge_reaches_its_disk() {
    let (old, new) = (Home::new(), Home::new());
    let primary = Server::with(&old, &[PORT]);
    let standby = follow(&new, &primary, &[]);
    primary.rows("create table t (s string); insert into t values ('Qx7Zk2')");
    old.write(".skep/dfs/user/hive/warehouse/t/by-hand", "a\n");
    assert_eq!(new.sql("select * from t"), "Qx7Zk2\na\n");
    standby.end_of(&standby.submit("select * from t"));
    new.run(&["-e", "select Qx7Zk2 from t"]);
    assert!(holding(&new, "Qx7Zk2").len() >= 2);
    primary.rows("drop table t purge");
    assert_eq!(standby.rows("select count(*) from sys.failures"), json!([[0]]));
    eventually(|| holding(&new, "Qx7Zk2").is_empty().then_some(()));
}

#[test]
fn a_primary_that_was_paused_does_not_go_on_publishing() {
    let (old, new) = (Home::new(), Home::new());
    let primary = Server::with(&old, &[PORT]);
    primary.rows("create table t (n int) partitioned by (p int)");
    drop(follow(&new, &primary, &[]));
    let fill = |n| {
        format!("insert overwrite table t select {n}, p from (select posexplode(split(space(899), ' ')) as (p, s)) r")
    };
    primary.submit(&fill(1));
    let table = old.path().join(".skep/dfs/user/hive/warehouse/t");
    while std::fs::read_dir(&table).unwrap().next().is_none() {}
    kill_process(Pid::from_child(&primary.process), Signal::STOP).unwrap();
    assert_eq!(new.run(&["promote"]).status, 0);
    new.sql(&fill(2));
    kill_process(Pid::from_child(&primary.process), Signal::CONT).unwrap();
    last_words(primary);
    // The one step that was under way can still be taken.
    assert_eq!(new.sql("select count(if(n = 2, 1, null)), count(*) < 902 from t"), "900\ttrue\n");
}
