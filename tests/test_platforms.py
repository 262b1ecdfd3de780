"""What other platforms need, as far as Linux can show it."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import ROOT, invoke, run
from packaging.specifiers import SpecifierSet

from nextitem.pipeline.tune import tune

# Prints the order in which the two libraries were loaded, and the number of threads that learning has left behind.
LEARN_AS_ON_MACOS = """
import os, sys
from types import SimpleNamespace
import numpy as np
from nextitem.data.arrays import Ragged
from nextitem.models.cascade import boosting

class Imports:
    def find_spec(self, name, *_):
        if name in ("torch", "lightgbm"):
            print(name)

def describe(cases):
    return Ragged.of([range(10)] * len(cases)), np.random.default_rng(0).random((10 * len(cases), 20), np.float32)

def threads():  # the allocator of a library that LightGBM imports has one of its own
    return sum("jemalloc" not in open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task"))

sys.meta_path.insert(0, Imports())
boosting.sys = SimpleNamespace(platform="darwin")
cases = SimpleNamespace(targets=Ragged.of([[0]] * 1000))
config = SimpleNamespace(learning_rate=0.1, sources=["pop"], trees=3)
before = threads()
boosting.learn_trees(cases, np.arange(500), np.arange(500, 1000), describe, config, 0)
print(threads() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.slow
def test_on_macos_lightgbm_loads_after_torch_and_starts_no_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    assert run(sys.executable, "-c", LEARN_AS_ON_MACOS).stdout.split() == ["torch", "lightgbm", "0"]


def test_commands_let_waiting_threads_sleep(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    code = "import os, sys, nextitem.cli\nnextitem.cli.speed_up()\n"
    code += "print(os.environ['OMP_WAIT_POLICY'], 'torch' in sys.modules)"
    assert run(sys.executable, "-c", code).stdout.split() == ["passive", "False"]


def test_tuning_needs_no_symbolic_links(shop, tmp_path, monkeypatch):
    invoke(tmp_path, "init", "project", "--from", shop / "raw", "--model", "item-knn")
    monkeypatch.chdir(tmp_path / "project")
    shutil.copytree(shop / "split", "data/raw/split")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(returncode=0))  # DVC has nothing to build

    def refuse(*_):
        raise OSError("A required privilege is not held by the client")

    monkeypatch.setattr(os, "symlink", refuse)
    assert tune("raw-item-knn", 1, None, False, None) == {}
    assert Path("tuning/raw-item-knn.log").stat().st_size


@pytest.mark.parametrize(("target", "installs_test_tools"), [("repro", False), ("samples", False), ("test", True)])
def test_only_the_tests_install_the_test_tools(target, installs_test_tools):
    commands = run("make", "--dry-run", "--always-make", target, cwd=ROOT).stdout
    assert "pip install" in commands
    assert ("[dev]" in commands) == installs_test_tools


@pytest.mark.parametrize(("minor", "allowed"), [(12, False), (13, True), (14, False), (15, False)])
def test_pip_and_make_allow_the_same_pythons(minor, allowed, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (f"3.{minor}.1" in SpecifierSet(project["requires-python"])) == allowed

    # It claims that version to the check, and stops make at the next step.
    python = tmp_path / "python.py"
    python.write_text(
        f"import sys\nsys.version_info = (3, {minor}, 1)\n"
        "exec(sys.argv[2]) if sys.argv[1] == '-c' else sys.exit('making the environment')"
    )
    for name in "Makefile", "pyproject.toml", "constraints.txt":
        shutil.copy(ROOT / name, tmp_path)
    errors = run("make", f"PYTHON={sys.executable} {python}", cwd=tmp_path, ok=False).stderr
    assert ("making the environment" if allowed else "needs Python 3.13") in errors
