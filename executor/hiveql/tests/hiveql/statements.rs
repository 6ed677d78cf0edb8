use skep_hiveql::parse_command;

/// Statements, each with a piece of its tree's debug form.
pub const STATEMENTS: &[(&str, &str)] = &[
    ("select a limit from t limit 1, 2", "Limit { offset: 1, count: 2 }"),
    ("select a from t sort by a desc", "ascending: false, nulls_first: false"),
    ("select a from t group by (a, b) with rollup", "grouping: Rollup"),
    ("select a from t group by (a + b) / 2 grouping sets ((a), ())", "], []])"),
    ("select /*+ mapjoin(b) */ * from a left semi join b on a.k = b.k, c", "kind: LeftSemi"),
    ("select * from (a join b using (k)) cross join (select 1) c", "Using("),
    ("select * from t tablesample (bucket 1 out of 4 on rand()) s", "Bucket { bucket: 1, of: 4"),
    ("select * from t tablesample (1K)", "Bytes(1024)"),
    ("select k from t lateral view outer explode(m) e as k, v", "outer: true"),
    ("select * from t, lateral table (values (1, t.a), (2, 3)) as v (x, y)", r#"name: "inline""#),
    (
        "select sum(a) over (w rows 2 preceding) from t window w as (cluster by b)",
        "Preceding(Some(2)), end: CurrentRow",
    ),
    ("with c as (select 1) select 1 minus select 2 union all (select 3 limit 1) order by 1", "Except, all: false"),
    ("from t map a, b using 'cat' as (x int, y) cluster by x", r#"Column { name: "y", ty: String"#),
    ("select * from noop(on t partition by a order by b) n", "Function(PartitionedFunction"),
    ("from uniquejoin preserve a (a.k), b (b.k) select a.k", "preserve: true"),
    ("from t insert into a select x insert overwrite local directory '/o' select y", r#"local: true, path: "/o""#),
    ("insert overwrite table t partition (p = -1, q) if not exists select 1", "if_not_exists: true"),
    ("insert into t (a, b) values (1, default), (2, null)", "Values("),
    ("update t set a = a + 1 where b", "Update {"),
    ("delete from t", "filter: None"),
    (
        "merge into t using s on t.k = s.k when matched and s.d then delete when not matched then insert values (1)",
        "Delete",
    ),
    ("create table `d.t` (a int not null disable, check (a > 0))", r#""(a > 0)")"#),
    ("create table t partitioned by (p) stored as orc as select 1", r#"name: "p", ty: Void"#),
    (
        r"create table t (a int) clustered by (a) sorted by (a desc) into 2 buckets skewed by (a) on (1, '2')
          row format delimited fields terminated by '\t' null defined as '' location '/x' tblproperties ('k' = 'v')",
        r#"{"field.delim": "\t", "serialization.format": "\t", "serialization.null.format": ""}"#,
    ),
    ("create or replace view v (a comment 'c') as select  1 -- end", r#"text: "select  1""#),
    ("create materialized view v disable rewrite as select 1", "rewrite: false"),
    ("create temporary macro m(x int) x + 1", "CreateMacro"),
    ("create function f as 'C' using jar 'j'", r#"[(Jar, "j")]"#),
    ("alter table t drop if exists partition (p < 1), partition (p = 3) purge", "operator: Less"),
    ("alter table t partition (p = 1) change a b int after c cascade", "cascade: true"),
    ("alter table t add partition (p = 1) location '/l' partition (p = 2)", r#"Some("/l")"#),
    ("alter view v as select 1", "alter: true"),
    ("alter database d set owner user Lin", r#"SetOwner("Lin")"#),
    ("msck repair table t sync partitions", "add: true, drop: true"),
    ("explain extended analyze table t compute statistics for columns", "columns: Some([])"),
    ("load data local inpath 'f' overwrite into table t", "overwrite: true"),
    ("import external table t from 'p' location 'l'", "external: true"),
    ("show columns in t from d like 'a*'", r#"database: Some(Ident { name: "d""#),
    ("desc formatted d.t partition (p = 1) c.$elem$", r#"name: "$elem$""#),
    ("describe function extended <=>", r#"name: "<=>", extended: true"#),
    ("set autocommit true", "Autocommit(true)"),
    ("SET a.b = x=y -- why", r#"Set { key: "a.b", value: "x=y" }"#),
    ("set a", r#"ShowSetting("a")"#),
    ("dfs -ls '/a b' /*", r#"Dfs(["-ls", "/a b", "/*"])"#),
    ("add jars a b", r#"kind: Jar, paths: ["a", "b"]"#),
    ("!ls --all", r#"Shell("ls --all")"#),
];

#[test]
fn statements_say_what_was_written() {
    for (text, piece) in STATEMENTS {
        let tree = format!("{:?}", parse_command(text).unwrap_or_else(|error| panic!("{text}: {error}")));
        assert!(tree.contains(piece), "{text}\n{tree}");
    }
}
