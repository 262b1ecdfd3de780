"""`fit`, `recommend` and `nextitem.load`."""

import io
import json
import shutil
import sys

import polars as pl
import pytest
from helpers import fit, read_json, run

import nextitem
from nextitem.base.errors import InputError
from nextitem.pipeline.assignments import parse_assignments
from nextitem.serving.files import recommend_file


@pytest.fixture(scope="module")
def model(shop, tmp_path_factory):
    out = tmp_path_factory.mktemp("fit") / "model"
    settings = "--set", "embed.dim=16", "--set", "model.alpha=1.5", "--set", "sessionize.collapse_repeats=true"
    result = run("nextitem", "fit", shop / "raw", "--model", "sr-i2v", "--out", out, *settings)
    assert "synthetic" in result.stdout
    assert "one per session id" in result.stderr
    return out


def items(entries):
    return [entry.item for entry in entries]


@pytest.mark.slow
def test_fit_leaves_the_model_and_its_figures(model, shop):
    metrics, data = read_json(model / "metrics.json"), read_json(model / "data.json")
    assert all(0 < metrics[name] < 1 for name in ("recall@10", "recall@20", "mrr@20", "ndcg@10", "ndcg@20"))
    assert metrics["cases"] == data["test_cases"]
    assert (data["events"], data["items"]) == (len(pl.read_csv(shop / "raw" / "events.csv")), 200)
    assert read_json(model / "model.json")["config"]["alpha"] == 1.5
    assert [path.name for path in model.parent.iterdir()] == ["model"]


@pytest.mark.slow
def test_the_command_skips_an_unknown_id_and_names_it(model):
    result = run("nextitem", "recommend", model, "p1", "nope", "p2", "-k", "3")
    assert "warning" in result.stderr
    assert "'nope'" in result.stderr
    lists = pl.read_csv(io.StringIO(result.stdout))
    assert lists["item"].to_list() == items(nextitem.load(model).recommend(["p1", "p2"], k=3))


@pytest.mark.slow
def test_a_query_with_no_known_id_gets_the_popular_items(model, shop):
    with pytest.warns(UserWarning, match="'nope'|no known id") as warned:
        entries = nextitem.load(model).recommend(["nope"], k=1)
    assert "popular" in str(warned[-1].message)
    assert entries[0].source == "popularity"
    assert entries[0].item == pl.read_csv(shop / "raw" / "events.csv")["item"].mode()[0]


@pytest.mark.slow
def test_python_calls(model):
    recommender = nextitem.load(str(model))
    assert len(recommender.recommend(["p1"], k=10**6)) == 200
    assert recommender.recommend(["p1", "p2", "p2"]) == recommender.recommend(["p1", "p2"])  # repeats were collapsed
    assert recommender.recommend_many([]) == []
    with pytest.raises(TypeError, match="not a string"):
        recommender.recommend("p1")
    with pytest.raises(InputError, match="k must"):
        recommender.recommend(["p1"], k=0)


@pytest.mark.slow
def test_a_file_of_sessions(model, tmp_path):
    (tmp_path / "in.txt").write_text("\ufeffp1 p2\r\n\r\np3\r\n")
    run("nextitem", "recommend", model, "--input", tmp_path / "in.txt", "--output", tmp_path / "top.csv", "-k", "2")
    lists = pl.read_csv(tmp_path / "top.csv")
    assert lists.columns == ["query", "rank", "item", "score", "source"]
    sources = enumerate(["sr-i2v", "popularity", "sr-i2v"])
    assert lists.select("query", "rank", "source").rows() == [(n, rank, name) for n, name in sources for rank in (1, 2)]
    assert lists["item"][:2].to_list() == items(nextitem.load(model).recommend(["p1", "p2"], k=2))


@pytest.mark.slow
def test_a_table_of_events_is_prepared_as_in_training(model, tmp_path):
    (tmp_path / "in.csv").write_text("Session;Item;Time\n007;p2;5\n7;p9;1\n007;p1;3\n007;p2;6\n")
    recommender = nextitem.load(model)
    recommend_file(recommender, tmp_path / "in.csv", tmp_path / "top.parquet", 4, {})
    lists = dict(pl.read_parquet(tmp_path / "top.parquet").group_by("query").agg("item").rows())
    assert lists == {"007": items(recommender.recommend(["p1", "p2"], 4)), "7": items(recommender.recommend(["p9"], 4))}
    with pytest.raises(InputError, match="overwrite"):
        recommend_file(recommender, tmp_path / "in.csv", tmp_path / "in.csv", 4, {})


@pytest.mark.parametrize(
    ("name", "assignment", "message"),
    [
        ("glanse", "train.seed=1", "Did you mean 'glance'"),
        ("glance", "model.dimm=3", "Did you mean 'model.dim'"),
        ("pop", "train.epochs=0", "train.epochs = 0"),
        ("pop", "trian.epochs=1", "Did you mean 'train'"),
        ("pop", "epochs", "block.key=value"),
        ("pop", "sessionize.gap=30", "with its unit"),
        ("pop", "sessionize.target_actions=purchse", "Did you mean 'purchase'"),
    ],
)
def test_a_wrong_setting_is_named(shop, tmp_path, name, assignment, message):
    with pytest.raises(InputError, match=message):
        fit(shop / "raw", "table", name, tmp_path / "out", [assignment])
    assert not list(tmp_path.iterdir())


def test_settings_for_columns_stay_as_typed():
    typed = ["columns.delimiter=|", "columns.item=007", "columns.time_format=%d/%m/%Y", "train.epochs=3"]
    assert parse_assignments(typed, ["columns", "train"]) == {
        "columns": {"delimiter": "|", "item": "007", "time_format": "%d/%m/%Y"},
        "train": {"epochs": 3},
    }


@pytest.mark.slow
def test_a_failing_fit_is_one_line_and_keeps_the_old_model(model, tmp_path):
    out = shutil.copytree(model, tmp_path / "out")
    (tmp_path / "bad.csv").write_text("session,item,time\n1,a\n")
    result = run("nextitem", "fit", tmp_path / "bad.csv", "--model", "pop", "--out", out, ok=False)
    assert len(result.stderr.splitlines()) == 1
    assert "bad.csv, line 2" in result.stderr
    assert {path.name: path.read_bytes() for path in out.iterdir()} == {
        path.name: path.read_bytes() for path in model.iterdir()
    }


@pytest.mark.slow
def test_fit_replaces_its_own_files_and_no_others(model, shop, tmp_path):
    out = shutil.copytree(model, tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    fit(shop / "raw", "table", "pop", out)
    assert (nextitem.load(out).name, (out / "notes.txt").read_text()) == ("pop", "mine")

    (tmp_path / "metrics.json").write_text("mine")
    with pytest.raises(InputError, match=r"metrics\.json"):
        fit(shop / "raw", "table", "pop", tmp_path)
    assert (tmp_path / "metrics.json").read_text() == "mine"


def test_a_model_saved_inside_the_logs_folder_is_not_read_as_a_log(shop, tmp_path):
    shutil.copy(shop / "raw" / "events.csv", tmp_path / "week-1.csv")
    assert fit(tmp_path, "table", "pop", tmp_path / "model") == fit(tmp_path, "table", "pop", tmp_path / "model")


@pytest.mark.slow
def test_a_damaged_or_newer_model_is_refused(model, tmp_path):
    out = shutil.copytree(model, tmp_path / "out")
    (out / "weights.safetensors").write_bytes((model / "weights.safetensors").read_bytes()[:-4] + b"????")
    with pytest.raises(InputError, match="damaged"):
        nextitem.load(out)
    (out / "model.json").write_text(json.dumps(read_json(model / "model.json") | {"format_version": 99}))
    with pytest.raises(InputError, match="version 99"):
        nextitem.load(out)


@pytest.mark.slow
def test_models_and_training_import_no_heavy_data_library():
    code = (
        "import sys, nextitem.training.train, nextitem.training.loop, nextitem.serving.recommender;"
        "from nextitem.models import *; [model_class(name) for name in model_names()];"
        "print([name for name in ('polars', 'gensim', 'dvc') if name in sys.modules])"
    )
    assert run(sys.executable, "-c", code).stdout.strip() == "[]"


@pytest.mark.slow
def test_a_size_past_the_limits_is_refused_in_one_line(shop, tmp_path):
    with pytest.raises(InputError, match=r"model\.max_length.*512"):
        fit(shop / "raw", "table", "sr-gnn", tmp_path, ["model.max_length=100000"])
    huge = "--model=glance", f"--set=model.dim={10**13}"
    assert "Out of memory" in run("nextitem", "fit", shop / "raw", *huge, "--out", tmp_path, ok=False).stderr
