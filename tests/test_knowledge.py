"""The graph, walks on it, and the embeddings learned from it."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from helpers import prepare
from torch.nn.functional import logsigmoid

from nextitem.base.errors import InputError
from nextitem.data.arrays import unit_rows
from nextitem.data.controls import shuffled_graph
from nextitem.data.graph import Graph
from nextitem.data.split import Split
from nextitem.embeddings.embed import embed
from nextitem.embeddings.settings import parse_embed
from nextitem.embeddings.transe import descend
from nextitem.embeddings.walks import walk
from nextitem.knowledge.build import GraphSettings, build_graph


@pytest.fixture
def graph_of(tmp_path):
    (tmp_path / "raw").mkdir()
    events = [f"{user},{item},{place}" for user in "uv" for place, item in enumerate(["007", "7", "007", "c", "d"])]
    (tmp_path / "raw" / "events.csv").write_text("\n".join(["user,item,position", *events]))

    def graph_of(items="item,brand,category\n007,acme|zed,a > b\n7,acme,a\nc,,x > b\n", triples=None, **settings):
        for name, text in ("items", items), ("triples", triples):
            if text:
                (tmp_path / "raw" / f"{name}.csv").write_text(text)
        prepare(tmp_path / "raw", tmp_path)
        build_graph(tmp_path / "tables", tmp_path / "split", GraphSettings(**settings), tmp_path / "graph")
        return Graph.load(tmp_path / "graph")

    return graph_of


def named(graph):
    return {(graph.entities[h], graph.relations[r], graph.entities[t]) for h, r, t in graph.triples}


def test_the_graph_joins_attributes_taxonomy_and_supplied_triples(graph_of):
    graph = graph_of(triples="head,relation,tail\n007,sequel,7\nd,made in,Peru\nd,made in,Peru\n")
    assert len(graph.triples) == 10
    assert named(graph) == {
        ("007", "sequel", "7"),
        ("d", "made in", "Peru"),
        ("007", "brand", "brand:acme"),
        ("007", "brand", "brand:zed"),
        ("7", "brand", "brand:acme"),
        ("007", "taxonomy", "taxonomy:a > b"),
        ("7", "taxonomy", "taxonomy:a"),
        ("c", "taxonomy", "taxonomy:x > b"),
        ("taxonomy:a > b", "parent category", "taxonomy:a"),
        ("taxonomy:x > b", "parent category", "taxonomy:x"),
    }
    paths = {graph.entities[item]: [graph.entities[n] for n in path if n >= 0] for item, path in enumerate(graph.paths)}
    assert (paths["007"], paths["7"], paths["d"]) == (["taxonomy:a", "taxonomy:a > b"], ["taxonomy:a"], [])
    assert named(graph.with_inverses()) - named(graph) == {(t, f"inverse of {r}", h) for h, r, t in named(graph)}


def test_rare_entities_and_unwanted_relations_can_be_left_out(graph_of):
    assert named(graph_of(relations="brand", min_triples=2)) == {(item, "brand", "brand:acme") for item in ("007", "7")}
    with pytest.raises(InputError, match="Did you mean 'brand'"):
        graph_of(relations="brands")


def test_a_dataset_with_nothing_to_join_is_refused(graph_of):
    with pytest.raises(InputError, match="attributes, a category or a triples file"):
        graph_of(items=None)


def test_the_collaborative_graph_holds_training_events_alone(graph_of, tmp_path):
    graph, split = graph_of(items=None, collaborative=True), Split.load(tmp_path / "split")
    for view, items in ("train", ["007", "7"]), ("refit", ["007", "7", "c"]):
        assert named(graph.on(split.view(view))) == {(f"user:{u}", "interact", item) for u in "uv" for item in items}


def test_a_shuffled_graph_keeps_its_shape_and_loses_its_meaning(shop):
    graph = Graph.load(shop / "graph")
    shuffled = shuffled_graph(graph, ["graph"], seed=0)
    assert Counter(map(tuple, shuffled.paths)) == Counter(map(tuple, graph.paths))
    assert (shuffled.paths[:, -1] == graph.paths[:, -1]).mean() < 0.2
    assert all(
        (graph.entities[i], "taxonomy", graph.entities[n]) in named(shuffled)
        for i, n in enumerate(shuffled.paths[:9, -1])
    )


EDGES = [(0, 1), (0, 2), (1, 2), (1, 3), (1, 4), (3, 4), (4, 5), (1, 0), (2, 2)]


def neighbours():
    triples = np.array([(head, 0, tail) for head, tail in EDGES], np.int32)
    return Graph(triples, np.empty((6, 0)), list("abcdef"), ["r"], False).neighbours()


@pytest.mark.parametrize(("p", "q"), [(1, 1), (1, 0.5), (0.1, 3), (4, 0.25), (0.2, 0.5)])
def test_walks_follow_the_formula(p, q):
    around = {v: {b for edge in EDGES for a, b in (edge, edge[::-1]) if a == v and b != v} for v in range(6)}
    walks = walk(neighbours(), np.arange(6).repeat(5000), 30, p, q, seed=0)
    assert np.bincount(walks[walks[:, 0] == 1, 1])[[0, 2, 3, 4]] / 5000 == pytest.approx(0.25, abs=0.02)
    counts = np.zeros((6, 6, 6))
    np.add.at(counts, (walks[:, :-2], walks[:, 1:-1], walks[:, 2:]), 1)
    for t in range(6):
        for v in around[t]:
            weights = np.array(
                [(1 / p if x == t else 1 if x in around[t] else 1 / q) * (x in around[v]) for x in range(6)]
            )
            np.testing.assert_allclose(counts[t, v] / counts[t, v].sum(), weights / weights.sum(), atol=0.015)


def test_walks_depend_on_the_seed_and_not_on_the_threads():
    one, many, other = (
        walk(neighbours(), np.arange(6).repeat(50), 20, 1, 0.5, seed, threads)
        for seed, threads in [(0, 1), (0, 7), (1, 1)]
    )
    np.testing.assert_array_equal(one, many)
    assert (one != other).any()


def test_a_transe_step_descends_the_loss():
    random = np.random.default_rng(0)
    entities, relations = (random.normal(0, 0.2, (rows, 4)).astype(np.float32) for rows in (3, 1))
    e, r = (torch.tensor(array, requires_grad=True) for array in (entities, relations))
    (-logsigmoid((e[0] + r[0] - e[2]).square().sum() - (e[0] + r[0] - e[1]).square().sum())).backward()
    descend(entities, relations, np.array([[0, 0, 1]]), np.array([2]), 0.1)
    for ours, theirs in (entities, e), (relations, r):
        np.testing.assert_allclose(ours, (theirs - 0.1 * theirs.grad).detach(), atol=1e-6)


def learned(shop, out, **settings):
    """How often an item's nearest neighbour is in its own finest category, of which there are ten."""
    embed(shop / "split", shop / "graph", parse_embed("embed", settings), out)
    table = pl.read_parquet(out / "train" / "items.parquet").join(pl.read_csv(shop / "raw" / "items.csv"), "item")
    vectors = unit_rows(table["vector"].to_numpy())
    nearest = (vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(1)
    assert len(table) == 200
    return (table["category"].gather(nearest) == table["category"]).mean()


@pytest.mark.parametrize("method", ["node2vec", "kg-item2vec", "line", "transe"])
def test_an_embedding_learns_the_graph_and_not_its_shuffle(shop, tmp_path, method):
    assert learned(shop, tmp_path / "true", method=method) > 0.7
    assert learned(shop, tmp_path / "shuffled", method=method, shuffle="graph") < 0.3


def test_line_puts_sibling_categories_together(shop, tmp_path):
    embed(shop / "split", shop / "graph", parse_embed("embed", {"method": "line"}), tmp_path / "line")
    leaves = pl.read_parquet(tmp_path / "line/train/categories.parquet").filter(
        pl.col("category").str.contains("shelf")
    )
    aisles, vectors = leaves["category"].str.extract(r"aisle (\d+)").to_numpy(), leaves["vector"].to_numpy()
    cosines, siblings = vectors @ vectors.T, aisles[:, None] == aisles
    assert cosines[siblings].min() > cosines[~siblings].max()


def test_an_embedding_refuses_what_it_cannot_use(shop, tmp_path):
    split = Split.load(shop / "split")
    replace(split, in_train=split.in_refit).save(tmp_path / "other")
    for folder, graph, settings, message in [
        (shop / "split", None, {"method": "transe"}, "transe needs"),
        (shop / "split", None, {"shuffle": "graph"}, "cannot shuffle"),
        (tmp_path / "other", shop / "graph", {"method": "line"}, "another dataset or split"),
    ]:
        with pytest.raises(InputError, match=message):
            embed(folder, graph, parse_embed("embed", settings), tmp_path / "out")


def test_a_diverging_embedding_names_its_setting(shop, tmp_path):
    with pytest.raises(InputError, match=r"diverged.*embed\.learning_rate"):
        embed(
            shop / "split",
            shop / "graph",
            parse_embed("embed", {"method": "line", "learning_rate": 1000}),
            tmp_path / "out",
        )
    assert list(tmp_path.iterdir()) == []
