import shutil
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl
import pytest
from helpers import histories_of, prepare, queries_of, run, scores_of

from nextitem.base.errors import InputError
from nextitem.base.fingerprints import PACKAGE
from nextitem.base.storage import read_manifest, write_manifest
from nextitem.data.arrays import Ragged
from nextitem.data.split import TEST, VALID, Split
from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
from nextitem.models.cascade.boosting import favour_new_items, learn_trees
from nextitem.models.cascade.counts import count
from nextitem.models.cascade.features import BLOCKS, Block, Features
from nextitem.models.cascade.model import Config
from nextitem.models.cascade.shop_counts import NO_SHOP_COUNTS
from nextitem.models.cascade.trees import DEPTH, Trees
from nextitem.models.saved import Trained
from nextitem.models.terms import Terms
from nextitem.ranking.ranker import Ranker
from nextitem.training.ensembles import train_ensemble
from nextitem.training.features import RunFeatures
from nextitem.training.settings import Run, TrainSettings
from nextitem.training.train import train


@pytest.fixture
def build(shop, tmp_path):
    def build(sources=("pop", "item-knn"), work=shop, **values):
        for name in sources:
            train(Run(name, {}, {}), work / "split", [], tmp_path / name, tmp_path / "curves")
        folders = work / "split", [shop / "graph"] * (work == shop), [tmp_path / name for name in sources]
        train_ensemble(Run("cascade", {"min_cases": 100} | values, {}), *folders, tmp_path / "out", tmp_path / "c")
        return Trained.load(tmp_path / "out")

    return build


def test_it_beats_its_best_source_on_synthetic_data(build, shop, tmp_path):
    assert build().model.config.sources == ("item-knn", "pop")
    before, after = (
        evaluate(shop / "split", tmp_path / name, EvaluateSettings(), tmp_path / "m", tmp_path / "r")["ndcg@20"]
        for name in ("item-knn", "out")
    )
    assert after > 1.1 * before


def test_each_of_three_sources_brings_candidates_and_features(build, shop, tmp_path):
    model = build(("vstan", "bestsellers", "item-knn"), depth=5, other_depth=5).model
    assert model.has_ranker
    assert sorted(model.config.sources) == ["bestsellers", "item-knn", "vstan"]
    query = queries_of([[150, 20, 7]])
    candidates, rows, _ = model.candidates(query, np.empty((model.sizes.items, 1), np.float32))
    column = dict(zip(model.features.names, rows.T, strict=True))
    proposed = set()
    for name in model.config.sources:
        scores = scores_of(Trained.load(tmp_path / name).model, query)[0]
        best = np.argsort(-scores, kind="stable")[:5]
        proposed |= set(best)
        assert column[f"{name} score"][candidates.values == best[0]] == scores[best[0]]
    assert set(candidates.values) == proposed


def test_a_saved_cascade_keeps_its_blocks_when_another_is_added(build, tmp_path, monkeypatch):
    queries = queries_of([[1, 2], [3]])
    before = scores_of(build().model, queries)
    assert read_manifest(tmp_path / "out/model.json")["config"]["blocks"] == [
        name for name in BLOCKS if name not in ("ratings", "words")
    ]

    monkeypatch.setitem(BLOCKS, "number", None)  # so that it is removed after the test
    Block("number", ["item number"])(lambda pool, out: np.copyto(out, pool.items))
    np.testing.assert_array_equal(scores_of(Trained.load(tmp_path / "out").model, queries), before)

    model = build().model
    candidates, rows, _ = model.candidates(queries, np.empty((model.sizes.items, 2), np.float32))
    np.testing.assert_array_equal(rows[:, model.features.names.index("item number")], candidates.values)
    monkeypatch.delitem(BLOCKS, "number")
    with pytest.raises(InputError, match=r"needs the features .*number"):
        Trained.load(tmp_path / "out")


def test_a_cascade_without_a_record_of_its_blocks_has_the_first_six(build, tmp_path):
    build(("pop",))
    manifest = read_manifest(tmp_path / "out/model.json")
    del manifest["config"]["blocks"]
    write_manifest(tmp_path / "out/model.json", manifest)
    names = Trained.load(tmp_path / "out").model.features.names
    firsts = ["visits", "length", "popularity", "next, from the last item", "partners in the session", "pop score"]
    assert [names.index(name) for name in firsts] == [0, 4, 9, 19, 29, 36]
    assert len(names) == 40


def test_a_constant_feature_gets_no_slope():
    features = np.random.default_rng(0).normal(size=(3000, 2)).astype(np.float32)
    features[::10, 0] += 3
    features[:, 1] = np.log(0.1)
    cases = queries_of([[1]] * 300, [[0]] * 300)

    def describe(rows):
        return Ragged.of([range(10)] * len(rows)), features[: 10 * len(rows)]

    config = Config(trees=1)
    slopes = learn_trees(cases, np.arange(240), np.arange(240, 300), describe, config, 0, [0, 1])[0].slopes
    assert slopes[0] > 0
    assert slopes[1] == 0


@pytest.mark.parametrize(("lead", "bonus"), [(0.1, 0), (0.6, 0.5), (3, 1)])
def test_new_items_get_the_largest_bonus_that_costs_nothing(lead, bonus):
    """The target is an old item, whose one feature is its popularity and its score."""
    features = np.array([[lead], [0]], np.float32)
    holdout = Ragged.of([[0, 1]]), features, Ragged.of([[0]])
    trees = favour_new_items(Trees.of([], np.ones(1)), holdout, 0, lambda ranks: 1 / ranks.values)
    np.testing.assert_allclose(trees.predict(features), [lead, bonus])


def test_a_cascade_cannot_be_a_source(build, shop, tmp_path):
    build(("pop",))
    with pytest.raises(InputError, match="is itself a cascade"):
        train_ensemble(Run("cascade", {}, {}), shop / "split", [], [tmp_path / "out"], tmp_path / "x", tmp_path / "c")


@pytest.mark.slow
def test_a_change_to_one_model_leaves_the_trainers_fingerprint_alone(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "nextitem", ignore=shutil.ignore_patterns("__pycache__"))
    code = (
        "from nextitem.base.fingerprints import PACKAGE, fingerprint\n"
        "for name in 'training/runs', 'models/cascade/model', 'models/graph/mmks':\n"
        "    print(fingerprint(PACKAGE / f'{name}.py'))"
    )
    before = run(sys.executable, "-c", code, cwd=tmp_path).stdout.split()
    for file in *package.glob("models/cascade/*.py"), package / "models/graph/gate.py":
        file.write_text(file.read_text(encoding="utf-8") + "changed = True\n", encoding="utf-8")
    after = run(sys.executable, "-c", code, cwd=tmp_path).stdout.split()
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, False]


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
        for model in (trained.model, trained.model.sources[0].model)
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
        train_ensemble(Run("cascade", {}, {}), *folders, tmp_path / "x", tmp_path / "c")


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
    assert len(inputs.content.relations) == 3  # the upper categories, the brand and the finest category
    follows = log.items[1:][(log.items[:-1] == 9) & (np.diff(log.sequences) == 0)]
    successor = np.bincount(follows).argmax()
    first = np.array([[5, successor, 9]], np.int32), np.array([[4, 3, 1]], np.float32)
    second = np.array([[9, 7, -1]], np.int32), np.array([[2, 1, -np.inf]], np.float32)
    features = Features(Config().blocks, ["a", "b"], [*inputs.content.relations, "random"], [])
    candidates, rows = features.of(
        queries_of([[5, 8, 5, 9]]), [first, second], [2, 3], counts, NO_SHOP_COUNTS, Terms.of(None, view.items)
    )
    assert candidates.values.tolist() == [5, successor, 9, 7]
    column = dict(zip(features.names, rows.T.tolist(), strict=True))
    assert (column["visits"], column["steps since the last visit"]) == ([2, 0, 1, 0], [2, 0, 1, 0])
    assert (column["length"], column["share of repeats"]) == ([4] * 4, [0.25] * 4)
    assert column["a gap to the best"] == [0, -1, -3, -3]
    assert np.exp(column["b log rank"]) == pytest.approx([3, 3, 1, 2])
    assert column["next, from the last item"][1] == pytest.approx(
        (follows == successor).sum() / (view.popularity[9] + 2)
    )
    assert column["popularity"] == pytest.approx(view.popularity[candidates.values] / len(log) * 1e6)
    assert column["last item's popularity"] == [column["popularity"][2]] * 4
    assert column["last item's repeat rate"] == [column["immediate repeat rate"][2]] * 4
    brands = dict(pl.read_csv(shop / "raw" / "items.csv").select("item", "brand").rows())
    same = [brands[view.item_ids[item]] == brands[view.item_ids[9]] for item in candidates.values]
    assert column["brand: likeness to the last item"] == same
    session = np.average(vectors[[9, 5, 8, 5]], axis=0, weights=0.7 ** np.arange(4))
    assert column["random: likeness to the session"] == pytest.approx(vectors[candidates.values] @ session, abs=1e-4)
