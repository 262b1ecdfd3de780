import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

from nextitem.core.arrays import Ragged
from nextitem.core.log import Log
from nextitem.core.queries import Queries
from nextitem.core.split import Split
from nextitem.datasets.ingest import ingest
from nextitem.datasets.settings import ColumnSettings
from nextitem.prepare.sessionize import sessionize
from nextitem.prepare.split import split_stage

ROOT = Path(__file__).parents[1]


def run(*command, cwd=None, ok=True):
    """Run a command of the test environment as a user would."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | {"PATH": path}, capture_output=True, text=True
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
