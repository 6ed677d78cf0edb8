//! A second home that follows the first, and takes its place.

use serde_json::json;
use skep_tests::s3::Bucket;

use crate::cluster::{Executor, PORT};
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
    assert!(refusal(&primary, "insert into t values (0, 0)").contains("a standby has taken this home's place"));
    eventually(|| (standby.metric("skep_cluster_executors") == 1.0).then_some(()));
    drop(primary);
    assert!(old.run(&["-e", "drop table t"]).err.contains("a standby has taken this home's place"));
    let script =
        "set skep.execution.mode=cluster; insert into t values (100, 1); revert version 19; select sum(n) from t";
    assert_eq!(standby.rows(script), json!([[119]]));
    assert_eq!(new.run(&["verify"]).status, 0);
    assert!(new.run(&["promote"]).err.contains("is not a standby"));
}

#[test]
fn on_a_shared_mount_nothing_is_lost_with_a_dead_primary() {
    let (old, new) = (Home::new(), Home::new());
    let primary = Server::with(&old, &[PORT]);
    primary.rows(FIRST);
    let standby = follow(&new, &primary, &[]);
    drop(primary);
    old.sql("insert overwrite table t partition (p=2) values (7)");
    assert_eq!(standby.rows("select sum(n) from t"), json!([[3]]));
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
    let standby = follow(&new, &primary, &settings);
    assert_eq!(standby.rows("select sum(n) from t"), json!([[3]]));
    drop(primary);
    let on_old = |sql| old.run(&[&flags[..], &["-e", sql]].concat());
    assert_eq!(on_old("create table lost (n int)").status, 0);

    let refused = new.run(&[&flags[..], &["promote"]].concat());
    assert!(refused.status == 1 && refused.err.contains("after version 2 is lost"), "{}", refused.err);
    assert_eq!(new.run(&[&flags[..], &["promote", "--force"]].concat()).status, 0);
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
