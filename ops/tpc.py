#!/usr/bin/env python3
"""Runs the TPC-H or TPC-DS queries on Skep and on DuckDB over the same Parquet files, and compares the answers.

    ops/tpc.py FOLDER --bin target/release/skep

`ops/tpc_data.py` makes the folder. `in_hiveql` lists the spellings that Hive does not have.
Each engine is one process, and they take turns query by query.
"""

import argparse
import json
import math
import re
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import duckdb
from timing import Shell, best

TYPES = {"VARCHAR": "string", "INTEGER": "int"}
# A column is cached from its third read on.
WARMING = 3
# A join, an aggregate, a window and a sort over TPC-H's largest table, with half of its rows under one key.
HALVED = "(select case when l_partkey % 2 = 0 then 0 else l_orderkey end k, lineitem.* from lineitem) h"
SKEWED = [
    f"""select count(*), sum(q), sum(l_tax) from
        (select l_orderkey * 8 + l_linenumber - 9 u, l_quantity q from lineitem) l join {HALVED} on u = k""",
    f"select max(c), sum(d) from (select count(*) c, count(distinct l_suppkey) d from {HALVED} group by k) g",
    f"""select sum(r * l_linenumber), max(s) from (select l_linenumber, sum(l_quantity) over (partition by k) s,
        row_number() over (partition by k order by l_orderkey, l_linenumber) r from {HALVED}) w""",
    f"""select sum(l_tax) from (select l_tax, k, l_orderkey, l_linenumber from {HALVED}
        order by k, l_orderkey, l_linenumber limit 20000000) s""",
]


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


def for_duckdb(query: str) -> str:
    """It divides decimals as doubles, whose last bits would rank equal ratios apart."""
    return re.sub(r"ORDER BY (\w+_ratio)\)", r"ORDER BY round(\1, 14))", query)


def prepare(database: duckdb.DuckDBPyConnection, data: Path, copies: str | None) -> str:
    """Points DuckDB at the tables, and gives the HiveQL that does so for Skep."""
    script = ""
    for folder in sorted(file.parent for file in data.glob("*/data.parquet")):
        files = database.read_parquet(str(folder / "data.parquet"))
        files.create_view(folder.name)
        columns = ", ".join(f"{name} {TYPES.get(str(kind), kind)}" for name, kind in zip(files.columns, files.types))
        location = f"{copies}/{folder.name}" if copies else f"file://{folder}"
        if copies:
            script += f"dfs -mkdir -p {location}; dfs -put {folder}/data.parquet {location};\n"
        script += f"create external table {folder.name} ({columns}) stored as parquet location '{location}';\n"
        script += f"analyze table {folder.name} compute statistics for columns;\n"
    return script


def same(ours: list[str], theirs: tuple[object, ...]) -> bool:
    def equal(text: str, value: object) -> bool:
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            return text == "NULL"  # Hive divides by zero to NULL.
        if isinstance(value, (float, Decimal)) and text != "NULL":
            # DuckDB divides decimals as doubles, and Hive to six places or more. So they may round a half apart.
            last = 1.001 / 10 ** len(text.partition(".")[2]) if isinstance(value, float) else 0
            return math.isclose(float(text), float(value), rel_tol=1e-6, abs_tol=min(0.011, last))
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
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--only", type=int, nargs="+", help="query numbers")
    parser.add_argument("--rounds", type=int, default=1, help="each engine's best of so many counts")
    parser.add_argument("--cache", action="store_true", help="also time Skep with its cache of columns, once warm")
    parser.add_argument("--memory", default="0", help="Skep's skep.memory.limit")
    parser.add_argument("--skew", action="store_true", help="with TPC-H, add queries 101 to 104, on a skewed key")
    parser.add_argument("--copy-to", help="a directory, say on S3, in which Skep reads copies of the files")
    options = parser.parse_args()

    database = duckdb.connect(config={"default_null_order": "nulls_first_on_asc_last_on_desc"})
    database.execute("set enable_progress_bar = false")
    with tempfile.TemporaryDirectory() as scratch, Shell(options.bin, Path(scratch, "home")) as skep:
        skep.rows(f"set skep.cache.data=false; set skep.memory.limit={options.memory}")
        skep.rows(prepare(database, options.folder.resolve(), options.copy_to))
        queries = json.loads((options.folder / "queries.json").read_text())
        queries += enumerate(SKEWED if options.skew else [], 101)
        queries = [(number, query) for number, query in queries if number in (options.only or [number])]
        wrong, totals, worst = 0, [0.0, 0.0, 0.0], (0.0, 0)
        for number, query in queries:
            ours, rows = best(options.rounds, skep.rows, in_hiveql(query))
            theirs, expected = best(options.rounds, lambda sql: database.execute(sql).fetchall(), for_duckdb(query))
            fault, times = difference(rows, list(expected)), [ours, theirs, 0.0]
            if options.cache:
                skep.rows("set skep.cache.data=true")
                times[2], rows = best(WARMING + options.rounds, skep.rows, in_hiveql(query))
                skep.rows("set skep.cache.data=false")
                fault = fault or difference(rows, list(expected))
            wrong, worst = wrong + (fault is not None), max(worst, (ours / theirs, number))
            totals = [total + seconds for total, seconds in zip(totals, times)]
            print(f"{number:5} {line(times)}  {fault or ''}", flush=True)
        print(f"total {line(totals)}")
        print(
            f"{len(queries) - wrong} of {len(queries)} agree; Skep's peak is {skep.peak_megabytes():.0f} MB;", end=" "
        )
        print(f"at worst it takes {worst[0]:.1f}x DuckDB's time, on query {worst[1]}")
    sys.exit(1 if wrong else 0)


def line(times: list[float]) -> str:
    ours, theirs, cached = times
    text = f"Skep {ours:6.2f} s  DuckDB {theirs:6.2f} s  {theirs / ours:5.2f}x"
    return f"{text}  cached {cached:6.2f} s  {theirs / cached:5.2f}x" if cached else text


if __name__ == "__main__":
    main()
