use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::home::Home;
use crate::server::Server;

/// Answers one request as an OTLP receiver does, and gives its body.
fn receive(listener: &TcpListener) -> String {
    let mut stream = BufReader::new(listener.accept().unwrap().0);
    let head: Vec<_> = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    stream.by_ref().take(length.unwrap()).read_to_string(&mut body).unwrap();
    stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").unwrap();
    body
}

/// Stops the server, which then sends them.
pub fn spans_of(server: &Server, listener: &TcpListener, trace: &str) -> Vec<Value> {
    kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
    let mut spans: Vec<Value> = Vec::new();
    while !spans.iter().any(|span| span["name"] == "request") {
        let body = receive(listener);
        assert!(!body.contains("private") && !body.contains(&server.token));
        let body: Value = serde_json::from_str(&body).unwrap();
        let batch = body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap();
        spans.extend(batch.iter().filter(|span| span["traceId"] == trace).cloned());
    }
    spans
}

#[test]
fn a_request_continues_its_callers_trace_and_is_counted() {
    let (home, listener) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let server = Server::with(&home, &[&format!("skep.otlp.endpoint=http://{}", listener.local_addr().unwrap())]);
    let (trace, parent) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
    let body = json!({ "sql": "create table t as select 'private' a" }).to_string();
    let answer = server.send("POST", "/v1/statements", &[("traceparent", &format!("00-{trace}-{parent}-01"))], &body).1;
    assert_eq!([&answer["trace"], &server.get("/v1/events").1["commits"][0]["origin"]["trace"]], [trace; 2]);
    let metrics = server.text("/metrics");
    for line in [
        r#"skep_http_requests_total{method="POST",route="/v1/statements",status="200"} 1"#,
        r#"skep_queue_finished_total{queue="default",user="admin"} 1"#,
    ] {
        assert!(metrics.lines().any(|got| got == line), "{metrics}");
    }

    let spans = spans_of(&server, &listener, trace);
    let span = |name: &str| spans.iter().find(|span| span["name"] == name).expect(name);
    assert_eq!(span("request")["parentSpanId"], parent);
    let within = ["plan", "queue wait", "execute", "commit"].map(|step| (step, "statement"));
    for (child, parent) in within.into_iter().chain([("statement", "request"), ("Write", "execute")]) {
        assert_eq!(span(child)["parentSpanId"], span(parent)["spanId"], "{child}");
    }
}
