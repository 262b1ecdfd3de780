"""Features in the models: planted signals, their controls, and items without events. All the data is synthetic."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import fit, read_json

import nextitem
from nextitem.base.errors import InputError
from nextitem.data.controls import shuffled_events
from nextitem.data.split import TEST, Split
from nextitem.datasets.synthetic.shop import ShopSettings
from nextitem.datasets.synthetic.write import write_shop
from nextitem.embeddings.embed import embed
from nextitem.embeddings.settings import parse_embed
from nextitem.serving.recommender import UnknownItemWarning
from nextitem.training.features import RunFeatures
from nextitem.training.settings import TrainSettings

SILENT = dict.fromkeys(["order", "action", "taxonomy", "attribute", "text", "image", "repeat"], 0)


def planted(folder, signal, **sizes):
    """A shop with this one signal, and too few events to learn it from the ids."""
    values = {"sessions": 400, "items": 600, "pictures": False} | SILENT | {signal: 3} | sizes
    write_shop(folder, "table", ShopSettings(**values))
    return folder


def figures(path, model, *settings):
    return fit(path, "table", model, path.parent / "model", ["split.test=0.6", "train.refit=false", *settings])


@pytest.mark.slow
def test_mmks_loses_a_tenth_without_the_actions(tmp_path):
    path = planted(tmp_path / "raw", "action", order=1, items=60, sessions=2500)
    whole, without = (
        figures(path, "mmks", "train.epochs=6", "evaluate.k=1", f"model.actions={on}")["recall@1"]
        for on in ("true", "false")
    )
    assert without < 0.9 * whole


@pytest.mark.slow
def test_gru4rec_gains_from_actions(tmp_path):
    path, settings = (
        planted(tmp_path / "raw", "action", order=1, items=60, sessions=2500),
        ["train.epochs=12", "evaluate.k=1"],
    )
    given, without = (
        figures(path, "gru4rec", *settings, f"model.actions={on}")["recall@1"] for on in ("true", "false")
    )
    assert given > 1.05 * without


@pytest.mark.parametrize(("model", "loss"), [("pdnn", "mse"), ("tmrn", "bpr")])
@pytest.mark.slow
def test_the_papers_own_settings_learn(tmp_path, model, loss):
    path = planted(tmp_path / "raw", "taxonomy")
    assert (
        figures(path, model, "model.paper=true", "train.epochs=8")["recall@20"]
        > 1.5 * figures(path, "pop")["recall@20"]
    )
    figures(path, model, "model.paper=true", "model.dropout=0.3", "train.epochs=1")
    saved = read_json(tmp_path / "model" / "model.json")
    assert (saved["training"]["settings"]["loss"], saved["config"]["dropout"]) == (loss, 0.3)


def test_shuffled_order_keeps_each_sequences_items_and_loses_their_order(shop):
    split = Split.load(shop / "split")
    shuffled = shuffled_events(split, ["order"], seed=0)
    for part in range(TEST + 1):
        pairs = (each.log.sequences * 1000 + each.log.items for each in (split, shuffled))
        np.testing.assert_array_equal(*(np.sort(keys[split.part == part]) for keys in pairs))
    assert len(shuffled.view("train").cases) == len(split.view("train").cases)
    assert (shuffled.log.items == split.log.items).mean() < 0.4


@pytest.mark.parametrize("model", ["glance", "cascade", "tmrn"])
@pytest.mark.slow
def test_items_with_content_and_no_events_are_recommended_on_request(tmp_path, model):
    path = planted(tmp_path / "raw", "taxonomy", sessions=400, items=1000)
    items = pl.read_csv(path / "items.csv")
    newcomers = pl.DataFrame({"item": ["new", "blank"], "category": [items["category"][0], None]})
    pl.concat([items, newcomers], how="diagonal").write_csv(path / "items.csv")
    settings = ["train.epochs=8"] + ["model.features=graph"] * (model != "tmrn")
    settings += ["model.min_cases=50", "split.valid=0.25"] * (model == "cascade")

    def listed():
        return {entry.item for entry in nextitem.load(tmp_path / "model").recommend([items["item"][0]], k=2000)}

    metrics = figures(path, model, *settings, "train.cold_items=true")
    assert metrics["unseen_targets"] > 0.2
    assert metrics["cold_recall@20"] > 0.1  # chance is 0.02
    assert listed() == {*items["item"], "new"}
    assert nextitem.load(tmp_path / "model").recommend(["new"])[0].source == model
    if model == "glance":
        assert "cold_recall@20" not in figures(path, model, *settings)
        with pytest.warns(UnknownItemWarning):
            assert nextitem.load(tmp_path / "model").recommend(["new"])[0].source == "popularity"


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("tmrn", [], "no taxonomy"),
        ("mmks", [], "A graph needs item attributes"),
        ("vmkgat", [], "no text"),
        ("mmgcn", [], "needs the items' text or pictures"),
        ("pdnn", [], "A graph needs item attributes"),
        ("glance", ["model.features=text"], "no text"),
        ("glance", ["model.features=image"], "no pictures"),
        ("glance", ["model.features=txet"], "Did you mean 'text'"),
        ("vstan", ["model.features=graph"], "takes no features"),
        ("glance", ["text.dim=8"], "would have no effect"),
        ("glance", ["train.shuffle=text"], "reads no text"),
        ("glance", ["train.loss=mse"], "needs frozen item vectors"),
    ],
)
def test_what_cannot_work_is_refused_before_any_epoch(shop, tmp_path, caplog, model, settings, message):
    caplog.set_level("INFO", "nextitem")
    events = Path(shutil.copy(shop / "raw" / "events.csv", tmp_path))
    with pytest.raises(InputError, match=message):
        fit(events, "table", model, tmp_path / "model", settings)
    assert "epoch" not in caplog.text


def test_a_control_cannot_use_an_embedding_of_the_true_signal(shop, tmp_path):
    embed(shop / "split", shop / "graph", parse_embed("embed", {"method": "line"}), tmp_path / "line")
    with pytest.raises(InputError, match="learned from the true graph"):
        RunFeatures("tmrn", Split.load(shop / "split"), [tmp_path / "line"], TrainSettings(shuffle="graph"))
