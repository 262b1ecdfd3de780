import json
import os
import re
import runpy
import subprocess
import sys
from contextlib import chdir, nullcontext
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from nextitem.cli import app
from nextitem.core.arrays import Ragged
from nextitem.core.feature import KINDS
from nextitem.core.log import Log
from nextitem.core.queries import Queries
from nextitem.core.split import Split
from nextitem.datasets.ingest import ingest
from nextitem.datasets.settings import ColumnSettings
from nextitem.prepare.sessionize import sessionize
from nextitem.prepare.split import split_stage

ROOT = Path(__file__).parents[1]


def environment():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(*command, cwd=None, ok=True, **options):
    """Run a command of the test environment as a user would."""
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment(), capture_output=True, text=True, **options
    )
    assert (result.returncode == 0) == ok, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def read_json(path):
    return json.loads(path.read_text())


class Ingested:
    def __init__(self, path, out, format_name="table", **columns):
        ingest(path, format_name, ColumnSettings.parse("columns", columns), out)
        self.events, self.items, self.triples = (
            pl.read_parquet(out / f"{name}.parquet") for name in ("events", "items", "triples")
        )
        self.facts = read_json(out / "facts.json")

    def item(self, name):
        return self.items.row(by_predicate=pl.col("item") == name, named=True)


def prepare(path, work, format_name="table", sessions=None, split=None, **columns):
    """Raw files to split. Gives the split and its summary."""
    ingest(path, format_name, ColumnSettings.parse("columns", columns), work / "tables")
    sessionize(work / "tables", sessions, work / "sessions")
    split_stage(work / "tables", work / "sessions", split, work / "split", work / "data.json")
    return Split.load(work / "split"), read_json(work / "data.json")


def queries_of(histories, targets=None, **lists):
    packed = Ragged.of(histories)
    whole = Queries.whole(Log(packed.offsets, packed.values))
    given = {name: Ragged.of(rows) for name, rows in lists.items()}
    return Queries(whole.log, whole.sequences, whole.ends, targets and Ragged.of(targets), **given)


def histories_of(queries):
    return [queries.log.items[start:end].tolist() for start, end in zip(queries.starts, queries.ends, strict=True)]


def scores_of(model, queries):
    """[queries, items]"""
    out = np.empty((model.sizes.items, len(queries)), np.float32)
    model.score(queries, out)
    return out.T


def repro(project, *targets):
    """The stages that ran, except the check, which follows any edit."""
    return set(re.findall(r"Running stage '(.*)'", run("dvc", "repro", *targets, cwd=project).stdout)) - {"check"}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def commit(project):
    run("git", "config", "user.name", "test", cwd=project)
    run("git", "config", "user.email", "test@example.com", cwd=project)
    run("git", "add", "--all", cwd=project)
    run("git", "commit", "-m", "Run", cwd=project)


def read_params(project):
    return YAML(typ="safe").load(project / "params.yaml")


def run_stages(folder):
    """Every stage of a project in this process, which spares dozens of start-ups. No dependency is tracked."""
    params = read_params(folder)
    stages = [(stage, "datasets") for stage in ("download", "ingest", "sessionize", "split")]
    stages += [(stage, stage) for stage in KINDS]
    stages += [(stage, block) for block in ("runs", "cascades") for stage in ("train", "evaluate")]
    stages += [(stage, "exports") for stage in ("choose", "refit", "export", "publish")]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("nextitem.core.stage.command", nullcontext)
        for stage, name in [
            ("check", ""),
            *((stage, name) for stage, block in stages for name in params[block]),
            ("report", ""),
        ]:
            patch.setattr(sys, "argv", [stage, name])
            runpy.run_path(str(ROOT / "stages" / f"{stage}.py"))


def invoke(folder, *arguments):
    """The `nextitem` command in this process."""
    with chdir(folder):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
