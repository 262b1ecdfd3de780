"""The four measurements. Each prints a table, and says whether the server passed."""

import json
import random
import shutil
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from subprocess import Popen

import nextitem
from benchmarks.http.servers import CONNECTIONS, Load, Server, result_of, running
from benchmarks.measure import header, row
from benchmarks.serving import read_prefixes
from nextitem.data.model_files import MANIFEST, WEIGHTS, release_of
from nextitem.serving.model_folder import save_model

_COMPARED = 1000
_PACED_CONNECTIONS = 256
_PACED_RATES = (1000, 2000)
_RELEASES = 10
_LONG_LOAD = 200_000
_FLOOD_CONNECTIONS = 1000
_PROBES = 16


@dataclass(frozen=True)
class Setup:
    models: list[Path]
    workers: list[int]
    seconds: int
    prefixes: list[list[str]]
    work: Path

    def bodies(self, name: str, histories: list[list[str]]) -> Path:
        path = self.work / f"{name}.jsonl"
        path.write_text("".join(json.dumps({"items": items, "k": 20}) + "\n" for items in histories))
        return path


def report(sessions_file: Path, models: list[Path], parts: list[str], workers: list[int], seconds: int, work: Path):
    if not shutil.which("wrk"):
        sys.exit("This needs wrk, as from `apt install wrk`.")
    prefixes = read_prefixes(sessions_file)
    random.Random(0).shuffle(prefixes)  # neighbours in the file share their items, which would flatter the caches
    passed = [PARTS[name](Setup(models, workers, seconds, prefixes, work)) for name in parts]
    return all(passed)


def speed(setup: Setup) -> bool:
    """As fast as 32 connections can ask, and then at a steady rate of independent arrivals."""
    bodies = setup.bodies("prefixes", setup.prefixes)
    header("Model", "Workers", "Server", "Requests a second", "Ratio", "CPU for each, ms", "p50 / p90 / p99, ms")
    paced = []
    agreement = []
    loads = []
    for model, workers in product(setup.models, setup.workers):
        with running("plain", model, workers, bodies) as server:
            expected = _lists(server, setup.prefixes[:_COMPARED])
            timed = {
                "plain `def`": _timed(server, setup.seconds),
                "plain `async def`": _timed(server, setup.seconds, path="/recommend-async"),
            }
        with running("ours", model, workers, bodies) as server:
            wrk = server.start_load(3600, connections=CONNECTIONS // 4)  # so that every list comes from a batch
            try:
                found = _lists(server, setup.prefixes[:_COMPARED])
            finally:
                result_of(wrk, stop=True)
            agreement.append((model.name, workers, *_compare(found, expected)))
            timed["`nextitem serve`"] = _timed(server, setup.seconds)
            for rate in _PACED_RATES:
                pause = 1000 * _PACED_CONNECTIONS / rate - 5  # less the time that a connection spends on a request
                load = server.load(setup.seconds, connections=_PACED_CONNECTIONS, pause=pause)
                paced.append((model.name, workers, f"{rate:,}", f"{load.rate:,.0f}", _latencies(load)))
                loads.append(load)
        for name, (load, cpu) in timed.items():
            ratio = load.rate / timed["plain `def`"][0].rate
            row(model.name, workers, name, f"{load.rate:,.0f}", f"{ratio:.1f}", f"{cpu:.2f}", _latencies(load))
            loads.append(load)

    header("Model", "Workers", "Aimed at, a second", "Answered a second", "p50 / p90 / p99, ms")
    for cells in paced:
        row(*cells)
    header("Model", "Workers", f"Same lists, of {_COMPARED:,}", "Same but for ties", "Largest difference of a score")
    for *cells, difference in agreement:
        row(*cells, f"{difference:.1e}")
    failed = sum(load.refused + load.lost for load in loads)
    print(f"\n{failed:,} of {sum(load.requests for load in loads):,} requests were refused or lost.")
    return not failed and all(same + tied >= 0.99 * _COMPARED for _, _, same, tied, _ in agreement)


def _timed(server: Server, seconds: int, **options: str) -> tuple[Load, float]:
    """Also gives the server's CPU time for a request, in milliseconds."""
    before = server.cpu_seconds
    load = server.load(seconds, **options)
    return load, 1000 * (server.cpu_seconds - before) / load.requests


def _latencies(load: Load) -> str:
    return f"{load.p50:.1f} / {load.p90:.1f} / {load.p99:.1f}"


def _lists(server: Server, histories: list[list[str]]) -> list[list[dict]]:
    with ThreadPoolExecutor(CONNECTIONS // 2) as pool:
        return list(pool.map(lambda items: server.ask("/recommend", {"items": items})[1]["items"], histories))


def _compare(found: list[list[dict]], expected: list[list[dict]]) -> tuple[int, int, float]:
    """A product of matrices rounds otherwise than one with a vector, so scores that nearly tie may change places."""
    same = tied = 0
    largest = 0.0
    for ours, theirs in zip(found, expected, strict=True):
        pairs = list(zip(ours, theirs, strict=True))
        difference = max(abs(one["score"] - other["score"]) for one, other in pairs)
        largest = max(largest, difference)
        if all(one["item"] == other["item"] for one, other in pairs):
            same += 1
        elif difference < 1e-4:
            tied += 1
    return same, tied, largest


def releases(setup: Setup) -> bool:
    """Ten releases under full load, and a damaged one in their midst."""
    bodies = setup.bodies("prefixes", setup.prefixes)
    columns = "Requests", "Refused or lost", "Slowest, ms", "Median time to switch, s", "Memory after 1 and 10, MB"
    header("Model", "Workers", "Releases served", "Damaged one kept out", *columns)
    passed = True
    for model, workers in product(setup.models, setup.workers):
        trained = nextitem.load(model).trained
        folder = setup.work / f"{model.name}-{workers}"
        save_model(trained, {}, folder)
        delays = []
        memory = []
        with running("ours", folder, workers, bodies) as server:
            wrk = server.start_load(3600)
            try:
                for number in range(_RELEASES):
                    if number == _RELEASES // 2:
                        is_kept_out = _keeps_damage_out(server, folder)
                    save_model(replace(trained, training=trained.training | {"number": number}), {}, folder)
                    delays.append(_seconds_until(server, {"release": release_of(folder), "status": "ok"}))
                    memory.append(server.megabytes)
            finally:
                load = result_of(wrk, stop=True)
        served = [delay for delay in delays if delay is not None]
        failed = load.refused + load.lost
        figures = f"{load.slowest:.0f}", f"{statistics.median(served or [0]):.1f}", f"{memory[0]:.0f}, {memory[-1]:.0f}"
        row(model.name, workers, len(served), is_kept_out, f"{load.requests:,}", failed, *figures)
        passed &= len(served) == _RELEASES and is_kept_out and not failed
    return passed


def _keeps_damage_out(server: Server, folder: Path) -> bool:
    release = release_of(folder)
    (folder / WEIGHTS).write_bytes(b"cut short")
    (folder / MANIFEST).write_text((folder / MANIFEST).read_text() + "\n")
    return _seconds_until(server, {"release": release, "status": "stale"}) is not None


def _seconds_until(server: Server, health: dict[str, str]) -> float | None:
    """Until many new connections in a row find this state, since any worker may take each."""
    started = time.monotonic()
    while time.monotonic() - started < 60:
        waited = time.monotonic() - started
        if all(health.items() <= server.ask("/health")[1].items() for _ in range(20)):
            return waited
        time.sleep(0.05)
    return None


def memory(setup: Setup) -> bool:
    """Every request has an id that no other has, so that anything kept for each id would show."""
    histories = [[*setup.prefixes[number % len(setup.prefixes)], f"new{number}"] for number in range(2 * _LONG_LOAD)]
    header("Model", "Workers", "Requests", "Refused or lost", "Memory after each fifth, MB")
    passed = True
    for model, workers in product(setup.models, setup.workers):
        sizes = []
        sent = failed = 0
        with running("ours", model, workers, setup.work / "part.jsonl") as server:
            while len(sizes) < 5:
                setup.bodies("part", histories[sent : sent + 50_000])
                load = server.load(2)
                sent += load.requests
                failed += load.refused + load.lost
                if sent >= _LONG_LOAD * (len(sizes) + 1) / 5:
                    sizes.append(server.megabytes)
        row(model.name, workers, f"{sent:,}", failed, ", ".join(f"{size:.0f}" for size in sizes))
        passed &= not failed and sizes[-1] < 1.03 * sizes[0]
    return passed


def overload(setup: Setup) -> bool:
    """Far more connections than the queue holds, each asking again at once. A few more time the refusals."""
    bodies = setup.bodies("prefixes", setup.prefixes)
    columns = "Refused a second", "Lost", "A refusal, median / most, ms", "Afterwards: answered a second, refused"
    header("Model", "Workers", "Answered a second before", "Under overload", *columns)
    passed = True
    for model, workers in product(setup.models, setup.workers):
        with running("ours", model, workers, bodies) as server:
            before = server.load(setup.seconds)
            wrk = server.start_load(setup.seconds, connections=_FLOOD_CONNECTIONS)
            with ThreadPoolExecutor(_PROBES) as pool:
                probes = [pool.submit(_probe, server, wrk, setup.prefixes[0]) for _ in range(_PROBES)]
            timed = [answer for probe in probes for answer in probe.result()]
            waits = [milliseconds for status, milliseconds in timed if status == 503]
            flood = result_of(wrk)
            time.sleep(1)
            after = server.load(setup.seconds)
        rates = (f"{rate:,.0f}" for rate in (before.rate, flood.rate, flood.refused / flood.seconds))
        refusal = f"{statistics.median(waits):.0f} / {max(waits):.0f}" if waits else "none timed"
        row(model.name, workers, *rates, flood.lost, refusal, f"{after.rate:,.0f}, {after.refused}")
        passed &= {status for status, _ in timed} <= {200, 503} and flood.refused > 0
        passed &= not (flood.lost or after.refused or after.lost)
    return passed


def _probe(server: Server, wrk: Popen[str], items: list[str]) -> list[tuple[int, float]]:
    """The status and the milliseconds of each request, since wrk does not time refusals apart."""
    timed = []
    with server.connect() as connection:
        while wrk.poll() is None:
            time.sleep(random.uniform(0, 0.3))
            started = time.monotonic()
            status, _ = server.ask("/recommend", {"items": items}, connection)
            timed.append((status, 1000 * (time.monotonic() - started)))
    return timed


PARTS = {"speed": speed, "releases": releases, "memory": memory, "overload": overload}
