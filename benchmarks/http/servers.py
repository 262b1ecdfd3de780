"""Start a server on loopback, ask it, and load it with wrk."""

import json
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.measure import HERE, NEXTITEM, environment

HOST = "127.0.0.1"
CONNECTIONS = 32


class Load(NamedTuple):
    """What wrk saw. Latencies are in milliseconds."""

    requests: int
    seconds: float
    refused: int  # answered with a status other than 200
    lost: int  # not answered
    p50: float
    p90: float
    p99: float
    slowest: float

    @property
    def rate(self) -> float:
        return (self.requests - self.refused) / self.seconds


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    port: int
    bodies: Path  # a request on each line

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection(HOST, self.port, timeout=120))

    def ask(self, path: str, body: Any = None, connection: HTTPConnection | None = None) -> tuple[int, Any]:
        if connection is None:
            with self.connect() as own:
                return self.ask(path, body, own)
        if body is None:
            connection.request("GET", path)
        else:
            connection.request("POST", path, json.dumps(body).encode(), {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, json.load(response)

    def start_load(
        self, seconds: int, connections: int = CONNECTIONS, pause: float = 0, path: str = "/recommend"
    ) -> subprocess.Popen[str]:
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", "-s", HERE / "http" / "load.lua"]
        command = ["wrk", *options, f"http://{HOST}:{self.port}{path}", "--", self.bodies, str(pause)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def load(self, seconds: int, **options: Any) -> Load:
        return result_of(self.start_load(seconds, **options))

    @property
    def cpu_seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._processes)

    @property
    def megabytes(self) -> float:
        return sum(process.memory_info().rss for process in self._processes) / 1e6

    @property
    def _processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]


def result_of(wrk: subprocess.Popen[str], stop: bool = False) -> Load:
    if stop:
        wrk.send_signal(signal.SIGINT)
    return Load(**json.loads(wrk.communicate()[0].splitlines()[-1]))


@contextmanager
def running(kind: str, model: Path, workers: int, bodies: Path) -> Iterator[Server]:
    """`kind` is `plain` or `ours`. Each worker of either has one thread for its arithmetic."""
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    variables = environment(threads="1") | {"MODEL": str(model.absolute())}
    variables.pop("NEXTITEM_TOKEN", None)
    if kind == "plain":
        command = [sys.executable, "-m", "uvicorn", "benchmarks.http.plain:app", "--log-level=warning"]
    else:
        command = [str(NEXTITEM), "serve", str(model.absolute())]
    command += [f"--host={HOST}", f"--port={port}", f"--workers={workers}"]
    with subprocess.Popen(command, env=variables, cwd=HERE.parent) as process:
        try:
            server = Server(psutil.Process(process.pid), port, bodies)
            _wait_until_ready(server, process)
            yield server
        finally:
            process.terminate()


def _wait_until_ready(server: Server, process: subprocess.Popen[bytes]) -> None:
    """One worker answers, and the others have stopped working on their start."""
    while process.poll() is None:
        before = server.cpu_seconds
        time.sleep(0.3)
        with suppress(ConnectionError):
            if server.cpu_seconds - before < 0.03 and server.ask("/health")[0] == 200:
                return
    sys.exit("The server did not start.")
