//! A server in a home, on a port of its own choice.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::Response;

use crate::home::Home;

/// Runs until it is cancelled.
pub const ENDLESS: &str = "select max(i0 + i7) from (select 1) t \
    lateral view posexplode(split(space(29), ' ')) v0 as i0, s0 \
    lateral view posexplode(split(space(29), ' ')) v1 as i1, s1 \
    lateral view posexplode(split(space(29), ' ')) v2 as i2, s2 \
    lateral view posexplode(split(space(29), ' ')) v3 as i3, s3 \
    lateral view posexplode(split(space(29), ' ')) v4 as i4, s4 \
    lateral view posexplode(split(space(29), ' ')) v5 as i5, s5 \
    lateral view posexplode(split(space(29), ' ')) v6 as i6, s6 \
    lateral view posexplode(split(space(29), ' ')) v7 as i7, s7";

pub struct Server {
    pub process: Child,
    pub url: String,
    pub token: String,
    /// What it said as it started.
    pub news: String,
}

/// Looks until there is something to see.
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let pause = || std::thread::sleep(Duration::from_millis(20));
    (0..3000).find_map(|_| look().or_else(|| (pause(), None).1)).expect("it never happened")
}

impl Server {
    pub fn start(home: &Home) -> Self {
        Self::with(home, &[])
    }

    pub fn with(home: &Home, settings: &[&str]) -> Self {
        Self::with_flags(home, settings, &[])
    }

    pub fn with_flags(home: &Home, settings: &[&str], flags: &[&str]) -> Self {
        let mut command =
            home.command(&["serve", "--hiveconf", "skep.http.port=0", "--hiveconf", "hive.server2.thrift.port=0"]);
        let mut process =
            command.args(flags).args(settings.iter().flat_map(|setting| ["--hiveconf", setting])).spawn().unwrap();
        let mut line = String::new();
        let mut said = BufReader::new(process.stderr.as_mut().unwrap());
        while !line.contains("HiveServer2") && said.read_line(&mut line).unwrap() > 0 {}
        let url = line.split([' ', ';']).find(|word| word.contains("://127.0.0.1:")).expect(&line).to_owned();
        let token = std::fs::read_to_string(home.path().join(".skep/token")).unwrap().trim().to_owned();
        Self { process, url, token, news: line }
    }

    /// The host and port of `Metastore` or `HiveServer2`.
    pub fn address(&self, service: &str) -> &str {
        self.news.split(service).nth(1).unwrap().split("://").nth(1).unwrap().split([';', '/']).next().unwrap()
    }

    /// Where executors and standbys join.
    pub fn door(&self) -> &str {
        self.news.split("can join at ").nth(1).unwrap().lines().next().unwrap()
    }

    pub fn metric(&self, name: &str) -> f64 {
        self.text("/metrics").lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
    }

    /// With the token, unless `headers` has another.
    pub fn raw(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Response<ureq::Body> {
        let agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).allow_non_standard_methods(true);
        let mut request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        if !headers.iter().any(|(name, _)| *name == "Authorization") {
            request = request.header("Authorization", format!("Bearer {}", self.token));
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        agent.build().new_agent().run(request.body(body).unwrap()).unwrap()
    }

    pub fn text(&self, path: &str) -> String {
        self.raw("GET", path, &[], "").body_mut().read_to_string().unwrap()
    }

    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
        let mut response = self.raw(method, path, headers, body);
        let text = response.body_mut().read_to_string().unwrap();
        (response.status().as_u16(), if text.is_empty() { Value::Null } else { serde_json::from_str(&text).unwrap() })
    }

    pub fn get(&self, path: &str) -> (u16, Value) {
        self.send("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: Value) -> (u16, Value) {
        self.send("POST", path, &[], &body.to_string())
    }

    pub fn sql(&self, sql: &str, session: &Value) -> Value {
        let (status, answer) = self.post("/v1/statements", json!({ "sql": sql, "session": session }));
        assert_eq!(status, 200, "{answer}");
        answer
    }

    pub fn rows(&self, sql: &str) -> Value {
        self.sql(sql, &Value::Null)["rows"].take()
    }

    /// Starts a script, and gives the path of its status.
    pub fn submit(&self, sql: &str) -> String {
        let (status, answer) = self.post("/v1/statements", json!({ "sql": sql, "wait": 0 }));
        assert_eq!(status, 202, "{answer}");
        format!("/v1/statements/{}", answer["id"].as_str().unwrap())
    }

    pub fn end_of(&self, path: &str) -> Value {
        self.get(&format!("{path}?wait=60")).1
    }

    /// Waits until the request has been on a core.
    pub fn see_working(&self, path: &str) -> Value {
        eventually(|| Some(self.get(path).1).filter(|status| status["progress"]["cpu_seconds"].as_f64() > Some(0.0)))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
