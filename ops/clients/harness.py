"""A Skep server in a temporary home, and the Java programs that stand beside it."""

import itertools
import os
import re
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from hive_metastore import ThriftHiveMetastore
from thrift.protocol import TBinaryProtocol
from thrift.transport import TSocket, TTransport

HERE = Path(__file__).parent
BINARY = Path(os.environ["SKEP_BIN"])
PEERS = Path(os.environ["SKEP_PEERS"])
HOST = "127.0.0.1"
# For programs that end before a compiler would pay.
SHORT_LIVED = "-XX:TieredStopAtLevel=1"
# For each release of Hive's JDBC driver, how the launchers give its class path.
DRIVERS = {"2.3.7": 'need_hive; echo "$CACHE/pyspark-3.1.3/jars/*"', "2.3.10": 'need_spark; echo "$SPARK_JARS/*"'}

needs_peers = unittest.skipUnless(PEERS.is_dir(), f"there are no launchers in {PEERS}")


def run(command: Sequence[object], environment: dict[str, str] | None = None, check: bool = True) -> str:
    """The standard output of a program that succeeds, or with check=False the errors of one that fails."""
    words = [str(word) for word in command]
    variables = os.environ | (environment or {})
    ran = subprocess.run(words, env=variables, capture_output=True, text=True, timeout=900, check=False)
    if (ran.returncode == 0) != check:
        raise AssertionError(f"{words[0]} ended with {ran.returncode}:\n{ran.stdout[-4000:]}\n{ran.stderr[-4000:]}")
    return ran.stdout if check else ran.stderr


def table_of(text: str) -> list[list[str]]:
    return [line.split("\t") for line in text.splitlines()]


def until(is_so: Callable[[], object], seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError("it never happened")
        time.sleep(0.1)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def metastore_client(port: int) -> Iterator[Any]:
    transport = TTransport.TBufferedTransport(TSocket.TSocket(HOST, port))
    transport.open()
    try:
        yield ThriftHiveMetastore.Client(TBinaryProtocol.TBinaryProtocol(transport))
    finally:
        transport.close()


@dataclass
class Skep:
    folder: Path
    pid: int
    token: str
    port: int
    http_port: int
    metastore_port: int

    @property
    def environment(self) -> dict[str, str]:
        return {"SKEP_HOME": str(self.folder / "home")}

    @property
    def metastore(self) -> str:
        return f"thrift://{HOST}:{self.metastore_port}"

    def command(self, *words: object, check: bool = True) -> str:
        return run([BINARY, *words], self.environment, check)

    def sql(self, text: str) -> list[list[str]]:
        return table_of(self.command("-S", "-e", text))


@contextmanager
def skep(*settings: str) -> Iterator[Skep]:
    ports = ["hive.server2.thrift.port", "hive.server2.thrift.http.port", "hive.metastore.port"]
    given = ["skep.http.port=-1", "hive.server2.transport.mode=all", *(f"{key}=0" for key in ports), *settings]
    command = [str(BINARY), "serve", *(f"--hiveconf={setting}" for setting in given)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        environment = os.environ | {"SKEP_HOME": str(folder / "home")}
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr
                of_thrift = (line for line in server.stderr if not line.startswith("listening on"))
                lines = "".join(itertools.islice(of_thrift, len(ports)))
                found = [int(port) for port in re.findall(rf"//{HOST}:(\d+)", lines)]
                assert len(found) == len(ports), lines
                token = (folder / "home/token").read_text().strip()
                yield Skep(folder, server.pid, token, found[1], found[2], found[0])
            finally:
                server.terminate()


def peer_environment(folder: Path, java: str = SHORT_LIVED) -> dict[str, str]:
    return {"PEER_HOME": str(folder / "peers"), "PEER_JAVA_OPTS": java}


@contextmanager
def peer(folder: Path, name: str, *options: str, java: str = SHORT_LIVED) -> Iterator[int]:
    """Runs a Java server, and gives its port once that is open."""
    port, log = free_port(), folder / f"{name}.out"
    command = [str(PEERS / name), "--port", str(port), *options]
    environment = os.environ | peer_environment(folder, java)
    with log.open("w") as out:
        server = subprocess.Popen(command, env=environment, stdout=out, stderr=out, start_new_session=True)
    try:
        until(lambda: listens(port) or server.poll() is not None, 900)
        assert server.poll() is None, log.read_text()[-4000:]
        yield port
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def java(
    folder: Path, source: str, *arguments: object, options: Sequence[str] = (SHORT_LIVED,), driver: str = "2.3.10"
) -> str:
    """Runs a program of this folder with Hive's JDBC driver and Metastore client, as Spark ships them."""
    jars = run(["bash", "-c", f'source "$0/lib/common.sh"; {DRIVERS[driver]}', PEERS]).strip()
    logging = [f"-Dlog4j2.configurationFile={PEERS}/lib/log4j2.properties", f"-Dpeer.log={folder}/java.log"]
    return run(["java", *options, *logging, "-cp", jars, HERE / source, *arguments])


class WithServer(unittest.TestCase):
    """Its tests share one server."""

    settings: ClassVar[Sequence[str]] = ()
    skep: ClassVar[Skep]
    stack: ClassVar[ExitStack]
    maxDiff = None

    @classmethod
    def setUpClass(cls) -> None:
        cls.stack = cls.enterClassContext(ExitStack())
        cls.skep = cls.stack.enter_context(skep(*cls.settings))
