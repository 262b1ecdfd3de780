"""Open the socket, and start the workers."""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import TYPE_CHECKING

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from nextitem.base.console import notes, show_notes
from nextitem.base.errors import InputError
from nextitem.base.plugins import use_plugins
from nextitem.base.startup import speed_up
from nextitem.serving.http.access import check_address
from nextitem.serving.query_warnings import UnknownItemWarning

if TYPE_CHECKING:
    from fastapi import FastAPI

_BACKLOG = 2048
_KEEP_ALIVE_SECONDS = 75  # longer than proxies keep an idle connection, so that they never reuse a closing one
_SHUTDOWN_SECONDS = 10
_HUNG_SECONDS = 60  # reading the ids of a large model holds Python's lock for seconds


@dataclass(frozen=True)
class Service:
    """What each worker serves.

    Args:
        folder: A saved model.
        stock_list: A file with the ids that lists may have.
        plugins: Files or folders with models of the user's own.
        token: What requests must send.
        version: nextitem's.
        url: Where the server listens, for its first message.
    """

    folder: Path
    stock_list: Path | None
    plugins: list[Path]
    token: str | None = field(repr=False)
    version: str
    url: str = ""

    def load(self, has_peers: bool) -> tuple["FastAPI", str]:
        """Gives the application, and a line that says what it serves."""
        # Imported here, so that the process that only supervises others stays small.
        from nextitem.serving.http.app import create_app
        from nextitem.serving.http.metrics import Metrics
        from nextitem.serving.http.watcher import Watcher

        # Responses name the unknown ids. Python would remember each distinct warning, for as long as it runs.
        warnings.simplefilter("ignore", UnknownItemWarning)
        warnings.filterwarnings("ignore", ".* no latest item with a category")
        sys.setswitchinterval(0.0005)  # a batch waits this long for the loading thread, after each array operation
        use_plugins(self.plugins)
        metrics = Metrics()
        watcher = Watcher(self.folder, self.stock_list, metrics)
        app = create_app(watcher, metrics, self.token, self.version, has_peers)
        gc.freeze()  # a full collection over torch's and numba's objects would stall every request in flight
        recommender = watcher.model.recommender
        note = " It was trained on synthetic data." if recommender.rules.synthetic else ""
        return app, f"Serving {recommender.name}, release {watcher.model.release}, on {self.url} (see /docs).{note}"


def serve(service: Service, host: str, port: int, workers: int) -> None:
    """Answer requests until the process is told to stop. Those in flight are answered first.

    Args:
        service: What to serve.
        host: The address to listen on.
        port: 0 takes any free one.
        workers: The number of processes, each with its own copy of the model.
    """
    check_address(host, service.token)
    # A batch is too small to share among threads, and their spinning would take the other workers' cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    with _listen(host, port) as listener:
        address = f"[{host}]" if ":" in host else host
        service = replace(service, url=f"http://{address}:{listener.getsockname()[1]}")
        if workers > 1:
            _supervise(service, listener, workers)
            return
        app, announcement = service.load(has_peers=False)
        notes.info("%s", announcement)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(_config(lambda: app, workers)).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port} of {host}: {error.strerror}. See --host and --port.") from None
    # Connections inherit it. Without it, a response's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _config(make_app: Callable[[], "FastAPI"], workers: int) -> uvicorn.Config:
    return uvicorn.Config(
        make_app,
        factory=True,
        workers=workers,
        loop="asyncio",  # uvloop accepts one connection between two batches, so under load new ones wait seconds
        ws="none",
        backlog=_BACKLOG,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=_HUNG_SECONDS,
    )


class _Supervisor(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        # While this process holds a worker's end of their pipe, a worker that dies during a check looks hung.
        for process in self.processes:
            process.child_conn.close()
        super().keep_subprocess_alive()


def _supervise(service: Service, listener: socket.socket, workers: int) -> None:
    """uvicorn starts the workers, and replaces any that dies."""
    with TemporaryDirectory(prefix="nextitem-serve-") as shared:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        started = Path(shared, "started")
        failure = Path(shared, "failure")
        _Supervisor(_config(partial(_start_worker, service, started, failure), workers), [listener]).run()
        if failure.exists():
            raise InputError(failure.read_text(encoding="utf-8"))


def _start_worker(service: Service, started: Path, failure: Path) -> "FastAPI":
    """Runs in each worker's process. The two files tell the other processes how the first start went."""
    speed_up()
    show_notes()
    Thread(target=_end_with_supervisor, daemon=True).start()
    while True:
        try:
            app, announcement = service.load(has_peers=True)
            break
        except Exception as error:
            if not started.exists():
                failure.write_text(str(error), encoding="utf-8")
                sys.exit(STARTUP_FAILURE)
            # This one replaces a dead worker. Its failure would stop the others, which still have a whole model.
            notes.warning("A new worker waits for a model that loads. %s", error)
            time.sleep(5)
    with suppress(FileExistsError):
        started.touch(exist_ok=False)
        notes.info("%s", announcement)
    return app


def _end_with_supervisor() -> None:
    """Otherwise the workers of a killed supervisor would keep its port."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        signal.raise_signal(signal.SIGTERM)
