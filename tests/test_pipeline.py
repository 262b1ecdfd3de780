"""The pipeline under real DVC, in projects made by `nextitem init`."""

import json
import re
import sys
from pathlib import Path

import pytest
from helpers import ROOT, commit, edit, invoke, read_json, repro, run, run_stages
from ruamel.yaml import YAML

from nextitem.datasets.formats import find_format
from nextitem.pipeline.params import Dataset
from nextitem.pipeline.template import presets as known_presets

SMALL = """
datasets:
  a: {path: data/a/download/files, format: table, columns: {}, sessionize: {},
      download: {source: generated, sessions: 300, items: 24}, split: {test: 0.1}}
  b: {path: raw/b, format: table, download: {}, columns: {}, sessionize: {}, split: {test: 0.1}}
graph:
  kg: {dataset: a}
text:
  sif: {dataset: a, dim: 8}
image:
  resnet: {dataset: a, path: data/a/download/files}
regions:
  boxes: {dataset: a, path: data/a/download/files, size: 64}
vilbert:
  pairs: {dataset: a, uses: features/boxes, epochs: 1}
embed:
  i2v: {dataset: a, dim: 8, method: kg-item2vec, uses: features/kg}
models: {pop: {}, vmkgat: {train: {epochs: 1}}, cascade: {min_cases: 50},
         sr-i2v: {alpha: 2.1}, glance: {dim: 8, train: {epochs: 2}}}
train: {seed: 0}
evaluate: {k: [10, 20]}
report: {}
launch: python
studies: {}
exports: {}
runs:
  a-pop: {dataset: a, model: pop, uses: split}
  a-sr-i2v: {dataset: a, model: sr-i2v, uses: features/i2v}
  a-glance: {dataset: a, model: glance, uses: features}
  a-vmkgat: {dataset: a, model: vmkgat, uses: features, features: [kg, pairs]}
  b-pop: {dataset: b, model: pop, uses: split}
cascades:
  b-cascade: {dataset: b, sources: [b-pop], uses: split}
"""
CASCADE = {"cascade@b-cascade", "evaluate-cascade@b-cascade", "report"}


@pytest.fixture(scope="module")
def project(tmp_path_factory, shop):
    folder = tmp_path_factory.mktemp("dvc") / "my project"
    run("nextitem", "init", folder)
    (folder / "params.yaml").write_text(SMALL)
    (folder / "raw" / "b").mkdir(parents=True)
    (folder / "raw" / "b" / "events.csv").write_bytes((shop / "raw" / "events.csv").read_bytes())
    assert len(repro(folder)) == 27
    commit(folder)
    return folder


def test_a_second_repro_runs_nothing(project):
    assert repro(project) == set()
    assert run("git", "status", "--porcelain", cwd=project).stdout == ""
    leaderboard = (project / "metrics" / "leaderboard.md").read_text()
    assert "## a (synthetic" in leaderboard
    assert f"{100 * read_json(project / 'metrics/runs/a-glance.json')['recall@20']:.2f}" in leaderboard


def test_a_models_setting_reruns_its_runs_and_shows_in_the_diff(project):
    edit(project / "params.yaml", "alpha: 2.1", "alpha: 1")
    assert repro(project) == {"train@a-sr-i2v", "evaluate@a-sr-i2v", "report"}
    changes = json.loads(run("dvc", "metrics", "diff", "--json", cwd=project).stdout)
    assert list(changes) == ["metrics/runs/a-sr-i2v.json"]
    assert changes["metrics/runs/a-sr-i2v.json"]["mrr@20"]["diff"] != 0


def test_a_models_file_reruns_its_runs_with_the_projects_own_code(project):
    edit(project / "src/nextitem/models/pop.py", "= self.counts", "= -self.counts")
    assert repro(project) == {"train@a-pop", "evaluate@a-pop", "train@b-pop", "evaluate@b-pop", *CASCADE}
    assert read_json(project / "metrics/runs/b-pop.json")["recall@20"] < 0.1


def test_a_datasets_split_reruns_that_dataset_from_the_split_on(project):
    edit(project / "params.yaml", "split: {test: 0.1}}\ngraph", "split: {test: 0.2}}\ngraph")
    assert repro(project) == {"split@b", "train@b-pop", "evaluate@b-pop", *CASCADE}


def test_a_cascades_setting_does_not_retrain_its_sources(project):
    edit(project / "params.yaml", "min_cases: 50", "min_cases: 50, trees: 20")
    assert repro(project) | {"report"} == CASCADE


def test_an_embedding_reruns_only_the_runs_that_use_it(project):
    edit(project / "params.yaml", "dim: 8, method", "dim: 12, method")
    stages = {"embed@i2v", "train@a-sr-i2v", "evaluate@a-sr-i2v"}
    assert repro(project, "evaluate@a-sr-i2v", "evaluate@a-pop") == stages


def test_plots_show_loss_and_validation(project):
    plots = json.loads(run("dvc", "plots", "show", "--json", cwd=project).stdout)
    assert not plots.get("errors")
    for name, field in ("loss", "loss"), ("validation", "recall@20"):
        plot = plots["data"][f"metrics/curves/a-glance/{name}.csv"][0]["content"]
        assert f'"field": "{field}"' in json.dumps(plot)
        assert [point["epoch"] for point in plot["data"]["values"]] == ["1", "2"]


TRACE = """
import runpy, sys
sys.argv = sys.argv[1:]
runpy.run_module(sys.argv[0], run_name="__main__")
print("\\nIMPORTED", *(m.__file__ for name, m in sys.modules.items() if name.startswith("nextitem")), sep="\\n")
print(*{"torch", "numba", "polars", "gensim", "lightgbm", "transformers", "optuna", "dvc"} & set(sys.modules))
"""
LIBRARIES = {
    **dict.fromkeys(["download@a", "ingest@a", "sessionize@a", "split@a", "graph@kg"], "polars"),
    "text@sif": "polars gensim",
    "image@resnet": "polars torch",
    **dict.fromkeys(["regions@boxes", "vilbert@pairs"], "polars torch transformers"),
    "embed@i2v": "gensim numba",
    **dict.fromkeys(["train@a-vmkgat", "evaluate@a-vmkgat"], "torch numba"),
    "evaluate@a-pop": "numba",
    "cascade@b-cascade": "numba lightgbm",
    "report": "",
}


@pytest.mark.parametrize("stage", LIBRARIES)
def test_a_stage_imports_only_its_declared_code_and_the_libraries_that_it_uses(project, stage):
    deps = [project / dep["path"] for dep in YAML(typ="safe").load(project / "dvc.lock")["stages"][stage]["deps"]]
    arguments = f"stages.{stage}".replace("cascade@", "train@").split("@")
    output = run(sys.executable, "-c", TRACE, *arguments, cwd=project).stdout
    *lines, libraries = output.partition("IMPORTED\n")[2].splitlines()
    assert set(libraries.split()) == set(LIBRARIES[stage].split())
    imported = set(map(Path, lines))
    assert imported
    assert all(path.is_relative_to(project) for path in imported)
    # These __init__ files hold nothing that a stage runs.
    inert = {project / "src/nextitem" / package / "__init__.py" for package in ("", "project", "datasets", "features")}
    assert [path for path in imported - inert if not any(path.is_relative_to(dep) for dep in deps)] == []


def test_a_new_split_encodes_neither_text_nor_pictures_again(project):
    edit(project / "params.yaml", "items: 24}, split: {test: 0.1}", "items: 24}, split: {test: 0.2}")
    assert repro(project, "train@a-glance") == {"split@a", "graph@kg", "embed@i2v", "train@a-glance"}


def test_all_six_formats_go_from_raw_files_to_metrics(tmp_path):
    invoke(tmp_path, "init", ".", "--samples")
    run_stages(tmp_path)
    protocols = {path.stem: read_json(path)["protocol"] for path in (tmp_path / "metrics/datasets").iterdir()}
    assert len(protocols) == 6
    for name, protocol in protocols.items():
        assert protocol == find_format(name.removeprefix("synthetic-")).split["protocol"]
        metrics = read_json(tmp_path / "metrics" / "runs" / f"{name}-pop.json")
        assert metrics["synthetic"]
        assert metrics["recall@20"] > 1.5 * 20 / 600


def test_one_edit_switches_on_a_preset_which_then_asks_for_its_files(tmp_path):
    run("nextitem", "init", tmp_path)
    edit(tmp_path / "params.yaml", "# yoochoose-64:", "yoochoose-64:")
    message = run("dvc", "repro", "split@yoochoose-64", cwd=tmp_path, ok=False).stderr
    assert all(part in message for part in ["kaggle.com", "yoochoose-clicks.dat", str(tmp_path / "raw" / "yoochoose")])


def test_every_preset_is_a_whole_entry():
    presets = YAML(typ="safe").load("\n".join(re.findall(r"# (\S+: \{path.*)", (ROOT / "params.yaml").read_text())))
    formats = {Dataset.parse(name, entry).format for name, entry in presets.items()}
    assert formats == {"table", "yoochoose", "diginetica", "kkbox", "jdata", "movielens", "mind"}
    empty = {"download": {}, "columns": {}, "sessionize": {}, "split": {}}
    assert all(empty | known_presets()[name] == entry for name, entry in presets.items() if name != "my-log")


def test_init_refuses_a_folder_in_use(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    assert "not empty" in run("nextitem", "init", tmp_path, ok=False).stderr
    assert (tmp_path / "params.yaml").read_text() == "mine"
