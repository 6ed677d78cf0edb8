#!/usr/bin/env python3
"""Measures how a server shares its cores, how soon it cancels, and how many requests it answers.

ops/serving.py --bin target/release/skep [--seconds 10] [--soak 600] [PART ...]

It starts a server of its own, on loopback and in a temporary home. The clients share its cores.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from timing import cpu_seconds

QUEUES = {
    "default": {},
    "three": {"share": 3},
    "one": {"share": 1},
    "quick": {"share": 3},
    "small": {"memory": "16MB", "running": 1},
    "narrow": {"running": 1, "waiting": 2},
}
MANY = """(select n, s, a, b from big lateral view posexplode(split(space(299), ' ')) x as a, p
    lateral view posexplode(split(space(299), ' ')) y as b, q) many"""
HEAVY = f"select max(hash(s, a, b)) from {MANY}"
# These run for hours in steady memory.
STEADY = [
    HEAVY,
    f"select max(c) from (select count(*) c from {MANY} group by a, b) t",
    f"select max(hash(many.s, big.s)) from {MANY} left join big on big.n = a * b",
]
GROWING = [
    f"select count(*) from (select distinct s, a, b from {MANY}) t",
    f"select * from {MANY} order by hash(n, a, b)",
    f"select max(r) from (select rank() over (partition by a order by b, n) r from {MANY}) t",
]
SCAN = "select count(*), sum(n) from big where s like '%77%'"
# One list cannot spill.
GREEDY = "select size(collect_list(s)) from big"
CLIENTS = 64
SAMPLES = 300


@contextmanager
def running(skep: str, home: str, arguments: list[str], settings: list[str]) -> Iterator[subprocess.Popen[str]]:
    command = [skep, *arguments, *(word for setting in settings for word in ("--hiveconf", setting))]
    with subprocess.Popen(command, env={"SKEP_HOME": home}, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass
class Server:
    skep: str
    home: str
    pid: int
    port: int
    token: str
    seconds: float
    soak: float

    async def loads(self, *pids: int) -> list[float]:
        """The part of the machine that each process takes during one measurement, as the kernel counts it."""
        before = list(map(cpu_seconds, pids))
        await asyncio.sleep(self.seconds)
        whole = self.seconds * len(os.sched_getaffinity(0))
        return [(cpu_seconds(pid) - start) / whole for pid, start in zip(pids, before, strict=True)]

    def megabytes(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


@dataclass
class Client:
    """One connection. It speaks HTTP itself, since a library would take more of the cores than the server."""

    token: str
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, method: str, path: str, body: object = None) -> tuple[int, bytes, bytes]:
        text = "" if body is None else json.dumps(body)
        head = f"{method} {path} HTTP/1.1\r\nHost: skep\r\nAuthorization: Bearer {self.token}\r\n"
        self.writer.write(f"{head}Content-Length: {len(text)}\r\n\r\n{text}".encode())
        headers = await self.reader.readuntil(b"\r\n\r\n")
        length = int(headers.partition(b"content-length: ")[2].partition(b"\r")[0] or 0)
        return int(headers[9:12]), headers, await self.reader.readexactly(length)

    async def ask(self, method: str, path: str, body: object = None) -> bytes:
        status, _, content = await self.send(method, path, body)
        if status >= 300:
            raise RuntimeError(f"{method} {path}: {content.decode()}")
        return content

    async def sql(self, sql: str, queue: str = "default", **more: object) -> Any:
        body = {"sql": sql, "settings": {"mapreduce.job.queuename": queue}, **more}
        return json.loads(await self.ask("POST", "/v1/statements", body))


@asynccontextmanager
async def connect(server: Server) -> AsyncIterator[Client]:
    client = Client(server.token, *await asyncio.open_connection("127.0.0.1", server.port))
    try:
        yield client
    finally:
        client.writer.close()


async def once(server: Server, method: str, path: str) -> Any:
    async with connect(server) as client:
        return json.loads(await client.ask(method, path))


@asynccontextmanager
async def flood(server: Server, *queues: str, statements: Sequence[str] = (HEAVY,)) -> AsyncIterator[None]:
    """Keeps one long statement running in each of the queues."""
    async with connect(server) as client:
        pairs = zip(itertools.cycle(statements), queues, strict=False)
        started = [await client.sql(sql, queue, wait=0.1, timeout=600) for sql, queue in pairs]
    try:
        yield
    finally:
        for status in started:
            if (await once(server, "POST", f"/v1/statements/{status['id']}/cancel"))["state"] != "cancelled":
                raise RuntimeError("a statement of the flood ended early")


async def accounts(server: Server) -> dict[str, float]:
    queues = await once(server, "GET", "/v1/queues")
    return {queue["name"]: sum(user["cpu_seconds"] for user in queue["users"].values()) for queue in queues}


async def shares(server: Server) -> None:
    for each in (4, 1):
        async with flood(server, *["three", "one"] * each):
            before = await accounts(server)
            await asyncio.sleep(server.seconds)
            after = await accounts(server)
        ratio = (after["three"] - before["three"]) / (after["one"] - before["one"])
        print(f"shares of 3:1, with {each} statements in each queue: {ratio:.2f}:1")
    async with flood(server, "one", "one"):
        [used] = await server.loads(server.pid)
    print(f"one queue alone: {used:.0%} of the machine")


async def command(server: Server) -> None:
    with running(server.skep, server.home, ["-e", HEAVY], ["tez.queue.name=one"]) as process:
        await asyncio.sleep(0.5)
        [alone] = await server.loads(process.pid)
        async with flood(server, "three"):
            three, one = await server.loads(server.pid, process.pid)
    print(f"a command beside an idle server: {alone:.0%} of the machine")
    print(f"shares of 3:1, for the server's statement and the command's: {three / one:.2f}:1, {three + one:.0%} in all")


async def latency(server: Server) -> None:
    async def sample(count: int) -> list[float]:
        times = []
        async with connect(server) as client:
            for _ in range(count):
                start = time.perf_counter()
                await client.sql(SCAN, "quick")
                times.append((time.perf_counter() - start) * 1000)
        return times

    idle = statistics.median(await sample(50))
    async with flood(server, *["three"] * 16, statements=STEADY):
        times = await sample(SAMPLES)
    median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[98]
    print(f"a scan of {idle:.0f} ms, {SAMPLES} times beside a flooded queue of equal share: ", end="")
    print(f"median {median:.0f} ms, p99 {p99:.0f} ms ({p99 / idle:.1f}x), longest {max(times):.0f} ms")


async def cancel(server: Server) -> None:
    times = []
    for sql, delay in itertools.product(STEADY + GROWING, (0, 0.1, 0.3, 1)):
        async with flood(server, "default", statements=[sql]):
            await asyncio.sleep(delay)
            start = time.perf_counter()
        times.append((time.perf_counter() - start) * 1000)
    print(f"cancel, until all its work has ended: at most {max(times):.0f} ms of", *(f"{it:.0f}" for it in times))


async def limits(server: Server) -> None:
    async with connect(server) as greedy, connect(server) as other:
        body: object
        body = {"sql": GREEDY, "settings": {"tez.queue.name": "small"}}
        (status, _, problem), _ = await asyncio.gather(greedy.send("POST", "/v1/statements", body), other.sql(SCAN))
        print(f"past its memory budget: {status}, {json.loads(problem).get('hint')}; the scan beside it succeeded")
        async with flood(server, *["narrow"] * 3):
            body = {"sql": SCAN, "settings": {"tez.queue.name": "narrow"}, "timeout": 5}
            status, headers, _ = await other.send("POST", "/v1/statements", body)
        print(f"a full queue: {status}, {'with' if b'retry-after' in headers else 'WITHOUT'} Retry-After")


async def rate(server: Server, seconds: float, request: Callable[[Client, int], Awaitable[object]]) -> float:
    start, count = time.perf_counter(), 0

    async def work(number: int) -> None:
        nonlocal count
        async with connect(server) as client:
            while time.perf_counter() < start + seconds:
                await request(client, number)
                count += 1

    await asyncio.gather(*map(work, range(CLIENTS)))
    return count / (time.perf_counter() - start)


async def throughput(server: Server) -> None:
    async with connect(server) as client:
        sessions = [json.loads(await client.ask("POST", "/v1/sessions"))["id"] for _ in range(1000)]
        await client.sql(";".join(f"create table t{number} (a int)" for number in range(CLIENTS)))

    async def read(client: Client, number: int) -> None:
        await client.ask("GET", f"/v1/databases/default/tables/t{number}")

    async def commit(client: Client, number: int) -> None:
        sql = f"alter table t{number} set tblproperties ('n' = '{time.perf_counter_ns()}')"
        await client.ask("POST", "/v1/statements", {"sql": sql, "session": sessions[number]})

    async def mixed(client: Client, number: int) -> None:
        await (commit if number % 2 else read)(client, number)

    print(f"with 1000 sessions open and {CLIENTS} clients: {await rate(server, server.seconds, read):.0f} reads/s")
    print(f"the same: {await rate(server, server.seconds, commit):.0f} durable commits/s")
    sizes, rates = [], []
    for _ in range(10 if server.soak else 0):
        rates.append(f"{await rate(server, server.soak / 10, mixed):.0f}")
        sizes.append(f"{server.megabytes():.0f}")
    if sizes:
        print(f"resident MB over {server.soak:.0f} s of both: {' '.join(sizes)}")
        print(f"requests/s meanwhile: {' '.join(rates)}")


async def point(server: Server) -> None:
    """A tenth of the partitions have rows, and each query reads another of those."""
    fill = """set skep.memory.limit=1GB; set hive.exec.max.dynamic.partitions=10000;
        set hive.exec.dynamic.partition.mode=nonstrict;
        create table days (n int, s string) partitioned by (p int) stored as parquet;
        insert into days partition (p) select n, s, n % 10000 * 10 from big"""
    async with connect(server) as client:
        start, times = time.perf_counter(), []
        await client.sql(fill)
        peak = int(Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
        print(f"a write to 10,000 partitions: {time.perf_counter() - start:.1f} s, and a peak so far of {peak:.0f} MB")
        for last in range(1, 10):
            await client.sql("alter table days add " + " ".join(f"partition (p={p})" for p in range(last, 100_000, 10)))
        for number in random.sample(range(10_000), SAMPLES):
            start = time.perf_counter()
            answer = await client.sql(f"select s from days where p = {10 * number} and n = {number}")
            times.append((time.perf_counter() - start) * 1000)
            if answer["rows"] != [[f"row {number}"]]:
                raise RuntimeError(f"a point query gave {answer['rows']}")
    median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[98]
    print(f"a point query on 100,000 partitions: median {median:.1f} ms, p99 {p99:.1f} ms")


PARTS = {part.__name__: part for part in (point, shares, command, latency, cancel, limits, throughput)}


async def measure(server: Server, parts: list[str], rows: int) -> None:
    async with connect(server) as client:
        await client.sql(f"""
            create table big as select a * 1000 + b n, concat('row ', a * 1000 + b) s from (select 1) t
            lateral view posexplode(split(space({rows // 1000 - 1}), ' ')) x as a, p
            lateral view posexplode(split(space(999), ' ')) y as b, q""")
    for part in parts:
        await PARTS[part](server)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", default="skep")
    parser.add_argument("--seconds", type=float, default=10, help="the length of each measurement")
    parser.add_argument("--soak", type=float, default=600, help="the length of the soak, or 0")
    parser.add_argument("--rows", type=int, default=2_000_000, help="the size of the scanned table")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        Path(home, "queues.json").write_text(json.dumps({"queues": QUEUES}))
        skep = shutil.which(options.bin) or options.bin
        with running(skep, home, ["serve"], ["skep.http.port=0", "hive.server2.thrift.port=-1"]) as process:
            assert process.stderr
            port = int(process.stderr.readline().split(";")[0].rsplit(":", 1)[1])
            token = Path(home, "token").read_text().strip()
            server = Server(skep, home, process.pid, port, token, options.seconds, options.soak)
            asyncio.run(measure(server, options.parts or list(PARTS), options.rows))


if __name__ == "__main__":
    main()
