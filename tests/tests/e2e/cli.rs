use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::home::{Home, Ran};

/// A query with far more rows than any test waits for.
fn endless() -> String {
    let view = |n| format!(" lateral view posexplode(split(space(19), ' ')) v{n} as i{n}, s{n}");
    format!("select i0 + i9 from (select 1) t{}", (0..10).map(view).collect::<String>())
}

fn first_line(child: &mut Child) -> String {
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    line
}

#[test]
fn flags_and_commands_act_as_hives_do() {
    let home = Home::new();
    home.sql("create database shop");
    home.write("init.sql", "set hivevar:n=7;");
    home.write("script.sql", "\u{FEFF}-- it's a comment;\r\nsource init.sql;\r\nselect ${n}, ';';\r\n");
    let cases: &[(&[&str], &str)] = &[
        (&["-e", "select 1, null, 800D, array('a', 'b')"], "1\tNULL\t800.0\t[\"a\",\"b\"]\n"),
        (&["-f", "script.sql"], "7\t;\n"),
        (&["-i", "init.sql", "--e", "-- first\nselect ${hivevar:n}"], "7\n"),
        (
            &[
                "-e",
                "select '${a}${b}${c}${d}${e}'",
                "-hivevar",
                "a=1",
                "-d",
                "b=2",
                "--define",
                "c=x=y",
                "-hiveconf",
                "d=4",
            ],
            "12x=y4${e}\n",
        ),
        (&["-database", "shop", "-e", "select current_database()"], "shop\n"),
        (&["--hiveconf", "hive.cli.print.header=true", "-e", "select 1 a, 2; set x"], "a\t_c1\n1\t2\nx is undefined\n"),
        (
            &["--hiveconf", "a=1", "-e", "set a=2; set b=${a}; set b; reset a; set a; reset; set b"],
            "b=2\na=1\nb is undefined\n",
        ),
        (&["-e", "set hivevar:i=1; set hivevar:v1=one; select '${v${i}}', '${env:TZ}'"], "one\tUTC\n"),
        (&["-e", "select 1; !echo two; select 3; quit; select 4"], "1\ntwo\n3\n"),
        (&["dfs", "-put", "init.sql", "/copy"], ""),
        (&["dfs", "-cat", "/copy"], "set hivevar:n=7;"),
    ];
    for (arguments, out) in cases {
        let ran = home.run(&[&["-S"], *arguments].concat());
        assert_eq!((ran.status, ran.out.as_str(), ran.err.as_str()), (0, *out, ""), "{arguments:?}");
    }
    let talkative = home.run(&["-v", "-e", "select 1"]);
    assert!(talkative.out == "1\n" && talkative.err.starts_with("select 1\nOK\nTime taken: "), "{}", talkative.err);
}

#[test]
fn defaults_come_from_hive_site_then_flags_then_hiverc() {
    let home = Home::new();
    let property = |name| format!("<property><name>{name}</name><value>site</value></property>");
    home.write("hive-site.xml", format!("<configuration>{}</configuration>", ["a", "b", "c"].map(property).concat()));
    home.write(".hiverc", "set c=rc;");
    let mut command = home.command(&["-hiveconf", "b=flag", "-hiveconf", "c=flag", "-e", "set a; set b; set c"]);
    assert_eq!(Ran::from(command.env("HIVE_CONF_DIR", home.path()).output().unwrap()).out, "a=site\nb=flag\nc=rc\n");
}

#[test]
fn a_script_means_the_same_with_any_line_ends() {
    let home = Home::new();
    for end in ["\n", "\r\n", "\r"] {
        home.write("script.sql", ["-- a comment", "select hex('a", "b');"].join(end));
        assert_eq!(home.run(&["-S", "-f", "script.sql"]).out, "610A62\n", "{end:?}");
    }
}

#[test]
fn a_site_file_includes_others() {
    let home = Home::new();
    let property = |name, value| format!("<property><name>{name}</name><value>{value}</value></property>");
    let include = |name, inside: &str| format!("<xi:include href='{name}'>{inside}</xi:include>");
    let fallback = |name| format!("<xi:fallback>{}</xi:fallback>", property(name, "fallback"));
    let run = |body: &str| {
        home.write(
            "hive-site.xml",
            format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>{body}</configuration>"),
        );
        Ran::from(home.command(&["-e", "set a; set b"]).env("HIVE_CONF_DIR", home.path()).output().unwrap())
    };
    home.write("more.xml", format!("<configuration>{}</configuration>", property("a", "more")));
    let all = [property("a", "site"), include("more.xml", &fallback("a")), include("none.xml", &fallback("b"))];
    assert_eq!(run(&all.concat()).out, "a=more\nb=fallback\n");
    assert!(run(&include("none.xml", "")).err.contains("none.xml"));
    assert!(run(&include("hive-site.xml", "")).err.contains("include one another"));
}

#[test]
fn a_failure_is_named_and_ends_the_script() {
    let home = Home::new();
    home.sql(
        "create table t (a int, b int) row format delimited fields terminated by ','; insert into t values (1, 2)",
    );
    home.write("bad.sql", "select 1;\n\nselect * frm t;\nselect 2;");
    home.write("loop.sql", "source loop.sql;");
    let doubling = format!("a=${{a}}${{a}}{}", " ".repeat(10_000));
    home.write("tabs.txt", "3\t4\n");
    let cases: &[(&[&str], &str, &str)] = &[
        (
            &["-f", "bad.sql"],
            "1\n",
            "bad.sql, line 3:10: expected the end of the statement, found 'frm'; did you mean FROM?",
        ),
        (&["-f", "missing.sql"], "", "cannot read missing.sql: No such file"),
        (&["-f", "."], "", "cannot read .: Is a directory"),
        (&["-f", "loop.sql"], "", "more than 40 deep"),
        (&["-d", &doubling, "-e", "select ${a}"], "", "longer than the limit"),
        (&["-e", "select * from nowhere; select 2"], "", "line 1:15: "),
        (&["-e", "load data local inpath 'missing.txt' overwrite into table t"], "", "missing.txt"),
        (&["-e", "load data local inpath 'tabs.txt' overwrite into table t"], "", "FIELDS TERMINATED BY '\\t'"),
        (&["-e", "!false; select 2"], "", "exit status: 1"),
        (&["-e", "set skep.load.chek=false"], "", "did you mean skep.load.check?"),
        (&["--database", "nowhere", "-e", "select 1"], "", "nowhere"),
    ];
    for (arguments, out, cause) in cases {
        let ran = home.run(&[&["-S"], *arguments].concat());
        assert_eq!((ran.status, ran.out.as_str()), (1, *out), "{arguments:?}");
        assert!(ran.err.starts_with("FAILED: ") && ran.err.lines().next().unwrap().contains(cause), "{}", ran.err);
    }
    assert_eq!(home.sql("select * from t"), "1\t2\n");
    assert_eq!(home.sql("set hive.cli.errors.ignore=true; source bad.sql"), "1\n2\n");
}

#[test]
fn piped_statements_run_as_they_arrive() {
    let home = Home::new();
    let mut child = home.command(&["-S"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"select\n 1;\n").unwrap();
    assert_eq!(first_line(&mut child), "1\n");
    input.write_all(b"select 2; selec 3").unwrap();
    drop(input);
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!((ran.status, ran.out.as_str()), (1, "2\n"));
    assert!(ran.err.starts_with("FAILED: line 3:11: "), "{}", ran.err);
}

#[test]
fn a_closed_pipe_ends_the_script_quietly() {
    let home = Home::new();
    let mut child = home.command(&["-S", "-e", &format!("{}; create table t (a int)", endless())]).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!((ran.status, ran.err.as_str(), home.sql("show tables").as_str()), (141, "", ""));
}

#[test]
fn ctrl_c_cancels_an_insert_and_leaves_the_table_as_it_was() {
    let home = Home::new();
    home.sql("create table t (a int); insert into t values (7)");
    let numbers = "(select posexplode(split(space(2999), ' ')))";
    // The join finds no row, so it has no batch after which to look up.
    let silent = format!("select 1 from {numbers} a, {numbers} b, {numbers} c where a.pos + b.pos + c.pos = -1");
    for query in [endless(), silent] {
        let script =
            format!("set hive.cli.errors.ignore=true; select 1; insert overwrite table t {query}; drop table t");
        let mut child = home.command(&["-S", "-e", &script]).spawn().unwrap();
        assert_eq!(first_line(&mut child), "1\n");
        std::thread::sleep(std::time::Duration::from_millis(300));
        kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap());
        assert!(ran.status == 130 && ran.err.contains("cancelled"), "{}", ran.err);
    }
    assert_eq!(home.sql("select * from t"), "7\n");
}

#[test]
fn tables_are_described_in_hives_layouts() {
    let home = Home::new();
    home.sql(
        r"create external table t (a int comment 'it\'s; a', s struct<`date`:array<int>>) partitioned by (p string)
          clustered by (a) sorted by (a desc) into 2 buckets row format delimited fields terminated by '\001';
          insert into t partition (p = 'x:y') (a) values (3), (null), (5); create view v (n) as select a from t",
    );
    let squeezed = |sql| home.sql(sql).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(home.sql("desc v"), format!("{:20}\t{:20}\t{:20}\n", "n", "int", ""));
    assert_eq!(home.sql("show tables 'x|t*'; show views; show partitions t"), "t\nv\np=x%3Ay\n");
    for (sql, piece) in [
        ("desc t", "p string # Partition Information # col_name data_type comment p string"),
        ("desc t s.`date`.$elem$", "$elem$ int from deserializer"),
        ("desc formatted t", "Table Type: EXTERNAL_TABLE"),
        ("desc formatted t partition (p = 'x:y')", "numRows 3"),
        ("desc formatted t a", "min 3 max 5 num_nulls 1 distinct_count 2"),
        ("desc extended t", "sortCols:[Order(col:a, order:0)]"),
        ("show table extended like 't'", "columns:struct columns { i32 a, struct<date:list<i32>> s}"),
    ] {
        assert!(squeezed(sql).contains(piece), "{sql}: {}", squeezed(sql));
    }
    // What SHOW CREATE prints makes the same object.
    let lasting = |text: String| text.lines().filter(|line| !line.contains("lastDdlTime")).collect::<String>();
    for (kind, name) in [("table", "t"), ("view", "v")] {
        let statement = home.sql(&format!("show create table {name}"));
        let again = home.sql(&format!("drop {kind} {name}; {statement}; show create table {name}"));
        assert_eq!(lasting(again), lasting(statement));
    }
}

#[test]
fn under_the_names_of_hive_and_hadoop() {
    let home = Home::new();
    home.write("tea", "sencha\n");
    let script = r#"for name in hive hadoop hdfs; do ln -s "$0" $name; done; export SKEP_HOME=$PWD/.skep
        ./hadoop fs -mkdir /in && ./hdfs dfs -put tea /in && ./hadoop fs -fs file:/// -cat "$PWD/tea" &&
        ./hdfs dfs -Dfs.defaultFS=dfs:/// -D a=b -cat /in/tea &&
        ./hive -S -e "create external table t (s string) location '/in'; select upper(s) from t" -hiveconf a=b &&
        ./hadoop jar some.jar"#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script]).arg(crate::home::binary()).current_dir(home.path()).env("HOME", home.path());
    let ran = crate::home::Ran::from(shell.output().unwrap());
    assert_eq!((ran.status, ran.out.as_str()), (2, "sencha\nsencha\nSENCHA\n"), "{}", ran.err);
    assert!(ran.err.contains("only the file commands"));
}
