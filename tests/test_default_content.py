"""What the default model makes of text, given vectors and new items, with no setting. All the data is synthetic."""

import numpy as np
import polars as pl
import pytest
from helpers import Ingested, fit, invoke, read_json, read_params

import nextitem
from nextitem.base.errors import InputError
from nextitem.data.arrays import Ragged
from nextitem.knowledge.vectors import given_vectors
from nextitem.models.terms import Terms

THEMES = 40
QUICK = ["train.epochs=2"]


def write_log(folder, arrivals=True, sessions=1200, **columns):
    """A session keeps to one theme. With `arrivals`, each theme gains items as time passes."""
    random = np.random.default_rng(0)
    rows = []
    for session in range(sessions):
        theme = random.integers(THEMES)
        on_sale = 4 + 12 * session // sessions if arrivals else 8
        items = random.choice(np.arange(on_sale)[-8:], 4, replace=False) * THEMES + theme
        rows += [(session, f"p{item}", 1_700_000_000 + 600 * session + n) for n, item in enumerate(items)]
    folder.mkdir()
    pl.DataFrame(rows, ["session", "item", "time"], orient="row").write_csv(folder / "events.csv")
    numbers = range(17 * THEMES)  # the last of each theme has no event
    described = {name: [describe(number) for number in numbers] for name, describe in columns.items()}
    pl.DataFrame({"item": [f"p{number}" for number in numbers], **described}).write_csv(folder / "items.csv")
    return folder


def title(number):
    return f"theme{number % THEMES} line{number % THEMES} article {number}"


def vector(number):
    noise = np.random.default_rng(1000 + number).normal(size=16) / 10
    return str((np.random.default_rng(number % THEMES).normal(size=16) + noise).round(4).tolist())


@pytest.mark.slow
@pytest.mark.parametrize("column", [{"title": title}, {"embedding": vector}])
def test_new_items_are_recommended_and_start_a_query_where_they_matter(tmp_path, column):
    metrics = fit(write_log(tmp_path / "log", **column), "table", "cascade", tmp_path / "model", QUICK)
    assert metrics["cold_recall@20"] > 0.5
    assert metrics["warm_recall@20"] > 0.9
    model = nextitem.load(tmp_path / "model")
    newest = f"p{16 * THEMES + 3}"
    assert newest in [entry.item for entry in model.recommend([f"p{15 * THEMES + 3}"])]
    found = model.recommend([newest], k=200)
    assert len(found) == 200
    assert {(int(entry.item[1:]) % THEMES, entry.source) for entry in found[:3]} == {(3, "cascade")}
    assert model.explain([newest], k=1)[0]["evidence"]


@pytest.mark.slow
def test_new_items_stay_out_where_the_log_has_none_and_come_in_on_request(tmp_path):
    log = write_log(tmp_path / "log", arrivals=False, sessions=500, title=title)
    newest = f"p{16 * THEMES + 3}"
    fit(log, "table", "cascade", tmp_path / "model", ["train.epochs=1"])
    assert newest not in nextitem.load(tmp_path / "model").items
    fit(
        log, "table", "cascade", tmp_path / "model", ["train.epochs=1", "train.cold_items=true", "model.min_cases=1000"]
    )
    assert read_json(tmp_path / "model/model.json")["training"]["trees"] == 0
    assert int(nextitem.load(tmp_path / "model").recommend([newest], exclude_seen=True)[0].item[1:]) % THEMES == 3


@pytest.mark.parametrize(("describe", "has_text"), [(title, True), (str, False)])
def test_init_uses_the_text_unless_no_word_recurs(tmp_path, describe, has_text):
    invoke(tmp_path, "init", "project", "--from", write_log(tmp_path / "log", title=describe))
    params = read_params(tmp_path / "project")
    assert bool(params["text"]) == has_text
    assert ("log-content-knn" in params["cascades"]["log-cascade"]["sources"]) == has_text


def test_tf_idf_cosines():
    terms = Terms.of(Ragged.of([[0, 1, 1], [0, 1, 2], [0], []]), 4)
    dense = np.zeros((4, 3))
    dense[Ragged(terms.offsets, terms.columns).owners, terms.columns] = terms.weights
    common, shared, own = np.log(5 / np.array([3, 2, 1]))
    assert dense[0] @ dense[1] == pytest.approx(np.hypot(common, shared) / np.linalg.norm([common, shared, own]))


VECTORS = np.random.default_rng(0).normal(size=(3, 5)).round(3)


def ingest_items(folder, cells):
    pl.DataFrame({"session": 1, "item": ["a", "b", "c"], "time": [1, 2, 3]}).write_parquet(folder / "events.parquet")
    pl.DataFrame({"item": ["a", "b", "c", "d", "e", "f"][: len(cells)], "x": cells}).write_parquet(
        folder / "items.parquet"
    )
    return Ingested(folder, folder.with_name(f"{folder.name}-tables"))


@pytest.mark.parametrize(
    "cells",
    [
        VECTORS,
        [*VECTORS.tolist(), None, []],
        [str(row) for row in VECTORS],
        [str(row.tolist()) for row in VECTORS],
        [" ".join(map(str, row)) for row in VECTORS],
    ],
)
def test_a_column_of_vectors_gives_no_labels(tmp_path, cells):
    assert ingest_items(tmp_path, cells).triples.is_empty()
    items, vectors = given_vectors(tmp_path.with_name(f"{tmp_path.name}-tables"))
    assert items == ["a", "b", "c"]
    np.testing.assert_allclose(vectors, VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True), atol=1e-6)


def test_lists_of_sizes_stay_labels(tmp_path):
    assert len(ingest_items(tmp_path, [[7.0, 7.5, 8.0, 8.5]] * 3).triples) == 12


def test_a_vector_that_is_cut_off_is_named(tmp_path):
    with pytest.raises(InputError, match=r"row 6.*is not 5 numbers"):
        ingest_items(tmp_path, [*np.random.default_rng(0).normal(size=(5, 5)).tolist(), [0.5, 0.25]])


def test_an_item_gets_the_vectors_of_its_entities(tmp_path):
    log = tmp_path / "mind"
    log.mkdir()
    (log / "behaviors.tsv").write_text("1\tU1\t11/12/2019 3:13:45 PM\tN1\tN2-1 N3-0\n")
    mentions = {"N1": '[{"WikidataId": "Q1"}, {"WikidataId": "Q2"}]', "N2": '[{"WikidataId": "Q9"}]', "N3": "[]"}
    (log / "news.tsv").write_text("".join(f"{item}\ta\tb\tt\t\tu\t{each}\t[]\n" for item, each in mentions.items()))
    (log / "entity_embedding.vec").write_text("Q1\t3\t0\t\nQ2\t0\t4\t\n")
    Ingested(log, tmp_path / "tables", "mind")
    items, vectors = given_vectors(tmp_path / "tables")
    assert items == ["N1"]
    np.testing.assert_allclose(vectors, [[0.6, 0.8]])
