#!/usr/bin/env python3
"""Stands in for `skep`, and runs it on a cluster that lasts as long as it does. So any suite can be tried on one.

    SKEP_BIN=target/release/skep SKEP_EXECUTORS="0 1" ops/clustered.py -f nightly.hql

SKEP_EXECUTORS has a word for each executor: the cores that it may use, as `taskset` names them. The server opens
$SKEP_HOME. If SKEP_WAREHOUSES names a directory, the warehouse is a new one in that. If SKEP_APART is set,
each executor has its own --scratch, so rows pass between them by TLS, as between machines.
"""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Self

Process = subprocess.Popen[str]
FORCED = "skep.execution.mode=cluster"


def flags(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("--hiveconf", setting)]


def await_line(process: Process, part: str) -> str:
    """All that it says up to a line with `part`. The rest is read and dropped."""
    assert process.stderr
    said = ""
    for line in process.stderr:
        said += line
        if part in line:
            threading.Thread(target=process.stderr.read, daemon=True).start()
            return said
    sys.exit(f"a process of the cluster did not start:\n{said}")


class Cluster:
    """A server and its executors, on loopback."""

    def __init__(self, skep: str, environment: dict[str, str], cores: list[str]) -> None:
        self.skep, self.environment = skep, {**environment, "SKEP_CLUSTER_SECRET": secrets.token_hex(16)}
        self.scratch, self.door = tempfile.TemporaryDirectory(), "127.0.0.1:0"
        self.executors: list[Process] = []
        self.serve()
        self.grow(cores)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in [*self.executors, self.server]:
            process.kill()
            process.wait()
        self.scratch.cleanup()

    def start(self, *command: str) -> Process:
        null = subprocess.DEVNULL
        return subprocess.Popen(
            command, env=self.environment, stdin=null, stdout=null, stderr=subprocess.PIPE, text=True
        )

    def serve(self) -> None:
        """A later server takes the first one's port."""
        ports = flags(f"skep.cluster.port={self.door.split(':')[1]}", "skep.http.port=0", "hive.server2.thrift.port=-1")
        self.server = self.start(self.skep, "serve", *ports)
        self.door, self.url = re.findall(r"(?:http://)?127\.0\.0\.1:\d+", await_line(self.server, "http://"))[:2]
        self.token = Path(self.environment["SKEP_HOME"], "token").read_text().strip()

    def grow(self, cores: list[str]) -> None:
        def scratch() -> str:
            return tempfile.mkdtemp(dir=self.scratch.name) if self.environment.get("SKEP_APART") else self.scratch.name

        join = [self.skep, "executor", "--join", self.door, "--scratch"]
        new = [self.start("taskset", "-c", own, *join, scratch()) for own in cores]
        self.executors += new
        for executor in new:
            await_line(executor, "joined")


def main() -> None:
    skep, settings = os.environ["SKEP_BIN"], [FORCED]
    if warehouses := os.environ.get("SKEP_WAREHOUSES"):
        settings.append(f"hive.metastore.warehouse.dir={warehouses}/{secrets.token_hex(8)}/warehouse")
    with Cluster(skep, dict(os.environ), os.environ["SKEP_EXECUTORS"].split()):
        sys.exit(subprocess.run([skep, *sys.argv[1:], *flags(*settings)], check=False).returncode)


if __name__ == "__main__":
    main()
