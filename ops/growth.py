#!/usr/bin/env python3
"""Times very long and very wide statements at two sizes, to show that time grows no faster than the statement.

ops/growth.py --bin target/release/skep
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SETUP = "create table t (k int, s string); insert into t values (1, 'a'), (2, 'b');"


def repeat(pattern: str, count: int, between: str = ", ") -> str:
    return between.join(pattern.replace("#", str(number)) for number in range(count))


def wide(size: int) -> str:
    return f"""
        create table w ({repeat("c# int", size)});
        insert into w values ({repeat("#", size)});
        create table p stored as parquet as select {repeat("c# + 1 as d#", size)} from w where c1 = 1;
        select * from p join t on d0 = k;
        select {repeat("sum(d#)", size)} from p;
    """


SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "IN list": (10_000, lambda size: f"select * from t where k in ({repeat('#', size)})"),
    "OR chain": (10_000, lambda size: f"select * from t where {repeat('k = #', size, ' or ')}"),
    "AND chain": (10_000, lambda size: f"select * from t where {repeat('k <> #', size, ' and ')}"),
    "CASE branches": (2_000, lambda size: f"select case {repeat('when k = # then s', size, ' ')} end from t"),
    "UNION ALL branches": (500, lambda size: repeat("select k + #, s from t", size, " union all ")),
    "table columns": (2_000, wide),
    "VALUES rows": (100_000, lambda size: "insert into t values " + repeat("(#, 's#')", size)),
}


def seconds(binary: Path, script: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        home = {**os.environ, "SKEP_HOME": f"{folder}/home"}
        Path(folder, "script.sql").write_text(script)
        subprocess.run([binary, "-S", "-e", SETUP], env=home, check=True)
        start = time.perf_counter()
        subprocess.run([binary, "-S", "-f", f"{folder}/script.sql"], env=home, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", type=Path, required=True)
    binary = parser.parse_args().bin
    for name, (size, script) in SHAPES.items():
        small, large = (min(seconds(binary, script(count)) for _ in range(3)) for count in (size, 4 * size))
        print(f"{size:7} {name:20}{small:6.2f} s   four times as many: {large:6.2f} s", flush=True)


if __name__ == "__main__":
    main()
