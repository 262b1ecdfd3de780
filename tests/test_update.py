"""`nextitem update`: newer events and new items, added to a saved model."""

import shutil

import numpy as np
import polars as pl
import pytest
from helpers import edit, invoke, read_json, run_stages

import nextitem
from nextitem.base.locks import locked
from nextitem.prepare.more_items import add_items

START = 1_700_000_000
QUICK = {"train": {"epochs": 6, "batch_size": 128, "device": "cpu"}}


def visits(sessions=300):
    """Each of 100 users has three sessions. Items follow each other in a ring of 40."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{session % 100}", f"s{session}", f"p{(start + step) % 40}", START + 600 * session + step)
        for session, start in enumerate(random.integers(40, size=sessions))
        for step in range(5)
    ]
    events = pl.DataFrame(rows, ["user", "session", "item", "time"], orient="row")
    return events.with_columns(action=pl.Series(random.choice(["view", "view", "view", "order"], len(events))))


def next_day():
    """New users, who go from p3 to a new item, with a new action that comes first in the alphabet."""
    rows = [
        (f"new{n}", f"new{n}", item, START + 200_000 + 600 * n + step, action)
        for n in range(45)
        for step, (item, action) in enumerate([("p3", "view"), ("p99", "cart"), ("p20", "order")])
    ]
    return pl.DataFrame(rows, visits(1).schema, orient="row")


def catalogue():
    """Each run of five items shares a brand and a word."""
    words = ["kettle", "lamp", "sofa", "rake", "drill", "scarf", "boots", "tent"]
    rows = [(f"p{n}", f"{words[n // 5]} {words[n // 5]}s model", f"b{n // 5}", 1.5 + n) for n in range(40)]
    return pl.DataFrame(rows, ["item", "title", "brand", "price"], orient="row")


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def first(model, items, k=3, **options):
    return [entry.item for entry in model.recommend(items, k, **options)]


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    nextitem.fit(visits(), catalogue(), "vstan").save(folder)
    return folder


@pytest.fixture
def saved(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "model")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("cascade", QUICK | {"model": {"min_cases": 50, "trees": 10}}),
        ("gru4rec", QUICK | {"model": {"actions": True, "dim": 40}}),  # as many dimensions as items
        ("sasrec", QUICK | {"split": {"protocol": "leave-one-out"}}),
        ("seq-mf", QUICK),
    ],
)
def test_a_model_learns_the_new_day_and_forgets_nothing(tmp_path, model, settings):
    before = nextitem.fit(visits(), catalogue().drop("title"), model, tmp_path, settings)
    found = nextitem.update(tmp_path, next_day())
    assert (found["events"], found["users"], found["items"], found["updates"]) == (135, 45, 1, 1)

    after = nextitem.load(tmp_path)
    assert "p99" in first(after, ["p3"])
    assert "p20" in first(after, ["p3", "p99"])
    assert after.recommend(user="new44")[0].source == model
    assert after.rules.actions == [*before.rules.actions, "cart"]
    assert after.metrics == before.metrics

    def ring(recommender):
        return sum(f"p{n + 1}" in first(recommender, [f"p{n - 1}", f"p{n}"]) for n in range(5, 39))

    assert ring(after) >= max(25, ring(before) - 2)


@pytest.mark.parametrize("model", ["vstan", "tifu-knn"])
def test_a_counting_model_becomes_what_a_fit_on_all_events_gives(tmp_path, model):
    events = pl.concat([visits(), next_day()])
    settings = {"sessionize": {"by": "user", "gap": "30m"}, "columns": {"block": "p9"}}
    nextitem.fit(events.head(1402), model=model, out=tmp_path, settings=settings)  # it stops within a session
    nextitem.update(tmp_path, events[1300:1550])
    assert nextitem.update(tmp_path, events[1500:])["repeated_events"] == 50 - (events[1500:1550]["item"] == "p9").sum()
    whole = nextitem.fit(events, model=model, settings=settings)
    updated = nextitem.load(tmp_path)
    assert updated.recommend_many(users=whole.users) == whole.recommend_many(users=whole.users)
    assert read_json(tmp_path / "model.json")["dates"]["until"] == "2023-11-17T13:06:42Z"


@pytest.mark.parametrize("clock", ["time", "position", None])
def test_the_same_file_twice_changes_nothing(tmp_path, clock):
    def write(events, name):
        (events.rename({"time": clock}) if clock else events.drop("time")).write_csv(tmp_path / name)

    write(visits(), "log.csv")
    write(next_day(), "day.csv")
    write(pl.concat([next_day().tail(30), next_day().tail(3).with_columns(session=pl.lit("later"))]), "overlap.csv")
    order = [] if clock else ["--set", "columns.file_order=true"]
    invoke(tmp_path, "fit", "log.csv", "--model", "pop", "--out", "model", *order)
    assert "Added 135 events, 45 users and 1 items" in invoke(tmp_path, "update", "model", "day.csv")
    assert "Added 3 events" in invoke(tmp_path, "update", "model", "overlap.csv")
    once = contents(tmp_path / "model")
    for name in "day.csv", "log.csv", "overlap.csv":
        assert "stays as it is" in invoke(tmp_path, "update", "model", name)
    assert contents(tmp_path / "model") == once


def test_session_numbers_that_start_again_each_day_stay_apart(tmp_path):
    nextitem.fit(visits(), model="vstan", out=tmp_path)
    days = [
        visits(30).with_columns(pl.col("time") + 86_400 * day, user=f"{day}" + pl.col("user"), item=pl.lit(f"day{day}"))
        for day in (3, 4)
    ]
    for day in days:
        assert nextitem.update(tmp_path, day)["events"] == 150
    assert not nextitem.update(tmp_path, days[0])["changed"]
    assert len(nextitem.load(tmp_path).trained.model.strengths) == 360


def test_an_items_file_adds_and_changes_items_and_only_a_whole_one_retires_any(saved):
    few = pl.DataFrame({"item": ["p5", "p77"], "brand": ["other", "other"]})
    few.write_csv(saved.parent / "items.csv")
    assert "1 new items wait" in invoke(saved.parent, "update", "model", "items.csv")
    assert not nextitem.update(saved, items=few)["changed"]
    (saved.parent / "items.csv").unlink()
    nextitem.update(saved, next_day().with_columns(pl.col("item").replace("p99", "p77")))
    model = nextitem.load(saved)
    assert set(first(model, ["p3"], 40, where={"brand": "other"})) == {"p5", "p77"}
    assert model.explain(["p4"], target="p5")[0]["title"] == "lamp lamps model"

    assert nextitem.update(saved, items=catalogue().filter(pl.col("item") != "p8"))["retired_items"] == 2
    assert not {"p8", "p77"} & set(first(nextitem.load(saved), ["p7"], 50))
    assert nextitem.update(saved, items=few)["retired_items"] == 1


@pytest.mark.slow
def test_a_cascade_carries_ease_over_until_the_log_has_grown(tmp_path):
    sources = {"sources": ["vstan", "ease"], "min_cases": 50, "trees": 10}
    before = nextitem.fit(visits(), model="cascade", out=tmp_path, settings={"model": sources})

    def ease(model, items):
        weights = model.trained.model.sources[1].model.weights
        return weights[np.ix_(*[model.numbers.find_all(items)] * 2)]

    late = visits(1).with_columns(session=pl.lit("late"), item=pl.lit("p100"))  # an old item moves the others' numbers
    nextitem.update(tmp_path, pl.concat([late, next_day()]))
    after = nextitem.load(tmp_path)
    assert after.items[:40] != before.items
    assert np.array_equal(ease(after, before.items), ease(before, before.items))
    assert "p99" in first(after, ["p3"], 5)
    nextitem.update(tmp_path, next_day().with_columns(pl.col("time") + 50_000, session="later" + pl.col("session")))
    assert ease(nextitem.load(tmp_path), ["p3", "p99"])[0, 1] > 0.1


@pytest.mark.slow
def test_a_cascades_ranker_follows_a_change_of_habits_once_it_has_enough_cases(tmp_path):
    def returns(day, sessions):
        """Each session goes back and forth between two items, where the old ones never repeated any."""
        pairs = np.random.default_rng(day).integers(40, size=(sessions, 2)).tolist()
        rows = [
            (f"d{day}s{session}", f"p{pair[step % 2]}", START + 200_000 * day + 100 * session + step)
            for session, pair in enumerate(pairs)
            for step in range(5)
        ]
        return pl.DataFrame(rows, ["session", "item", "time"], orient="row")

    def slopes():
        return nextitem.load(tmp_path).trained.model.trees.slopes

    settings = {"model": {"sources": ["vstan", "recently-viewed"], "trees": 10}, "split": {"exclude_seen": False}}
    old = visits(600).drop("user", "action").with_columns(pl.col("time") - 200_000)
    assert nextitem.fit(old, out=tmp_path, settings=settings).trained.model.has_ranker
    fitted = slopes()
    nextitem.update(tmp_path, returns(1, 200))
    assert np.array_equal(slopes(), fitted)
    assert nextitem.evaluate(tmp_path, returns(3, 100), k=2)["metrics"]["recall@2"] < 0.4
    nextitem.update(tmp_path, returns(2, 300))
    assert nextitem.evaluate(tmp_path, returns(3, 100), k=2)["metrics"]["recall@2"] > 0.65


def test_a_days_dates_are_read_in_the_order_that_the_log_showed(tmp_path):
    def spelt(events):
        return events.with_columns(pl.from_epoch("time").dt.strftime("%d/%m/%Y %H:%M:%S"))

    nextitem.fit(spelt(visits()), model="pop", out=tmp_path)
    day = next_day().with_columns(pl.col("time") + 15 * 86_400)
    assert nextitem.update(tmp_path, spelt(day))["until"].startswith("2023-12-02")


@pytest.mark.parametrize("owner", ["user", "session"])
def test_an_export_gets_a_release_with_new_lists(tmp_path, owner):
    dropped = ["user"] * (owner == "session")
    visits().drop(dropped).write_csv(tmp_path / "log.csv")
    invoke(tmp_path, "init", "shop", "--from", "log.csv", "--model", "item-knn")
    project = tmp_path / "shop"
    (project / "stock.txt").write_text("p99\np4\np20\np30\n")
    edit(project / "params.yaml", "log: {dataset: log, k: 20", "log: {dataset: log, allowed: stock.txt, k: 2")
    run_stages(project)
    export = project / "exports" / "log"

    assert nextitem.update(export / "model", next_day().drop(dropped))["events"] == 135
    assert not nextitem.update(export, next_day().drop(dropped))["changed"]
    run_stages(project)  # which has built nothing new, and must leave the update live
    lists = pl.read_csv(export / "lists" / "items.csv")
    assert set(lists.filter(query="p3")["item"]) == {"p99", "p4"}
    assert len(pl.read_csv(export / "lists" / f"{owner}s.csv").filter(query="new44")) == 2
    assert read_json(export / "releases" / "2" / "release.json")["new_period"]["events"] == 135
    invoke(project, "rollback")
    assert "p99" not in nextitem.load(export).items
    assert nextitem.evaluate(export, next_day().drop(dropped))["events"] == 135
    with pytest.raises(nextitem.InputError, match="A project's runs have none"):
        nextitem.update(project / "models" / "log-item-knn", next_day())


def test_a_new_price_falls_into_the_old_bins():
    def items(names, labels):
        return pl.DataFrame({"item": names, "attribute.price": [[label] for label in labels]})

    old = items(["a", "b", "c"], ["1 to 5", "5 to 20", "20 to 99.5"])
    found = add_items(old, items(["d", "e"], ["0.5 to 7", "7 to 7"]), pl.DataFrame({"item": ["f"]}))
    assert found["attribute.price"].to_list()[3:] == [["1 to 5"], ["5 to 20"], None]


@pytest.mark.slow
@pytest.mark.parametrize(("model", "feature"), [("glance", "graph"), ("content-knn", "text")])
def test_an_item_with_only_content_is_placed_among_its_like(tmp_path, model, feature):
    train = QUICK["train"] | {"cold_items": True} if model == "glance" else {}
    nextitem.fit(visits(), catalogue().drop("price"), model, tmp_path, {"model": {"features": feature}, "train": train})
    arrival = pl.DataFrame({"item": ["fresh"], "title": ["green rake"], "brand": ["b3"]})
    assert nextitem.update(tmp_path, items=arrival)["items"] == 1
    model = nextitem.load(tmp_path)
    assert "fresh" in first(model, ["p15", "p16"], 8)
    assert "fresh" not in first(model, ["p30", "p31"], 8)
    assert set(first(model, ["fresh"], 3)) <= {"fresh", *(f"p{n}" for n in range(15, 22))}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda day: day.drop("action"), "lacks 'action'"),
        (lambda day: day.clear(), "holds no events"),
        (lambda day: day.head(2).with_columns(pl.col("time") + 10**9), "event 1: time .* is far from the other times"),
    ],
)
def test_a_faulty_file_leaves_the_model_as_it_was(saved, change, complaint):
    before = contents(saved)
    with pytest.raises(nextitem.InputError, match=complaint):
        nextitem.update(saved, change(next_day()))
    assert contents(saved) == before


def test_an_update_takes_the_lock_and_a_failed_one_changes_nothing(saved, monkeypatch):
    before = contents(saved)
    with locked(saved), pytest.raises(nextitem.InputError, match="Another process"):
        nextitem.update(saved, next_day())

    def fail(*_):
        raise OSError("No space left")

    monkeypatch.setattr("nextitem.data.swap._flush", fail)
    with pytest.raises(OSError, match="No space"):
        nextitem.update(saved, next_day())
    assert contents(saved) == before


def test_a_model_answers_without_its_archive_and_says_what_an_update_needs(saved):
    (saved / "archive.zip").write_bytes(b"cut off")
    with pytest.raises(nextitem.InputError, match=r"archive\.zip is damaged.* fit the model once more"):
        nextitem.update(saved, next_day())
    (saved / "archive.zip").unlink()
    assert first(nextitem.load(saved), ["p3"])
    with pytest.raises(nextitem.InputError, match=r"archive\.zip is missing"):
        nextitem.update(saved, next_day())


@pytest.mark.slow
def test_a_model_that_is_saved_without_its_layers_says_so(tmp_path):
    nextitem.fit(visits(), model="bpr-mf", out=tmp_path, settings={"train": {"epochs": 1, "refit": False}})
    assert not (tmp_path / "archive.zip").exists()
    with pytest.raises(nextitem.InputError, match="cannot be updated: 'bpr-mf'"):
        nextitem.update(tmp_path, next_day())
