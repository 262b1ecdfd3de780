from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl
import pytest
from helpers import histories_of, prepare, queries_of, scores_of

from nextitem.base.errors import InputError
from nextitem.data.split import TEST, VALID, Split
from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
from nextitem.models.cascade.counts import count
from nextitem.models.cascade.features import describe, feature_names
from nextitem.models.cascade.trees import DEPTH, Trees
from nextitem.models.saved import Trained
from nextitem.ranking.ranker import Ranker
from nextitem.training import cascade
from nextitem.training.features import RunFeatures
from nextitem.training.settings import Run, TrainSettings
from nextitem.training.train import train


@pytest.fixture
def build(shop, tmp_path):
    def build(sources=("pop", "item-knn"), work=shop, **values):
        for name in sources:
            train(Run(name, {}, {}), work / "split", [], tmp_path / name, tmp_path / "curves")
        folders = work / "split", [shop / "graph"] * (work == shop), [tmp_path / name for name in sources]
        cascade.train_cascade(
            Run("cascade", {"min_cases": 100} | values, {}), *folders, tmp_path / "out", tmp_path / "c"
        )
        return Trained.load(tmp_path / "out")

    return build


def test_it_beats_its_best_source_on_synthetic_data(build, shop, tmp_path):
    assert build().model.config.sources == ("item-knn", "pop")
    before, after = (
        evaluate(shop / "split", tmp_path / name, EvaluateSettings(), tmp_path / "m", tmp_path / "r")["ndcg@20"]
        for name in ("item-knn", "out")
    )
    assert after > 1.1 * before


def test_the_ranker_learns_from_nothing_that_saw_its_answers(build, shop, tmp_path):
    """With validation's targets replaced by noise, a ranker whose inputs had seen them would still find them."""
    split = Split.load(shop / "split")
    items, held_out = split.log.items.copy(), split.part == VALID
    items[held_out] = np.random.default_rng(0).integers(split.view("train").items, size=held_out.sum())
    replace(split, log=replace(split.log, items=items)).save(tmp_path / "noisy" / "split")
    assert build(("vstan",), tmp_path / "noisy").training["validation"]["recall@20"] < 0.2  # chance is 0.1


def test_too_few_cases_keep_the_best_sources_order(build, shop, tmp_path, caplog):
    trained = build(min_cases=10**6)
    assert "item-knn's order is kept" in caplog.text
    queries = queries_of([[1, 2], [3]])
    np.testing.assert_array_equal(
        scores_of(trained.model, queries), scores_of(Trained.load(tmp_path / "item-knn").model, queries)
    )


def test_filters_come_first_and_the_rest_follow_in_the_sources_order(build, shop, tmp_path):
    split, _ = prepare(shop / "raw", tmp_path / "unseen", split={"exclude_seen": True})
    trained = build(("item-knn",), tmp_path / "unseen", depth=10)
    assert trained.training["trees"]
    cases = split.cases(TEST, len(trained.item_ids))
    ours, theirs = (
        Ranker(model.score, trained.popularity, True).rank(cases, 30).items
        for model in (trained.model, trained.model.sources[0])
    )
    np.testing.assert_array_equal(np.sort(ours[:, :10]), np.sort(theirs[:, :10]))
    np.testing.assert_array_equal(ours[:, 10:], theirs[:, 10:])
    assert (ours != theirs).any()
    assert not any(set(row) & set(history) for row, history in zip(ours, histories_of(cases), strict=True))


def test_a_source_from_another_split_is_refused(build, shop, tmp_path):
    build(("pop",))
    prepare(shop / "raw", tmp_path / "other", split={"test": 0.3})
    folders = tmp_path / "other" / "split", [], [tmp_path / "pop"]
    with pytest.raises(InputError, match="another dataset or split"):
        cascade.train_cascade(Run("cascade", {}, {}), *folders, tmp_path / "x", tmp_path / "c")


def test_trees_predict_as_lightgbm_does():
    random = np.random.default_rng(0)
    rows = random.normal(size=(5000, 5)).round(1).astype(np.float32)
    data = lightgbm.Dataset(rows, rows[:, 0] * rows[:, 1] + (rows[:, 2] > 0))
    booster = lightgbm.train({"max_depth": DEPTH, "num_leaves": 20, "verbose": -1}, data, 30)
    np.testing.assert_allclose(
        Trees.of(booster.dump_model()["tree_info"]).predict(rows), booster.predict(rows), atol=1e-5
    )


def test_features_hold_what_their_names_say(shop):
    inputs = RunFeatures("cascade", Split.load(shop / "split"), [shop / "graph"], TrainSettings()).inputs("train")
    view, log = inputs.view, inputs.view.log
    vectors = np.random.default_rng(0).normal(size=(view.items, 64)).astype(np.float32)
    counts = count(replace(inputs, content=inputs.content._replace(vectors=(vectors,))))
    assert counts.kinds == 3  # the upper categories, the brand and the finest category
    follows = log.items[1:][(log.items[:-1] == 9) & (np.diff(log.sequences) == 0)]
    successor = np.bincount(follows).argmax()
    first = np.array([[5, successor, 9]], np.int32), np.array([[4, 3, 1]], np.float32)
    second = np.array([[9, 7, -1]], np.int32), np.array([[2, 1, -np.inf]], np.float32)
    candidates, rows = describe(queries_of([[5, 8, 5, 9]]), [first, second], [2, 3], counts)
    assert candidates.values.tolist() == [5, successor, 9, 7]
    column = dict(zip(feature_names(["a", "b"], [*inputs.content.relations, "random"]), rows.T.tolist(), strict=True))
    assert (column["visits"], column["steps since the last visit"]) == ([2, 0, 1, 0], [2, 0, 1, 0])
    assert (column["length"], column["share of repeats"]) == ([4] * 4, [0.25] * 4)
    assert column["a gap to the best"] == [0, -1, -3, -3]
    assert np.exp(column["b log rank"]) == pytest.approx([3, 3, 1, 2])
    assert column["next, from the last item"][1] == pytest.approx(
        (follows == successor).sum() / (view.popularity[9] + 2)
    )
    assert column["popularity"] == pytest.approx(view.popularity[candidates.values] / len(log) * 1e6)
    brands = dict(pl.read_csv(shop / "raw" / "items.csv").select("item", "brand").rows())
    same = [brands[view.item_ids[item]] == brands[view.item_ids[9]] for item in candidates.values]
    assert column["brand: likeness to the last item"] == same
    session = np.average(vectors[[9, 5, 8, 5]], axis=0, weights=0.7 ** np.arange(4))
    assert column["random: likeness to the session"] == pytest.approx(vectors[candidates.values] @ session, abs=1e-4)
