//! Which files a lookup opens.

use crate::home::Home;

#[test]
fn a_lookup_opens_only_the_files_that_can_match() {
    let home = Home::new();
    let run = |script: &str| {
        let ran = home.run(&["-S", "-e", script]);
        assert!(ran.err.is_empty(), "{script}: {}", ran.err);
        ran.out
    };
    // Each file has 20 bytes, and a range that rules nothing out.
    let rows = |n: u32| format!("(10, 'a'), ({n}, '{}'), (99, 'z'), (99, 'z')", char::from(b'b' + n as u8 % 10));
    let files = |filter: &str| {
        let plan = run(&format!("explain select * from t where {filter}"));
        plan.split(" bytes")
            .next()
            .and_then(|before| before.rsplit(' ').next()?.parse().ok())
            .map_or(0, |bytes: u32| bytes / 20)
    };
    run(&format!(
        "create table t (n int, s string); insert into t values {}; insert into t values {}",
        rows(21),
        rows(22)
    ));
    assert_eq!(files("n = 21"), 2);

    home.write("loaded", "10\x01a\n24\x01f\n99\x01z\n99\x01z\n");
    run(&format!("create index i on table t (n, s) as 'COMPACT'; insert into t values {}", rows(23)));
    run("load data local inpath 'loaded' into table t");
    let filters =
        ["n = 21", "n = 23", "s = 'f'", "n in (21, 22, 50)", "n = 21 or n = 24", "n = 50", "n = 21 or s = 'f'"];
    assert_eq!(filters.map(files), [1, 1, 1, 2, 2, 0, 4]);

    // A file that others put there is read until it has a filter.
    run("dfs -put loaded /user/hive/warehouse/t/by_hand");
    assert_eq!((files("n = 21"), run("select count(*) from t where n = 24")), (2, "2\n".to_owned()));
    run("alter index i on t rebuild");
    assert_eq!(files("n = 21"), 1);
    run("drop index i on t");
    assert_eq!(files("n = 21"), 5);
}
