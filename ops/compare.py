#!/usr/bin/env python3
"""Runs the nightly workload on Skep and on DuckDB in turn, checks both, and prints their times side by side.

    ops/compare.py --workload ../shared/workload --bin target/release/skep

Run it with a Python that has the `duckdb` package, on an idle machine.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

Run = dict[str, Any]
# The job's exit status when it has no checksums for a scale and seed.
NOTHING_TO_COMPARE = 3


def run(workload: Path, engine: str, binary: Path, raw: Path, scratch: Path) -> Run:
    """DuckDB's first run gives the checksums that all others must have."""
    result, sums = scratch / "result.json", scratch / "checksums"
    command = [sys.executable, str(workload / "run"), "--engine", engine, "--bin", str(binary)]
    is_first = not sums.exists()
    command += ["--save" if is_first else "--expect", str(sums)]
    done = subprocess.run([*command, "--raw", str(raw), "--json", str(result)], capture_output=True, check=False)
    if done.returncode != 0 and not (is_first and done.returncode == NOTHING_TO_COMPARE):
        sys.exit(f"{engine} did not verify:\n{done.stdout.decode()}{done.stderr.decode()}")
    return dict(json.loads(result.read_text()))


def report(skep: list[Run], duckdb: list[Run]) -> None:
    def line(name: str, unit: str, ours: list[float], theirs: list[float]) -> None:
        mine, rival = statistics.median(ours), statistics.median(theirs)
        print(f"{name:24}{mine:10.2f} {unit:2}{rival:10.2f} {unit:2}{mine / rival:10.2f}")

    print(f"{'median of ' + str(len(skep)):24}{'Skep':>10}{'DuckDB':>13}{'ratio':>13}")
    for step in skep[0]["step_seconds"]:
        line(step, "s", [each["step_seconds"][step] for each in skep], [each["step_seconds"][step] for each in duckdb])
    for name, unit, key in [("total", "s", "total_seconds"), ("peak memory", "MB", "peak_memory_mb")]:
        line(name, unit, [each[key] for each in skep], [each[key] for each in duckdb])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workload", type=Path, required=True, help="the folder with `generate` and `run`")
    parser.add_argument("--bin", type=Path, required=True, help="a release build of skep")
    parser.add_argument("--scale", default="1", help="1 is about 1 GB")
    parser.add_argument("--raw", type=Path, help="data that `generate` has already made")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--spark", type=Path, help="a spark-sql to run once too")
    parser.add_argument("--memory", help="a skep.memory.limit under which to run Skep once more")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        raw = options.raw or scratch / "raw"
        if not options.raw:
            generate = [sys.executable, str(options.workload / "generate"), "--scale", options.scale, "--out", str(raw)]
            subprocess.run([*generate, "--seed", options.seed], check=True)
        skep, duckdb = [], []
        for _ in range(options.rounds):
            duckdb.append(run(options.workload, "duckdb", Path(sys.executable), raw, scratch))
            skep.append(run(options.workload, "skep", options.bin.resolve(), raw, scratch))
        report(skep, duckdb)
        others = [("Spark", "spark", options.spark)] if options.spark else []
        if options.memory:
            limited = scratch / "limited"
            setting = f"--hiveconf skep.memory.limit={shlex.quote(options.memory)}"
            limited.write_text(f'#!/bin/sh\nexec {shlex.quote(str(options.bin.resolve()))} {setting} "$@"\n')
            limited.chmod(0o755)
            others.append((f"Skep within {options.memory}", "skep", limited))
        for name, engine, binary in others:
            done = run(options.workload, engine, binary.resolve(), raw, scratch)
            print(f"{name}: {done['total_seconds']:.1f} s, {done['peak_memory_mb']:.0f} MB")


if __name__ == "__main__":
    main()
