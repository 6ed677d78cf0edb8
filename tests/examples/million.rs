//! How Skep does on a long log with many partitions.
//!
//!     cargo build --release && cargo run --release --example million -- target/release/skep [COMMITS]
//!
//! Each commit adds a partition to one table, and each tenth also alters a second, small table. The log is written
//! directly, with no sync between commits. Each time is the median of several runs.

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use skep_metastore::{Entry, Metastore};
use skep_schemas::events::{Event, Origin, PartitionRecord};
use skep_schemas::partition::PartitionLocation;
use skep_schemas::{PartitionName, TableName, Version};
use skep_warehouse::{Moment, Warehouse};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const RUNS: usize = 9;

pub fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let skep = arguments.next().ok_or("give the path of the skep binary")?;
    let commits = arguments.next().map_or(Ok(1_000_000), |count| count.parse())?;
    for (name, figure) in measure(Path::new(&skep), commits)? {
        println!("{name:<48}{figure}");
    }
    Ok(())
}

fn name(table: &str) -> TableName {
    TableName { database: "default".into(), table: table.into() }
}

fn partition(number: u64) -> PartitionName {
    PartitionName(vec![format!("{number:09}")])
}

fn median(mut work: impl FnMut(u64) -> Result<()>) -> Result<String> {
    let mut timed = |run| {
        let start = Instant::now();
        work(run).map(|()| start.elapsed())
    };
    let mut times = (0..RUNS as u64).map(&mut timed).collect::<Result<Vec<Duration>>>()?;
    times.sort();
    Ok(format!("{:.2?}", times[RUNS / 2]))
}

fn lengthen(home: &Path, commits: u64) -> Result<()> {
    let log = Metastore::open(&home.join("catalog"))?;
    let view = log.at(log.head().version);
    let (wide, mut small) =
        view.table(&name("wide"))?.zip(view.table(&name("small"))?).ok_or("the tables are missing")?;
    let model = view.partition(wide.id, &partition(0))?.ok_or("the first partition is missing")?;
    let mut draft = log.draft();
    for number in 1..commits {
        let name = partition(number);
        let location = PartitionLocation::Relative(name.path(&wide.partition_keys));
        let mut events = vec![Event::PartitionsAdded {
            table: wide.id,
            partitions: vec![PartitionRecord { name, location, ..model.clone() }],
        }];
        if number % 10 == 0 {
            small.properties.insert("number".into(), number.to_string());
            events.push(Event::TableAltered { table: Box::new(small.clone()), root: small.location.clone() });
        }
        let (origin, text) = (Origin::new("bench"), Some(format!("alter table wide add partition (p='{number:09}')")));
        draft.append(Entry {
            origin,
            text,
            base: draft.version(),
            reads: Vec::new(),
            events,
            side_records: Vec::new(),
        })?;
        if number % 1000 == 0 {
            draft.write(false)?;
            draft = log.draft();
        }
    }
    Ok(draft.write(true)?)
}

pub fn measure(skep: &Path, commits: u64) -> Result<Vec<(String, String)>> {
    let home = tempfile::tempdir()?;
    let sql = |text: &str| -> Result<String> {
        let output = Command::new(skep).env("SKEP_HOME", home.path()).args(["-S", "-e", text]).output()?;
        if output.status.success() {
            Ok(String::from_utf8(output.stdout)?)
        } else {
            Err(String::from_utf8(output.stderr)?.into())
        }
    };
    let gives = |text: &str, expected: &str| match sql(text)? {
        found if found.trim() == expected => Ok(()),
        found => Err(format!("{text} gave {found}").into()),
    };
    sql("create table small as select 1 a; create table wide (a int) partitioned by (p string);
        insert into wide partition (p='000000000') values (7); create table found (a int) partitioned by (p string)")?;
    lengthen(home.path(), commits)?;
    let last = sql("select current_version()")?.trim().to_owned();
    let mut figures = vec![("commits".to_owned(), last.clone()), ("partitions".to_owned(), commits.to_string())];
    let mut note = |name: &str, figure| figures.push((name.to_owned(), figure));

    note("start-up and a query", median(|_| gives("select a from wide where p = '000000000'", "7"))?);
    let peak = sql("select a from wide where p = '000000000'; !grep VmHWM /proc/$PPID/status")?;
    note("its peak memory", peak.split_once("VmHWM:").ok_or("Linux does not tell the peak")?.1.trim().to_owned());
    for (label, version) in [("oldest", "1"), ("newest", &last)] {
        let query = format!("select a from small for system_version as of {version}");
        note(&format!("start-up and a query of the {label} version"), median(|_| gives(&query, "1"))?);
    }

    let warehouse = Warehouse::open(home.path())?;
    for (label, version) in [("oldest", 1), ("newest", last.parse()?)] {
        let read = |_| {
            let past = warehouse.snapshot()?.as_of(Moment::Version(Version(version)))?;
            let table = past.table(&name("small"))?;
            past.files(&table, &past.partitions(&table, &Default::default())?)?
                .concat()
                .pop()
                .ok_or("a file is missing")?;
            Ok(())
        };
        note(&format!("finding the files of the {label} version"), median(read)?);
    }
    let snapshot = warehouse.snapshot()?;
    let wide = snapshot.table(&name("wide"))?;
    let find = |run| {
        Ok(snapshot
            .partition(&wide, &partition(run * commits / RUNS as u64))?
            .map(drop)
            .ok_or("a partition is missing")?)
    };
    note("finding one partition", median(find)?);
    warehouse.close();

    let directories = commits / 10;
    for number in 0..directories {
        let directory = home.path().join(format!("dfs/user/hive/warehouse/found/p={number}"));
        fs::create_dir(&directory).and_then(|()| fs::write(directory.join("rows"), "1\n"))?;
    }
    let start = Instant::now();
    sql("msck repair table found")?;
    note(&format!("MSCK of {directories} directories, a file in each"), format!("{:.2?}", start.elapsed()));
    let count = sql("show partitions found")?.lines().count() as u64;
    if count == directories { Ok(figures) } else { Err(format!("MSCK found {count} partitions").into()) }
}
