use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::home::Home;

struct Server {
    process: Child,
    url: String,
    token: String,
}

impl Server {
    fn start(home: &Home) -> Self {
        let mut process = home.command(&["serve", "--hiveconf", "skep.http.port=0"]).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        let url = line.split([' ', ';']).find(|word| word.starts_with("http://127.0.0.1:")).expect(&line).to_owned();
        let token = std::fs::read_to_string(home.path().join(".skep/token")).unwrap().trim().to_owned();
        Self { process, url, token }
    }

    fn send(&self, method: &str, path: &str, token: &str, body: &str) -> (u16, Value) {
        let agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).allow_non_standard_methods(true);
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("Authorization", format!("Bearer {token}")).body(body).unwrap();
        let mut response = agent.build().new_agent().run(request).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        (response.status().as_u16(), if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap() })
    }

    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        self.send("POST", path, &self.token, &body.to_string())
    }

    fn sql(&self, sql: &str, session: &Value) -> Value {
        let (status, answer) = self.post("/v1/statements", json!({ "sql": sql, "session": session }));
        assert_eq!(status, 200, "{answer}");
        answer
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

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
    assert_eq!(server.send("GET", &path, &server.token, "").1["database"], "d");
    assert_eq!(server.send("DELETE", &path, &server.token, "").0, 204);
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
        let (got, problem) = server.send("POST", path, &server.token, body);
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
        assert_eq!(server.send("POST", "/v1/statements", token, r#"{"sql": "create table t (a int)"}"#).0, 401);
    }
    assert_eq!(home.sql("show tables"), "");
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    assert!(server.process.wait().unwrap().success());
    assert_eq!(Server::start(&home).token, server.token);
}
