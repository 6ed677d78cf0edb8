#!/usr/bin/env python3
"""Times a scan and a write of each file format on Skep, on a warm Spark, and on DuckDB where it has the format.

    ops/formats.py --bin target/release/skep --spark ../shared/peers/spark-sql

A write copies a Parquet table of eight columns into the format. A scan aggregates every column of the files that
Spark wrote; Skep also scans its own. Each answer, for the files of each engine, must be DuckDB's for the source.
Skep's times include starting its process, and syncing what it writes. Run it on an idle machine.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import duckdb
from timing import least
from tpc import TYPES, same

SERDES = "org.apache.hadoop.hive.serde2"
FORMATS = {
    "text": "row format delimited fields terminated by ',' LOCATION",
    "parquet": "stored as parquet LOCATION tblproperties ('parquet.compression'='SNAPPY')",
    "orc_zlib": "stored as orc LOCATION tblproperties ('orc.compress'='ZLIB')",
    "orc_snappy": "stored as orc LOCATION tblproperties ('orc.compress'='SNAPPY')",
    "avro": "stored as avro LOCATION",
    "sequencefile": "stored as sequencefile LOCATION",
    "rcfile_binary": f"row format serde '{SERDES}.columnar.LazyBinaryColumnarSerDe' stored as rcfile LOCATION",
    "rcfile_text": f"row format serde '{SERDES}.columnar.ColumnarSerDe' stored as rcfile LOCATION",
    "json": "row format serde 'org.apache.hive.hcatalog.data.JsonSerDe' LOCATION",
    "csv": f"row format serde '{SERDES}.OpenCSVSerde' LOCATION",
}
# Spark gets its own readers and writers, where it has them, and not Hive's SerDes.
SPARK_FORMATS = FORMATS | {
    "json": "using json options (ignoreNullFields 'true') LOCATION",
    "csv": "using csv options (quoteAll 'true') LOCATION",
}
# For each, how DuckDB writes and reads it.
DUCKDB_FORMATS = {
    "text": ("format csv, header false, nullstr '\\N'", "read_csv(?, header=false, nullstr='\\N', columns={})"),
    "csv": ("format csv, header false, force_quote *", "read_csv(?, header=false, columns={})"),
    "parquet": ("format parquet", "read_parquet(?)"),
    "json": ("format json", "read_json(?, format='newline_delimited', columns={})"),
}
SOURCE = """
    select i as id, (hash(i) % 200000)::int as customer, case when i % 20 > 0 then (hash(i, 1) % 50)::int end as quantity,
        ((hash(i, 2) % 10000000) / 100)::decimal(12,2) as price, (hash(i, 3) % 1000000) / 1024 as weight,
        date '2020-01-01' + (hash(i, 4) % 2000)::int as shipped, 'status ' || hash(i, 5) % 7 as status,
        'order of ' || hash(i, 6) % 100000 || ' by clerk ' || hash(i, 7) % 1000 as remark
    from range(?) numbers(i)
"""
SCAN = (
    "select count(*), sum(id), sum(customer), sum(quantity), sum(price), sum(weight), max(shipped), "
    "sum(length(status)), sum(length(remark)) from "
)


class Bench:
    def __init__(self, binary: Path, folder: Path, rows: int) -> None:
        self.binary, self.folder, self.duckdb = binary, folder, duckdb.connect()
        self.environment = os.environ | {"SKEP_HOME": f"{folder}/home", "PEER_HOME": f"{folder}/peers", "TZ": "UTC"}
        (folder / "source").mkdir()
        self.duckdb.sql(SOURCE, params=[rows]).write_parquet(str(folder / "source/rows.parquet"))
        source = self.duckdb.read_parquet(str(folder / "source/rows.parquet"))
        source.create_view("source")
        self.types = dict(zip(source.columns, map(str, source.types)))
        self.answer = self.duckdb.execute(SCAN + "source").fetchall()[0]
        self.skep(self.table("source", FORMATS["parquet"]))

    def table(self, name: str, clause: str) -> str:
        columns = ", ".join(f"{column} {TYPES.get(kind, kind)}" for column, kind in self.types.items())
        clause = clause.replace("LOCATION", f"location 'file://{self.folder}/{name}'")
        return f"create external table {name} ({columns}) {clause};\n"

    def run(self, program: Path, script: str) -> subprocess.CompletedProcess[str]:
        command = [str(program), "-S", "-e", script]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{program.name} failed:\n{done.stderr[-3000:]}")
        return done

    def skep(self, script: str) -> str:
        return self.run(self.binary, script).stdout

    def check(self, what: str, row: list[str]) -> None:
        # OpenCSVSerde gives strings, whose sums are doubles.
        whole = [isinstance(value, int) for value in self.answer]
        row = [f"{Decimal(text):f}".removesuffix(".0") if is_whole else text for text, is_whole in zip(row, whole)]
        if not same(row, self.answer):
            sys.exit(f"{what} gave {row}, not {self.answer}")

    def skep_scan(self, table: str) -> None:
        self.check(f"Skep's scan of {table}", self.skep(SCAN + table).split())

    def duckdb_scan(self, name: str, table: str) -> None:
        files = [str(file) for file in (self.folder / table).glob("[!._]*")]
        row = self.duckdb.execute(SCAN + DUCKDB_FORMATS[name][1].format(self.types), [files]).fetchall()[0]
        self.check(f"DuckDB's scan of {table}", [str(value) for value in row])

    def duckdb_write(self, name: str) -> None:
        self.duckdb.execute(f"copy source to ? ({DUCKDB_FORMATS[name][0]})", [str(self.folder / "duckdb")])

    def partitioning(self) -> tuple[float, float]:
        """Skep's and DuckDB's times from text to Parquet, with a partition for each status."""
        kept = [name for name in self.types if name != "status"]
        columns = ", ".join(f"{name} {TYPES.get(self.types[name], self.types[name])}" for name in kept)
        self.skep(f"create table parts ({columns}) partitioned by (status string) stored as parquet")
        insert = f"insert overwrite table parts partition (status) select {', '.join(kept)}, status from spark_text"
        ours = least(3, self.skep, f"set hive.exec.dynamic.partition.mode=nonstrict; {insert}")
        self.skep_scan("parts")
        text = DUCKDB_FORMATS["text"][1].format(self.types).replace("?", f"'{self.folder}/spark_text/part-*'")
        copy = f"copy (from {text}) to '{self.folder}/parts' (format parquet, partition_by (status), overwrite)"
        return ours, least(3, self.duckdb.execute, copy)

    def spark(self, program: Path, names: list[str]) -> dict[str, tuple[float, float]]:
        """In one session, each write runs twice and each scan three times. The best count."""
        script = self.table("source", FORMATS["parquet"])
        for name in names:
            script += self.table(f"spark_{name}", SPARK_FORMATS[name])
            script += f"insert overwrite table spark_{name} select * from source;\n" * 2 + f"{SCAN}spark_{name};\n" * 3
        done = self.run(program, script)
        rows = [line.split("\t") for line in done.stdout.splitlines() if "\t" in line]
        seconds = [float(found) for found in re.findall(r"Time taken: ([\d.]+)", done.stderr)]
        if (len(rows), len(seconds)) != (3 * len(names), 1 + 6 * len(names)):
            sys.exit(f"Spark did not answer every statement:\n{done.stderr[-3000:]}")
        for row in rows:
            self.check("Spark", row)
        return {
            name: (min(seconds[6 * at + 4 : 6 * at + 7]), min(seconds[6 * at + 2 : 6 * at + 4]))
            for at, name in enumerate(names)
        }

    def megabytes(self, table: str) -> float:
        return sum(file.stat().st_size for file in (self.folder / table).glob("[!._]*")) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", type=Path, required=True, help="a release build of skep")
    parser.add_argument("--spark", type=Path, required=True, help="a spark-sql with Hive support")
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--only", nargs="+", choices=list(FORMATS), default=list(FORMATS))
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.bin.resolve(), (options.keep or Path(scratch)).resolve(), options.rows)
        spark, scans = bench.spark(options.spark.resolve(), options.only), {}
        print(f"{'seconds':20}{'Skep':>8}{'Spark':>8}{'ratio':>8}{'DuckDB':>8}")
        for name in options.only:
            ours, theirs = f"skep_{name}", f"spark_{name}"
            bench.skep(bench.table(ours, FORMATS[name]) + bench.table(theirs, FORMATS[name]))
            write = least(3, bench.skep, f"insert overwrite table {ours} select * from source")
            scans[name] = least(5, bench.skep_scan, theirs), least(5, bench.skep_scan, ours)
            duck = ["", ""]
            if name in DUCKDB_FORMATS:
                duck = [f"{least(3, bench.duckdb_scan, name, theirs):.2f}", f"{least(2, bench.duckdb_write, name):.2f}"]
            sizes = f"{bench.megabytes(ours):.0f} MB; Spark {bench.megabytes(theirs):.0f} MB"
            notes = [f"{scans[name][1]:.2f} on its own files", sizes]
            for step, mine, rival, other, note in zip(
                ["scan", "write"], [scans[name][0], write], spark[name], duck, notes
            ):
                print(f"{name:14}{step:6}{mine:8.2f}{rival:8.2f}{rival / mine:8.1f}{other:>8}  {note}", flush=True)
        if "text" in options.only:
            print("text to partitioned Parquet: Skep {:.2f}, DuckDB {:.2f}".format(*bench.partitioning()))
    for name in (name for name in scans if name.startswith("orc") and "parquet" in scans):
        on_theirs, on_ours = (scan / parquet for scan, parquet in zip(scans[name], scans["parquet"]))
        print(
            f"{name} takes {on_theirs:.2f} times as long to scan as parquet on Spark's files, {on_ours:.2f} on Skep's"
        )


if __name__ == "__main__":
    main()
