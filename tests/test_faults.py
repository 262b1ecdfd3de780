"""Kills, a full disk and damaged files."""

import logging
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import edit, environment, fit, invoke, repro, run, run_stages

from nextitem.base.storage import digest, staged_folder, write_text
from nextitem.pipeline import runner

pytestmark = pytest.mark.slow

# Runs a stage, and kills it at the moment when it would first move something into place.
KILLER = """
import os, pathlib, runpy, sys
pathlib.Path.replace = lambda *_: os.kill(os.getpid(), 9)
sys.argv = sys.argv[1:]
runpy.run_module(sys.argv[0], run_name="__main__")
"""


class Interrupt(logging.Handler):
    def __init__(self, words):
        super().__init__()
        self.words = words

    def emit(self, record):
        if self.words in record.getMessage():
            raise KeyboardInterrupt


def interrupted(words, *arguments):
    logging.getLogger("nextitem").addHandler(handler := Interrupt(words))
    try:
        with pytest.raises(KeyboardInterrupt):
            fit(*arguments)
    finally:
        logging.getLogger("nextitem").removeHandler(handler)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("glance", ["train.negatives=50"]),
        ("gru4rec", ["split.protocol=leave-one-out", "train.patience=1", "train.learning_rate=0.1"]),
        ("kgat", ["model.kg_training=pretrained", "model.kg_pretraining_steps=5"]),
    ],
)
def test_training_resumes_to_the_same_bytes(shop, tmp_path, caplog, model, settings):
    caplog.set_level("INFO", "nextitem")
    whole, parts = ((shop / "raw", "table", model, tmp_path / name, ["train.epochs=4", *settings]) for name in "ab")
    fit(*whole)
    interrupted("train epoch 2/", *parts)
    interrupted("refit epoch", *parts)
    caplog.clear()
    fit(*parts)
    assert caplog.text.count("Resuming") == 2
    assert "train epoch" not in caplog.text
    assert digest(tmp_path / "a") == digest(tmp_path / "b")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


@pytest.mark.parametrize(
    "change", ["model.dim=16", "train.seed=1", "split.valid=0.2", "sessionize.collapse_repeats=true"]
)
def test_progress_under_other_settings_or_data_is_not_used(shop, tmp_path, caplog, change):
    caplog.set_level("INFO", "nextitem")
    arguments = shop / "raw", "table", "glance", tmp_path / "model"
    interrupted("train epoch 1/", *arguments, ["train.epochs=2"])
    fit(*arguments, ["train.epochs=2", change])
    assert "Resuming" not in caplog.text


def test_a_folder_that_fails_to_move_into_place_leaves_the_old_one(tmp_path, monkeypatch):
    write_text(tmp_path / "out" / "part", "old")
    replace = Path.replace

    def fail_for_the_draft(path, target):
        if path == draft:
            raise OSError("No space left on device")
        return replace(path, target)

    with pytest.raises(OSError, match="No space"), staged_folder(tmp_path / "out") as draft:
        monkeypatch.setattr(Path, "replace", fail_for_the_draft)
    assert (tmp_path / "out" / "part").read_text() == "old"


@pytest.fixture(autouse=True)
def without_bytecode(monkeypatch):
    """With `little_room`, Python would leave cut-off .pyc files that fail every later import."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def little_room():
    """No file may pass 100 bytes, so a write fails as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


def test_fit_on_a_full_disk_keeps_the_old_model(shop, tmp_path):
    fit(shop / "raw", "table", "pop", tmp_path / "model")
    before = digest(tmp_path)
    run("nextitem", "fit", shop / "raw", "--out", tmp_path / "model", ok=False, preexec_fn=little_room)
    assert digest(tmp_path) == before


def test_each_kind_of_stage_leaves_nothing_when_killed_or_out_of_room(tmp_path):
    sizes = ["--set=download.sessions=200", "--set=download.items=24", "--set=download.pictures=false"]
    invoke(tmp_path, "init", ".", "--from", "demo", "--model", "sr-i2v", *sizes)
    invoke(tmp_path, "add", "runs", "demo", "cascade", "--set=model.sources=pop", "--set=model.features=graph,text")
    run_stages(tmp_path)
    outputs = [tmp_path / name for name in ("data/demo", "models", "ranks", "metrics", "exports")]

    def contents():
        return {path: digest(path) for folder in outputs for path in folder.rglob("*") if path.is_file()}

    whole = contents()
    stages = {
        "download demo": "data/demo/download",
        "ingest demo": "data/demo/tables",
        "sessionize demo": "data/demo/sessions",
        "split demo": "data/demo/split",
        "graph demo-graph": "data/demo/features/demo-graph",
        "text demo-text": "data/demo/features/demo-text",
        "embed demo-item2vec": "data/demo/features/demo-item2vec",
        "train demo-sr-i2v": "models/demo-sr-i2v",
        "evaluate demo-sr-i2v": "ranks/demo-sr-i2v.safetensors",
        "choose demo": "data/demo/exports/demo/choice.json",
        "refit demo": "data/demo/exports/demo/model",
        "export demo": "data/demo/exports/demo/lists",
        "report": "report/index.html",
    }
    for name, output in reversed(stages.items()):
        (tmp_path / output).rename(tmp_path / f"aside {name}")  # as DVC removes it
        arguments = f"stages.{name}".split()
        if name.split()[0] in ("ingest", "split", "embed", "train", "export"):  # one for each library that writes
            run(sys.executable, "-m", *arguments, cwd=tmp_path, ok=False, preexec_fn=little_room)
        killed = subprocess.run([sys.executable, "-c", KILLER, *arguments], cwd=tmp_path, env=environment())
        assert killed.returncode == -signal.SIGKILL
        assert not (tmp_path / output).exists()
    assert len(repro(tmp_path)) >= len(stages)
    assert contents() == whole
    assert list(tmp_path.rglob(".nextitem-*")) == []


def test_a_stage_fails_if_dvc_would_have_no_room_to_record_it(tmp_path, shop, monkeypatch, capfd):
    invoke(tmp_path, "init", ".", "--from", shop / "raw", "--model", "pop")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["stage", "raw"])
    monkeypatch.setattr(runner, "speed_up", lambda: None)
    monkeypatch.setattr(runner, "disk_usage", lambda _: SimpleNamespace(free=4.05e6))
    runner.main("download")
    with pytest.raises(SystemExit):
        runner.main("ingest")
    assert "No space left for DVC" in capfd.readouterr().err


def test_a_damaged_or_newer_table_is_refused(tmp_path, shop):
    invoke(tmp_path, "init", ".", "--from", shop / "raw", "--model", "pop")
    tables = shutil.copytree(shop / "tables", tmp_path / "data/raw/tables")
    (tables / "events.parquet").write_bytes((tables / "events.parquet").read_bytes()[:-100])
    stage = sys.executable, "-m", "stages.sessionize", "raw"
    assert "damaged" in run(*stage, cwd=tmp_path, ok=False).stderr
    edit(tables / "facts.json", '"format_version": 2', '"format_version": 3')
    assert "Upgrade" in run(*stage, cwd=tmp_path, ok=False).stderr
