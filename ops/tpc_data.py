#!/usr/bin/env python3
"""Writes the tables and the queries of TPC-H or TPC-DS to a folder, for `ops/tpc.py`. A finished folder is left alone.

    pip install tpcgen-cli==4.0.0 duckdb==1.5.5 duckdb-extension-tpch==1.5.5 duckdb-extension-tpcds==1.5.5
    ops/tpc_data.py tpch 10 FOLDER

The tables are Parquet files from tpcgen, with its default settings. The queries are those of DuckDB's extensions,
which exist only for that version of it.
"""

import argparse
import importlib.resources
import json
import subprocess
import sys
from pathlib import Path

import duckdb


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=["tpch", "tpcds"])
    parser.add_argument("scale")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    if (queries := options.folder / "queries.json").exists():
        return
    generator = Path(sys.executable).with_name("tpcgen-cli")
    subprocess.run([generator, options.suite, "parquet", "-q", "-s", options.scale, "-o", options.folder], check=True)
    for file in options.folder.glob("*.parquet"):
        file.with_suffix("").mkdir(exist_ok=True)
        file.replace(file.with_suffix("") / "data.parquet")
    database = duckdb.connect()
    package = Path(str(importlib.resources.files(f"duckdb_extension_{options.suite}")))
    database.load_extension(str(next(package.rglob("*.duckdb_extension"))))
    queries.write_text(json.dumps(database.execute(f"select * from {options.suite}_queries()").fetchall()))


if __name__ == "__main__":
    main()
