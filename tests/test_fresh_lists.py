"""A saved model knows all events, all that each user has met, and what is still on sale."""

import numpy as np
import polars as pl
import pytest
from helpers import invoke, read_json, run_stages

import nextitem


def visits():
    """Each of 100 users has three sessions. Items follow each other in a ring of 40."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{session % 100}", f"s{session}", f"p{(start + step) % 40}", 1_700_000_000 + 600 * session + step)
        for session, start in enumerate(random.integers(40, size=300))
        for step in range(5)
    ]
    events = pl.DataFrame(rows, ["user", "session", "item", "time"], orient="row")
    return events.with_columns(action=pl.Series(random.choice(["view", "view", "view", "dislike"], len(events))))


def fit(folder, events, model="item-knn", *settings):
    (folder / "log").mkdir(exist_ok=True)
    events.write_csv(folder / "log" / "events.csv")
    invoke(folder, "fit", "log", "--model", model, "--out", "model", *(f"--set={value}" for value in settings))
    return nextitem.load(folder / "model")


def items_of(found):
    return {entry.item for entry in found}


@pytest.mark.parametrize("settings", [[], ["split.protocol=leave-one-out"], ["sessionize.by=user"]], ids=str)
def test_exclude_seen_covers_every_session_and_action(tmp_path, settings):
    events = visits()
    model = fit(tmp_path, events, "item-knn", *settings)
    own = dict(events.group_by("user").agg("item").rows())
    for user, found in zip(own, model.recommend_many(users=own, k=40, exclude_seen=True), strict=True):
        assert items_of(found) == set(events["item"]) - set(own[user])


def test_exclude_seen_covers_the_unread_events_of_a_query(tmp_path):
    model = fit(tmp_path, visits(), "item-knn", "split.exclude_seen=false")
    assert "p4" in items_of(model.recommend(["p3", "p4"], actions=["view", "dislike"]))
    assert "p4" not in items_of(model.recommend(["p3", "p4"], k=40, actions=["view", "dislike"], exclude_seen=True))
    (tmp_path / "asked.csv").write_text("session,item,time,action\nx,p3,1,view\nx,p4,2,dislike\n")
    listed = invoke(tmp_path, "recommend", "model", "--input", "asked.csv", "--exclude-seen", "-k", 40)
    assert ",p4," not in listed
    assert ",p5," in listed


def test_where_nobody_returns_to_an_item_a_disliked_one_is_left_out_by_default(tmp_path):
    events = visits().drop("session").unique(["user", "item"], keep="first", maintain_order=True)
    model = fit(tmp_path, events)
    for user, items in events.filter(action="dislike").group_by("user").agg("item").rows():
        assert not items_of(model.recommend(user=user, k=40)) & set(items)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["item-knn", "glance", "cascade", "bpr-mf"])
def test_fit_saves_a_model_that_knows_the_newest_events(tmp_path, model):
    rows = [
        (f"new{n}", f"new{n}", item, 1_700_200_000 + 600 * n + step, "view")
        for n in range(45)
        for step, item in enumerate(["p3", "hit"])
    ]
    events = visits()
    saved = fit(tmp_path, pl.concat([events, pl.DataFrame(rows, events.schema, orient="row")]), model)
    assert "hit" in items_of(saved.recommend(["p3"], k=3))
    assert saved.recommend(user="new44")[0].source == model
    assert read_json(tmp_path / "model" / "metrics.json")["unseen_targets"] > 0.3  # the figures never saw it


@pytest.mark.parametrize(
    ("listed", "settings", "is_barred"),
    [
        (36, [], True),
        (36, ["columns.catalogue=partial"], False),
        (10, [], False),
        (10, ["columns.catalogue=full"], True),
    ],
)
def test_lists_keep_to_a_full_catalogue(tmp_path, listed, settings, is_barred):
    (tmp_path / "log").mkdir()
    (tmp_path / "log" / "items.csv").write_text("item,title\n" + "".join(f"p{n},Thing {n}\n" for n in range(listed)))
    model = fit(tmp_path, visits(), "item-knn", *settings)
    assert ("p38" not in items_of(model.recommend(["p37"], k=40))) == is_barred
    assert model.recommend(["p37"])[0].source == "item-knn"


def test_exports_have_todays_catalogue_and_titles(tmp_path):
    renamed = pl.when(pl.col("time") > 1_700_170_000).then(pl.lit("New")).otherwise(pl.lit("Old"))
    (tmp_path / "log").mkdir()
    visits().with_columns(title=renamed).write_csv(tmp_path / "log" / "events.csv")
    (tmp_path / "log" / "items.csv").write_text("item\n" + "".join(f"p{n}\n" for n in range(36)))
    invoke(tmp_path, "init", "shop", "--from", "log", "--model", "item-knn")
    run_stages(tmp_path / "shop")
    export = tmp_path / "shop" / "exports" / "log"
    for name in "users", "items":
        assert set(pl.read_csv(export / "lists" / f"{name}.csv")["item"]) == {f"p{n}" for n in range(36)}
    titles = [each["title"] for each in nextitem.load(export / "model").explain(["p3"], k=20)]
    assert titles.count("New") > titles.count("Old")
