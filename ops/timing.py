"""What the benchmarks share: a `skep` command that stays running, the best of several times, and a process's CPU time."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")
END = "#end of script"


def best(rounds: int, work: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    """The least time that the work took, and what it gave last."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        result = work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def least(rounds: int, work: Callable[..., object], *arguments: Any) -> float:
    return best(rounds, work, *arguments)[0]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Shell:
    """Reads its scripts from a pipe, so that no time has the start of a process in it."""

    def __init__(self, binary: Path, home: Path) -> None:
        environment = {**os.environ, "SKEP_HOME": str(home)}
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([binary, "-S"], stdin=pipe, stdout=pipe, env=environment, text=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def rows(self, script: str) -> list[list[str]]:
        assert self.process.stdin and self.process.stdout
        print(f"{script}\n;select '{END}';", file=self.process.stdin, flush=True)
        rows: list[list[str]] = []
        for line in self.process.stdout:
            if line == f"{END}\n":
                return rows
            rows.append(line.removesuffix("\n").split("\t"))
        raise RuntimeError(f"Skep failed on: {script}")

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024
