//! What a server's users may see and do.

use serde_json::{Value, json};

use crate::home::Home;
use crate::server::{ENDLESS, Server, eventually};

/// A server with the users `ann` and `bob`, and a table that neither may read.
struct Team {
    home: Home,
    server: Server,
}

impl Team {
    fn new() -> Self {
        Self::with(&[])
    }

    fn with(settings: &[&str]) -> Self {
        let home = Home::new();
        home.sql(
            "create database hr; create table hr.pay (name string, amount int) partitioned by (year int);
            insert into hr.pay partition (year = 2024) values ('eve', 4242);
            create user ann identified by 'correct horse'; create user bob; create role staff",
        );
        for user in ["ann", "bob"] {
            home.write(user, home.sql(&format!("create token ci for user {user}")));
        }
        Self { server: Server::with(&home, settings), home }
    }

    fn send(&self, user: &str, method: &str, path: &str, body: &str) -> (u16, Value) {
        let file = if user == "admin" { ".skep/token" } else { user };
        let bearer = format!("Bearer {}", std::fs::read_to_string(self.home.path().join(file)).unwrap().trim());
        self.server.send(method, path, &[("Authorization", &bearer)], body)
    }

    /// Each line is `USER: script`, with ` => rows` or ` !! part of the error` after it if there is anything to see.
    fn play(&self, script: &str) {
        let script = script.replace("$HOME", self.home.path().to_str().unwrap());
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (user, rest) = line.split_once(": ").unwrap();
            let (sql, refusal) = rest.split_once(" !! ").map_or((rest, None), |(sql, why)| (sql, Some(why)));
            let (sql, rows) = sql.split_once(" => ").map_or((sql, None), |(sql, rows)| (sql, Some(rows)));
            let (status, answer) = self.send(user, "POST", "/v1/statements", &json!({ "sql": sql }).to_string());
            match refusal {
                Some(why) => assert!(answer["detail"].as_str().is_some_and(|it| it.contains(why)), "{line}\n{answer}"),
                None => assert_eq!(status, 200, "{line}\n{answer}"),
            }
            if let Some(rows) = rows {
                assert_eq!(answer["rows"], serde_json::from_str::<Value>(rows).unwrap(), "{line}");
            }
        }
    }
}

#[test]
fn only_a_live_credential_lets_anyone_in() {
    let team = Team::new();
    let status = |value: &str| team.server.send("GET", "/v1/databases", &[("Authorization", value)], "").0;
    // ann:correct horse, ann:wrong horse, bob: and nobody:correct horse
    assert_eq!(status("Basic YW5uOmNvcnJlY3QgaG9yc2U="), 200);
    for wrong in [
        "Basic YW5uOndyb25nIGhvcnNl",
        "Basic Ym9iOg==",
        "Basic bm9ib2R5OmNvcnJlY3QgaG9yc2U=",
        "Bearer skep_616e6e_00",
        "Bearer ",
    ] {
        assert_eq!(status(wrong), 401, "{wrong}");
    }
    team.play(
        r#"ann: select current_user() => [["ann"]]
        ann: alter user bob identified by 'taken over' !! not an administrator
        ann: alter user admin identified by 'taken over' !! not an administrator
        ann: create token extra for user bob !! not an administrator
        ann: create user eve !! not an administrator
        ann: grant admin to user ann !! may not grant
        ann: show tokens => [["ann", "ci", null]]
        ann: alter user ann identified by 'short' !! 8 to 1024
        ann: alter user ann identified by 'battery staple'
        ann: drop token ci
        admin: drop user bob"#,
    );
    assert_eq!(status("Basic YW5uOmNvcnJlY3QgaG9yc2U="), 401);
    assert_eq!(["ann", "bob"].map(|user| team.send(user, "GET", "/v1/databases", "").0), [401, 401]);
    let expired = team.home.sql("create token old for user ann expires in 0 days");
    assert_eq!(status(&format!("Bearer {}", expired.trim())), 401);
    assert_eq!(team.home.run(&["verify"]).status, 0);
}

#[test]
fn grants_govern_rows_and_definitions() {
    Team::new().play(
        r#"ann: select * from hr.pay !! no privilege on hr.pay
        ann: show databases => [["default"]]
        ann: show tables in hr !! no privilege on the database hr
        ann: create database mine !! lacks CREATE on the server
        admin: grant insert on hr.pay to role staff; grant staff to user ann
        ann: show current roles => [["public"], ["staff"]]
        ann: insert into hr.pay partition (year = 2025) values ('ann', 1)
        ann: select count(*) from hr.pay !! lacks SELECT on hr.pay
        ann: select max(year) from hr.pay !! lacks SELECT
        ann: describe formatted hr.pay amount !! lacks SELECT
        ann: export table hr.pay to 'copy' !! lacks SELECT
        ann: insert overwrite table hr.pay partition (year = 2024) values ('ann', 1) !! lacks DELETE
        ann: truncate table hr.pay !! lacks DELETE
        ann: alter table hr.pay drop partition (year = 2024) !! lacks DELETE
        ann: drop table hr.pay !! does not own
        ann: alter table hr.pay set owner user ann !! does not own
        ann: create table hr.extra (a int) !! lacks CREATE on the database hr
        ann: grant insert on hr.pay to user bob !! may not grant
        admin: grant select on database hr to user ann with grant option
        ann: select sum(amount) from hr.pay => [[4243]]
        ann: set role public; insert into hr.pay partition (year = 1) values ('a', 1) !! lacks INSERT
        ann: grant select on hr.pay to user bob
        bob: select count(*) from hr.pay => [[2]]
        bob: revoke select on database hr from user ann !! no such grant
        ann: revoke select on hr.pay from user bob
        bob: select count(*) from hr.pay for system_version as of 3 !! no privilege
        bob: set skep.as.of=3; select count(*) from hr.pay !! no privilege
        admin: create role boss; grant staff to role boss; grant boss to role staff !! member of itself
        ann: create table own (a int) stored as parquet tblproperties ('transactional'='true'); insert into own values (1), (2)
        ann: grant select, update on own to user bob
        bob: update own set a = 3 where a = 2; select sum(a) from own => [[4]]
        bob: delete from own !! lacks DELETE
        bob: create index i on table own (a) as 'compact' !! permission denied
        bob: start transaction; insert into own values (9); commit !! lacks INSERT
        bob: purge table own !! does not own
        bob: vacuum !! not an administrator
        ann: alter table own rename to mine; drop table mine; undrop table mine
        bob: select count(*) from mine => [[2]]
        ann: drop table mine
        bob: undrop table mine !! does not own
        bob: create table mine (a int)
        ann: select * from mine !! no privilege
        admin: grant create on server to user bob
        bob: create database lab; create table lab.t as select 1 a; drop database lab cascade; undrop database lab
        bob: create table hr.t (a int) !! no privilege on the database hr
        bob: set skep.memory.limit=900TB; select 1 !! above the server's"#,
    );
}

#[test]
fn a_grant_can_be_reverted() {
    let team = Team::new();
    let version = team.server.sql("grant select on hr.pay to user ann", &Value::Null)["version"].take();
    team.play(&format!(
        "ann: revert version {version} !! not an administrator
        ann: revert version 3 !! does not own
        admin: revert version {version}
        ann: select * from hr.pay !! no privilege"
    ));
}

#[test]
fn a_view_lends_what_its_definer_may_pass_on() {
    Team::new().play(
        r#"admin: create table staff as select 'eve' name; create view masked as select mask(name) name from hr.pay left semi join staff on pay.name = staff.name
        admin: grant select on masked to user ann
        ann: select * from masked => [["xxx"]]
        ann: create temporary macro mask(s string) s; select * from masked => [["xxx"]]
        ann: create temporary table staff as select 'eve' name; select * from masked !! staff
        ann: select * from masked for system_version as of current_version() !! no privilege
        ann: create view peek as select * from hr.pay !! no privilege
        ann: create view again as select * from masked; grant select on again to user bob
        bob: select * from again !! may not pass on SELECT
        ann: create table t as select 1 a; create view v as select * from t; grant select on v to user bob
        bob: select * from v => [[1]]
        ann: drop table t
        admin: create table t as select 4242 a
        ann: select * from v !! no privilege
        bob: select * from v !! no privilege"#,
    );
}

#[test]
fn paths_stay_within_roots_and_out_of_other_tables() {
    let team = Team::new();
    let landing = team.home.path().join("landing");
    std::fs::create_dir(&landing).unwrap();
    team.home.write("landing/rows", "1\n");
    team.home.write("private", "4242\n");
    std::os::unix::fs::symlink("../private", landing.join("link")).unwrap();
    team.play(
        r#"ann: create table t (a string) partitioned by (p string)
        ann: load data local inpath '$HOME/landing/rows' into table t partition (p = 'a') !! outside the roots
        ann: insert overwrite local directory '$HOME/out' select 1 !! outside the roots
        ann: select in_file('4242', '$HOME/private') !! outside the roots
        ann: add file $HOME/private !! outside the roots
        ann: create table a stored as avro tblproperties ('avro.schema.url' = 'file://$HOME/private') !! outside the roots
        ann: dfs -cat file://$HOME/private !! outside the roots
        ann: dfs -cat /user/hive/warehouse/hr.db/pay/*/* !! denied
        ann: dfs -cat ../hive/warehouse/hr.db/pay/year=2024/000000_0 !! another user's table
        ann: dfs -rm -r /user/hive/warehouse/hr.db !! outside the roots
        ann: create external table e (a string) location '/user/hive/warehouse/hr.db/pay' !! another user's table
        ann: create temporary external table e (a string) location '/user/hive/warehouse/hr.db' !! does not own another user's table
        ann: set hive.metastore.warehouse.dir=/user/hive/warehouse/hr.db; create table pay (a string) !! another user's table
        ann: alter table t add partition (p = 'x') location '../hr.db/pay/year=2024' !! another user's table
        ann: insert into t partition (p = '../../hr.db/pay') values ('x'); show partitions t => [["p=..%2F..%2Fhr.db%2Fpay"]]
        ann: insert overwrite directory 'out' select 7; create external table e (a int) location 'out'; select * from e => [[7]]
        ann: create temporary table scratch as select 5 a; select * from scratch => [[5]]
        ann: dfs -get out/000000_0 $HOME/got !! outside the roots
        bob: dfs -ls /user/ann !! outside the roots
        admin: grant select on uri 'file://$HOME/landing' to user ann; grant all on uri '/shared' to role public
        ann: load data local inpath '$HOME/landing/rows' into table t partition (p = 'a')
        ann: load data local inpath '$HOME/landing' into table t partition (p = 'a') !! outside the roots
        ann: dfs -cat file://$HOME/landing/../private !! outside the roots
        ann: dfs -get out/000000_0 $HOME/landing/got !! outside the roots
        ann: dfs -chmod 777 file://$HOME/landing/rows !! outside the roots
        ann: create external table l (a string) location 'file://$HOME/landing' !! outside the roots
        admin: grant all on uri 'file://$HOME' to user bob; grant all on uri 'file://$HOME/landing' to user ann
        bob: dfs -cat file://$HOME/.skep/token !! Skep's own files
        bob: dfs -ls file://$HOME/.skep !! outside the roots
        ann: create external table l (a string) location 'file://$HOME/landing'; select * from l !! outside the roots
        admin: alter table hr.pay add partition (year = 1) location '/shared/old'; insert into hr.pay partition (year = 1) values ('a', 1)
        ann: dfs -cat /shared/old/000000_0 !! another user's table
        ann: create external table s (a string) location '/shared' !! another user's table
        ann: dfs -rm -r /shared !! another user's table
        ann: dfs -cp /shared copy !! another user's table
        ann: dfs -mkdir /shared/new; dfs -touchz /shared/new/f
        admin: create external table left_over (a int); insert into left_over values (4242); drop table left_over
        ann: create table left_over (a int) !! outside the roots"#,
    );
    let (status, answer) = team.send("ann", "POST", "/v1/databases/default/tables/t/files?partition=p=up", "row\n");
    assert_eq!(status, 201, "{answer}");
}

#[test]
fn a_location_may_spell_out_a_place_in_the_database() {
    Team::new().play(
        r#"admin: grant create on server to user ann
        ann: create database lab location '/user/hive/warehouse/lab.db'; grant create on database lab to user bob
        bob: create table t (a int) location '/user/hive/warehouse/t'
        bob: create table lab.t (a int) location '/user/hive/warehouse/lab.db/t'
        bob: create table lab.u (a int) location '/user/hive/warehouse/lab.db/to_come' !! outside the roots
        ann: create table lab.u (a int) location '/user/hive/warehouse/lab.db/u_v2'; insert into lab.u values (1)
        ann: create table u (a int) location '/user/hive/warehouse/hr.db' !! does not own another user's table
        admin: create database wide location 'file://$HOME'; alter database wide set owner user ann
        ann: create external table wide.e (a string) location 'file://$HOME/.skep' !! outside the roots"#,
    );
}

#[test]
fn a_listing_has_what_the_user_may_read() {
    Team::new().play(
        r#"admin: grant create on server to user ann; grant all on uri '/shared' to role public
        admin: create external table theirs (a int) location '/shared/theirs'
        ann: create database lab; create table lab.t as select 1 a; dfs -touchz /shared/mine
        ann: dfs -ls -C /user/hive/warehouse => [["/user/hive/warehouse/lab.db"]]
        ann: dfs -ls -C /user/hive/warehouse/lab.db/t/* => [["/user/hive/warehouse/lab.db/t/000000_0"]]
        ann: dfs -ls -C -R /shared => [["/shared/mine"]]
        ann: dfs -test -d /user/hive/warehouse/lab.db; dfs -du -s /user/hive/warehouse/lab.db
        ann: dfs -ls /user/hive/warehouse/hr.db !! outside the roots
        ann: dfs -ls /shared/theirs !! another user's table
        ann: dfs -cat /user/hive/warehouse/* !! warehouse/* is outside the roots
        ann: dfs -cp /user/hive/warehouse copy !! outside the roots
        ann: dfs -touchz /user/hive/warehouse/stray !! outside the roots"#,
    );
}

#[test]
fn programs_run_only_for_those_granted() {
    Team::new().play(
        r#"ann: select transform(1) using 'cat' !! lacks EXECUTE
        ann: create temporary function f as 'program:cat'; select f(1) !! lacks EXECUTE
        ann: create function f as 'program:cat' !! lacks EXECUTE
        admin: create view v as select transform(1) using 'cat' as (a); grant select on v to user ann
        ann: select * from v !! lacks EXECUTE
        admin: grant execute on server to user ann
        ann: select * from v => [["1"]]"#,
    );
}

#[test]
fn history_and_resources_show_only_what_is_granted() {
    let team = Team::new();
    team.play(
        r#"admin: create table open as select length(name) n from hr.pay; grant select on open to user ann
        bob: select nothing from nowhere !! not found
        ann: select objects, statement from sys.commits where objects like '%.%' => [["default.open", null]]
        ann: select count(*) from sys.lineage => [[0]]
        ann: select tbl_name from sys.tbls => [["open"]]
        ann: select count(*) from sys.failures => [[0]]
        ann: show history for table hr.pay !! no privilege"#,
    );
    let tables = team.server.rows("show tables in sys");
    let queries =
        tables.as_array().unwrap().iter().map(|name| format!("select * from sys.{}", name[0].as_str().unwrap()));
    let others =
        ["show history", "show changes from version 0", "show grant", "select * from information_schema.columns"];
    for sql in queries.chain(others.map(str::to_owned)) {
        let (status, answer) = team.send("ann", "POST", "/v1/statements", &json!({ "sql": sql }).to_string());
        let rows = answer["rows"].to_string();
        assert!(
            status == 200
                && !["hr", "amount", "eve'"].iter().any(|word| rows.contains(word) && !sql.contains("failures")),
            "{sql}: {answer}"
        );
    }
    let events = team.send("ann", "GET", "/v1/events", "").1;
    assert!(!events.to_string().contains("amount"), "{events}");
    assert_eq!(
        events["commits"].as_array().unwrap().len(),
        team.server.get("/v1/events").1["commits"].as_array().unwrap().len()
    );
    for path in ["hr", "hr/tables", "hr/tables/pay", "hr/tables/pay?version=3", "hr/tables/pay/partitions"] {
        assert_eq!(team.server.get(&format!("/v1/databases/{path}")).0, 200);
        assert_eq!(team.send("ann", "GET", &format!("/v1/databases/{path}"), "").0, 403, "{path}");
    }
}

#[test]
fn sessions_and_requests_are_their_users_own() {
    let team = Team::new();
    let session = team.send("ann", "POST", "/v1/sessions", "").1["id"].take();
    let running = team.send("ann", "POST", "/v1/statements", &json!({ "sql": ENDLESS, "wait": 0 }).to_string()).1;
    let (request, opened) = (
        format!("/v1/statements/{}", running["id"].as_str().unwrap()),
        format!("/v1/sessions/{}", session.as_str().unwrap()),
    );
    let query = eventually(|| team.server.rows("show queries")[0][0].as_str().map(str::to_owned));
    for (method, path) in [("GET", &request), ("DELETE", &request), ("GET", &opened), ("DELETE", &opened)] {
        assert_eq!(team.send("bob", method, path, "").0, 404, "{method} {path}");
    }
    assert_eq!(
        team.send("bob", "POST", "/v1/statements", &json!({ "sql": "select 1", "session": session }).to_string()).0,
        404
    );
    assert_eq!(team.send("bob", "GET", "/v1/statements", "").1, json!([]));
    team.play(&format!("bob: show queries => []\nbob: kill query '{query}' !! no query\nann: kill query '{query}'"));
    assert_eq!(team.server.end_of(&request)["state"], "cancelled");
}

#[test]
fn a_flood_of_requests_leaves_room_for_other_users() {
    let team = Team::with(&["skep.http.max.requests=7"]);
    team.home.write(".skep/queues.json", r#"{"queues": {"default": {"running": 1}}}"#);
    let start = |user| team.send(user, "POST", "/v1/statements", &json!({ "sql": ENDLESS, "wait": 0 }).to_string()).0;
    assert_eq!(["ann"; 7].map(start), [202, 202, 202, 202, 202, 202, 429]);
    assert_eq!(["bob"; 2].map(start), [202, 429]);
}

#[test]
fn a_stream_of_events_ends_with_its_token() {
    let team = Team::new();
    let bearer = format!("Bearer {}", team.home.sql("create token stream for user bob").trim());
    let headers = [("Authorization", &*bearer), ("Accept", "text/event-stream")];
    let mut stream = team.server.raw("GET", "/v1/events", &headers, "");
    team.play("admin: drop token stream for user bob; create table later (a int); grant select on later to user bob");
    assert!(!stream.body_mut().read_to_string().unwrap().contains("later"));
}

#[test]
fn a_wrong_path_is_no_fault_of_the_server() {
    let team = Team::new();
    for sql in ["add file dfs:/user/ann/missing".to_owned(), format!("dfs -touchz {}", "x".repeat(300))] {
        let (status, answer) = team.send("ann", "POST", "/v1/statements", &json!({ "sql": sql }).to_string());
        assert_eq!(status, 422, "{answer}");
    }
}

#[test]
fn no_secret_is_kept_or_shown() {
    let home = Home::new();
    let script = "set hive.cli.errors.ignore=true; create user ann identified by 'hunter2hunter2';
        create usr bob identified by 'hunter2hunter2'; alter user ann identified 'hunter2hunter2';
        alter user nobody identified by 'hunter2hunter2'; set fs.s3a.secret.key=hunter2hunter2; set fs.s3a.secret.key;
        dfs -ls gs://key:hunter2@bucket; set url=jdbc:mysql://db?password=hunter2; set";
    let ran = home.run(&["-S", "-e", script]);
    assert!(!ran.out.contains("hunter2") && !ran.err.contains("hunter2"), "{}{}", ran.out, ran.err);
    assert!(!home.run(&["-v", "-e", "alter user ann identified by 'hunter2hunter2'"]).err.contains("hunter2"));
    let token = home.sql("create token t for user ann");
    let kept = home.sql("select * from sys.commits; select * from sys.events; select * from sys.failures");
    assert!(kept.contains("create user ann identified by (hidden)"), "{kept}");
    assert!(!kept.contains("hunter2") && !kept.contains("argon2") && !kept.contains(token.trim()), "{kept}");
}

#[test]
fn secret_properties_are_shown_nowhere_but_in_a_dump() {
    let home = Home::new();
    let secrets = "('jdbc.password' = 'hunter2', 'url' = 'jdbc:mysql://ann:hunter2@db')";
    home.sql(&format!(
        "create database d with dbproperties {secrets};
        create table d.t (a int) partitioned by (k int); alter table d.t set tblproperties {secrets};
        alter table d.t set serdeproperties {secrets}; alter table d.t add partition (k = 1)"
    ));
    let server = Server::start(&home);
    let statements =
        "describe database extended d; show create database d; describe extended d.t; describe formatted d.t;
        describe extended d.t partition (k = 1); describe formatted d.t partition (k = 1); show create table d.t;
        show tblproperties d.t; show tblproperties d.t ('url'); select * from sys.commits; select * from sys.events;
        select * from sys.table_params; select * from sys.serde_params; select * from sys.database_params";
    let paths = ["databases", "databases/d", "databases/d/tables/t", "events", "diff?from=2&to=4"];
    let answers = statements.split(';').map(|statement| home.sql(statement));
    for shown in answers.chain(paths.map(|path| server.text(&format!("/v1/{path}")))) {
        assert!(shown.contains("jdbc:mysql://ann:(hidden)@db") && !shown.contains("hunter2"), "{shown}");
    }
    assert!(home.run(&["dump"]).out.contains("'jdbc.password'='hunter2'"));
}

#[test]
fn with_a_certificate_the_server_speaks_only_tls() {
    let home = Home::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=skep -keyout key.pem -out cert.pem \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    std::process::Command::new("openssl").args(request.split_whitespace()).current_dir(home.path()).output().unwrap();
    assert!(home.run(&["serve", "--hiveconf", "skep.tls.key=key.pem"]).err.contains("TLS needs both"));
    let server = Server::with(&home, &["skep.tls.certificate=cert.pem", "skep.tls.key=key.pem"]);
    let ask = |url: &str, trusted: &str| {
        home.command(&["--server", url, "-S", "-e", "select 7"])
            .env("SSL_CERT_FILE", trusted)
            .env_remove("SSL_CERT_DIR")
            .output()
            .unwrap()
            .stdout
    };
    assert_eq!(ask(&server.url, "cert.pem"), b"7\n");
    assert_eq!(ask(&server.url, "/dev/null"), b"");
    assert_eq!(ask(&server.url.replace("https", "http"), "cert.pem"), b"");
}
