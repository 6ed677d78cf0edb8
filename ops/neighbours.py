#!/usr/bin/env python3
"""Tries the REST API with other people's programs, which must be installed.

ops/neighbours.py --bin target/release/skep [PART ...]

fuzz     schemathesis finds no 5xx
viewer   playwright and chromium send a statement from /v1/docs, and leave a screenshot
airflow  airflow runs ops/airflow, with a load that has to be retried
otlp     rotel-agent, the collector in the Python package rotel, gets the spans and the metrics of a statement

Each part has a server of its own, on loopback and in a temporary home. The user has no roots but their own, so no
made-up location leads out of that home.
"""

# mypy: disable-error-code="import-not-found"
import argparse
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SETUP = "create user ann; grant create on server to user ann; create token t for user ann"
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@dataclass
class Server:
    url: str
    token: str

    def rows(self, sql: str) -> Any:
        data = json.dumps({"sql": sql}).encode()
        headers = {"Authorization": f"Bearer {self.token}", "traceparent": f"00-{TRACE}-00f067aa0ba902b7-01"}
        with urllib.request.urlopen(urllib.request.Request(f"{self.url}/v1/statements", data, headers)) as response:
            return json.load(response)["rows"]


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serve(skep: str, folder: Path, *settings: str) -> Iterator[Server]:
    env = {"SKEP_HOME": str(folder / "home")}
    token = subprocess.check_output([skep, "-S", "-e", SETUP], env=env, text=True).strip()
    settings = ("skep.http.port=0", "hive.server2.thrift.port=-1", *settings)
    flags = [word for setting in settings for word in ("--hiveconf", setting)]
    with running([skep, "serve", *flags], env=env, stderr=subprocess.PIPE) as process:
        assert process.stderr
        yield Server(process.stderr.readline().split(";")[0].split()[-1], token)


def fuzz(skep: str, folder: Path) -> None:
    # A long poll would only wait.
    anywhere = '[parameters]\n"query.wait" = 0\n'
    # Made-up names are mostly refused at once, so one round aims at a table that is there and stays.
    aimed = anywhere + '"path.database" = "default"\n"path.table" = "orders"\n'
    keeping = ["--include-path-regex", r"\{database\}", "--exclude-method", "DELETE"]
    with serve(skep, folder) as server:
        server.rows("create table orders (a int) partitioned by (dt string)")
        server.rows("insert into orders partition (dt = '2024-01-01') values (1)")
        options = ["--checks", "not_a_server_error,response_schema_conformance", "--max-examples", "50"]
        options += ["--header", f"Authorization: Bearer {server.token}"]
        for configuration, choice in (aimed, keeping), (anywhere, []):
            (folder / "schemathesis.toml").write_text(configuration)
            command = ["schemathesis", "run", f"{server.url}/v1/openapi.json", *options, *choice]
            subprocess.run(command, cwd=folder, check=True)


def viewer(skep: str, folder: Path) -> None:
    from playwright.sync_api import expect, sync_playwright

    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with serve(skep, folder) as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[offline]).new_page()
        faults: list[object] = []
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(f"{server.url}/v1/docs")
        page.fill("#token", server.token)
        operation = page.locator("details", has_text="POST/v1/statements").first
        operation.locator("summary").click()
        operation.get_by_role("button").click()
        expect(operation).to_contain_text('"rows":[[1]]')
        assert not faults, faults
        page.screenshot(path=(picture := Path(tempfile.gettempdir(), "skep-viewer.png")), full_page=True)
        print(f"see {picture}")


def airflow(skep: str, folder: Path) -> None:
    with serve(skep, folder) as server:
        env = os.environ | {
            "AIRFLOW_HOME": str(folder / "airflow"),
            "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).resolve().with_name("airflow")),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "PYTHONDONTWRITEBYTECODE": "1",
            "SKEP_URL": server.url,
            "SKEP_TOKEN": server.token,
            "SKEP_INCOMING": str(folder),
        }
        subprocess.run(["airflow", "db", "migrate"], env=env, check=True, stdout=subprocess.DEVNULL)
        command = ["airflow", "dags", "test", "skep_orders", "2024-01-02"]
        with running(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            assert process.stdout
            (patience := threading.Timer(600, process.kill)).start()
            log = []
            for line in process.stdout:
                log.append(line)
                if "FileNotFoundError" in line:
                    (folder / "2024-01-02.csv").write_text("oolong,1.50\noolong,2.25\nsencha,4\n")
            patience.cancel()
            assert process.wait() == 0, "".join(log)
        totals = server.rows("select tea, amount from shop.totals where dt = '2024-01-02' order by tea")
        assert totals == [["oolong", "3.75"], ["sencha", "4.00"]], totals


def await_lines(process: subprocess.Popen[str], *texts: str) -> None:
    """Reads the process's output until each of the texts has been in a line."""
    assert process.stdout
    (patience := threading.Timer(60, process.kill)).start()
    missing = set(texts)
    while missing and (line := process.stdout.readline()):
        missing = {text for text in missing if text not in line}
    patience.cancel()
    assert not missing, missing


def otlp(skep: str, folder: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    ports = ["--otlp-http-endpoint", address, "--otlp-grpc-endpoint", "127.0.0.1:0"]
    printing = ["--debug-log", "traces", "--debug-log", "metrics", "--debug-log-verbosity", "detailed"]
    command = ["rotel-agent", "start", "--exporter", "blackhole", *ports, *printing]
    with running(command, stdout=subprocess.PIPE) as collector:
        await_lines(collector, "Starting Rotel")
        with serve(skep, folder, f"skep.otlp.endpoint=http://{address}", "skep.otlp.interval.seconds=1") as server:
            server.rows("create table t as select 1 a")
            fields = (TRACE, "request", "statement", "plan", "queue wait", "execute", "Write", "commit")
            await_lines(collector, *(f" : {field}\n" for field in fields), "Name: skep_queue_cpu_seconds_total")


def main() -> None:
    parts = {part.__name__: part for part in (fuzz, viewer, airflow, otlp)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", default="skep")
    parser.add_argument("parts", nargs="*", metavar="PART")
    options = parser.parse_args()
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](os.path.abspath(shutil.which(options.bin) or options.bin), Path(folder))
        print(f"{name}: passed")


if __name__ == "__main__":
    main()
