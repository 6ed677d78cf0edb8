#!/usr/bin/env python3
"""Tries Skep on a real HDFS and a real S3 server, each of which it starts on loopback.

    ops/remote.py --peers ../shared/peers --workload ../shared/workload --raw RAW --bin target/release/skep

RAW is what the workload's `generate` made. On each file system the workload must verify; files, time travel and undo
must give what they give on the local disk; and writes that are killed must be whole or absent. Hive must read a table
that Skep wrote on HDFS, and Skep one that Hive wrote. HDFS is reached through a name service whose first NameNode is down.
"""

import argparse
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

Environment = dict[str, str]

HISTORY = """
create table t (n int, s string) partitioned by (p string) stored as parquet;
insert into t partition (p='a b') values (1, 'one'), (2, 'two');
insert overwrite table t partition (p='a b') values (3, 'three');
select * from t for system_version as of 2 order by n;
restore table t to version as of 2;
select * from t order by n;
alter table t rename to u;
insert into u partition (p='c:d') values (4, 'four');
select * from u for system_version as of 3;
revert version 6;
drop table u;
undrop table u;
select * from u order by n;
start transaction;
alter table u rename to v;
insert into v partition (p='e') values (5, 'five');
commit;
export table v to '/exports/v';
import table w from '/exports/v';
select * from w order by n;
insert overwrite directory '/out/rows' select n from w order by n;
dfs -mv /out /moved;
dfs -cat /mov*/rows/*;
dfs -mkdir -p /raw/d=1 /raw/d=2;
dfs -cp /moved/rows/000000_0 /raw/d=1/rows;
dfs -touchz /raw/d=1/empty;
create external table x (n int) partitioned by (d int) location '/raw';
msck repair table x;
load data inpath '/moved/rows' into table x partition (d=2);
select d, sum(n) from x group by d order by d;
dfs -test -z /raw/d=1/empty;
dfs -rm -r /raw/d=1;
msck repair table x sync partitions;
truncate table w;
select count(*) from w;
drop table w purge;
"""

FILL = """
set hive.exec.dynamic.partition.mode=nonstrict;
insert overwrite table k partition (p) select {round}, i % 8 from (select posexplode(split(space(799), ' ')) as (i, s)) r;
"""


def run(command: list[str], environment: Environment) -> str:
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)[:200]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"{what}: found\n{found}\nbut wanted\n{wanted}")


def configured(folder: Path, files: dict[str, dict[str, str]]) -> Environment:
    """The environment of a process that knows of no cluster and no account but these."""
    folder.mkdir(parents=True)
    for name, values in files.items():
        lines = (f"<property><name>{key}</name><value>{value}</value></property>" for key, value in values.items())
        (folder / name).write_text(f"<configuration>{''.join(lines)}</configuration>")
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "HADOOP_", "HIVE_"))}
    return {**inherited, "HADOOP_CONF_DIR": str(folder)}


@contextmanager
def serving(command: list[str], home: Path, is_ready: Callable[[], bool]) -> Iterator[None]:
    environment = {**os.environ, "PEER_HOME": str(home)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready():
                if server.poll() is not None:
                    sys.exit(f"{command[0]} did not start; are its ports free?")
                time.sleep(1)
            yield
        finally:
            server.terminate()


def can_write(skep: str, environment: Environment) -> bool:
    command = [skep, "-S", "-e", "insert overwrite directory '/ready' select 1"]
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(command, env={**environment, "SKEP_HOME": home}, capture_output=True, check=False)
    return done.returncode == 0


@contextmanager
def s3_server(skep: str, peers: Path, port: int, folder: Path) -> Iterator[Environment]:
    """Gives an environment whose default file system is the bucket `trial` there."""
    endpoint = f"http://127.0.0.1:{port}"
    site = {"fs.defaultFS": "s3a://trial", "fs.s3a.endpoint": endpoint}
    environment = configured(folder / "s3", {"core-site.xml": site})
    # The endpoint is named twice, since some suites drop Hadoop's variables.
    environment |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": "skep", "AWS_SECRET_ACCESS_KEY": "skep-secret"}
    create = [
        "curl",
        "-sX",
        "PUT",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "-u",
        "skep:skep-secret",
        f"{endpoint}/trial",
    ]

    def is_ready() -> bool:
        return subprocess.run(create, capture_output=True, check=False).returncode == 0 and can_write(skep, environment)

    with serving([str(peers / "s3"), "--port", str(port)], folder / "peers", is_ready):
        yield environment


class Trial:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.skep = options, folder, str(options.bin.resolve())
        self.local = self.sql(HISTORY, self.with_home(configured(folder / "local", {})))

    def with_home(self, environment: Environment) -> Environment:
        return {**environment, "SKEP_HOME": tempfile.mkdtemp(dir=self.folder)}

    def sql(self, script: str, environment: Environment) -> str:
        return run([self.skep, "-S", "-e", script], environment)

    def check(self, name: str, environment: Environment) -> None:
        workload = [sys.executable, str(self.options.workload / "run"), "--engine", "skep", "--bin", self.skep]
        report = run([*workload, "--raw", str(self.options.raw)], environment)
        environment = self.with_home(environment)
        files = self.sql("dfs -count /user/hive/warehouse", environment).split()[1]
        expect("the workload's files", int(files) > 0, True)
        print(f"{name}: the workload verifies, with {files} files there")
        print(*(f"    {line}" for line in report.splitlines() if line.startswith(("total", "peak"))), sep="\n")
        expect(f"history on {name}", self.sql(HISTORY, environment), self.local)
        print(f"{name}: files, time travel and undo give what they give on the local disk")
        print(f"{name}: {self.kill_writers(environment)}")
        run([self.skep, "verify"], environment)

    def kill_writers(self, environment: Environment) -> str:
        self.sql("create table k (round int) partitioned by (p int)" + ";" + FILL.format(round=0), environment)
        start = time.monotonic()
        self.sql(FILL.format(round=0), environment)
        span, last, whole = time.monotonic() - start, 0, 0
        for number in range(1, self.options.kills + 1):
            with subprocess.Popen([self.skep, "-S", "-e", FILL.format(round=number)], env=environment) as writer:
                time.sleep(random.uniform(0, span))
                writer.send_signal(signal.SIGKILL)
            found = self.sql("select round, count(*) from k group by round", environment)
            if writer.returncode == 0 or found == f"{number}\t800\n":
                last, whole = number, whole + (writer.returncode != 0)
            expect("after a kill", found, f"{last}\t800\n")
            expect(
                "what other engines see",
                self.sql("dfs -cat /user/hive/warehouse/k/*/*", environment),
                f"{last}\n" * 800,
            )
        return (
            f"of {self.options.kills} writers, {whole} were killed after their commit; every write was whole or absent"
        )

    def hdfs(self) -> None:
        address = f"127.0.0.1:{self.options.port}"
        with socket.socket() as down:
            down.bind(("127.0.0.1", 0))
            service = {
                "dfs.nameservices": "service",
                "dfs.ha.namenodes.service": "first,second",
                "dfs.namenode.rpc-address.service.first": f"127.0.0.1:{down.getsockname()[1]}",
                "dfs.namenode.rpc-address.service.second": address,
                "dfs.replication": "1",
            }
            files = {"core-site.xml": {"fs.defaultFS": "hdfs://service"}, "hdfs-site.xml": service}
            environment = configured(self.folder / "hdfs", files)
            command = [str(self.options.peers / "hdfs"), "--port", str(self.options.port), "server"]
            with serving(command, self.folder / "peers", lambda: can_write(self.skep, environment)):
                self.check("HDFS", environment)
                self.share_with_hive(f"hdfs://{address}/both", self.with_home(environment))

    def share_with_hive(self, location: str, environment: Environment) -> None:
        create = "create external table b (n int, s string) partitioned by (p string) stored as parquet"
        create += f" location '{location}'; msck repair table b;"
        insert = "insert overwrite table b partition (p='{0}') select {1}, '{0}';"
        self.sql(create + insert.format("skep", 0) + insert.format("skep", 1), environment)
        hive = [str(self.options.peers / "hive"), "-S", "-e", create + "select * from b;" + insert.format("hive", 2)]
        rows = run(hive, {**os.environ, "PEER_HOME": str(self.folder / "peers")})
        expect("what Hive reads", [row for row in rows.splitlines() if row[:1].isdigit()], ["1\tskep\tskep"])
        self.sql("msck repair table b", environment)
        expect("what Skep reads", self.sql("select * from b order by n", environment), "1\tskep\tskep\n2\thive\thive\n")
        print("HDFS: Hive reads what Skep wrote, and Skep what Hive wrote")

    def s3(self) -> None:
        with s3_server(self.skep, self.options.peers, self.options.port, self.folder) as environment:
            self.check("S3", environment)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--peers", type=Path, required=True, help="the folder with the launchers `hdfs`, `s3` and `hive`"
    )
    parser.add_argument("--workload", type=Path, required=True, help="the folder with `run`")
    parser.add_argument("--raw", type=Path, required=True)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--only", choices=["hdfs", "s3"])
    parser.add_argument("--port", type=int, default=18330, help="the first of eight free ports")
    parser.add_argument("--kills", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(options, Path(folder))
        if options.only != "s3":
            trial.hdfs()
        if options.only != "hdfs":
            trial.s3()


if __name__ == "__main__":
    main()
