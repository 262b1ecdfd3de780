"""`nextitem add`, the check of params.yaml, and the runs that they lead to."""

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, Ingested, invoke, read_json, read_params, run_stages

import nextitem
from nextitem.base.errors import InputError
from nextitem.datasets.synthetic.shop import ShopSettings
from nextitem.datasets.synthetic.write import write_shop
from nextitem.pipeline.check import check
from nextitem.pipeline.editing import Editor
from nextitem.training.job import Job
from nextitem.training.settings import Run
from nextitem.training.tuning import open_study, search

DEFAULT = (ROOT / "params.yaml").read_text()


@pytest.fixture
def project(tmp_path):
    invoke(tmp_path, "init", "project")
    return tmp_path / "project"


def test_adding_keeps_every_line_and_repeats_nothing(project, shop):
    invoke(project, "add", "dataset", shop / "raw", "--name", "shop", "--model", "tmrn", "--model", "cascade")
    invoke(project, "add", "runs", "shop", "vmkgat", "--set", "model.depth=2", "--seeds", 3)
    invoke(project, "add", "export", "shop")
    text, params = (project / "params.yaml").read_text(), read_params(project)
    lines = iter(text.replace("exports:\n", "exports: {}\n").splitlines())
    assert all(line in lines for line in DEFAULT.splitlines())
    assert params["runs"]["shop-tmrn"] == {"dataset": "shop", "model": "tmrn", "uses": "features/shop-line"}
    sources = "glance-content", "vstan", "bestsellers", "recently-viewed", "buy-again", "content-knn"
    assert params["cascades"]["shop-cascade"]["sources"] == [f"shop-{name}" for name in sources]
    assert params["runs"]["shop-vmkgat-depth-2"]["train"] == {"seeds": 3}
    assert params["vilbert"]["shop-vilbert"]["uses"] == "features/shop-regions"
    invoke(project, "add", "runs", "shop", "tmrn", "cascade")
    assert (project / "params.yaml").read_text() == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["runs", "demo", "glanse"], "Did you mean 'glance'"),
        (["runs", "dmeo", "pop"], "Did you mean 'demo'"),
        (["runs", "demo", "glance", "--set", "model.dims=3"], "Did you mean 'model.dim'"),
        (["study", "tmrm"], "Did you mean 'tmrn'"),
        (["dataset", "../events.csv", "--model", "tmrn"], "no taxonomy"),
        (["dataset", "../events.csv", "--set", "columns.item=sku"], "columns.item"),
        (["dataset", "../events.csv", "--name", "demo"], "already"),
    ],
)
def test_a_mistake_changes_nothing(project, shop, arguments, message):
    (project.parent / "events.csv").write_bytes((shop / "raw" / "events.csv").read_bytes())
    with pytest.raises(InputError, match=message):
        invoke(project, "add", *arguments)
    assert (project / "params.yaml").read_text() == DEFAULT
    assert not (project / "raw").exists()


def test_init_from_a_bad_file_leaves_nothing(tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="item"):
        invoke(tmp_path, "init", "project", "--from", "log.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\ntrain:", "\ntrian:", "Did you mean 'train'"),
        ("model: vstan, uses: split}", "model: vstn, uses: split}", "Did you mean 'vstan'"),
        ("model: vstan, uses: split}", "model: vstan, uses: split, neighbors: 3}", "Did you mean 'model.neighbours'"),
        ("uses: features/demo-line", "uses: features/demo-lime", "Did you mean 'features/demo-line'"),
        ("uses: features/demo-line", "uses: split", "tmrn needs the taxonomy's vectors"),
        ("model: pop, uses: split", "model: pop, uses: features", "pop cannot use|one graph"),
        ("model: pop, uses: split", "model: cascade, uses: split", "belongs under `cascades`"),
        ("method: line, uses: features/demo-graph", "method: line, uses: split", "line needs"),
        ("protocol: time  #", "protcol: time  #", "Did you mean 'split.protocol'"),
        ("  ml-100k-cascade:", "  ml-100k-pop:", "there twice"),
        ("report: {}", "report: {against: [ml-100k-pap]}", "Did you mean 'ml-100k-pop'"),
        ("exports: {}", "exports: {a: {dataset: demo, kk: 3}}", "Did you mean 'exports.a.k'"),
    ],
)
def test_an_edit_by_hand_is_checked(old, new, message):
    assert old in DEFAULT
    with pytest.raises(InputError, match=message):
        check(Editor(DEFAULT.replace(old, new, 1)).params)


@pytest.mark.slow
def test_seeds_trials_and_a_cascade_over_embeddings_reach_the_export(tmp_path, shop):
    (tmp_path / "raw").mkdir()
    events = pl.read_csv(shop / "raw" / "events.csv", infer_schema=False).drop("user")
    events.write_csv(tmp_path / "raw" / "events.csv")
    (tmp_path / "raw" / "items.csv").write_bytes((shop / "raw" / "items.csv").read_bytes())
    invoke(tmp_path, "init", project := tmp_path / "project", "--from", "raw", "--model", "pop")
    settings = ["model.sources=tmrn,s-pop", "model.min_cases=100", "train.epochs=3"]
    invoke(
        project, "add", "runs", "raw", "cascade", "--seeds", 2, "--trials", 3, *(f"--set={each}" for each in settings)
    )
    run_stages(project)

    name = next(iter(read_params(project)["cascades"]))
    source = read_params(project)["cascades"][name]["sources"][0]
    metrics = read_json(project / f"metrics/runs/{source}.json")
    assert metrics["seeds"] == 2
    assert metrics["sd"]["mrr@20"] > 0
    assert (
        f"{100 * metrics['mrr@20']:.2f} $\\pm$ {100 * metrics['sd']['mrr@20']:.2f}"
        in (project / "metrics/leaderboard.tex").read_text()
    )

    assert read_json(project / "exports/raw/choice.json")["run"] == name
    old, new = (nextitem.load(project / folder).trained for folder in (f"models/{name}", "exports/raw/model"))
    assert new.model.config == old.model.config
    np.testing.assert_array_equal(new.model.trees.leaves, old.model.trees.leaves)
    assert old.popularity.sum() < new.popularity.sum() == len(events)
    assert set(pl.read_csv(project / "exports/raw/lists/sessions.csv", infer_schema=False)["query"]) == set(
        events["session"]
    )


@pytest.mark.parametrize("name", ["clicks.csv", "events.csv", "log.txt", "2024 export.dat"])
def test_a_copied_file_is_read_with_the_next_one_beside_it(tmp_path, shop, name):
    events = pl.read_csv(shop / "raw" / "events.csv", infer_schema=False)
    events.head(-100).write_csv(tmp_path / name)
    invoke(tmp_path, "init", "project", "--from", name, "--model", "pop")
    (entry,) = read_params(tmp_path / "project")["datasets"].values()
    events.tail(100).write_csv(tmp_path / "project" / entry["path"] / f"next{name[-4:]}")
    assert len(Ingested(tmp_path / "project" / entry["path"], tmp_path / "tables", **entry["columns"]).events) == len(
        events
    )


@pytest.mark.slow
def test_tuning_prunes_stops_in_time_and_leaves_the_runs_own_keys(shop):
    job = Job(Run("glance", {"dim": 8, "heads": 1}, {"epochs": 4}, fixed=["dim"]), shop / "split")
    study = open_study("test", seed=0)
    search(job, study, trials=10, seconds=0)
    assert [trial.params for trial in study.trials] == [{}]
    search(job, study, trials=10)
    assert len(study.trials) == 10
    assert any(len(trial.intermediate_values) < 4 and trial.state.name == "PRUNED" for trial in study.trials)
    assert {"heads", "train.learning_rate"} <= study.trials[1].params.keys()
    assert "dim" not in study.trials[1].params


@pytest.mark.parametrize(("protocol", "metric"), [("impressions", "auc"), ("random-per-user", "recall@20")])
@pytest.mark.slow
def test_the_other_tasks_reach_the_report_and_the_export(tmp_path, protocol, metric):
    write_shop(tmp_path / "news", "mind", ShopSettings(sessions=1500, items=100, users=150, editions=3, taste=0.7))
    options = [
        "--format=mind",
        "--model=pop",
        "--model=kgat",
        f"--set=split.protocol={protocol}",
        "--set=train.epochs=2",
    ]
    invoke(tmp_path, "init", project := tmp_path / "project", "--from", "news", *options)
    run_stages(project)
    table = pl.read_csv(project / "metrics/leaderboard.csv")
    assert table["metric"].to_list() == [metric] * 2
    assert ((table["low"] <= table[metric]) & (table[metric] <= table["high"])).all()
    assert pl.read_csv(project / "exports/news/lists/users.csv")["query"].n_unique() > 140
