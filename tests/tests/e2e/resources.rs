//! The catalog and the log as resources.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::home::Home;
use crate::server::Server;

fn names(page: &Value) -> Vec<&str> {
    page["items"].as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn a_table_is_made_loaded_read_and_dropped() {
    let home = Home::new();
    let server = Server::start(&home);
    let (table, odd) = ("/v1/databases/d/tables/t", "it's; \\ ${system:user.name}");
    assert_eq!(server.post("/v1/databases", json!({ "name": "d", "comment": odd })).0, 201);
    assert_eq!(server.get("/v1/databases/D").1["comment"], odd);
    let columns = json!([{ "name": "a", "type": "int", "comment": odd }, { "name": "b`", "type": "array<string>" }]);
    let keys = json!([{ "name": "p", "type": "string" }]);
    let new =
        json!({ "name": "t", "columns": columns, "partition_keys": keys, "delimiter": ",", "format": "textfile" });
    let (status, answer) = server.post("/v1/databases/d/tables", new.clone());
    assert_eq!(status, 201, "{answer}");
    assert_eq!(server.post("/v1/databases/d/tables", new).0, 409);
    assert_eq!(server.send("PATCH", table, &[], r#"{"properties": {"k": "v"}}"#).0, 200);
    let shown = server.get(table).1;
    assert_eq!((&shown["columns"], &shown["properties"]["k"]), (&columns, &json!("v")));

    let upload = |body| server.send("POST", &format!("{table}/files?partition=p=x"), &[("Idempotency-Key", "k")], body);
    let first = upload("1,a\n2,b\n");
    assert_eq!(first.0, 201, "{}", first.1);
    assert_eq!((upload("1,a\n2,b\n"), upload("3,c\n").0), (first, 422));
    assert_eq!(server.send("POST", &format!("{table}/files?partition=p=x&name=../up"), &[], "1,a\n").0, 400);
    assert_eq!(server.rows("select p, sum(a) from d.t group by p"), json!([["x", 3]]));

    assert_eq!(server.post(&format!("{table}/partitions"), json!({ "values": { "p": "a/b" } })).0, 201);
    assert_eq!(server.get(&format!("{table}/partitions/p=a%252Fb")).1["values"]["p"], "a/b");
    for (path, status) in [
        (format!("{table}/partitions/p=x"), 200),
        (format!("{table}/partitions/p=x"), 404),
        (table.to_owned(), 200),
        (table.to_owned(), 404),
        ("/v1/databases/d".to_owned(), 200),
    ] {
        assert_eq!(server.send("DELETE", &path, &[], "").0, status, "{path}");
    }
    assert_eq!(names(&server.get("/v1/databases").1), ["default"]);
}

#[test]
fn partitions_are_filtered_paged_and_waited_for() {
    let home = Home::new();
    let server = Server::start(&home);
    home.sql(
        "create table t (a int) partitioned by (d int, h int); \
         alter table t add partition (d=1, h=1) partition (d=1, h=2) partition (d=2, h=1) partition (d=3, h=2)",
    );
    let path = "/v1/databases/default/tables/t/partitions";
    for (query, expected, after) in [
        ("limit=2", &["d=1/h=1", "d=1/h=2"][..], json!("d=1/h=2")),
        ("limit=2&after=d=1/h=2", &["d=2/h=1", "d=3/h=2"], Value::Null),
        ("filter=h=2", &["d=1/h=2", "d=3/h=2"], Value::Null),
        ("filter=d=1&from=2", &["d=1/h=2"], Value::Null),
        ("from=2&to=2", &["d=2/h=1"], Value::Null),
        ("from=3&to=1", &[], Value::Null),
    ] {
        let page = server.get(&format!("{path}?{query}")).1;
        assert_eq!((&names(&page)[..], &page["after"]), (expected, &after), "{query}");
    }
    assert_eq!([server.get(&format!("{path}/d=4/h=1?wait=0.05")).0, server.get(&format!("{path}/d=1")).0], [404, 400]);
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| server.get(&format!("{path}/d=4/h=1?wait=60")));
        home.sql("insert into t partition (d=4, h=1) values (1)");
        assert_eq!(waiting.join().unwrap().1["name"], "d=4/h=1");
    });
}

#[test]
fn events_are_gapless_and_resume() {
    let home = Home::new();
    let server = Server::start(&home);
    home.sql("create database a; create database b");
    let page = server.get("/v1/events?after=0&limit=1").1;
    assert_eq!(
        (&page["commits"][0]["events"][0]["database_created"]["name"], &page["after"]),
        (&json!("a"), &json!(1))
    );
    assert_eq!(server.get("/v1/events?after=2&wait=0.05").1, json!({ "commits": [], "after": 2 }));
    assert_eq!(server.get("/v1/events?after=18446744073709551615").0, 404);
    let stream = server.raw("GET", "/v1/events", &[("Accept", "text/event-stream"), ("Last-Event-ID", "1")], "");
    home.sql("create database c; create database d");
    let lines = BufReader::new(stream.into_body().into_reader()).lines().map(Result::unwrap);
    assert_eq!(lines.filter(|line| line.starts_with("id:")).take(3).collect::<Vec<_>>(), ["id: 2", "id: 3", "id: 4"]);
}

#[test]
fn the_past_is_read_and_brought_back() {
    let home = Home::new();
    let server = Server::start(&home);
    let table = "/v1/databases/default/tables/t";
    server.rows("create table t (a int) partitioned by (p int); insert into t partition (p=1) values (1)");
    server.rows("create table u as select * from t; drop table t");
    assert_eq!([server.get(table).0, server.get(&format!("{table}?version=1")).0], [404, 200]);
    assert_eq!(names(&server.get(&format!("{table}/partitions?version=2")).1), ["p=1"]);
    assert_eq!(server.get("/v1/databases/default/tables?time=2001-01-01T00:00:00Z").1["items"], json!([]));
    assert_eq!(server.get("/v1/history?table=t&limit=2").1["rows"][1][0], 2);
    assert_eq!(server.get("/v1/diff?from=2&to=3").1["rows"], server.rows("show changes from version 2 to 3"));
    assert!(server.get("/v1/versions/3/lineage").1["rows"][0].to_string().contains("p=1"));
    for (path, body, rows) in [
        (format!("{table}/undrop"), Value::Null, 1),
        (format!("{table}/restore"), json!({ "version": 1 }), 0),
        ("/v1/versions/6/revert".to_owned(), Value::Null, 1),
    ] {
        assert_eq!(server.post(&path, body).0, 200, "{path}");
        assert_eq!(server.rows("select count(*) from t"), json!([[rows]]), "{path}");
    }
}

#[test]
fn pages_of_partitions_have_each_once_whatever_the_filter_passes_over() {
    let home = Home::new();
    let names = Vec::from_iter((100..230).flat_map(|a| ["x", "y"].map(|b| (a, b))));
    let added = Vec::from_iter(names.iter().map(|(a, b)| format!("partition (a = {a}, b = '{b}')")));
    home.sql(&format!(
        "create table t (n int) partitioned by (a int, b string); alter table t add {}",
        added.join(" ")
    ));
    let server = Server::start(&home);
    for (filter, limit, ending) in [("", 7, ""), ("", 130, ""), ("&filter=b=y", 65, "y"), ("&filter=b=z", 3, "z")] {
        let (mut listed, mut after) = (Vec::new(), Some(String::new()));
        while let Some(from) = after {
            let page = server.get(&format!("/v1/databases/default/tables/t/partitions?limit={limit}{filter}{from}")).1;
            listed.extend(page["items"].as_array().unwrap().iter().map(|item| item["name"].clone()));
            after = page["after"].as_str().map(|name| format!("&after={name}"));
        }
        let expected = names.iter().map(|(a, b)| format!("a={a}/b={b}")).filter(|name| name.ends_with(ending));
        assert_eq!(listed, Vec::from_iter(expected), "{filter} {limit}");
    }
}
