"""Times Skep beside the real Metastore (on PostgreSQL) and Spark's Thrift server, with the same Java client.

ops/clients/run target/release/skep --benchmark [--alone] [metastore | fetch]

Only one server works at a time. Skep and PostgreSQL both sync every commit. It needs `pg_config` on the PATH.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import DRIVERS, HERE, HOST, free_port, java, peer, run, skep, table_of
from timing import cpu_seconds

PARTITIONS = 100_000
# Hive 2 starts several programs for each new directory, to copy its parent's permissions.
AS_HIVE_3 = ("--hiveconf", "hive.warehouse.subdir.inherit.perms=false")
ROWS = 1_000_000
MAKE_ROWS = f"""
create table wide stored as parquet as
select cast(a * 1000 + b as bigint) as id, b as n, (a + b) / 7 as x, concat('customer ', a, '-', b) as name
from (select 1) t lateral view posexplode(split(space({ROWS // 1000 - 1}), ' ')) u as a, c
  lateral view posexplode(split(space(999), ' ')) v as b, d
"""

# For each task, how many times it was done and the seconds that each took.
Times = dict[str, tuple[int, float]]


def measure(folder: Path, *arguments: object, driver: str = "2.3.10") -> Times:
    lines = table_of(java(folder, "Bench.java", *arguments, options=(), driver=driver))
    return {task: (int(count), float(seconds) / int(count)) for task, count, seconds in lines}


def report(rival: str, ours: Times, theirs: Times, cpu: float) -> None:
    print(f"\n| task | Skep, each | times | {rival}, each | times | ratio |\n|---|---|---|---|---|---|")
    for task, (count, each) in ours.items():
        cells = ["", "", ""]
        if task in theirs:
            their_count, their_each = theirs[task]
            cells = [f"{their_each * 1e3:,.3f} ms", f"{their_count:,}", f"{their_each / each:.1f}x"]
        print(f"| {task} | {each * 1e3:,.3f} ms | {count:,} | {' | '.join(cells)} |")
    print(f"\nSkep's server took {cpu:.1f} s of CPU in all.", flush=True)


@contextmanager
def postgres() -> Iterator[str]:
    """A new PostgreSQL with its default settings, and the address of an empty database in it."""
    control, port = Path(run(["pg_config", "--bindir"]).strip()) / "pg_ctl", free_port()
    with tempfile.TemporaryDirectory() as folder:
        # It refuses to run as root.
        user = os.getuid() or 65534
        os.chown(folder, user, -1)

        def order(*words: str) -> None:
            subprocess.run([control, "-s", "-D", "data", *words], user=user, cwd=folder, check=True)

        order("init", "-o", "--no-sync --no-locale -E UTF8 -A trust -U hive")
        order("start", "-l", "log", "-o", f"-h {HOST} -p {port} -k {folder}")
        try:
            yield f"postgresql://{HOST}:{port}/postgres?user=hive"
        finally:
            order("stop", "-m", "immediate")


def metastore(is_alone: bool) -> None:
    with skep() as server:
        measure(server.folder, "fill", server.metastore_port, PARTITIONS)
        os.sync()
        ours, theirs = measure(server.folder, "metastore", server.metastore_port, PARTITIONS), {}
        cpu = cpu_seconds(server.pid)
        if not is_alone:
            with (
                postgres() as url,
                peer(server.folder, "hms", "--postgres", f"jdbc:{url}", *AS_HIVE_3, java="") as port,
            ):
                measure(server.folder, "fill", port, 1000)
                run(["psql", "-v", "ON_ERROR_STOP=1", "-f", HERE / "multiply.sql", url])
                os.sync()
                theirs = measure(server.folder, "metastore", port, PARTITIONS)
    report("Hive's Metastore", ours, theirs, cpu)


def fetch_by_each_driver(folder: Path, port: int, password: str) -> Times:
    """Driver 2.3.10 asks for the statement's status before each row, so its time is that of a million round trips."""
    arguments = ("fetch", f"jdbc:hive2://{HOST}:{port}", password, "select * from wide", ROWS)
    return {
        f"{task}, driver {driver}": times
        for driver in DRIVERS
        for task, times in measure(folder, *arguments, driver=driver).items()
    }


def fetch(is_alone: bool) -> None:
    with skep() as server:
        server.sql(MAKE_ROWS)
        ours, theirs = fetch_by_each_driver(server.folder, server.port, server.token), {}
        cpu = cpu_seconds(server.pid)
        if not is_alone:
            with peer(server.folder, "spark-thrift", "--metastore", server.metastore, java="") as port:
                theirs = fetch_by_each_driver(server.folder, port, "any")
    report("Spark's Thrift server", ours, theirs, cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["metastore", "fetch"])
    parser.add_argument("--alone", action="store_true", help="time only Skep")
    arguments = parser.parse_args()
    if arguments.part in (None, "metastore"):
        metastore(arguments.alone)
    if arguments.part in (None, "fetch"):
        fetch(arguments.alone)


if __name__ == "__main__":
    main()
