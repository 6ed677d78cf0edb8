#!/usr/bin/env python3
"""Tries a cluster on this machine.

    ops/cluster.py PART... --shared ../shared --bin target/release/skep

With three executors, and the warehouse on an S3 server that it starts on loopback:
  workload      the nightly job verifies
  tpch          the queries of --tpch (from ops/tpc_data.py) give DuckDB's answers
  conformance   the cases that CI holds pass; those that do not are run again with the warehouse in the home
  kills         executors and servers are killed during a large INSERT OVERWRITE
With the home as a shared mount:
  speed         the nightly job on one core, and on one and two executors of a core each
With both:
  costs         the server's CPU time for each executor, task and commit

Run it with a Python that has the `duckdb` package.
"""

import argparse
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from functools import cached_property
from pathlib import Path

from clustered import FORCED, Cluster, flags
from compare import run as run_workload
from remote import Environment, expect, run, s3_server
from timing import cpu_seconds

HERE = Path(__file__).resolve().parent
CORES = [str(core) for core in sorted(os.sched_getaffinity(0))]
THREE = [",".join(CORES)] * 3
SUMS = "select count(*), count(distinct n), sum(hash(n, s)), min(round), max(round) from copy"


def numbers(count: int) -> str:
    return f"(select posexplode(split(space({count - 1}), ' ')) as (n, unused))"


class Trial:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder, self.skep = options, folder, str(options.bin.resolve())
        self.stand_in = str(HERE / "clustered.py")

    @cached_property
    def raw(self) -> Path:
        if not self.options.raw:
            generate = [sys.executable, str(self.options.shared / "workload/generate"), "--scale", "1"]
            run([*generate, "--out", str(self.folder / "raw")], dict(os.environ))
        return Path(self.options.raw or self.folder / "raw")

    def suite(self, environment: Environment, *command: str | Path) -> int:
        environment = {**environment, "SKEP_APART": "1", "SKEP_BIN": self.skep, "SKEP_EXECUTORS": " ".join(THREE)}
        return subprocess.run(
            [sys.executable, *command, "--bin", self.stand_in], env=environment, check=False
        ).returncode

    def workload(self, s3: Environment) -> None:
        command = (self.options.shared / "workload/run", "--engine", "skep", "--raw", self.raw)
        expect("the workload's status", self.suite(s3, *command), 0)

    def tpch(self, s3: Environment) -> None:
        expect("TPC-H's status", self.suite(s3, HERE / "tpc.py", self.options.tpch, "--copy-to", "/tpch"), 0)

    def conformance(self, s3: Environment) -> None:
        runner, passed = self.options.shared / "conformance/run", self.folder / "passed"
        left = set((HERE.parent / ".ci/conformance-passing.txt").read_text().split())
        for place, warehouses in [("S3", "s3a://trial/cases"), ("the home", "")]:
            cases = [f"--case={case}" for case in sorted(left)]
            self.suite({**s3, "SKEP_WAREHOUSES": warehouses}, runner, *cases, "--write-pass", passed)
            left -= set(passed.read_text().split())
            print(f"with the warehouse in {place}, {len(left)} fail:", *sorted(left), flush=True)
            if not left:
                return
        sys.exit(1)

    def cluster(self, environment: Environment, cores: list[str]) -> Cluster:
        return Cluster(self.skep, {**environment, "SKEP_HOME": tempfile.mkdtemp(dir=self.folder)}, cores)

    def send(self, cluster: Cluster, sql: str) -> subprocess.Popen[bytes]:
        """The server itself plans and commits it."""
        command = [self.skep, "-S", "--server", cluster.url, *flags(FORCED), "-e", sql]
        return subprocess.Popen(
            command, env={"SKEP_TOKEN": cluster.token}, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )

    def finish(self, cluster: Cluster, sql: str) -> None:
        with self.send(cluster, sql) as client:
            expect(sql, client.communicate()[1], b"")

    def kills(self, s3: Environment) -> None:
        def local(sql: str) -> str:
            return run([self.skep, "-S", *flags("skep.execution.mode=local"), "-e", sql], cluster.environment)

        def fill(number: int) -> str:
            return f"insert overwrite table copy select n, s, {number}, n % 4 from source distribute by n"

        def strays() -> list[str]:
            listing = ["curl", "-s", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", "skep:skep-secret"]
            keys = run([*listing, f"http://127.0.0.1:{self.options.port}/trial?list-type=2&prefix=.skep"], s3)
            return [key.partition("<")[0] for key in keys.split("<Key>")[1:] if "/staging/" in key.partition("<")[0]]

        with self.cluster({**s3, "SKEP_APART": "1"}, THREE) as cluster:
            local(f"""create table source stored as parquet as
                select a.n * 2000 + b.n n, md5(string(a.n * 2000 + b.n)) s from {numbers(3000)} a, {numbers(2000)} b;
                create table copy (n int, s string, round int) partitioned by (p int) stored as parquet; {fill(0)}""")
            sums, start = local(SUMS).split()[:3], time.monotonic()
            self.finish(cluster, fill(0))
            span, last, kept = time.monotonic() - start, 0, 0
            for number in range(1, 2 * self.options.kills + 1):
                is_server, start = number > self.options.kills, time.monotonic()
                with self.send(cluster, fill(number)) as client:
                    time.sleep(random.uniform(0.1, 1.2 if is_server else 0.9) * span)
                    victim = cluster.server if is_server else cluster.executors.pop(random.randrange(3))
                    victim.kill()
                    victim.wait()
                    errors = client.communicate()[1]
                print(
                    f"{'server' if is_server else 'executor'} killed; the write took {time.monotonic() - start:.1f} s"
                )
                found = local(SUMS).split()
                if is_server:
                    cluster.serve()
                    while metric(cluster, "skep_cluster_executors") < len(THREE):
                        time.sleep(0.1)
                else:
                    expect("the write's errors and strays", (errors, strays()), (b"", []))
                    cluster.grow(THREE[:1])
                if client.returncode == 0 or found[-1] == str(number):
                    last, kept = number, kept + is_server
                expect("the rows after a kill", found, [*sums, str(last), str(last)])
            time.sleep(5)
            expect("the strays of killed servers", strays(), [])
            run([self.skep, "verify"], cluster.environment)
        print(f"{self.options.kills} writes of {sums[0]} rows in {span:.1f} s each lost an executor, and no row.")
        print(f"As many lost their server: {kept} left the new rows, and the others the old. No stray file is left.")

    def speed(self) -> None:
        def seconds(engine: str, command: list[str], rounds: int) -> float:
            launcher = self.folder / "launcher"
            launcher.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
            launcher.chmod(0o755)
            runs = (run_workload(workload, engine, launcher, self.raw, self.folder) for _ in range(rounds))
            return statistics.median(float(done["total_seconds"]) for done in runs)

        def pinned(count: int) -> list[str]:
            return ["taskset", "-c", ",".join(CORES[:count])]

        def on_executors(count: int, apart: str = "") -> float:
            variables = [f"SKEP_APART={apart}", f"SKEP_BIN={self.skep}", f"SKEP_EXECUTORS={' '.join(CORES[:count])}"]
            return seconds("skep", [*pinned(count), "env", *variables, self.stand_in], self.options.rounds)

        workload = self.options.shared / "workload"
        alone, one, two = (
            seconds("skep", [*pinned(1), self.skep], self.options.rounds),
            on_executors(1),
            on_executors(2),
        )
        print(f"local on one core {alone:.1f} s; one executor {one:.1f} s, {one / alone:.2f} times as long")
        print(f"two executors {two:.1f} s, {one / two:.2f} times as fast as one", flush=True)
        far = on_executors(2, apart="1")
        print(f"two that pass rows by TLS {far:.1f} s, {one / far:.2f} times as fast as one", flush=True)
        if self.options.spark:
            spark = seconds("spark", [*pinned(2), str(self.options.shared.resolve() / "peers/spark-sql")], 1)
            print(f"Spark on those cores {spark:.1f} s, {spark / two:.1f} times as long")

    def cost(self, cluster: Cluster, sql: str, rounds: int) -> tuple[float, float]:
        """The server's milliseconds of CPU for one run, and its tasks."""
        self.finish(cluster, sql)
        cpu, tasks = cpu_seconds(cluster.server.pid), metric(cluster, "skep_cluster_tasks_total")
        self.finish(cluster, ";".join([sql] * rounds))
        cpu, tasks = cpu_seconds(cluster.server.pid) - cpu, metric(cluster, "skep_cluster_tasks_total") - tasks
        return cpu * 1e3 / rounds, tasks / rounds

    def costs(self, s3: Environment) -> None:
        def table(cluster: Cluster, files: int) -> None:
            self.finish(
                cluster,
                f"""set skep.execution.mode=local; set hive.exec.max.dynamic.partitions={files};
                create table t{files} (n int) partitioned by (p int) stored as parquet;
                insert into t{files} select n, n from {numbers(files)} a""",
            )

        narrow = "set skep.cluster.task.rows=1;"
        with self.cluster(dict(os.environ), []) as cluster:
            for executors in (10, 100, self.options.most):
                # So that the executors, but not the server, give back the memory in which they made their key.
                cluster.environment["MIMALLOC_PURGE_DELAY"] = "0"
                while len(cluster.executors) < executors:
                    cluster.grow(CORES[-1:] * 10)
                if executors == 10:
                    table(cluster, 128)
                    table(cluster, 1024)
                before = cpu_seconds(cluster.server.pid)
                time.sleep(10)
                idle = (cpu_seconds(cluster.server.pid) - before) * 10
                cpu, tasks = self.cost(cluster, f"{narrow} select sum(n) from t1024 where n < 0 or p > n * n", 3)
                print(
                    f"{executors} executors: {idle:.1f}% of a core when idle, {cpu / tasks:.2f} ms a task", flush=True
                )
                if executors == 10:
                    for files in (128, 1024):
                        sql = f"{narrow} select max(c) from (select count(*) c from t{files} group by n) g"
                        cpu, tasks = self.cost(cluster, sql, 1 if files > 128 else 8)
                        print(f"  with an exchange, {tasks:.0f} tasks: {cpu / tasks:.2f} ms a task", flush=True)
        for place, environment in [("a shared mount", dict(os.environ)), ("S3", s3)]:
            with self.cluster(environment, THREE) as cluster:
                table(cluster, 256)
                self.finish(cluster, "create table w like t256")
                for files, rounds in [(1, 50), (256, 4)]:
                    sql, start = f"insert into w select * from t256 where p < {files}", time.monotonic()
                    cpu, wall = self.cost(cluster, sql, rounds)[0], (time.monotonic() - start) * 1e3 / (rounds + 1)
                    print(
                        f"on {place}, an insert of {files} files: {cpu:.1f} ms of CPU, {wall:.0f} ms in all", flush=True
                    )


def metric(cluster: Cluster, name: str) -> float:
    request = urllib.request.Request(f"{cluster.url}/metrics", headers={"Authorization": f"Bearer {cluster.token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        return next(float(line.split()[1]) for line in answer.read().decode().splitlines() if line.startswith(name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["workload", "tpch", "conformance", "kills", "speed", "costs"])
    parser.add_argument("--shared", type=Path, required=True, help="the folder with workload, conformance and peers")
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--raw", type=Path, help="what the workload's `generate` has made; by default, scale 1")
    parser.add_argument("--tpch", type=Path)
    parser.add_argument("--spark", action="store_true", help="in `speed`, run Spark too")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kills", type=int, default=8)
    parser.add_argument("--most", type=int, default=1000, help="in `costs`, the most executors; each takes 10 MB")
    parser.add_argument("--port", type=int, default=18330, help="the first of eight free ports")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(options, Path(folder))
        if "speed" in options.parts:
            trial.speed()
        if others := [part for part in options.parts if part != "speed"]:
            with s3_server(trial.skep, options.shared / "peers", options.port, Path(folder)) as s3:
                for part in others:
                    getattr(trial, part)(s3)


if __name__ == "__main__":
    main()
