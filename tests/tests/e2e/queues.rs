use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::home::{Home, Ran};
use crate::server::{ENDLESS, Server, eventually};

pub fn configure(home: &Home, name: &str, text: &str) {
    std::fs::create_dir_all(home.path().join(".skep")).unwrap();
    home.write("next", text);
    std::fs::rename(home.path().join("next"), home.path().join(".skep").join(name)).unwrap();
}

fn account(server: &Server, what: &str) -> Value {
    server.get("/v1/queues").1[0]["users"]["admin"][what].take()
}

#[test]
fn a_full_queue_keeps_statements_waiting_by_priority_and_then_refuses() {
    let home = Home::new();
    configure(&home, "queues.json", r#"{"queues": {"default": {"running": 1, "waiting": 2, "cap": 10}, "other": {}}}"#);
    let server = Server::start(&home);
    let first = server.submit(ENDLESS);
    let id = server.see_working(&first)["statement"].take();
    let low = server.submit("select 1");
    eventually(|| (account(&server, "waiting") == 1).then_some(()));
    let high = server.submit(&format!("set mapreduce.job.priority=HIGH; {ENDLESS}"));
    eventually(|| (account(&server, "waiting") == 2).then_some(()));
    let (status, problem) = server.post("/v1/statements", json!({ "sql": "select 1" }));
    assert_eq!((status, &problem["detail"]), (429, &json!("the queue default is full")));
    assert_eq!(server.rows("set tez.queue.name=other; select 1"), json!([[1]]));

    let queries = server.rows("show queries");
    assert_eq!([&queries[0][0], &queries[0][4], &queries[1][4]], [&id, &json!("running"), &json!("waiting")]);
    server.rows(&format!("kill query {id}"));
    assert_eq!(server.end_of(&first)["state"], "cancelled");
    server.see_working(&high);
    assert_eq!(server.get(&low).1["state"], "waiting");
    configure(&home, "queues.json", r#"{"queues": {"default": {"running": 2}}}"#);
    assert_eq!(server.end_of(&low)["state"], "succeeded");
    assert_eq!(
        server.rows("show queues")[0].as_array().unwrap()[..8],
        json!(["default", "100", null, "admin", "1", "0", "2", "1"]).as_array().unwrap()[..]
    );
}

#[test]
fn a_statement_keeps_to_its_queues_memory_and_its_bytes_are_counted() {
    let home = Home::new();
    configure(&home, "queues.json", r#"{"queues": {"default": {}, "small": {"memory": "1MB", "running": 1}}}"#);
    home.sql("create table t as select 'abc' a");
    let server = Server::start(&home);
    let numbers = "(select posexplode(split(space(99999), ' ')) as (n, s))";
    // One list cannot spill.
    let sql = format!("select size(collect_list(concat(n, space(100)))) from {numbers} a");
    let settings = json!({ "mapreduce.job.queuename": "small", "skep.memory.limit": "1GB" });
    let (_, problem) = server.post("/v1/statements", json!({ "sql": sql, "settings": settings }));
    assert_eq!(problem["hint"], "the queue small grants each statement 1 MiB", "{problem}");
    assert!(home.run(&["--hiveconf", "tez.queue.name=small", "-e", &sql]).err.contains("grants each statement 1 MiB"));
    assert_eq!(server.rows(&sql), json!([[100000]]));
    server.rows("select * from t");
    assert_eq!(account(&server, "bytes"), 4);
}

#[test]
fn a_long_constant_list_is_not_copied_for_a_whole_batch_at_once() {
    let home = Home::new();
    home.sql("create table t as select explode(split(space(9999), ' ')) a");
    // The copies for one batch would have more elements than an array can.
    let sql = "select n from t lateral view posexplode(split(space(299999), ' ')) x as n, s limit 2";
    assert_eq!(home.sql(sql), "0\n1\n");
}

#[test]
fn a_command_waits_in_the_servers_queue_and_is_listed_counted_and_killed_there() {
    let home = Home::new();
    configure(&home, "queues.json", r#"{"queues": {"default": {"running": 1, "waiting": 1, "cap": 10}}}"#);
    let server = Server::start(&home);
    let start = |sql| home.command(&["-S", "-e", sql]).env("HADOOP_USER_NAME", "admin").spawn().unwrap();
    let endless = start(ENDLESS);
    eventually(|| (account(&server, "cpu_seconds").as_f64() > Some(0.0)).then_some(()));
    let second = start("select 2; select 3");
    eventually(|| (account(&server, "waiting") == 1).then_some(()));
    assert!(home.run(&["-e", "select 4"]).err.contains("the queue default is full"));
    assert_eq!(server.post("/v1/statements", json!({ "sql": "select 5" })).0, 429);

    let queries = server.rows("show queries");
    assert_eq!([&queries[0][4], &queries[1][4], &queries[1][8]], ["running", "waiting", "select 2"]);
    server.rows(&format!("kill query {}", queries[0][0]));
    assert!(Ran::from(endless.wait_with_output().unwrap()).err.contains("cancelled"));
    assert_eq!(Ran::from(second.wait_with_output().unwrap()).out, "2\n3\n");
    assert_eq!([account(&server, "running"), account(&server, "finished")], [0, 3]);
}

#[test]
fn neither_a_command_nor_a_server_holds_up_the_other_by_stopping() {
    let home = Home::new();
    configure(&home, "queues.json", r#"{"queues": {"default": {"running": 1}, "other": {}}}"#);
    let server = Server::start(&home);
    let start = |sql| home.command(&["-S", "-e", sql]).env("HADOOP_USER_NAME", "admin").spawn().unwrap();
    let mut endless = start(ENDLESS);
    eventually(|| (account(&server, "cpu_seconds").as_f64() > Some(0.0)).then_some(()));
    kill_process(Pid::from_child(&endless), Signal::STOP).unwrap();
    assert_eq!(server.rows("set tez.queue.name=other; select 1"), json!([[1]]));
    endless.kill().unwrap();
    endless.wait().unwrap();
    assert_eq!(server.rows("select 2"), json!([[2]]));

    server.see_working(&server.submit(ENDLESS));
    let waiting = start("select 3");
    eventually(|| (account(&server, "waiting") == 1).then_some(()));
    drop(server);
    assert_eq!(Ran::from(waiting.wait_with_output().unwrap()).out, "3\n");
}

#[test]
fn yarns_file_gives_names_shares_and_access_lists() {
    let home = Home::new();
    assert_eq!(home.sql("set mapred.job.queue.name=anything; select 1"), "1\n");
    let properties = [
        ("queues", "etl,default"),
        ("acl_submit_applications", " "),
        ("default.capacity", "20"),
        ("default.acl_submit_applications", "*"),
        ("etl.capacity", "80"),
        ("etl.maximum-capacity", "90"),
        ("etl.acl_submit_applications", "ann ops"),
        ("etl.queues", "day,night"),
        ("etl.day.capacity", "25"),
        ("etl.day.maximum-capacity", "50"),
        ("etl.night.capacity", "75"),
    ];
    let properties = properties.map(|(name, value)| {
        format!("<property><name>yarn.scheduler.capacity.root.{name}</name><value>{value}</value></property>")
    });
    configure(&home, "capacity-scheduler.xml", &format!("<configuration>{}</configuration>", properties.concat()));
    let shown = home.sql("show queues");
    let shown: Vec<_> = shown.lines().map(|line| line.split('\t').take(3).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(shown, ["default 20 NULL", "etl.day 20 45", "etl.night 60 90"]);
    for (user, queue, error) in [
        ("ann", "night", ""),
        ("ann", "root.etl.day", ""),
        ("bob", "default", ""),
        ("bob", "night", "bob may not use the queue etl.night"),
        (
            "ann",
            "etl",
            "there is no queue etl to run in; set mapreduce.job.queuename to one of: default, etl.day, etl.night",
        ),
    ] {
        let mut command = home.command(&["-S", "-e", &format!("set mapreduce.job.queuename={queue}; select 1")]);
        let printed = String::from_utf8(command.env("HADOOP_USER_NAME", user).output().unwrap().stderr).unwrap();
        assert_eq!(printed.trim_start_matches("FAILED: ").trim(), error);
    }
}

#[test]
fn a_faulty_file_leaves_the_queues_as_they_were() {
    let home = Home::new();
    configure(&home, "queues.json", r#"{"queues": {"default": {}}}"#);
    let server = Server::start(&home);
    configure(&home, "queues.json", r#"{"queues": {"default": {"share": 0}}}"#);
    let warnings = server.sql("select 1", &Value::Null)["warnings"].to_string();
    assert!(
        warnings.contains("the queues stay as they were") && warnings.contains("the share of default"),
        "{warnings}"
    );
    drop(server);
    assert!(home.run(&["-e", "select 1"]).err.contains("queues.json: the queue root: the share of default is not"));
}
