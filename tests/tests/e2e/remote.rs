//! Tables and files on S3.

use std::path::Path;

use serde_json::json;
use skep_tests::s3::{ACCESS_KEY, Bucket, SECRET_KEY};

use crate::home::{Home, Ran};
use crate::server::Server;

pub fn settings(bucket: &Bucket) -> Vec<String> {
    let reach = bucket.settings().map(|(key, value)| format!("{key}={value}"));
    reach.into_iter().chain(["fs.defaultFS=s3a://bucket".to_owned()]).collect()
}

fn run(home: &Home, bucket: &Bucket, sql: &str) -> Ran {
    let mut command = home.command(&["-S", "-e", sql]);
    command.args(settings(bucket).iter().flat_map(|setting| ["--hiveconf", setting])).output().unwrap().into()
}

fn sql(home: &Home, bucket: &Bucket, sql: &str) -> String {
    let ran = run(home, bucket, sql);
    assert_eq!((ran.status, &*ran.err), (0, ""));
    ran.out
}

/// Runs the scripts that write most, each in a new bucket that throttles. `prepare` gives more settings, and whatever
/// must last meanwhile.
pub fn check_scripts<T>(prepare: impl Fn(&Home, &Bucket) -> (Vec<String>, T)) {
    let check = |name: &str| {
        let bucket = Bucket::start().unwrap();
        bucket.state().throttle = Some(41);
        bucket.state().is_encrypted = name.len().is_multiple_of(2);
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("sql/{name}.sql"));
        let home = Home::new();
        let (more, _kept) = prepare(&home, &bucket);
        let wrong = crate::sql::check(&home, &script, &[settings(&bucket), more].concat());
        assert!(bucket.state().requests.len() > 41, "{name} hardly used the bucket");
        // Only the spelling of paths may differ.
        let is_same = |wrong: &String| {
            let (expected, found) = wrong.split_once('\n').unwrap().1.split_once("\nbut got\n").unwrap();
            let plain =
                |text: &str| text.replace("s3a://bucket", "").replace("dfs:", "").replace("'s store", "'s home");
            // Temporary tables, and what a transaction has written, are in the home.
            let is_told = |line: &&str| {
                !(["tables", "transactions"].contains(&name) && line.contains("does not run on the cluster"))
            };
            match expected.strip_prefix("FAILED: ") {
                Some(part) => found.starts_with("FAILED") && plain(found).contains(&plain(part)),
                None => plain(expected).lines().eq(plain(found).lines().filter(is_told)),
            }
        };
        Vec::from_iter(wrong.into_iter().filter(|wrong| !is_same(wrong)))
    };
    let wrong = ["files", "inserts", "partitions", "row-changes", "tables", "time-travel", "transactions", "undo"]
        .map(check)
        .concat();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn scripts_give_the_same_results_in_a_bucket_that_throttles() {
    check_scripts(|_, _| (vec!["skep.test.restore.plans=true".into()], ()));
}

#[test]
fn a_large_table_goes_in_parts_and_is_read_in_ranges() {
    let (home, bucket) = (Home::new(), Bucket::start().unwrap());
    let line = |number: u64| {
        format!("{number}\x01{:032x}\n", u128::from(number).wrapping_mul(0x9e3779b97f4a7c15f39cc0605cedc835))
    };
    home.write("rows", (0..450_000).map(line).collect::<String>());
    let script = "create table t (n bigint, s string); load data local inpath 'rows' into table t;
        create table p stored as parquet as select * from t;
        select count(distinct s), sum(n) from t; select count(distinct s), sum(n) from p;
        dfs -get /user/hive/warehouse/t/rows back";
    assert_eq!(sql(&home, &bucket, script), "450000\t101249775000\n".repeat(2));
    assert!(std::fs::read(home.path().join("back")).unwrap() == std::fs::read(home.path().join("rows")).unwrap());
    assert_eq!(bucket.state().requests.iter().filter(|request| request.starts_with("POST")).count(), 4);
}

#[test]
fn a_query_of_another_program_s_table_writes_nothing_and_purge_leaves_nothing() {
    let (home, bucket) = (Home::new(), Bucket::start().unwrap());
    (0..40).for_each(|day| bucket.state().put(&format!("raw/day={day}/a b&c"), format!("row{day}\n")));
    ["raw/day=1/_SUCCESS", "raw/day=40/", "raw/day=2_$folder$"].iter().for_each(|key| bucket.state().put(key, ""));
    sql(
        &home,
        &bucket,
        "create table t (s string) partitioned by (day int) location 's3://bucket/raw'; msck repair table t",
    );
    bucket.state().requests.clear();
    assert_eq!(
        sql(&home, &bucket, "select count(s), max(s) from t; show partitions t partition (day=40)"),
        "40\trow9\nday=40\n"
    );
    assert!(bucket.state().requests.iter().all(|request| request.starts_with("GET")));

    sql(&home, &bucket, "insert overwrite table t partition (day=1) values ('other')");
    assert!(bucket.objects(".skep/").values().any(|content| content == "row1\n"));
    sql(&home, &bucket, "drop table t purge");
    assert_eq!(bucket.objects(""), Default::default());
}

#[test]
fn mistakes_are_told_and_credentials_are_not() {
    let (home, bucket) = (Home::new(), Bucket::start().unwrap());
    sql(&home, &bucket, "create table t as select 1 n");
    for (statement, expected) in [
        ("set fs.s3a.access.key=; select * from t", "no credentials for the bucket"),
        ("set fs.s3a.bucket.bucket.access.key=not-the-access-key; select * from t", "InvalidAccessKeyId"),
        ("dfs -ls s3a://other/", "NoSuchBucket"),
        ("dfs -ls s3a://bucket@127.0.0.1:1/", "does not name"),
        ("create table u (n int) location 's3n://the-access-key:the-secret-key@bucket/u'", "does not name"),
        ("dfs -ls hdfs:///data", "names no NameNode"),
        ("dfs -ls /.skep", "Skep's own files"),
        ("dfs -rm -r /", "refusing to remove"),
        ("insert overwrite directory '/user' select 1", "contains the table"),
        ("dfs -mv /user/hive dfs:/hive", "different file systems"),
        ("set fs.s3a.encryption.algorithm=SSE-C; select * from t", "cannot encrypt"),
    ] {
        let Ran { status, err, .. } = run(&home, &bucket, statement);
        assert!(status != 0 && err.contains(expected) && !err.contains(ACCESS_KEY), "{statement}: {err}");
    }
    let shown = sql(
        &home,
        &bucket,
        "set; set fs.s3a.secret.key; explain select * from t; select * from sys.failures; select * from sys.commits",
    );
    assert!(
        shown.contains("fs.s3a.endpoint=") && !shown.contains(SECRET_KEY) && !shown.contains(ACCESS_KEY),
        "{shown}"
    );
}

#[test]
fn hadoop_s_files_and_the_environment_say_how_to_reach_a_bucket() {
    let (home, bucket) = (Home::new(), Bucket::start().unwrap());
    let property = |name: &str, value: &str| format!("<property><name>{name}</name><value>{value}</value></property>");
    let properties =
        property("fs.defaultFS", "s3a://bucket") + &property("fs.s3a.bucket.bucket.endpoint", "${env.WHERE}");
    home.write("core-site.xml", format!("<configuration>{properties}</configuration>"));
    let mut command = home.command(&["-S", "-e", "insert overwrite directory '/out' select 'tea'; set"]);
    command
        .env("HADOOP_CONF_DIR", home.path())
        .env("WHERE", &bucket.endpoint)
        .env("AWS_ENDPOINT_URL", "http://127.0.0.1:1");
    let ran = Ran::from(
        command.env("AWS_ACCESS_KEY_ID", ACCESS_KEY).env("AWS_SECRET_ACCESS_KEY", SECRET_KEY).output().unwrap(),
    );
    assert_eq!(bucket.objects("out/").get("000000_0").map(String::as_str), Some("tea\n"), "{}", ran.err);
    assert!(!ran.out.contains(SECRET_KEY) && !ran.out.contains(ACCESS_KEY));
}

#[test]
fn a_session_cannot_send_the_server_s_credentials_elsewhere() {
    let (home, bucket, elsewhere) = (Home::new(), Bucket::start().unwrap(), Bucket::start().unwrap());
    let server = Server::with(&home, &Vec::from_iter(settings(&bucket).iter().map(String::as_str)));
    let script = format!(
        "set fs.s3a.endpoint={}; insert overwrite directory '/out' select '${{fs.s3a.secret.key}}'",
        elsewhere.endpoint
    );
    let settings = json!({ "fs.s3a.bucket.bucket.endpoint": elsewhere.endpoint });
    let (_, reply) = server.post("/v1/statements", json!({ "sql": script, "settings": settings }));
    assert_eq!(bucket.objects("out/").get("000000_0").map(String::as_str), Some("${fs.s3a.secret.key}\n"), "{reply}");
    assert_eq!(elsewhere.state().requests, [""; 0]);
}

#[test]
fn a_command_commits_with_its_own_credentials_while_a_server_that_has_none_holds_the_catalog() {
    let (home, bucket) = (Home::new(), Bucket::start().unwrap());
    let _server = Server::with(&home, &[&format!("fs.s3a.endpoint={}", bucket.endpoint)]);
    let script =
        "create table t as select 1 n; insert overwrite table t select 2; select * from t for system_version as of 1";
    assert_eq!(sql(&home, &bucket, script), "1\n");
    assert_eq!(bucket.objects("user/hive/warehouse/t/")["000000_0"], "2\n");
}
