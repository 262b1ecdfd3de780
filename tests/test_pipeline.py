"""The pipeline under real DVC, in projects made by `nextitem init`."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from helpers import commit, edit, invoke, read_json, repro, run, run_stages

from nextitem.base.fingerprints import PACKAGE, imported_files
from nextitem.datasets.formats import find_format, format_files
from nextitem.models import model_files
from nextitem.pipeline import runner
from nextitem.pipeline.runner import STAGES

pytestmark = pytest.mark.slow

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
models: {pop: {}, s-pop: {}, mmks: {dim: 8, train: {epochs: 1}}, vmkgat: {train: {epochs: 1}}, cascade: {min_cases: 50},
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
  a-mmks: {dataset: a, model: mmks, uses: features/kg}
  b-pop: {dataset: b, model: pop, uses: split}
  b-s-pop: {dataset: b, model: s-pop, uses: split}
  b-other: {dataset: b, model: s-pop, uses: split, max_length: 3}
cascades:
  b-cascade: {dataset: b, sources: [b-s-pop, b-pop], uses: split}
"""
B_CASCADE = {"sources@b-cascade", "cascade@b-cascade", "evaluate-cascade@b-cascade", "report"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, shop):
    folder = tmp_path_factory.mktemp("dvc") / "my project"
    run("nextitem", "init", folder)
    (folder / "params.yaml").write_text(SMALL)
    (folder / "raw" / "b").mkdir(parents=True)
    (folder / "raw" / "b" / "events.csv").write_bytes((shop / "raw" / "events.csv").read_bytes())
    assert len(repro(folder)) == 34
    commit(folder)
    return folder


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "my project")


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the installed package to edit, which the stages then run."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    return shutil.copytree(PACKAGE, tmp_path / "installed" / "nextitem")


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
    assert list(changes) == ["metrics/headline/a-sr-i2v.json"]
    assert len(changes["metrics/headline/a-sr-i2v.json"]) <= 3
    assert changes["metrics/headline/a-sr-i2v.json"]["mrr@20"]["diff"] != 0


def test_a_comment_or_a_docstring_reruns_nothing(project, package):
    edit(package / "base/errors.py", '"""The one error', '# A comment.\n"""The only error')
    edit(package / "models/graph/gate.py", "\nclass ", "\n# A comment.\nclass ")
    assert repro(project) == set()


def test_a_change_to_the_gate_reruns_only_what_depends_on_mmks(project, package):
    edit(package / "models/graph/gate.py", "\nclass ", "\nCHANGED = True\n\n\nclass ")
    assert repro(project) == {"train@a-mmks", "evaluate@a-mmks", "report"}


def test_a_change_to_a_source_reaches_its_cascade_and_one_to_another_run_does_not(project, package):
    edit(package / "models/counting/pop.py", "= self.counts", "= -self.counts")
    assert repro(project) == {"train@a-pop", "evaluate@a-pop", "train@b-pop", "evaluate@b-pop", *B_CASCADE}
    assert read_json(project / "metrics/runs/b-pop.json")["recall@20"] < 0.1
    edit(
        project / "params.yaml", "model: s-pop, uses: split, max_length: 3", "model: s-pop, uses: split, max_length: 4"
    )
    assert repro(project) == {"train@b-other", "evaluate@b-other", "sources@b-cascade", "report"}


def test_a_change_to_a_reader_downloads_nothing_again(project, package):
    for name in "formats/table.py", "parsing/delimited.py":
        edit(package / "datasets" / name, "\ndef ", "\nCHANGED = True\n\n\ndef ")
    stages = repro(project, "ingest@a", "ingest@b")
    assert stages == {"ingest@a", "ingest@b"}


def test_a_datasets_split_reruns_that_dataset_from_the_split_on(project):
    edit(project / "params.yaml", "split: {test: 0.1}}\ngraph", "split: {test: 0.2}}\ngraph")
    assert repro(project, "cascade@b-cascade", "train@a-pop") == {
        *("split@b", "sources@b-cascade", "cascade@b-cascade"),
        *(f"train@b-{name}" for name in ("pop", "s-pop", "other")),
    }


def test_a_cascades_setting_does_not_retrain_its_sources(project):
    edit(project / "params.yaml", "min_cases: 50", "min_cases: 50, trees: 20")
    assert repro(project) | {"report"} == B_CASCADE - {"sources@b-cascade"}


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
def test_a_stage_runs_only_fingerprinted_code_and_the_libraries_that_it_uses(project, stage):
    kind, _, name = stage.partition("@")
    output = run(sys.executable, "-c", TRACE, f"stages.{kind}", name, cwd=project).stdout
    *lines, libraries = output.partition("IMPORTED\n")[2].splitlines()
    assert set(libraries.split()) == set(LIBRARIES[stage].split())

    function = STAGES[kind].function
    watched = imported_files(Path(function.__code__.co_filename), function.__name__)
    for file in [*model_files().values(), *format_files().values()]:  # DVC ties these to a stage by its entry
        watched |= {*imported_files(file), file.with_name("__init__.py")} if str(file) in lines else set()
    # These start a stage, and have no part in its result.
    starters = {PACKAGE / name for name in ("__init__.py", "base/startup.py", "base/processes.py", "base/console.py")}
    starters |= {PACKAGE / "base/escapes.py", PACKAGE / "export/__init__.py", PACKAGE / "export/settings.py"}
    starters |= {Path(runner.__file__), *PACKAGE.glob("pipeline/stages/*.py")}
    starters |= {
        PACKAGE / name
        for name in ("api.py", "data/model_files.py", "ranking/__init__.py", "ranking/rules.py", "pipeline/watched.py")
    }
    assert set(map(Path, lines)) - watched - starters == set()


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


def test_init_refuses_a_folder_in_use(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    assert "not empty" in run("nextitem", "init", tmp_path, ok=False).stderr
    assert (tmp_path / "params.yaml").read_text() == "mine"
