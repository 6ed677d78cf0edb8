//! Joins, aggregates, sorts, windows and writes give the same rows in memory and past it, and scans skip what they can.

use std::collections::{HashMap, HashSet};

use crate::home::Home;

const ROWS: i64 = 120_000;
const TIGHT: &str = "set skep.memory.limit=6MB;";

/// Half of the rows have the key 0, and every eleventh has none.
fn key(n: i64) -> Option<i64> {
    (n % 11 != 0).then_some(if n % 2 == 0 { 0 } else { n * 7919 % 50_021 })
}

fn home() -> Home {
    let home = Home::new();
    let line = |n| format!("{n},{},text of row {}\n", key(n).map_or("\\N".to_owned(), |k| k.to_string()), n % 40_009);
    home.write("rows", String::from_iter((0..ROWS).map(line)));
    home.sql(
        "create table raw (n bigint, k int, s string) row format delimited fields terminated by ',';
         load data local inpath 'rows' into table raw; create table t stored as parquet as select * from raw",
    );
    home
}

/// Checks the answer with plenty of memory and with too little, and that the operator then does spill.
fn check(home: &Home, operator: &str, query: &str, expected: impl ToString) {
    let out = home.sql(&format!("{query}; {TIGHT} {query}; explain analyze {query}"));
    assert_eq!(Vec::from_iter(out.lines().take(2)), [expected.to_string(), expected.to_string()], "{query}");
    assert!(out.lines().any(|line| line.contains(operator) && line.contains("spilled")), "{out}");
}

#[test]
fn each_kind_of_join_spills() {
    let home = home();
    let keys: HashSet<i64> = (0..ROWS).filter_map(key).collect();
    let (paired, wanted) = ((0..ROWS).filter_map(key).count() as i64, keys.len() as i64);
    let sum: i64 = (0..ROWS).filter(|n| key(*n).is_some()).sum();
    let joined = |kind| format!("select count(*), count(a.s), count(b.s) from t a {kind} join t b on a.n = b.k");
    let counts = |all: i64, left: i64, right: i64| format!("{all}\t{left}\t{right}");
    let outer = paired + ROWS - wanted;
    check(&home, "Join", "select sum(b.n) from t a join t b on a.n = b.k where a.s <> '' or b.s <> ''", sum);
    check(&home, "Join", &joined("left"), counts(outer, outer, paired));
    check(&home, "Join", &joined("right"), counts(ROWS, paired, ROWS));
    check(&home, "Join", &joined("full"), counts(outer + ROWS - paired, outer, ROWS));
    let tested =
        |test| format!("select count(s) from t a where {test} (select 1 from t b where b.k = a.n and b.s > '')");
    check(&home, "Join", &tested("exists"), wanted);
    check(&home, "Join", &tested("not exists"), ROWS - wanted);
}

#[test]
fn aggregates_spill() {
    let home = home();
    let mut sums = HashMap::<i64, i64>::new();
    (0..ROWS).for_each(|n| *sums.entry(n % 40_009).or_default() += n);
    let most = sums.values().max().unwrap();
    let grouped = "select count(*), max(total) from (select sum(n) total from t group by s) g";
    check(&home, "Aggregate", grouped, format!("40009\t{most}"));
    let pairs: HashSet<_> = (0..ROWS).map(|n| (n % 3, n % 40_009)).collect();
    let distinct = "select sum(a), sum(b), sum(c) from
        (select count(distinct s) a, count(distinct n) b, count(*) c from t group by n % 3) g";
    check(&home, "MarkFirst", distinct, format!("{}\t{ROWS}\t{ROWS}", pairs.len()));
}

#[test]
fn sorts_and_windows_spill() {
    let home = home();
    let mut rows = Vec::from_iter(0..ROWS);
    rows.sort_by_key(|n| (key(*n), -n));
    let expected = String::from_iter(rows.iter().map(|n| format!("{n}\n")));
    assert!(home.sql(&format!("{TIGHT} select n from t order by k, n desc")) == expected);

    let (mut running, mut total) = (HashMap::<Option<i64>, (i64, i64)>::new(), (0, 0));
    for n in 0..ROWS {
        let (count, sum) = running.entry(key(n)).or_default();
        (*count, *sum) = (*count + 1, *sum + n);
        total = (total.0 + *count * (n % 7), total.1 + *sum);
    }
    let windows = "select sum(r * (n % 7)), sum(x) from
        (select n, row_number() over w r, sum(n) over w x from t window w as (partition by k order by n)) w";
    check(&home, "Window", windows, format!("{}\t{}", total.0, total.1));
}

#[test]
fn rows_with_no_columns_spill() {
    check(&home(), "Window", "select sum(r) from (select row_number() over () r from t) w", ROWS * (ROWS + 1) / 2);
}

#[test]
fn a_write_to_many_partitions_makes_one_file_of_each() {
    let out = home().sql(&format!(
        "{TIGHT} set hive.exec.dynamic.partition.mode=nonstrict;
         create table p (n bigint, s string) partitioned by (part int) stored as parquet;
         insert into p partition (part) select n, s, n % 400 from t;
         select count(*), count(distinct input__file__name), sum(if(n % 400 = part, 0, 1)) from p"
    ));
    assert_eq!(out, format!("{ROWS}\t400\t0\n"));
}

#[test]
fn a_joins_keys_choose_the_partitions_of_its_other_side() {
    let query = "select count(*) from p join wanted on p.part = wanted.part";
    let out = home().sql(&format!(
        "set hive.exec.dynamic.partition.mode=nonstrict; create table wanted as select 3 part;
         create table p (n bigint) partitioned by (part int) stored as parquet;
         insert into p partition (part) select n, n % 10 from t; {query}; explain analyze {query}"
    ));
    assert!(out.starts_with(&format!("{}\n", ROWS / 10)) && out.contains("9 files skipped"), "{out}");
}

#[test]
fn rows_that_are_aggregated_early_count_once_for_each_match() {
    let home = home();
    home.sql(
        "create table facts stored as parquet as select n, cast(n % 5 as int) code from t lateral view explode(array(1, 2, 3)) e;
         create table names as select stack(4, 0, 'nothing at all', 1, 'one or more', 1, 'nothing at all', 2, 'one or more') as (code, name)",
    );
    let query = "select name, upper(name), count(*), sum(n + 1), avg(n), max(n) from facts join names using (code)
        group by name, upper(name) grouping sets ((name, upper(name)), ()) order by name";
    let row = |name: &str, codes: &[i64]| {
        let all = Vec::from_iter(codes.iter().flat_map(|code| (0..ROWS).filter(move |n| n % 5 == *code)));
        let (count, sum, most) = (all.len() as i64, all.iter().sum::<i64>(), all.iter().max().unwrap());
        let mean = sum as f64 / count as f64;
        format!("{name}\t{}\t{}\t{}\t{mean:?}\t{most}\n", name.to_uppercase(), 3 * count, 3 * (sum + count))
    };
    let expected = [row("NULL", &[0, 1, 1, 2]), row("nothing at all", &[0, 1]), row("one or more", &[1, 2])];
    assert_eq!(home.sql(query), expected.concat());
    let plan = home.sql(&format!("explain {query}"));
    assert!(plan.split_once("Join").unwrap().1.contains("Aggregate"), "{plan}");
}

#[test]
fn an_early_aggregate_keeps_the_source_of_a_key_that_is_read_as_another_type() {
    let out = home().sql(
        "create table facts stored as parquet as
           select cast(n % 5 as int) code, cast(n % 2 as int) odd from t lateral view explode(array(1, 2, 3)) e;
         create table codes as select explode(array(0, 1, 2, 3, 4)) as code;
         select cast(v as string), count(*) from (select cast(odd as varchar(5)) v from facts join codes using (code)) j
         group by cast(v as string) order by 1",
    );
    assert_eq!(out, format!("0\t{half}\n1\t{half}\n", half = 3 * ROWS / 2));
}

#[test]
fn a_file_that_is_replaced_is_not_read_from_the_cache() {
    let home = Home::new();
    let folder = home.path().join("data");
    let write =
        |value| format!("insert overwrite local directory '{}' stored as parquet select {value} a;", folder.display());
    let age = "!find data -type f -exec touch -d 2020-01-01 {} +;";
    let reads = "select sum(a) from e;".repeat(4);
    let out = home.sql(&format!(
        "{} {age} create external table e (a int) stored as parquet location 'file://{}'
         tblproperties ('parquet.column.index.access'='true'); {reads} {} {age} {reads}",
        write(1),
        folder.display(),
        write(2)
    ));
    assert_eq!(out, "1\n1\n1\n1\n2\n2\n2\n2\n");
}

#[test]
fn wide_frames_that_move_give_what_their_rows_add_up_to() {
    let query = "select sum(if(a <=> b, 0, 1)), sum(if(abs(c - d / e) < 1e-6, 0, 1)), count(a) from
        (select sum(cast(k as double)) over w a, sum(k) over w b, avg(k) over v c, sum(k) over v d, count(k) over v e
         from t window w as (partition by n % 2 order by n rows between 3 following and unbounded following),
           v as (partition by n % 2 order by n rows between 300 preceding and 77 following)) w";
    let last = |odd| (0..ROWS / 2).rfind(|index| key(2 * index + odd).is_some()).unwrap();
    assert_eq!(home().sql(query), format!("0\t0\t{}\n", last(0) - 2 + last(1) - 2));
}

#[test]
fn all_nans_are_one_value_and_the_greatest() {
    let values = "(select if(n % 3 = 0, n, if(n % 3 = 1, cast('NaN' as double), -cast('NaN' as double))) x from t) v";
    let out = home().sql(&format!(
        "select count(*) from (select distinct x from {values}) d; select x from {values} order by x limit 1;
         select distinct min(x) over () from {values}"
    ));
    assert_eq!(out, format!("{}\n0.0\n0.0\n", ROWS / 3 + 1));
}

#[test]
fn rows_that_a_window_has_brought_together_are_grouped_in_runs() {
    let query = "select count(*), sum(total) from (select k, r % 2, sum(m) total from
        (select k, r, max(r) over (partition by k) m from (select k, row_number() over (partition by k order by n) r from t) a) b
        group by k, r % 2) c";
    let mut sizes = HashMap::<Option<i64>, i64>::new();
    (0..ROWS).for_each(|n| *sizes.entry(key(n)).or_default() += 1);
    let [count, total]: [i64; 2] =
        [sizes.values().map(|size| 2.min(*size)).sum(), sizes.values().map(|size| size * size).sum()];
    check(&home(), "Window", query, format!("{count}\t{total}"));
}

#[test]
fn each_grouping_set_has_its_own_distinct_values() {
    let query =
        "select sum(c), sum(r) from (select count(distinct s) c, count(*) r from t group by k > 0, n % 7 with cube) g";
    let sets = |n: i64| {
        [1, 2, 3, 4].map(|set| (set, key(n).map(|k| k > 0).filter(|_| set > 2), n % 7 * (set % 2), n % 40_009))
    };
    let triples: HashSet<_> = (0..ROWS).flat_map(sets).collect();
    check(&home(), "MarkFirst", query, format!("{}\t{}", triples.len(), 4 * ROWS));
}

#[test]
fn a_sort_of_many_steps_has_every_row_in_its_place() {
    let (home, mut rows) = (home(), Vec::from_iter((0..ROWS).flat_map(|n| [(n, 0), (n, 1), (n, 2)])));
    let sorted = |order| {
        home.sql(&format!("select n, i from t lateral view explode(array(0, 1, 2)) e as i order by {order}, i, n"))
    };
    let shown = |rows: &[(i64, i64)]| String::from_iter(rows.iter().map(|(n, i)| format!("{n}\t{i}\n")));
    rows.sort_by_key(|(n, i)| (n % 1000, *i, *n));
    assert!(sorted("n % 1000") == shown(&rows));
    rows.sort_by_cached_key(|(n, i)| ((n % 40_009).to_string(), *i, *n));
    assert!(sorted("concat(space(60), s)") == shown(&rows));
}

#[test]
fn many_blocks_of_bzip2_are_one_stream() {
    let home = home();
    let out = home.sql(
        "set hive.exec.compress.output=true;
         set mapreduce.output.fileoutputformat.compress.codec=org.apache.hadoop.io.compress.BZip2Codec;
         create table packed as select * from t; select sum(n) from packed",
    );
    let file = std::fs::read(home.path().join(".skep/dfs/user/hive/warehouse/packed/000000_0.bz2")).unwrap();
    assert_eq!(out, format!("{}\n", ROWS * (ROWS - 1) / 2));
    assert_eq!(file.windows(7).filter(|start| start == b"BZh91AY").count(), 1);
}
