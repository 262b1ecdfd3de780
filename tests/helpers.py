import json
import os
import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
from ruamel.yaml import YAML
from typer.testing import CliRunner

from nextitem.cli import app
from nextitem.data.arrays import Ragged
from nextitem.data.log import Log
from nextitem.data.queries import Queries
from nextitem.data.split import Split
from nextitem.datasets.ingest import ingest
from nextitem.datasets.settings import ColumnSettings
from nextitem.models.base import Profile
from nextitem.pipeline import fit as pipeline_fit
from nextitem.pipeline.assignments import parse_assignments
from nextitem.pipeline.check import check
from nextitem.pipeline.params import Params
from nextitem.pipeline.runner import STAGES, run_stage
from nextitem.prepare.sessionize import sessionize
from nextitem.prepare.split import split_stage
from nextitem.training.job import Job
from nextitem.training.runs import train_run
from nextitem.training.settings import Run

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
    """The stages that ran, except check, which always does."""
    stages = re.findall(r"Running stage '(.*)'", run("dvc", "repro", *targets, cwd=project).stdout)
    return {stage for stage in stages if stage != "check"}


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
    with chdir(folder):
        params = Params.of_project()
        check(params, warn=True)
        for stage in STAGES.values():
            for name in params.block(stage.block) if stage.block else [""]:
                run_stage(params, stage, name)


def fit(path, format_name, model, out, assignments=()):
    """What `nextitem fit` does, with its errors raised."""
    return pipeline_fit.fit(path, format_name, model, out, parse_assignments(assignments, pipeline_fit.BLOCKS))


def train_with_sources(run, split, features, out, curves):
    """Train a model on a split. A cascade's sources are trained first, and `features` has each model's folders."""
    config, _ = run.resolve(Profile.of(Split.load(split).view("train")))
    sources = {name: out.with_name(f"{out.name}-{name}") for name in getattr(config, "sources", ())}
    for name, folder in sources.items():
        train_run(Job(Run(name, {}, run.train_values), split, features.get(name, [])), folder, curves)
    train_run(Job(run, split, features[run.model], list(sources.values())), out, curves)


def invoke(folder, *arguments):
    """The `nextitem` command in this process."""
    with chdir(folder):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
