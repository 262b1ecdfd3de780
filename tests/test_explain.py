"""Explanations, and the options of `recommend`. All the data is synthetic."""

import json
from functools import cache

import numpy as np
import polars as pl
import pytest
from helpers import fit, histories_of, invoke, queries_of, scores_of

import nextitem
from nextitem.base.errors import InputError
from nextitem.data.graph import Graph
from nextitem.data.split import TEST, Split
from nextitem.serving.recommender import UnknownItemWarning


@pytest.fixture(scope="module")
def trained(shop, tmp_path_factory):
    @cache
    def folder(model):
        out = tmp_path_factory.mktemp("explain")
        own = ["model.min_cases=100"] if model == "cascade" else ["model.features=none"] * (model in ("mmks", "mkgat"))
        fit(shop / "raw", "table", model, out, ["train.epochs=5", "train.refit=false", *own])
        return out

    return folder


@pytest.fixture(scope="module")
def sessions(shop):
    split = Split.load(shop / "split")
    histories = [history for history in histories_of(split.cases(TEST, 200)) if len(set(history)) > 3]
    return [[split.item_ids[item] for item in history] for history in histories[::5][:40]]


def score(model, session, item):
    return scores_of(model.trained.model, queries_of([[model.numbers[each] for each in session]]))[
        0, model.numbers[item]
    ]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("vstan", "Score lost without this item"),
        ("tmrn", "Attention at level 2"),
        ("mmks", "Gate"),
        ("mmks", "Attention in the session"),
        ("mmks", "Attention along this path"),
        ("kgat", "Attention along this path"),
        ("mkgat", "Attention along this path"),
    ],
)
@pytest.mark.slow
def test_removing_the_evidence_lowers_the_score(trained, sessions, name, kind):
    model, losses = nextitem.load(trained(name)), []
    for session in sessions:
        best = model.explain(session, k=1, exclude_seen=True)[0]
        named = next((each["items"] for each in best["evidence"] if each["kind"] == kind), [])
        if named and (rest := [item for item in session if item not in named]):
            losses.append(score(model, session, best["item"]) - score(model, rest, best["item"]))
    assert len(losses) > 15
    assert np.mean(losses) > 0
    assert np.mean(np.array(losses) > 0) >= (0.6 if "level" in kind or "session" in kind or kind == "Gate" else 1)


@pytest.mark.slow
def test_tmrns_categories_are_those_of_the_items_and_share_all_attention(trained, shop, sessions):
    paths = dict(pl.read_parquet(shop / "tables/items.parquet").select("item", "taxonomy").iter_rows())
    evidence = nextitem.load(trained("tmrn")).explain(sessions[0][-4:])[0]["evidence"]
    for level in 1, 2:
        own = [each for each in evidence if each["kind"] == f"Attention at level {level}"]
        assert sum(each["weight"] for each in own) == pytest.approx(1, abs=1e-4)
        assert all(" > ".join(paths[item][:level]) == each["label"] for each in own for item in each["items"])


@pytest.mark.parametrize("name", ["kgat", "mkgat", "mmks"])
@pytest.mark.slow
def test_a_path_is_made_of_the_graphs_own_triples(trained, shop, sessions, name):
    graph, steps = Graph.load(shop / "graph"), 0
    triples = {(graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in graph.triples}
    for best in nextitem.load(trained(name)).explain(sessions[0], k=20):
        for each in best["evidence"]:
            if each["kind"] == "Attention along this path":
                _, first, middle, second, _ = each["label"].replace("]- ", " -[").split(" -[")
                assert {(each["items"][0], first, middle), (best["item"], second, middle)} <= triples
                steps += 1
    assert steps


@pytest.mark.slow
def test_a_cascades_contributions_add_up_and_their_removal_lowers_the_score(trained, sessions):
    model, losses = nextitem.load(trained("cascade")), []
    cascade = model.trained.model
    labels = cascade.features.names
    for session in sessions:
        best, query = model.explain(session, k=1)[0], queries_of([[model.numbers[item] for item in session]])
        candidates, rows, _ = cascade.candidates(query, np.empty((len(model.items), 1), np.float32))
        row, scores = candidates.values.tolist().index(model.numbers[best["item"]]), cascade.trees.predict(rows)
        assert len(labels) == rows.shape[1]
        assert cascade.trees.contributions(rows, row).sum() == pytest.approx(scores[row] - scores.mean(), abs=1e-3)
        column = labels.index(next(each["label"] for each in best["evidence"] if each["weight"] > 0))
        rows[row, column] = np.median(rows[:, column])
        losses.append(scores[row] - cascade.trees.predict(rows)[row])
    assert min(losses) > 0


def test_the_command_gives_titles_as_text_or_json(trained, shop, sessions):
    titles = dict(pl.read_parquet(shop / "tables/items.parquet").select("item", "title").iter_rows())
    target = nextitem.load(trained("cascade")).recommend(sessions[0], k=150)[-1].item
    found = json.loads(invoke(shop, "explain", trained("cascade"), *sessions[0], "--target", target, "--json"))
    assert [(each["rank"], each["item"], each["title"]) for each in found] == [(150, target, titles[target])]
    text = invoke(shop, "explain", trained("tmrn"), *sessions[0])
    assert any(f"{titles[item]} ({item})" in text for item in sessions[0])


@pytest.mark.parametrize("name", ["vstan", "cascade"])
def test_filters_fill_the_list_with_what_they_leave(trained, sessions, name):
    model, session = nextitem.load(trained(name)), sessions[0]
    assert {entry.item for entry in model.recommend(session)} & set(session)
    unseen = [entry.item for entry in model.recommend(session, exclude_seen=True)]
    assert len(unseen) == 20
    assert not set(unseen) & set(session)
    worst = [entry.item for entry in model.recommend(session, k=1000)[-30:]]
    assert {entry.item for entry in model.recommend(session, k=50, allowed=worst)} == set(worst)
    assert session[0] not in [entry.item for entry in model.similar(session[0])]
    with pytest.warns(UnknownItemWarning):
        assert {entry.item for entry in model.recommend(["?"], allowed=worst[:2])} == set(worst[:2])
    with pytest.raises(InputError, match="none of the allowed"):
        model.recommend(session, allowed=[])


@pytest.mark.parametrize("layout", ["{}\n{}\n", "\ufeff{}\r\n\r\n {} \r\n", "Price;Item ID\n1;{}\n2;{}"])
def test_the_allowed_items_come_as_lines_or_as_a_table(trained, sessions, tmp_path, layout):
    allowed = sorted(set(sessions[1]))[:2]
    (tmp_path / "stock.csv").write_text(layout.format(*allowed), newline="")
    (tmp_path / "queries.txt").write_text(" ".join(sessions[0]))
    for query in sessions[0], ["--input", "queries.txt"]:
        lines = invoke(tmp_path, "recommend", trained("vstan"), *query, "--allowed", "stock.csv").splitlines()
        assert sorted(line.split(",")[2] for line in lines[1:]) == allowed


@pytest.mark.slow
def test_actions_and_ratings_reach_the_model(trained, sessions):
    model, session = nextitem.load(trained("mmks")), sessions[0][:2]
    assert model.recommend(session, actions=["view", "Cart"]) != model.recommend(session, actions=["view", None])
    assert model.recommend(session, actions=[None, None]) == model.recommend(session)
    given = invoke(".", "recommend", trained("mmks"), *session, "--actions", "view,cart").splitlines()[1]
    assert float(given.split(",")[3]) == pytest.approx(model.recommend(session, actions=["view", "cart"])[0].score)
    for wrong, message in (["view", "crat"], "Did you mean 'cart'"), (["view"], "as many actions as items"):
        with pytest.raises(InputError, match=message):
            model.recommend(session, actions=wrong)
    pdnn, long = nextitem.load(trained("pdnn")), [item for each in sessions[:5] for item in each]
    for user in None, pdnn.users[0]:
        assert pdnn.recommend(long, user=user, ratings=[1] * len(long)) != pdnn.recommend(long, user=user)
        assert pdnn.recommend(long, user=user, ratings=[5] * len(long)) == pdnn.recommend(long, user=user)
