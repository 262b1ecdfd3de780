"""What is written from the declarations of the stages, and the fingerprints of code."""

import pytest
from helpers import ROOT, invoke, read_params

from nextitem.base.fingerprints import fingerprint
from nextitem.pipeline.entries import label_of
from nextitem.pipeline.params import Dataset
from nextitem.pipeline.project_files import pipeline_files
from nextitem.pipeline.template import presets


def test_this_repositorys_pipeline_is_what_the_stages_declare():
    """After a change to a declaration, run `nextitem upgrade` here."""
    files = pipeline_files()
    assert {name: (ROOT / name).read_text(encoding="utf-8") for name in files} == files
    assert {f"stages/{path.name}" for path in (ROOT / "stages").glob("*.py")} == files.keys() - {"dvc.yaml"}


def test_a_project_holds_no_copy_of_the_package_and_pins_it(tmp_path):
    invoke(tmp_path, "init", ".", "--empty")
    assert {path.parent.name for path in tmp_path.rglob("*.py")} == {"stages"}
    pins = [line for line in (tmp_path / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert pins[0].startswith("nextitem")
    assert all("==" in line for line in pins[1:])
    assert read_params(tmp_path)["runs"] == {}


def test_every_preset_is_a_whole_entry():
    formats = {Dataset.parse(name, entry).format for name, entry in presets().items()}
    assert formats == {"table", "recbole", "yoochoose", "diginetica", "kkbox", "jdata", "movielens", "mind"}


def test_a_fingerprint_follows_imports_and_passes_over_what_never_runs(tmp_path):
    (tmp_path / "model.py").write_text("def score():\n    from .layer import size\n    return size\n")

    def with_layer(text):
        (tmp_path / "layer.py").write_text(text)
        return fingerprint(tmp_path / "model.py")

    plain = with_layer("size = 1\n")
    assert with_layer('"""A layer."""\nsize = (\n    1  # one\n)\nif TYPE_CHECKING:\n    import torch\n') == plain
    assert with_layer("size = 2\n") != plain


@pytest.mark.parametrize(
    ("settings", "label"),
    [
        ({"model.dim": 64, "train.loss": "bpr-max"}, "dim-64-bpr-max"),
        ({"model.features": "graph,text", "model.actions": False}, "graph-text"),
        ({"train.shuffle": "graph"}, "shuffle-graph"),
    ],
)
def test_a_runs_label_is_short(settings, label):
    assert label_of(settings) == label


def test_the_version(tmp_path):
    assert invoke(tmp_path, "--version").startswith("nextitem 0.")
