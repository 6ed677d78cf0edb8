use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::home::Home;
use crate::server::{ENDLESS, Server, eventually};

#[test]
fn statements_give_columns_rows_and_the_version() {
    let home = Home::new();
    let server = Server::start(&home);
    let created = server.sql("create table t (a bigint, b decimal(5,2))", &Value::Null);
    home.sql("insert into t values (9007199254740993, 1.5)");
    let sql = "select a, b, null n, 0.5D d, double('NaN') e, date '2024-02-29' f, binary('a') g, \
               named_struct('m', map(1, array('\"', null))) s from t";
    let answer = server.sql(sql, &Value::Null);
    assert_eq!(answer["columns"][1], json!({ "name": "b", "type": "decimal(5,2)" }));
    let row =
        json!([9007199254740993_i64, "1.50", null, 0.5, "NaN", "2024-02-29", "YQ==", { "m": { "1": ["\"", null] } }]);
    assert_eq!(answer["rows"], json!([row]));
    assert_eq!(answer["version"], created["version"].as_u64().unwrap() + 1);
    assert_ne!(answer["trace"], created["trace"]);
}

#[test]
fn a_session_keeps_its_own_state_until_it_is_closed() {
    let home = Home::new();
    let server = Server::start(&home);
    let (status, session) = server.post("/v1/sessions", json!({ "variables": { "v": "1" } }));
    let (id, path) = (&session["id"], format!("/v1/sessions/{}", session["id"].as_str().unwrap()));
    assert_eq!(status, 201);
    server.sql("create database d; use d; set x=2; create temporary table t as select 3", id);
    let sql = "select current_database(), '${v}', '${x}', '${env:TZ}'";
    assert_eq!(server.sql(&format!("{sql}, * from t"), id)["rows"], json!([["d", "1", "2", "${env:TZ}", 3]]));
    assert_eq!(server.sql(sql, &Value::Null)["rows"], json!([["default", "${v}", "${x}", "${env:TZ}"]]));
    assert_eq!(server.sql("desc t", id)["rows"], json!([["_c0", "int", ""]]));
    assert_eq!(server.send("GET", &path, &[], "").1["database"], "d");
    assert_eq!(server.send("DELETE", &path, &[], "").0, 204);
    assert_eq!(server.post("/v1/statements", json!({ "sql": "select 1", "session": id })).0, 404);
}

#[test]
fn errors_are_problems_with_a_code_and_a_place() {
    let home = Home::new();
    let server = Server::start(&home);
    for (path, body, status, code) in [
        ("/v1/statements", r#"{"sql": "select * from nowhere"}"#, 404, "not_found"),
        ("/v1/statements", r#"{"sql": "!true"}"#, 403, "denied"),
        ("/v1/statements", r#"{"sql": "source a.sql"}"#, 403, "denied"),
        ("/v1/statements", r#"{"sql": "-- nothing"}"#, 400, "syntax"),
        ("/v1/statements", r#"{"query": "select 1"}"#, 400, "invalid"),
        ("/v1/statements", "select 1", 400, "invalid"),
        ("/v1/sessions", r#"{"database": "nowhere"}"#, 404, "not_found"),
        ("/v1/nowhere", "", 404, "not_found"),
    ] {
        let (got, problem) = server.send("POST", path, &[], body);
        assert_eq!((got, &problem["code"]), (status, &json!(code)), "{body}: {problem}");
    }
    let (_, problem) = server.post("/v1/statements", json!({ "sql": "select 1;\n selct 2" }));
    assert_eq!(
        [&problem["line"], &problem["column"], &problem["hint"]],
        [&json!(2), &json!(2), &json!("did you mean SELECT?")]
    );
}

#[test]
fn only_the_owners_token_is_let_in_and_it_outlives_the_server() {
    let home = Home::new();
    let mut server = Server::start(&home);
    assert_eq!(home.path().join(".skep/token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for token in ["", "wrong", &server.token[1..]] {
        assert_eq!(
            server
                .send(
                    "POST",
                    "/v1/statements",
                    &[("Authorization", &format!("Bearer {token}"))],
                    r#"{"sql": "create table t (a int)"}"#
                )
                .0,
            401
        );
    }
    assert_eq!(home.sql("show tables"), "");
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    assert!(server.process.wait().unwrap().success());
    assert_eq!(Server::start(&home).token, server.token);
}

#[test]
fn parameters_are_values_and_never_text() {
    let home = Home::new();
    let server = Server::start(&home);
    let run = |sql: &str, parameters: &str| {
        server.send("POST", "/v1/statements", &[], &format!(r#"{{"sql": "{sql}", "parameters": {parameters}}}"#))
    };
    let sql = "create table t (s string) partitioned by (p string); insert into t partition (p = :p) values (:s); \
               select s, p, 1-:n, :d, :z, :b, ':s' from t limit :one";
    let values = r#"{"s": "'); drop table t; -- ${system:user.name} \\", "p": "a/b", "n": -2, "d": 12345678901234567890.123, "z": null, "b": true, "one": 1}"#;
    let row =
        json!(["'); drop table t; -- ${system:user.name} \\", "a/b", 3, "12345678901234567890.123", null, true, ":s"]);
    assert_eq!(run(sql, values).1["rows"], json!([row]));
    for (sql, parameters, detail) in [
        ("select :a", "{}", "the parameter :a has no value"),
        ("select :a", r#"{"a": [1]}"#, "the parameter a must be a string, a number, a boolean or null"),
        ("select 1 limit :a", r#"{"a": "1"}"#, "this parameter must be a whole number in range"),
        ("create view v as select :a", r#"{"a": 1}"#, "a view or a constraint cannot have a parameter"),
    ] {
        assert_eq!(run(sql, parameters).1["detail"], detail);
    }
}

#[test]
fn results_come_in_pages_and_in_each_format() {
    let home = Home::new();
    let server = Server::start(&home);
    let many = "select posexplode(split(space(19999), ' '))";
    let (mut page, mut numbers) = (server.post("/v1/statements", json!({ "sql": many, "page": 7000 })).1, Vec::new());
    loop {
        numbers.extend(page["rows"].as_array().unwrap().iter().map(|row| row[0].as_u64().unwrap()));
        let Some(next) = page["next"].as_str() else { break };
        page = server.get(next).1;
    }
    assert_eq!(numbers, (0..20000).collect::<Vec<_>>());

    let sql = r#"select 'a,"b' s, '' e, null n, 1.50 d, timestamp '9999-12-31 00:00:01' t, map('k', array(1)) m"#;
    let path = server.submit(sql);
    assert_eq!(server.end_of(&path)["progress"]["rows"], 1);
    for (format, text) in [
        ("csv", "s,e,n,d,t,m\r\n\"a,\"\"b\",\"\",,1.5,9999-12-31 00:00:01,\"{\"\"k\"\":[1]}\"\r\n"),
        ("jsonl", concat!(r#"{"s":"a,\"b","e":"","n":null,"d":"1.5","t":"9999-12-31 00:00:01","m":{"k":[1]}}"#, "\n")),
        ("tsv", &home.sql(sql)),
    ] {
        assert_eq!(server.text(&format!("{path}/result?format={format}")), text);
    }
    let accept = [("Accept", "application/vnd.apache.arrow.stream")];
    let body = server.raw("POST", "/v1/statements", &accept, &json!({ "sql": sql }).to_string()).into_body();
    let batch = arrow::ipc::reader::StreamReader::try_new(body.into_reader(), None).unwrap().next().unwrap().unwrap();
    let cells = batch.columns().iter().map(|array| arrow::util::display::array_value_to_string(array, 0).unwrap());
    assert_eq!(cells.collect::<Vec<_>>(), ["a,\"b", "", "", "1.5", "9999-12-31T00:00:01", "{k: [1]}"]);
    assert_eq!(server.send("DELETE", &path, &[], "").0, 204);
    assert_eq!(server.get(&path).0, 404);
}

#[test]
fn a_request_can_be_cancelled_time_out_or_find_the_server_full() {
    let home = Home::new();
    let server = Server::with(&home, &["skep.http.max.requests=1"]);
    let path = server.submit(&format!("select 1; {ENDLESS}"));
    let running = eventually(|| Some(server.get(&path).1).filter(|status| status["progress"]["statements_done"] == 1));
    assert_eq!(running["progress"]["statements"], 2);
    let refused = server.raw("POST", "/v1/statements", &[], r#"{"sql": "select 1"}"#);
    assert_eq!((refused.status().as_u16(), refused.headers()["retry-after"].to_str().unwrap()), (429, "1"));
    assert_eq!(server.get(&format!("{path}/result")).0, 409);
    assert_eq!(server.post(&format!("{path}/cancel"), Value::Null).1["state"], "cancelled");
    let (status, problem) = server.post("/v1/statements", json!({ "sql": ENDLESS, "timeout": 0.05 }));
    assert_eq!((status, &problem["detail"]), (422, &json!("the request took longer than its timeout of 50ms")));
}

#[test]
fn a_script_with_a_key_takes_effect_once_across_a_crash() {
    let home = Home::new();
    home.sql("create table switch as select true as hangs");
    let mut server = Server::start(&home);
    let hang = ENDLESS.replace("(select 1)", "(select 1 from switch where hangs)");
    let sql = format!(
        "drop table if exists t; create table t (a int); insert into t values (1); {hang}; insert into t values (2); select sum(a) from t"
    );
    let send = |server: &Server, body: Value| {
        server.send("POST", "/v1/statements", &[("Idempotency-Key", "night")], &body.to_string())
    };
    let id = send(&server, json!({ "sql": sql, "wait": 0 })).1["id"].take();
    let path = format!("/v1/statements/{}", id.as_str().unwrap());
    eventually(|| (server.get(&path).1["progress"]["statements_done"] == 3).then_some(()));
    assert_eq!(send(&server, json!({ "sql": sql, "wait": 0 })).1["id"], id);

    drop(server);
    home.sql("truncate table switch");
    server = Server::start(&home);
    assert_eq!(server.get(&path).1["state"], "cancelled");
    let first = send(&server, json!({ "sql": sql })).1;
    assert_eq!(first["rows"], json!([[3]]), "{first}");

    drop(server);
    server = Server::start(&home);
    assert_eq!(server.get(&path).1["state"], "succeeded");
    assert_eq!(send(&server, json!({ "sql": sql })).1, first);
    assert_eq!(send(&server, json!({ "sql": "drop table t" })).0, 422);
    assert_eq!(server.rows("select count(*) from t"), json!([[2]]));
}

#[test]
fn idle_sessions_and_old_requests_expire() {
    let home = Home::new();
    let server = Server::with(&home, &["skep.http.session.idle.seconds=1", "skep.http.retention.seconds=1"]);
    assert_eq!(server.post("/v1/sessions", json!({})).0, 201);
    let path = server.submit("select 1");
    eventually(|| {
        (server.get(&path).0 == 404 && server.text("/metrics").contains("\nskep_sessions 0\n")).then_some(())
    });
    eventually(|| home.path().join(".skep/requests").read_dir().unwrap().next().is_none().then_some(()));
}

#[test]
fn a_draining_server_takes_no_work_and_still_answers_for_what_runs() {
    let home = Home::new();
    let mut server = Server::start(&home);
    let anyone = [("Authorization", "")];
    assert_eq!(server.send("GET", "/v1/ready", &anyone, "").0, 200);
    assert_eq!(server.send("GET", "/v1/openapi.json", &anyone, "").1["openapi"], "3.1.0");
    assert_eq!(server.send("GET", "/metrics", &anyone, "").0, 401);
    let path = server.submit(ENDLESS);
    server.see_working(&path);
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    eventually(|| (server.get("/v1/ready").0 == 503).then_some(()));
    assert_eq!(server.post("/v1/statements", json!({ "sql": "select 1" })).1["code"], "busy");
    assert_eq!((server.get("/v1/health").0, &server.get(&path).1["state"]), (200, &json!("running")));
    assert_eq!(server.post(&format!("{path}/cancel"), Value::Null).1["state"], "cancelled");
    assert!(server.process.wait().unwrap().success());
}

#[test]
fn the_command_prints_the_same_through_a_server() {
    let home = Home::new();
    let server = Server::start(&home);
    home.sql("create table t (a int, b string); insert into t values (1, null)");
    home.write("more.hql", "set hive.cli.print.header=true; select *, ${v} from t; desc t;");
    let arguments =
        ["-S", "-d", "v=2", "-e", "source more.hql; set hive.cli.errors.ignore=true; selct; select 3; select nope"];
    let (here, there) = (home.run(&arguments), home.run(&[&["--server", &server.url], &arguments[..]].concat()));
    assert_eq!((there.status, &there.out), (1, &here.out));
    assert!(
        there.out.contains("1\tNULL\t2\n") && there.err.starts_with("FAILED: line 1:51: expected a statement"),
        "{}",
        there.err
    );
}

#[test]
fn through_a_server_source_takes_variables_and_a_rollback_is_told() {
    let home = Home::new();
    let server = Server::start(&home);
    home.write("day=1.hql", "start transaction; create table t as select 7; select * from t");
    let ran = home.run(&["--server", &server.url, "-S", "-e", "set hivevar:d=1; source day=${d}.hql"]);
    assert!(ran.out == "7\n" && ran.err.contains("the open transaction is rolled back"), "{}", ran.err);
}

#[test]
fn a_closed_pipe_ends_the_script_quietly_through_a_server() {
    let home = Home::new();
    let server = Server::start(&home);
    let script = "set hive.cli.errors.ignore=true; select space(1000000); create table t (a int)";
    let mut child = home.command(&["--server", &server.url, "-S", "-e", script]).spawn().unwrap();
    drop(child.stdout.take());
    let ran = child.wait_with_output().unwrap();
    assert_eq!((ran.status.code(), ran.stderr.len(), home.sql("show tables").as_str()), (Some(141), 0, ""));
}

#[test]
fn secret_settings_are_not_shown() {
    let home = Home::new();
    let server = Server::with(&home, &["javax.jdo.option.ConnectionPassword=hush1"]);
    let listed = server.rows("set fs.s3a.secret.key=hush2; set hivevar:token=hush3; set").to_string();
    assert!(listed.contains("fs.s3a.secret.key=(hidden)") && !listed.contains("hush"), "{listed}");
    let name = "${javax.jdo.option.ConnectionPassword}";
    assert_eq!(server.rows(&format!("select '{name}'")), json!([[name]]));
}

#[test]
fn a_request_that_leaves_changes_uncommitted_fails() {
    let home = Home::new();
    let server = Server::start(&home);
    let (_, problem) = server.post("/v1/statements", json!({ "sql": "start transaction; create table t (a int)" }));
    assert_eq!(problem["detail"], "the request left a transaction open, so it is rolled back");
    assert_eq!(home.sql("show tables"), "");
}

#[test]
fn a_purge_erases_the_kept_rows_of_its_table_and_no_others() {
    let home = Home::new();
    home.sql(
        "create table t as select 'private' a; create table u as select 'public' a; create view v as select * from t",
    );
    let server = Server::start(&home);
    let scripts = ["select * from v", "select * from t; select * from u", "select * from t; use default"];
    let [purged, other, _] = scripts.map(|sql| server.submit(sql)).map(|path| (server.end_of(&path), path).1);
    assert_eq!(server.get(&format!("{purged}/result")).1["rows"], json!([["private"]]));
    drop(server);
    home.sql("drop table t purge");

    let server = Server::start(&home);
    assert_eq!(server.get(&purged).1["state"], "succeeded");
    assert_eq!(server.get(&format!("{purged}/result")).0, 404);
    assert_eq!(server.get(&format!("{other}/result")).1["rows"], json!([["public"]]));
    for file in std::fs::read_dir(home.path().join(".skep/requests")).unwrap() {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains("private"));
    }
}
