"""Times each feature through the command line, REST and HiveServer2, on a small table and a large one.

The three must give the same rows. The command's times include starting its process.
"""

import argparse
import json
import sys
import time
import urllib.request
from collections.abc import Callable
from contextlib import closing
from decimal import Decimal

from harness import HOST, Skep, free_port, skep
from pyhive import hive

TABLE = """create table t stored as parquet tblproperties ('transactional'='true') as
    select n, pmod(hash(n * 7919), 5000) k, cast(pmod(n * 31, 100000) / 100 as decimal(12, 2)) m, n / 7.0d x,
        date_add('2020-01-01', pmod(n * 17, 1500)) d, concat('user_', pmod(n * 13, 99991), '@example.org') s,
        concat('{{"a": ', pmod(n, 97), ', "b": "v', pmod(n, 13), '"}}') j
    from (select a * 1000 + b n from (select 1) one
        lateral view posexplode(split(space({thousands} - 1), ' ')) p as a, c
        lateral view posexplode(split(space(999), ' ')) q as b, e) numbers"""
OF_ROWS = {
    "arithmetic": "n * 3 + k % 7",
    "decimals": "m * m / (m + 1)",
    "math": "sqrt(x) + ln(x + 1) + round(x, 2)",
    "conditions": "case when k < 100 then 1 when k < 2000 then n else coalesce(k, 0) end",
    "casts": "cast(cast(n as string) as double)",
    "strings": "length(concat(upper(substr(s, 3, 8)), lpad(k, 6, '0')))",
    "patterns": "length(regexp_extract(s, '_([0-9]+)@', 1)) + if(s like '%77%', 1, 0)",
    "dates": "year(d) + datediff(last_day(d), d) + length(date_format(d, 'yyyy/MM'))",
    "JSON": "get_json_object(j, '$.a') + length(get_json_object(j, '$.b'))",
    "collections": "size(split(s, '_')) + map('k', k)['k']",
    "hashes": "length(md5(s)) + hash(s) % 3",
    "URLs": "length(parse_url(concat('http://', s, '/p'), 'HOST'))",
}
FEATURES = {name: f"select count(*) from t where {value} > 30" for name, value in OF_ROWS.items()} | {
    "group by": "select max(c) from (select count(*) + sum(m) c from t group by s) g",
    "distinct": "select count(distinct s), count(distinct k) from t",
    "statistics": "select cast(stddev(x) as bigint), cast(percentile(k, 0.5) as bigint) from t",
    "grouping sets": "select count(*) from (select sum(n) from t group by k, year(d) with cube) g",
    "join": "select count(*) from t a join t b on a.n = b.k and a.s < b.s",
    "window": "select max(r) from (select sum(n) over (partition by k order by d, n) r from t) w",
    "top of each": "select sum(n) from (select n, rank() over (partition by k order by x desc) r from t) w where r < 4",
    "lateral view": "select count(distinct part) from t lateral view explode(split(s, '[_@]')) p as part",
    "sort": "select n, s from t order by s, n limit 5",
    "time travel": "select max(s) from t for system_version as of current_version()",
    "DDL": "create table u (a int); alter table u add columns (b int); drop table u",
    "UPDATE": "update t set x = x where k = 7",
    "MERGE": "merge into t using (select 5 n) u on t.n = u.n when matched then update set x = t.x",
}
FEATURES |= {
    name: f"create table u stored as {name} as select * from t; select max(s), sum(k) from u; drop table u"
    for name in ["textfile", "parquet", "orc", "avro", "sequencefile", "rcfile"]
}

Rows = list[list[str]]


def shown(rows: list[list[object]]) -> Rows:
    return [[str(Decimal(cell).normalize() if cell[:1].isdigit() else cell) for cell in map(str, row)] for row in rows]


def measure(server: Skep, rest_port: int, thousands: int) -> None:
    def command(sql: str) -> Rows:
        return shown([list(row) for row in server.sql(sql)])

    def rest(sql: str) -> Rows:
        headers, body = {"Authorization": f"Bearer {server.token}"}, json.dumps({"sql": sql}).encode()
        with opener.open(urllib.request.Request(f"http://{HOST}:{rest_port}/v1/statements", body, headers)) as answer:
            return shown(json.load(answer)["rows"])

    def thrift(sql: str) -> Rows:
        cursor.execute(sql)
        return shown(cursor.fetchall() if cursor.description else [])

    def timed(door: Callable[[str], Rows], script: str) -> tuple[float, Rows]:
        start = time.perf_counter()
        rows = [row for statement in script.split(";") for row in door(statement)]
        return (time.perf_counter() - start) * 1000, rows

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    server.sql("drop table if exists t;" + TABLE.format(thousands=thousands))
    print(f"{f'{thousands * 1000:,} rows, ms':24}{'command':>10}{'REST':>10}{'HiveServer2':>13}")
    with closing(hive.connect(HOST, server.port, username="admin", password=server.token, auth="CUSTOM")) as connection:
        cursor = connection.cursor()
        for name, script in FEATURES.items():
            times, answers = zip(*(min(timed(door, script) for _ in range(2)) for door in (command, rest, thrift)))
            if any(answer != answers[0] for answer in answers):
                sys.exit(f"the interfaces disagree on {name}: {answers}")
            print(f"{name:24}{times[0]:10.1f}{times[1]:10.1f}{times[2]:13.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thousands", type=int, nargs="+", default=[1, 2000], help="the sizes of the table")
    options, rest_port = parser.parse_args(), free_port()
    with skep(f"skep.http.port={rest_port}", "skep.cache.data=false") as server:
        for thousands in options.thousands:
            measure(server, rest_port, thousands)


if __name__ == "__main__":
    main()
