"""Times Skep beside the real Metastore (on Derby) and Spark's Thrift server, with the same Java client.

ops/clients/run target/release/skep --benchmark [--alone] [--their-partitions N] [metastore | fetch]

Only one server works at a time. Skep syncs every commit.
"""

import argparse
import os
from pathlib import Path

from harness import HOST, java, peer, skep, table_of

PARTITIONS = 100_000
ROWS = 1_000_000
CALLS = 500
FILTERS = 100
MAKE_ROWS = f"""
create table wide stored as parquet as
select cast(a * 1000 + b as bigint) as id, b as n, (a + b) / 7 as x, concat('customer ', a, '-', b) as name
from (select 1) t lateral view posexplode(split(space({ROWS // 1000 - 1}), ' ')) u as a, c
  lateral view posexplode(split(space(999), ' ')) v as b, d
"""

# For each task, how many times it was done and the seconds that each took.
Times = dict[str, tuple[int, float]]


def measure(folder: Path, *arguments: object) -> Times:
    """Of a task that is repeated, the fastest run counts."""
    lines = table_of(java(folder, "Bench.java", *arguments, options=()))
    times = [(task, int(count), float(seconds) / int(count)) for task, count, seconds in lines]
    return {task: min(((n, each) for other, n, each in times if other == task)) for task, _, _ in times}


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def report(rival: str, ours: Times, theirs: Times, cpu: float) -> None:
    print(f"\n| task | Skep, each | times | {rival}, each | times | ratio |\n|---|---|---|---|---|---|")
    for task, (count, each) in ours.items():
        cells = ["", "", ""]
        if task in theirs:
            their_count, their_each = theirs[task]
            cells = [f"{their_each * 1e6:,.2f} µs", f"{their_count:,}", f"{their_each / each:.1f}x"]
        print(f"| {task} | {each * 1e6:,.2f} µs | {count:,} | {' | '.join(cells)} |")
    print(f"\nSkep's server took {cpu:.1f} s of CPU in all.", flush=True)


def metastore(is_alone: bool, their_partitions: int) -> None:
    with skep() as server:
        ours, theirs = measure(server.folder, "metastore", server.metastore_port, CALLS, PARTITIONS, FILTERS), {}
        cpu = cpu_seconds(server.pid)
        if not is_alone:
            with peer(server.folder, "hms", java="") as port:
                theirs = measure(server.folder, "metastore", port, CALLS, their_partitions, FILTERS)
    report("Hive's Metastore", ours, theirs, cpu)


def fetch(is_alone: bool) -> None:
    with skep() as server:
        server.sql(MAKE_ROWS)
        url, query = f"jdbc:hive2://{HOST}:{{}}", "select * from wide"
        ours, theirs = measure(server.folder, "fetch", url.format(server.port), server.token, query, ROWS), {}
        cpu = cpu_seconds(server.pid)
        if not is_alone:
            with peer(server.folder, "spark-thrift", "--metastore", server.metastore, java="") as port:
                theirs = measure(server.folder, "fetch", url.format(port), "any", query, ROWS)
    report("Spark's Thrift server", ours, theirs, cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["metastore", "fetch"])
    parser.add_argument("--alone", action="store_true", help="time only Skep")
    fewer = "how many the real Metastore adds and filters; with fewer than Skep's 100,000 it ends sooner"
    parser.add_argument("--their-partitions", type=int, default=20_000, help=fewer)
    arguments = parser.parse_args()
    if arguments.part != "fetch":
        metastore(arguments.alone, arguments.their_partitions)
    if arguments.part != "metastore":
        fetch(arguments.alone)


if __name__ == "__main__":
    main()
