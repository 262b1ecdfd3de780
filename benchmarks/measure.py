"""Run a process with a fixed number of threads, and take its time and peak memory."""

import json
import os
import platform
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from time import perf_counter
from typing import Any

HERE = Path(__file__).parent
NEXTITEM = Path(sys.executable).with_name("nextitem")
THREADS = os.environ.get("OMP_NUM_THREADS", "2")
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    output: str
    notes: str

    @property
    def result(self) -> dict[str, Any]:
        """What a worker printed last."""
        return json.loads(self.output.splitlines()[-1])


def describe_machine(gpu: str = "no GPU in use") -> str:
    return f"{platform.machine()}, {os.cpu_count()} cores, {THREADS} threads, {gpu}"


def environment(gpu: bool = False, threads: str = THREADS) -> dict[str, str]:
    path = f"{NEXTITEM.parent}{os.pathsep}{os.environ['PATH']}"  # DVC's stages call `python`
    variables = os.environ | dict.fromkeys(_THREAD_SETTINGS, threads) | {"PATH": path}
    return variables if gpu else variables | {"CUDA_VISIBLE_DEVICES": ""}


def measure(*command: object, cwd: Path | None = None) -> Measured:
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        started = perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=environment(), cwd=cwd)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()}")
        gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        return Measured(seconds, gigabytes, output.read(), errors.read())


def ours(*arguments: object) -> Measured:
    return measure(sys.executable, "-m", "benchmarks.worker", *arguments, cwd=HERE.parent)


def fit(path: Path, format_name: str, model: str, out: Path, *settings: str) -> Measured:
    options = ["--format", format_name, "--model", model, "--out", out, *(f"--set={value}" for value in settings)]
    return measure(NEXTITEM, "fit", path, *options)


def peer(name: str, work: Path, *arguments: object) -> Measured:
    """Run peers/run_<name>.py in an environment of its own, which the first call installs."""
    folder, requirements = HERE / ".envs" / name, HERE / "peers" / f"{name}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        print(f"Installing {name} into {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True)
        installed.write_text(requirements.read_text())
    return measure(python, HERE / "peers" / f"run_{name}.py", *arguments, cwd=work)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
