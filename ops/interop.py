#!/usr/bin/env python3
"""Sends rows of every type both ways between Skep and the real Hive and Spark, in every format, and has Trino read
Skep's files and prune its buckets.

    ops/interop.py --peers ../shared/peers --bin target/release/skep

Each peer starts once. It copies Skep's files to text, writes files of its own, and answers filters that skip rows.
"""

import argparse
import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROWS = 25_000
BUCKETS = 8
COLUMNS = {
    "id": "int", "bo": "boolean", "ti": "tinyint", "si": "smallint", "bi": "bigint", "f": "float", "d": "double",
    "de": "decimal(38,10)", "price": "decimal(9,2)", "s": "string", "kind": "string", "vc": "varchar(9)",
    "c": "char(4)", "b": "binary", "da": "date", "ts": "timestamp", "l": "array<string>", "m": "map<string,int>",
    "st": "struct<a:int,b:array<double>>", "fine": "timestamp", "u": "uniontype<int,string>",
}  # fmt: skip
FILTERS = [
    "id between 20100 and 20200", "s = 'text 12345 é'", "kind = 'kind 3'", "da = date '1960-02-02'", "price > 9000",
    "c = 'c7'", "ts > timestamp '2098-01-01 00:00:00'", "bi is null", "d > 1e9",
]  # fmt: skip
SERDES = "org.apache.hadoop.hive.serde2"


@dataclass
class Format:
    name: str
    clause: str
    codec: str = ""
    """The class for hive.exec.compress.output."""
    peers: str = "hive spark trino"
    native: str = ""
    """The peer's clause, if it lacks Hive's class."""

    def columns(self, peer: str) -> list[str]:
        """Only Hive has unions and nanoseconds, and not in every format. CSV has only strings."""
        if self.family == "csv":
            return ["id", "s", "kind"]
        lacking = {"u", "fine"} if peer != "hive" else {"avro": {"fine"}, "parquet": {"u"}}.get(self.family, set())
        # Trino 434 fails on narrow integers in Avro, and on Hive's binary form of a whole second before 1970.
        if peer == "trino":
            lacking |= {"ti", "si"} if self.family == "avro" else {"ts"} if self.name == "rc_binary" else set()
        return [name for name in COLUMNS if name not in lacking]

    @property
    def family(self) -> str:
        return self.name.split("_")[0]

    def settings(self) -> str:
        codec = f"org.apache.hadoop.io.compress.{self.codec or 'DefaultCodec'}"
        return (
            f"set hive.exec.compress.output={'true' if self.codec else 'false'};\n"
            f"set mapreduce.output.fileoutputformat.compress.codec={codec};\n"
            f"set mapreduce.output.fileoutputformat.compress.type={'RECORD' if 'record' in self.name else 'BLOCK'};\n"
            f"set avro.output.codec={'snappy' if 'Snappy' in codec else 'deflate'};\n"
        )


def orc(codec: str, peers: str = "hive spark trino", more: str = "") -> Format:
    clause = f"stored as orc LOCATION tblproperties ('orc.compress'='{codec.upper()}'{more})"
    return Format(f"orc_{codec}{'_old' if more else ''}", clause, peers=peers)


FORMATS = [
    orc("zlib"), orc("snappy"), orc("none"), orc("zstd", "spark trino"), orc("lz4", "spark trino"),
    orc("lzo", "spark"), orc("zlib", "hive", ", 'orc.write.format'='0.11'"),
    Format("parquet", "stored as parquet LOCATION"),
    *(Format(f"parquet_{codec}", f"stored as parquet LOCATION tblproperties ('parquet.compression'='{codec}')", "", peers)
      for codec, peers in [("gzip", "hive spark trino"), ("zstd", "spark trino"), ("lz4", "spark")]),
    Format("json", "row format serde 'org.apache.hive.hcatalog.data.JsonSerDe' LOCATION", peers="spark",
           native="using json options (timestampFormat 'yyyy-MM-dd HH:mm:ss[.SSS]') LOCATION"),
    Format("csv", f"row format serde '{SERDES}.OpenCSVSerde' LOCATION", peers="hive"),
    Format("avro", "stored as avro LOCATION"),
    Format("avro_deflate", "stored as avro LOCATION", "DefaultCodec"),
    Format("avro_snappy", "stored as avro LOCATION", "SnappyCodec"),
    Format("sequence", "stored as sequencefile LOCATION"),
    Format("sequence_block", "stored as sequencefile LOCATION", "DefaultCodec"),
    Format("sequence_record", "stored as sequencefile LOCATION", "DefaultCodec", "hive"),
    Format("sequence_snappy", "stored as sequencefile LOCATION", "SnappyCodec", "spark trino"),
    Format("sequence_binary", f"row format serde '{SERDES}.lazybinary.LazyBinarySerDe' stored as sequencefile LOCATION",
           peers="hive"),
    Format("rc_binary", f"row format serde '{SERDES}.columnar.LazyBinaryColumnarSerDe' stored as rcfile LOCATION"),
    Format("rc_text", f"row format serde '{SERDES}.columnar.ColumnarSerDe' stored as rcfile LOCATION", "DefaultCodec"),
    Format("text_gzip", "LOCATION", "GzipCodec"),
    Format("text_bzip2", "LOCATION", "BZip2Codec"),
    Format("text_deflate", "LOCATION", "DefaultCodec"),
    Format("text_snappy", "LOCATION", "SnappyCodec", "spark trino"),
    Format("text_lz4", "LOCATION", "Lz4Codec", "spark trino"),
    Format("text_zstd", "LOCATION", "ZStandardCodec", "trino"),
    Format("text_lzo", "stored as inputformat 'com.hadoop.mapred.DeprecatedLzoTextInputFormat' "
           "outputformat 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat' LOCATION", peers="trino"),
]  # fmt: skip
TEXT = Format("text", "LOCATION")


def values(number: int, draw: random.Random) -> dict[str, object]:
    """Outliers among small numbers, runs and steps make ORC's writers use each of their encodings."""
    few, year = number % 7, 1900 + number % 200
    edge: dict[str, object] = {"ti": -128, "si": -32768, "bi": -(2**63), "f": "-3.4028235E38", "d": "4.9E-324", "s": ""}
    edge |= {"de": "-" + "9" * 27 + "." + "9" * 10, "da": "9999-12-31", "ts": "1600-01-01 00:00:00"}
    return {
        "id": number, "bo": str(number % 3 == 0).lower(), "ti": number // 200, "si": 30000 - number,
        "bi": draw.randrange(2**50) if number % 97 == 0 else draw.randrange(-50, 200), "f": f"{few}.5",
        "d": draw.random() * 10**10, "de": f"{draw.randrange(-(10**25), 10**25)}.{few}", "price": f"{number % 9973}.{few}0",
        "s": f"text {number} é", "kind": f"kind {few}", "vc": f"日本{few}", "c": f"c{number % 100}", "b": "AAEC/w==",
        "da": f"{year}-02-02", "ts": f"{year}-06-01 12:00:0{few}.{number % 1000:03}",
        "l": "\2".join(["item", "\\N", f"i{number}"][: 1 + few]), "m": f"k\3{number}" if few else "k\3\\N",
        "st": f"{few}\0021.5\3{number}", "fine": f"2020-01-01 00:00:00.{draw.randrange(10**9):09}",
        "u": f"{number % 2}\2{few}",
    } | (edge if number == 1 else {})  # fmt: skip


class Trial:
    def __init__(self, binary: Path, peers: Path, folder: Path) -> None:
        self.binary, self.peers, self.folder, self.faults, self.passed = binary, peers, folder, 0, 0
        self.environment = os.environ | {"SKEP_HOME": f"{folder}/home", "PEER_HOME": f"{folder}/peers", "TZ": "UTC"}
        self.environment.setdefault("PEER_JAVA_OPTS", "-XX:TieredStopAtLevel=1")
        draw = random.Random(6)
        rows = [values(number, draw) for number in range(ROWS)]
        lines = [
            "\1".join(str(row[name]) if name == "id" or draw.random() > 0.1 else "\\N" for name in COLUMNS)
            for row in rows
        ]
        (folder / "source").mkdir()
        (folder / "source/rows").write_text("\n".join(lines) + "\n")
        self.skep(self.table("source", TEXT, list(COLUMNS)))

    def run(self, program: Path, script: str, *flags: str) -> str:
        (self.folder / "script.sql").write_text(script)
        command = [str(program), *flags, "-f", str(self.folder / "script.sql")]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{program.name} failed:\n{done.stderr[-3000:]}")
        return done.stdout

    def skep(self, script: str) -> str:
        return self.run(self.binary, script, "-S")

    def table(self, name: str, form: Format, columns: list[str]) -> str:
        clause = form.clause.replace("LOCATION", f"location 'file://{self.folder}/{name}'")
        return f"create external table {name} ({', '.join(f'{c} {COLUMNS[c]}' for c in columns)}) {clause};\n"

    def written(self, name: str, form: Format, columns: list[str], source: str = "source") -> str:
        insert = f"insert overwrite table {name} select {', '.join(columns)} from {source};\n"
        return self.table(name, form, columns) + form.settings() + insert

    def expect(self, what: str, found: list[Any], expected: list[Any]) -> None:
        wrong = next(((ours, theirs) for ours, theirs in zip(found, expected) if ours != theirs), None)
        fault = f"{wrong[0]} is not {wrong[1]}" if wrong else len(found) != len(expected) and f"{len(found)} rows"
        self.faults, self.passed = self.faults + bool(fault), self.passed + (not fault)
        print(f"{'FAILED' if fault else 'ok':7}{what} {fault or ''}", flush=True)

    def both_ways(self, peer: str) -> None:
        def filters(table: str, form: Format) -> str:
            # Hive 2 pads the CHAR of a filter that it hands to Parquet, although it stores none so.
            tests = [test for test in FILTERS if (form.family, peer, test[:2]) != ("parquet", "hive", "c ")]
            return "".join(f"select '{table}', id, s, st.a, size(l) from {table} where {test};\n" for test in tests)

        def rows(table: str, columns: list[str]) -> list[str]:
            shown = ", ".join("hex(b)" if name == "b" else name for name in columns)
            return self.skep(f"select {shown} from {table} order by cast(id as int)").splitlines()

        def answers(output: str, table: str) -> list[str]:
            return sorted(line.removeprefix(table) for line in output.splitlines() if line.startswith(f"{table}\t"))

        formats = [form for form in FORMATS if peer in form.peers]
        script = "set hive.optimize.index.filter=true;\n" + self.table("source", TEXT, TEXT.columns(peer))
        for form in formats:
            name, columns = f"{form.name}_{peer}", form.columns(peer)
            self.skep(self.written(f"for_{name}", form, columns))
            native = replace(form, clause=form.native or form.clause)
            script += self.table(f"for_{name}", native, columns) + self.written(f"from_{name}", native, columns)
            script += self.written(f"copy_{name}", TEXT, columns, f"for_{name}")
            script += filters(f"for_{name}", form) if form.family in ("orc", "parquet") else ""
        output = self.run(self.peers / ("hive" if peer == "hive" else "spark-sql"), script, "-S")
        for form in formats:
            name, columns = f"{form.name}_{peer}", form.columns(peer)
            self.skep(self.table(f"from_{name}", form, columns) + self.table(f"copy_{name}", TEXT, columns))
            expected = rows("source", columns)
            if form.family == "csv":  # It writes NULL as it does the empty string.
                expected = [row.replace("NULL", "") for row in expected]
            self.expect(f"{form.name} from {peer}", rows(f"from_{name}", columns), expected)
            self.expect(f"{form.name} to {peer}", rows(f"copy_{name}", columns), expected)
            if form.family in ("orc", "parquet"):
                filtered, ours = (
                    answers(self.skep(filters(table, form)), table) for table in ("source", f"from_{name}")
                )
                self.expect(f"{form.name} from {peer}, filtered", ours, filtered)
                self.expect(f"{form.name} to {peer}, filtered", answers(output, f"for_{name}"), filtered)

    @contextlib.contextmanager
    def server(self, name: str, is_ready: Callable[[int], bool], *flags: str) -> Iterator[int]:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [str(self.peers / name), "--port", str(port), *flags]
        with subprocess.Popen(command, env=self.environment, stdout=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None:
                    with contextlib.suppress(OSError):
                        if is_ready(port):
                            break
                    time.sleep(0.5)
                yield port
            finally:
                process.terminate()

    def trino(self) -> None:
        def is_listening(port: int) -> bool:
            with socket.create_connection(("127.0.0.1", port)):
                return True

        def has_started(port: int) -> bool:
            return not ask(f"http://127.0.0.1:{port}/v1/info")["starting"]

        formats = [form for form in FORMATS if "trino" in form.peers]
        script = self.table("source", TEXT, TEXT.columns("trino"))
        for form in formats:
            columns = form.columns("trino")
            self.skep(self.written(f"{form.name}_trino", form, columns))
            # Hive lacks the class for LZO, and Trino goes by a file's name.
            script += self.table(f"{form.name}_trino", TEXT if form.family == "text" else form, columns)
        keys = {"id": "20101", "bi": "-7", "s": "'text 12345 é'", "da": "date '1960-02-02'"}
        bucketed = [(f"by_{key}_{version}", key, version) for key in keys for version in (1, 2)]
        for name, key, version in bucketed:
            clause = f"clustered by ({key}) into {BUCKETS} buckets stored as rcfile LOCATION"
            form = Format(name, f"{clause} tblproperties ('bucketing_version'='{version}')")
            self.skep(self.written(name, form, list(keys)))
            script += self.table(name, form, list(keys))
        with self.server("hms", is_listening) as metastore:
            address = f"thrift://127.0.0.1:{metastore}"
            self.run(self.peers / "hive", script, "-S", "--hiveconf", f"hive.metastore.uris={address}")
            with self.server("trino", has_started, "--metastore", address) as port:
                for form in formats:
                    sums = (f"checksum(row(id, {name}))" for name in form.columns("trino"))
                    summary = f"select count(*), {', '.join(sums)} from "
                    tests = ["true", *(FILTERS if form.family in ("orc", "parquet") else [])]
                    found, expected = (
                        query(
                            port,
                            " union all ".join(f"{summary}{table} where {test}" for test in tests) + " order by 1, 2",
                        )[0]
                        for table in (f"{form.name}_trino", "source")
                    )
                    self.expect(f"{form.name} to trino", found, expected)
                for name, key, _ in bucketed:
                    lookup = f"select id from {{}} where {key} = {keys[key]} order by id"
                    (found, read), (expected, _) = (
                        query(port, lookup.format(name)),
                        query(port, lookup.format("source")),
                    )
                    self.expect(
                        f"trino prunes {name} to {read} rows",
                        [*found, bool(found), read < ROWS / 2],
                        [*expected, True, True],
                    )


def ask(address: str, body: str | None = None) -> Any:
    headers = {"X-Trino-User": "skep", "X-Trino-Catalog": "hive", "X-Trino-Schema": "default"}
    with urllib.request.urlopen(urllib.request.Request(address, body.encode() if body else None, headers)) as response:
        return json.load(response)


def query(port: int, text: str) -> tuple[list[Any], int]:
    """Trino's rows, or its error as one, and how many rows it read."""
    page, rows = ask(f"http://127.0.0.1:{port}/v1/statement", text), []
    while "nextUri" in page:
        page = ask(page["nextUri"])
        rows += page.get("data", [])
    return [f"{text[-60:]}: {page['error']['message']}"] if "error" in page else rows, page["stats"]["processedRows"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--peers", type=Path, required=True, help="the folder with `hive`, `spark-sql`, `hms` and `trino`"
    )
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=["hive", "spark", "trino"], default=["hive", "spark", "trino"])
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(options.bin.resolve(), options.peers.resolve(), (options.keep or Path(scratch)).resolve())
        for peer in options.only:
            trial.trino() if peer == "trino" else trial.both_ways(peer)
    print(f"{trial.passed} of {trial.passed + trial.faults} agree")
    sys.exit(1 if trial.faults else 0)


if __name__ == "__main__":
    main()
