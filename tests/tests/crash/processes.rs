use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Output, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use skep_warehouse::Warehouse;
use tempfile::TempDir;

use crate::power::seeds;

struct Home(TempDir);

/// A process that does not outlive its test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).env("SKEP_HOME", self.0.path()).current_dir(self.0.path());
        command
    }

    fn start(&self, arguments: &[&str]) -> Running {
        Running(self.command(&binary(), arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// The sorted rows of a script that must succeed.
    fn run(&self, script: &str) -> Vec<String> {
        let output = self.command(&binary(), &["-S", "-e", script]).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        let mut rows: Vec<_> = String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect();
        rows.sort();
        rows
    }

    /// A limit on the size of files makes writes fail part-way, as a full disk does.
    fn limited(&self, arguments: &[&str]) -> Output {
        let shell = ["-c", "trap '' XFSZ; ulimit -f 2048; exec \"$@\"", "sh", &binary(), "-S"];
        self.command("sh", &shell).args(arguments).output().unwrap()
    }

    /// A shell that has opened the catalog, and waits for more.
    fn hold(&self) -> Running {
        let mut shell = self.start(&["-S"]);
        shell.0.stdin.as_mut().unwrap().write_all(b"show databases;\n").unwrap();
        shell.wait_for("default");
        shell
    }

    fn serve(&self) -> Running {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut server = self.start(&["serve", "--hiveconf", &format!("skep.http.port={}", address.port())]);
        while TcpStream::connect(address).is_err() {
            assert!(server.is_alive(), "the server ended");
            sleep(Duration::from_millis(10));
        }
        server
    }

    fn verify(&self) {
        Warehouse::open(self.0.path()).unwrap().verify().unwrap();
    }
}

impl Running {
    fn wait_for(&mut self, ending: &str) {
        let mut lines = BufReader::new(self.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with(ending)), "the process ended before printing {ending}");
    }

    fn is_alive(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

fn binary() -> String {
    std::env::var("SKEP_BIN").expect("SKEP_BIN names the binary to test")
}

/// The rows of the table `t`, as `line\tpartition`; none if there is no such table.
type Rows = Option<Vec<String>>;

fn random_statement(home: &Home, random: &mut StdRng, now: &Rows) -> (String, Rows) {
    let Some(mut rows) = now.clone() else {
        let select = "select 'first' line, p from (select explode(array('0', '1')) p) keys";
        return (
            format!("create table t partitioned by (p) as {select}"),
            Some(vec!["first\t0".into(), "first\t1".into()]),
        );
    };
    let (mark, p) = (random.random::<u32>(), random.random_range(0..3).to_string());
    let choice = random.random_range(0..10);
    rows.retain(|row| choice > 4 || choice > 2 && !row.ends_with(&p));
    let statement = match choice {
        0 => return ("drop table t".into(), None),
        1 | 2 => {
            rows.extend((0..3).map(|p| format!("{mark}\t{p}")));
            format!("insert overwrite table t partition (p) values ({mark}, 0), ({mark}, 1), ({mark}, 2)")
        }
        3 => format!("alter table t drop partition (p='{p}')"),
        _ => {
            fs::write(home.0.path().join(format!("{mark}.txt")), format!("{mark}\n")).unwrap();
            rows.push(format!("{mark}\t{p}"));
            let overwrite = if choice == 4 { "overwrite" } else { "" };
            format!("load data local inpath '{mark}.txt' {overwrite} into table t partition (p='{p}')")
        }
    };
    rows.sort();
    (statement, Some(rows))
}

fn published(home: &Home) -> Rows {
    let root = home.0.path().join("dfs/user/hive/warehouse/t");
    let files = walkdir::WalkDir::new(&root).min_depth(2).into_iter().flatten();
    let row = |file: walkdir::DirEntry| {
        let partition = file.path().parent().unwrap().file_name().unwrap().to_string_lossy().replace("p=", "");
        format!("{}\t{partition}", fs::read_to_string(file.path()).unwrap().trim_end())
    };
    let mut rows: Vec<_> = files.map(row).collect();
    rows.sort();
    root.exists().then_some(rows)
}

#[test]
fn a_killed_process_leaves_each_statement_whole_or_absent() {
    for seed in seeds() {
        let (home, mut random, mut now) = (Home::new(), StdRng::seed_from_u64(seed), None);
        for round in 0..10 {
            let (mut script, mut states) = ("set hive.exec.dynamic.partition.mode=nonstrict;".to_owned(), vec![now]);
            for _ in 0..8 {
                let (statement, after) = random_statement(&home, &mut random, states.last().unwrap());
                script += &format!("{statement}; show databases;");
                states.push(after);
            }
            let (mut process, started) = (home.start(&["-S", "-e", &script]), Instant::now());
            let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines();
            let waited = lines.by_ref().take(random.random_range(1..4)).count();
            assert!(waited > 0, "{script} failed");
            // Somewhere within about one more statement, however fast this machine is.
            sleep(started.elapsed().mul_f64(random.random::<f64>() / (waited + 1) as f64));
            drop(process);
            let acknowledged = waited + lines.count();

            now = (home.run("show tables") == ["t"]).then(|| home.run("select * from t"));
            let story = format!("seed {seed}, round {round}: {acknowledged} acknowledged of {script}");
            assert!(states.iter().skip(acknowledged).take(2).any(|state| *state == now), "{story}\nfound {now:?}");
            assert_eq!(published(&home), now, "{story}");
            assert_eq!(fs::read_dir(home.0.path().join("scratch")).unwrap().count(), 0, "{story}");
        }
        home.verify();
    }
}

/// Eight processes each create the table if need be, and append five rows, while `meanwhile` runs.
fn eight_at_once(home: &Home, meanwhile: impl FnOnce()) {
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let insert = format!("insert into t values ({writer});");
            scope.spawn(move || home.run(&format!("create table if not exists t (writer int); {}", insert.repeat(5))));
        }
        meanwhile();
    });
    let counts = home.run("select writer, count(*) from t group by writer");
    assert_eq!(counts, Vec::from_iter((0..8).map(|writer| format!("{writer}\t5"))));
    home.verify();
}

#[test]
fn eight_commands_share_a_new_home() {
    eight_at_once(&Home::new(), || ());
}

#[test]
fn eight_commands_share_a_home_with_a_server() {
    let home = Home::new();
    let _server = home.serve();
    eight_at_once(&home, || ());
}

#[test]
fn killing_the_holder_fails_no_other_process() {
    let home = Home::new();
    let holder = home.hold();
    eight_at_once(&home, || {
        let (table, started) = (home.0.path().join("dfs/user/hive/warehouse/t"), Instant::now());
        while fs::read_dir(&table).map_or(0, Iterator::count) < 5 && started.elapsed() < Duration::from_secs(60) {
            sleep(Duration::from_millis(1));
        }
        drop(holder);
    });
}

#[test]
fn concurrent_increments_lose_no_update() {
    let home = Home::new();
    home.run("create table counter as select 0 n");
    let increments = "insert overwrite table counter select n + 1 from counter;".repeat(4);
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| home.run(&increments)))));
    assert_eq!(home.run("select n from counter"), ["16"]);
}

#[test]
fn a_query_answers_during_a_long_insert() {
    let home = Home::new();
    home.run("create table n as select x from (select posexplode(split(space(9999), ' ')) as (x, s)) e; create table t (s bigint)");
    let endless = "insert into t select sum(hash(a.x, b.x, c.x)) from n a, n b, n c";
    let mut insert = home.start(&["-S", "-e", &format!("show databases; {endless}")]);
    insert.wait_for("default");
    assert_eq!(home.run("select 1; create table u (a int); select count(*) from t"), ["0", "1"]);
    assert!(insert.is_alive());
}

#[test]
fn a_write_that_fails_says_so_and_loses_nothing() {
    let home = Home::new();
    home.run("create table t as select 'kept' line");
    fs::write(home.0.path().join("large.txt"), "a line\n".repeat(1 << 20)).unwrap();
    let failures = BTreeMap::from([
        ("load data local inpath 'large.txt' overwrite into table t", "File too large"),
        ("insert overwrite table t select space(8000000)", "File too large"),
        ("load data local inpath 'absent.txt' overwrite into table t", "no files match"),
    ]);
    for (statement, cause) in failures {
        let output = home.limited(&["-e", statement]);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && message.starts_with("FAILED:") && message.contains(cause),
            "{statement}: {message}"
        );
        assert_eq!(home.run("select * from t"), ["kept"]);
    }
    home.verify();
}

#[test]
fn the_log_takes_commits_again_after_a_write_to_it_failed() {
    let home = Home::new();
    let script = format!("create table large (a int) comment '{}'; create table small (a int)", "x".repeat(3 << 20));
    fs::write(home.0.path().join("script.sql"), script).unwrap();
    let output = home.limited(&["--hiveconf", "hive.cli.errors.ignore=true", "-f", "script.sql"]);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(message.contains("cannot write to the catalog"), "{message:.300}");
    assert_eq!(home.run("show tables"), ["small"]);
    home.verify();
}
