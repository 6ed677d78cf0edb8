//! A server with executors, each a process of its own.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Child;

use serde_json::{Value, json};
use skep_tests::s3::Bucket;

use crate::home::{Home, Ran};
use crate::server::{ENDLESS, Server, eventually};
use crate::{queues, remote, sql, telemetry};

pub const PORT: &str = "skep.cluster.port=0";
const FORCED: &str = "skep.execution.mode=cluster";
/// Gives a few rows as many tasks as millions would get.
const NARROW: &str = "skep.cluster.task.rows=80";

pub struct Executor(Child, Home);

impl Executor {
    pub fn join(servers: &str) -> Self {
        let home = Home::new();
        Self(home.command(&["executor", "--join", servers, "--scratch", "scratch"]).spawn().unwrap(), home)
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Those who join a server that has just started then find, as on another machine, that they cannot write in its home.
pub fn hide_home(home: &Home) {
    let probes = std::fs::read_dir(home.path().join(".skep/scratch")).unwrap();
    probes.for_each(|probe| std::fs::remove_dir(probe.unwrap().path()).unwrap());
}

struct Cluster {
    server: Server,
    executors: Vec<Executor>,
}

impl Cluster {
    fn start(home: &Home, executors: usize, settings: &[&str]) -> Self {
        Self { server: Server::with(home, &[settings, &[PORT]].concat()), executors: Vec::new() }.grow(executors)
    }

    fn apart(home: &Home, executors: usize, settings: &[&str]) -> Self {
        let cluster = Self::start(home, 0, settings);
        hide_home(home);
        cluster.grow(executors)
    }

    fn grow(mut self, by: usize) -> Self {
        self.executors.extend((0..by).map(|_| Executor::join(self.server.door())));
        self.until("skep_cluster_executors", |count| count == self.executors.len() as f64);
        self
    }

    fn until(&self, metric: &str, holds: impl Fn(f64) -> bool) {
        eventually(|| holds(self.server.metric(metric)).then_some(()));
    }

    fn tasks(&self) -> f64 {
        self.server.metric("skep_cluster_tasks_total")
    }
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// `t` has the numbers below 4,000 in eight partitions, and so is scanned by eight tasks.
fn fill(server: &Server) {
    server.rows(
        "create table t (n int) partitioned by (p int) stored as parquet;
        insert into t select n, n % 8 from (select posexplode(split(space(3999), ' ')) as (n, s)) a",
    );
}

/// A query of `t` whose tasks each leave a file in `begun`, and then wait until there is a file `go`. A task waits only
/// once `passed` tasks have begun before it.
fn held_back(home: &Home, passed: usize) -> String {
    let at = home.path().display();
    std::fs::create_dir(home.path().join("begun")).unwrap();
    home.write(
        "hold.sh",
        format!(
            "touch {at}/begun/$$; cat
            [ $(ls {at}/begun | wc -l) -le {passed} ] || while [ -d {at}/begun -a ! -e {at}/go ]; do sleep 0.02; done"
        ),
    );
    format!("select transform(n, p) using 'sh {at}/hold.sh' as (n int, p int) from t")
}

fn until_begun(home: &Home, tasks: usize) {
    eventually(|| (files_in(&home.path().join("begun")).len() >= tasks).then_some(()));
}

#[test]
fn scripts_give_their_results_on_a_cluster() {
    sql::check_all(|home, script| {
        let cluster = Cluster::start(home, 2, &[]);
        let wrong = sql::check(home, script, &[FORCED.into()]);
        assert!(cluster.tasks() > 0.0);
        wrong
    });
}

#[test]
fn scripts_give_their_results_where_executors_share_only_a_bucket() {
    remote::check_scripts(|home, _| (vec![FORCED.into()], Cluster::apart(home, 2, &[])));
}

#[test]
fn many_tasks_give_the_rows_that_one_machine_does() {
    let home = Home::new();
    let cluster = Cluster::start(&home, 3, &[NARROW]);
    cluster.server.rows(
        "create table a (n int, k int, s string, d double, l array<string>, m map<string, int>, c decimal(9, 2))
            partitioned by (p int) stored as parquet;
        insert into a select n, if(n % 11 = 0, null, n % 97), concat('a text too long to be inline ', n % 13),
            case n % 5 when 0 then -0.0d when 1 then 0.0d when 2 then cast('NaN' as double) when 3 then sqrt(-1.0d) else n end,
            array(concat('an element too long to be inline ', n % 7), null), map('k', n % 3), n / 8, n % 8
        from (select posexplode(split(space(2999), ' ')) as (n, s)) r;
        create table b (k bigint, v string) partitioned by (p int);
        insert into b select if(n % 9 = 0, null, n % 150), n, n % 4 from a where n < 900",
    );
    let joins = ["join", "left join", "right join", "full join"]
        .map(|kind| format!("select count(*), count(a.n), count(b.v), sum(a.n * b.k) from a {kind} b on a.k = b.k"));
    let others = [
        "select count(*) from a join b on a.k <=> b.k and a.n > b.v",
        "select count(*), count(v) from a full join b on a.k + 1 = b.k * 2 join a z on z.n = a.n - 1",
        "select count(*), count(n) from a right join b on a.n < b.k - 140",
        "select count(*) from a where k not in (select k from b where k < 50)",
        "select count(*) from a where not exists (select 1 from b where b.k = a.n) or k in (select k + 40 from b)",
        "select sum(n) from a where n > (select avg(k) from b where b.p = a.p)",
        "select count(*), sum(x.n) from a x join a y on x.d = y.d and x.k = y.k",
        "select abs(d), count(*) c from a group by d having c > 1",
        "select l, named_struct('s', s), count(distinct k), count(distinct n), max(c), percentile(n, 0.5) from a
            group by l, named_struct('s', s)",
        "select s, p, grouping__id, avg(c), sort_array(collect_set(k % 3)) from a group by s, p with cube",
        "select n, rank() over (partition by k order by n), sum(c) over (order by n), m from a",
        "select collect_list(n) from (select n from a order by s desc, n limit 100, 50) o",
        "with g as (select k, sum(n) s from a group by k) select * from g x join g y on x.k = y.k + 1 union all select *, * from g",
        "select k from a intersect all select k from b except select 5",
        "select transform(k) using 'uniq -c' as line from (select k from a cluster by k) d",
        "select transform(k) using 'sort -u' as k from (select k from a distribute by k) d",
        "create table w (n int, s string) partitioned by (k string) clustered by (n) sorted by (n) into 4 buckets stored as orc
            tblproperties ('transactional'='true');
        create index i on table w (n) as 'compact';
        start transaction; insert into w select n, s, if(k < 2, '', k % 3) from a; update w set s = 'x' where n % 10 = 0; commit;
        from a insert into w select n, 'again', 'z' where n < 700 insert overwrite directory '/out' select n;
        select * from w tablesample (bucket 2 out of 4) union all select * from w where n = 70; drop table w",
    ];
    for query in joins.iter().map(String::as_str).chain(others) {
        let sorted = |mode: &str| {
            let rows = home.sql(&format!("set {NARROW}; set skep.execution.mode={mode}; {query}"));
            let mut rows = Vec::from_iter(rows.lines().map(str::to_owned));
            rows.sort();
            rows
        };
        let before = cluster.tasks();
        assert_eq!(sorted("cluster"), sorted("local"), "{query}");
        assert!(cluster.tasks() > before + 4.0, "{query}");
    }
}

#[test]
fn rows_are_dealt_many_ways_among_executors_near_and_far() {
    let home = Home::new();
    let mut cluster = Cluster::start(&home, 1, &[FORCED, "skep.cluster.task.rows=50"]);
    let near =
        cluster.executors[0].1.command(&["executor", "--join", cluster.server.door(), "--scratch", "scratch"]).spawn();
    cluster.executors.push(Executor(near.unwrap(), Home::new()));
    let cluster = cluster.grow(1);
    fill(&cluster.server);
    let before = cluster.tasks();
    let sql = "select count(*), sum(a.n) from t a full join t b on if(a.n < 9, a.n, 5) = b.n";
    assert_eq!(cluster.server.rows(sql), json!([[7991, 7998000]]));
    assert!(cluster.tasks() > before + 64.0);
}

#[test]
fn tasks_keep_distributed_keys_together_and_draw_their_own_random_numbers() {
    let home = Home::new();
    let cluster = Cluster::start(&home, 2, &[FORCED, NARROW]);
    fill(&cluster.server);
    let files = |script: &str| {
        let count = "select count(distinct input__file__name), count(distinct k, input__file__name) from w";
        cluster.server.rows(&format!("drop table if exists w; {script}; {count}"))
    };
    let rows = "select n, n div 8 % 5 k from t distribute by k";
    assert_eq!(files(&format!("create table w (n int) partitioned by (k int); insert into w {rows}")), json!([[5, 5]]));
    assert_eq!(files(&format!("set mapreduce.job.reduces=1; create table w as {rows}")), json!([[1, 5]]));
    assert_eq!(files(&format!("set mapreduce.job.reduces=3; create table w as {rows} sort by n"))[0][1], 5);
    let spread = files(&format!("create table w as {rows} sort by n"));
    assert!(spread[0][0] != 1 && spread[0][1] == 5, "{spread}");
    let behind = "select n, lag(n) over (partition by input__file__name order by block__offset__inside__file) b from w";
    assert_eq!(cluster.server.rows(&format!("select count(*) from ({behind}) l where b > n")), json!([[0]]));
    assert_eq!(cluster.server.rows("select count(distinct r) from (select rand(7) r from t) x"), json!([[4000]]));
}

#[test]
fn an_executor_leaves_other_folders_alone_and_makes_its_own_again() {
    let (home, machine) = (Home::new(), Home::new());
    let theirs = machine.path().join("123e4567-e89b-12d3-a456-426614174000");
    std::fs::create_dir(&theirs).unwrap();
    let mut cluster = Cluster::start(&home, 0, &[FORCED]);
    let process = machine.command(&["executor", "--join", cluster.server.door(), "--scratch", "."]).spawn();
    cluster.executors.push(Executor(process.unwrap(), machine));
    let cluster = cluster.grow(0);
    std::fs::remove_dir_all(theirs.with_file_name("skep-executors")).unwrap();
    assert_eq!(cluster.server.rows("select 1"), json!([[1]]));
    assert!(theirs.exists());
}

#[test]
fn deep_plans_and_types_and_an_insert_with_nothing_to_do_run_too() {
    let home = Home::new();
    let cluster = Cluster::start(&home, 1, &[FORCED, NARROW]);
    fill(&cluster.server);
    let nested = |depth: usize, start: &str, core: &str, end: &str| {
        format!("{}{core}{}", start.repeat(depth), end.repeat(depth))
    };
    for (sql, rows) in [
        (format!("select max({}) from t", nested(300, "abs(1 + ", "n", ")")), 4299),
        (
            format!(
                "select max(n) from {}",
                nested(100, "(select n from ", "t", " lateral view explode(array(1)) v) s")
            ),
            3999,
        ),
        (format!("select count(*) from (select distinct {} from t) d", nested(20, "array(", "n", ")")), 4000),
        (format!("select count(*) from (select distinct {} from t) d", nested(90, "array(", "n", ")")), 4000),
        ("insert overwrite table t partition (p=1) if not exists select 1; select count(*) from t".into(), 4000),
    ] {
        assert_eq!(cluster.server.rows(&sql), json!([[rows]]));
    }
}

#[test]
fn statistics_choose_the_place_and_a_forced_cluster_needs_an_executor() {
    let home = Home::new();
    let refusal = || home.run(&["--hiveconf", FORCED, "-e", "select 1"]).err;
    assert!(refusal().contains("there is no executor"));
    let cluster = Cluster::start(&home, 0, &["skep.cluster.min.rows=1000"]);
    assert!(refusal().contains("there is no executor"));
    fill(&cluster.server);
    let cluster = cluster.grow(1);
    for (sql, is_sent) in [
        ("select sum(n) from t where p = 1", false),
        ("select n from t", false),
        ("set skep.execution.mode=local; select sum(n) from t", false),
        ("select sum(n) from t", true),
        ("create table u as select * from t", true),
    ] {
        let before = cluster.tasks();
        cluster.server.rows(sql);
        assert_eq!(cluster.tasks() > before, is_sent, "{sql}");
    }
    let plan = cluster.server.rows("explain analyze select sum(n) from t").to_string();
    assert!(plan.contains("On the cluster") && plan.contains("(4000 rows"), "{plan}");
}

#[test]
fn executors_that_lack_the_home_get_added_files_and_leave_its_tables_to_the_server() {
    let home = Home::new();
    let cluster = Cluster::apart(&home, 1, &[]);
    home.write("names", "ann\n");
    home.write("say.sh", "echo \"$(cat names) $(basename $HOME) [$SKEP_CLUSTER_SECRET]\"");
    let script = "add files say.sh names; select transform(1) using 'sh say.sh' as line;
        create table t as select in_file('ann', 'names') a, cast('x' as int) b; select * from t";
    let ran = home.run(&["-S", "--hiveconf", FORCED, "-e", script]);
    let executor = cluster.executors[0].1.path().file_name().unwrap().display();
    assert_eq!(ran.out, format!("ann {executor} []\ntrue\tNULL\n"), "{}", ran.err);
    assert!(ran.err.contains("executors cannot read dfs:/user/hive/warehouse/t/000000_0"), "{}", ran.err);
}

#[test]
fn only_those_with_the_secret_join() {
    let home = Home::new();
    let cluster = Cluster::start(&home, 0, &[]);
    let with = |secret: &str, arguments: &[&str]| {
        Ran::from(Home::new().command(arguments).env("SKEP_CLUSTER_SECRET", secret).output().unwrap()).err
    };
    for flags in [["executor", "--join"], ["serve", "--follow"]] {
        let arguments = [&flags[..], &[cluster.server.door()]].concat();
        assert!(with("the secret of another", &arguments).contains("does not have this SKEP_CLUSTER_SECRET"));
        assert!(with("short", &arguments).contains("16 characters or more"));
    }
    assert!(with("", &["serve", "--hiveconf", PORT]).contains("a cluster needs SKEP_CLUSTER_SECRET"));
    assert_eq!(cluster.server.metric("skep_cluster_executors"), 0.0);
}

/// Kills the executor that has done half of a write, and lets another finish it.
fn lose_an_executor(home: &Home, mut cluster: Cluster, clause: &str) {
    fill(&cluster.server);
    let rows = held_back(home, 4);
    let request = cluster.server.submit(&format!(
        "create table u (n int, p int) {clause}; insert into u values (-1, -1); set {FORCED}; set {NARROW};
        insert overwrite table u {rows}; select count(*), count(distinct n), min(n) from u"
    ));
    until_begun(home, 5);
    cluster.executors.clear();
    home.write("go", "");
    let cluster = cluster.grow(1);
    let end = cluster.server.end_of(&request);
    assert_eq!(cluster.server.get(&format!("{request}/result")).1["rows"], json!([[4000, 4000, 0]]), "{end}");
    eventually(|| files_in(&cluster.executors[0].1.path().join("scratch")).is_empty().then_some(()));
    assert_eq!(files_in(&home.path().join(".skep/scratch")), Vec::<PathBuf>::new());
}

#[test]
fn a_write_outlives_its_executor_with_no_row_doubled_and_no_file_astray() {
    for clause in ["", "clustered by (n) into 3 buckets"] {
        let home = Home::new();
        lose_an_executor(&home, Cluster::start(&home, 1, &[]), clause);
    }
    let (home, bucket) = (Home::new(), Bucket::start().unwrap());
    let settings = remote::settings(&bucket);
    lose_an_executor(&home, Cluster::apart(&home, 1, &Vec::from_iter(settings.iter().map(|it| &**it))), "");
    assert!(bucket.state().requests.iter().any(|request| request.contains("/staging/")));
    assert!(bucket.objects("").keys().all(|key| !key.contains("/staging/")));
}

#[test]
fn a_killed_server_leaves_the_old_rows_and_its_executors_join_the_next() {
    let (home, bucket) = (Home::new(), Bucket::start().unwrap());
    let reach = remote::settings(&bucket);
    let settings = Vec::from_iter(reach.iter().map(|it| &**it).chain([FORCED, NARROW]));
    let Cluster { server, executors } = Cluster::start(&home, 1, &settings);
    fill(&server);
    let (insert, door) = (format!("insert overwrite table u {}", held_back(&home, 4)), server.door().to_owned());
    server.submit(&format!("create table u as select -1 n, -1 p; {insert}"));
    let has_strays = || bucket.objects("").keys().any(|key| key.contains("/staging/"));
    until_begun(&home, 5);
    eventually(|| has_strays().then_some(()));
    drop(server);
    let port = format!("skep.cluster.port={}", door.rsplit(':').next().unwrap());
    let cluster = Cluster { server: Server::with(&home, &[&settings[..], &[&port]].concat()), executors }.grow(0);
    eventually(|| (!has_strays()).then_some(()));
    home.write("go", "");
    assert_eq!(cluster.server.rows("select * from u"), json!([[-1, -1]]));
    assert_eq!(cluster.server.rows(&format!("{insert}; select count(*) from u")), json!([[4000]]));
    eventually(|| files_in(&home.path().join(".skep/scratch")).is_empty().then_some(()));
}

#[test]
fn a_task_s_error_and_warnings_are_the_statement_s() {
    let home = Home::new();
    let cluster = Cluster::start(&home, 2, &[]);
    fill(&cluster.server);
    home.write("rows", "1\nx\n");
    let run = |sql: &str| home.run(&["-S", "--hiveconf", FORCED, "--hiveconf", NARROW, "-e", sql]).err;
    assert!(run("select count(assert_true(n != 77)) from t").contains("assert_true"));
    assert!(
        run("create table s (n int); load data local inpath 'rows' into table s; select * from s")
            .contains("1 value was read as NULL")
    );
    let many = "create table m (n int) partitioned by (k int); set hive.exec.max.dynamic.partitions=7; insert into m select * from t";
    assert!(run(many).contains("more than 7 partitions"));
}

#[test]
fn progress_cancellation_and_traces_reach_the_executors() {
    let (home, listener) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("skep.otlp.endpoint=http://{}", listener.local_addr().unwrap());
    let cluster = Cluster::start(&home, 1, &[FORCED, NARROW, &endpoint]);
    let server = &cluster.server;
    fill(server);
    let endless = server.submit(ENDLESS);
    let id = server.see_working(&endless)["statement"].take();
    server.rows(&format!("kill query {id}"));
    assert_eq!(server.end_of(&endless)["state"], "cancelled");
    assert_eq!(server.metric("skep_cluster_running"), 0.0);

    let request = server.submit(&held_back(&home, 4));
    let share = eventually(|| server.get(&format!("{request}/plan")).1["share_read"].as_f64().filter(|it| *it > 0.0));
    assert!(share < 1.0);
    home.write("go", "");
    let trace = server.end_of(&request)["trace"].take();
    let spans = telemetry::spans_of(server, &listener, trace.as_str().unwrap());
    let tasks = Vec::from_iter(spans.iter().filter(|span| span["name"] == "task"));
    assert_eq!(tasks.len(), 8);
    assert!(tasks.iter().all(|task| task["attributes"].to_string().contains("skep.executor")));
}

#[test]
fn queues_share_the_executors_slots() {
    let home = Home::new();
    queues::configure(&home, "queues.json", r#"{"queues": {"default": {"share": 1}, "large": {"share": 4}}}"#);
    let cluster = Cluster::start(&home, 1, &[]);
    let server = &cluster.server;
    server.rows(
        "create table t (n int) partitioned by (p int);
        insert into t select n, n % 64 from (select posexplode(split(space(6399), ' ')) as (n, s)) a",
    );
    home.write("turn.sh", format!("echo $1 >> {}/turns; sleep 0.05", home.path().display()));
    let requests = ["default", "large"].map(|queue| {
        let program = format!("sh {}/turn.sh {queue}", home.path().display());
        server.submit(&format!(
            "set {FORCED}; set {NARROW}; set tez.queue.name={queue}; select transform(n) using '{program}' from t"
        ))
    });
    assert_eq!(
        requests.map(|request| server.end_of(&request)["state"].take()),
        [(); 2].map(|()| Value::from("succeeded"))
    );
    let turns = std::fs::read_to_string(home.path().join("turns")).unwrap();
    let together = &turns[turns.find("large").unwrap()..turns.rfind("large").unwrap()];
    assert!((4..32).contains(&together.matches("default").count()), "{turns}");
}
