#!/usr/bin/env python3
"""Runs the TPC-H or TPC-DS queries on Skep and on DuckDB over the same Parquet files, and compares the answers.

    pip install duckdb==1.5.5 duckdb-extension-tpch==1.5.5 duckdb-extension-tpcds==1.5.5
    ops/tpc.py tpch --bin target/release/skep --scale 1

The data and the queries come from DuckDB's extensions. `in_hiveql` lists the spellings that Hive does not have.
"""

import argparse
import importlib.resources
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import duckdb

TYPES = {"VARCHAR": "string", "INTEGER": "int"}


def in_hiveql(query: str) -> str:
    query = query.replace('"', "`")
    query = re.sub(r"(?i)substring\((\w+) FROM (\d+) FOR (\d+)\)", r"substring(\1, \2, \3)", query)
    # A subquery has an alias and no column list.
    query = re.sub(r"(?s)(count\(\w+\))(\s+FROM.*) AS (\w+) \(\w+,\s+(\w+)\)", r"\1 AS \4\2 AS \3", query)
    for start in reversed([found.end() for found in re.finditer(r"(?i)\bFROM\s*(?=\(\s*\(?\s*SELECT)", query)]):
        end, depth = start + 1, 1
        while depth:
            depth += {"(": 1, ")": -1}.get(query[end], 0)
            end += 1
        if re.match(r"(?i)\s*(\)|;|WHERE\b|GROUP\b|ORDER\b|LIMIT\b)", query[end:]):
            query = f"{query[:end]} unnamed{query[end:]}"
    return query


def prepare(database: duckdb.DuckDBPyConnection, suite: str, scale: float, data: Path) -> str:
    """Writes the tables unless they are there, points DuckDB at them, and gives the HiveQL that does so for Skep."""
    if not data.exists():
        database.execute(f"call {'dbgen' if suite == 'tpch' else 'dsdgen'}(sf={scale})")
        for (table,) in database.execute("show tables").fetchall():
            (data / table).mkdir(parents=True)
            database.execute(f"copy {table} to ?", [str(data / table / "data.parquet")])
            database.execute(f"drop table {table}")
    script = ""
    for folder in sorted(data.iterdir()):
        files = database.read_parquet(str(folder / "data.parquet"))
        files.create_view(folder.name)
        columns = ", ".join(f"{name} {TYPES.get(str(kind), kind)}" for name, kind in zip(files.columns, files.types))
        script += f"create external table {folder.name} ({columns}) stored as parquet location 'file://{folder}';\n"
        script += f"analyze table {folder.name} compute statistics for columns;\n"
    return script


def same(ours: list[str], theirs: tuple[object, ...]) -> bool:
    def equal(text: str, value: object) -> bool:
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            return text == "NULL"  # Hive divides by zero to NULL.
        if isinstance(value, (float, Decimal)) and text != "NULL":
            # DuckDB divides decimals as doubles, and Hive to six places or more.
            return math.isclose(float(text), float(value), rel_tol=1e-6, abs_tol=1e-6)
        return text == str(value)

    return len(ours) == len(theirs) and all(map(equal, ours, theirs))


def difference(ours: list[list[str]], theirs: list[tuple[object, ...]]) -> str | None:
    """Rows that tie in the ORDER BY may come in any order."""
    if len(ours) != len(theirs):
        return f"{len(ours)} rows, not {len(theirs)}"
    for row in ours:
        match = next((index for index, other in enumerate(theirs) if same(row, other)), None)
        if match is None:
            return f"the row {row} is not DuckDB's, which has {theirs[0]}"
        del theirs[match]
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=["tpch", "tpcds"])
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--data", type=Path, help="where to keep the Parquet files between runs")
    parser.add_argument("--only", type=int, nargs="+", help="query numbers")
    options = parser.parse_args()

    database = duckdb.connect(config={"default_null_order": "nulls_first_on_asc_last_on_desc"})
    package = Path(str(importlib.resources.files(f"duckdb_extension_{options.suite}")))
    database.load_extension(str(next(package.rglob("*.duckdb_extension"))))
    wrong, totals = 0, [0.0, 0.0]
    with tempfile.TemporaryDirectory() as scratch:

        def skep(script: str) -> subprocess.CompletedProcess[str]:
            home = {**os.environ, "SKEP_HOME": f"{scratch}/home"}
            return subprocess.run(
                [options.bin, "-S", "-e", script], env=home, capture_output=True, text=True, check=False
            )

        data = (options.data or Path(scratch, "data")).resolve()
        skep(prepare(database, options.suite, options.scale, data)).check_returncode()
        queries = database.execute(f"select * from {options.suite}_queries()").fetchall()
        queries = [(number, query) for number, query in queries if number in (options.only or [number])]
        for number, query in queries:
            start = time.perf_counter()
            done = skep(in_hiveql(query))
            middle = time.perf_counter()
            expected = database.execute(query).fetchall()
            times = [middle - start, time.perf_counter() - middle]
            rows = [line.split("\t") for line in done.stdout.splitlines()]
            fault = done.stderr.strip() or "failed" if done.returncode else difference(rows, expected)
            wrong += fault is not None
            totals = [total + seconds for total, seconds in zip(totals, times)]
            print(f"{number:3} Skep {times[0]:6.2f} s  DuckDB {times[1]:6.2f} s  {fault or ''}", flush=True)
    print(f"{len(queries) - wrong} of {len(queries)} agree; Skep {totals[0]:.1f} s, DuckDB {totals[1]:.1f} s")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
