"""Noise must score at chance, and the test period must not reach what is learned."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import histories_of, invoke, prepare, read_json

from nextitem.base.storage import read_arrays
from nextitem.data.split import TEST, VALID

START = datetime(2024, 1, 1)
ITEMS = 200


def sorted_baskets(baskets=3000):
    """Random baskets of eight products, each sorted by name. The names are in another order than the ids."""
    random = np.random.default_rng(0)
    ids = random.permutation(ITEMS)
    rows = [
        (f"o{basket}", f"u{user}", f"p{ids[name]}", START + timedelta(hours=basket))
        for basket, user in enumerate(random.integers(300, size=baskets))
        for name in np.sort(random.choice(ITEMS, 8, replace=False))
    ]
    return pl.DataFrame(rows, ["session", "user", "item", "time"], orient="row")


def prepared(events, work, **settings):
    work.mkdir(exist_ok=True)
    events.write_csv(work / "events.csv")
    return prepare(work / "events.csv", work, **settings)


def fitted(events, work, model, *settings):
    work.mkdir(exist_ok=True)
    events.write_csv(work / "events.csv")
    output = invoke(work, "fit", "events.csv", "--model", model, "--out", "model", *(f"--set={s}" for s in settings))
    return read_json(work / "model" / "metrics.json"), output


@pytest.mark.parametrize(
    ("columns", "question", "settings"),
    [
        ("user", "Which items come next", []),
        ("user session", "Which items come next", []),
        ("session", "completes this basket", []),
        ("user", "Which items come next", ["split.protocol=leave-one-out"]),
    ],
)
@pytest.mark.slow
def test_sorted_baskets_of_noise_score_at_chance(tmp_path, columns, question, settings):
    events = sorted_baskets().select(*columns.split(), "item", "time")
    metrics, output = fitted(events, tmp_path, "gru4rec", "train.epochs=3", "split.exclude_seen=false", *settings)
    assert metrics["recall@20"] == pytest.approx(20 / ITEMS, abs=0.025)
    assert question in output


def test_a_position_or_file_order_keeps_the_order(tmp_path):
    events = sorted_baskets(100).drop("user")
    first = events["item"].head(8).to_list()
    numbered = events.with_columns(position=pl.int_range(pl.len()).over("session"))
    for split, _ in prepared(numbered, tmp_path), prepared(events, tmp_path, file_order=True):
        assert [split.item_ids[item] for item in split.log.items[:8]] == first
        assert split.rules.ties == "ordered"


def test_no_history_holds_an_event_with_its_targets_time(tmp_path):
    events = sorted_baskets(600).drop("session")
    split, summary = prepared(pl.concat([events, events[::9]]), tmp_path)
    baskets = {(time, frozenset(items)) for time, items in events.group_by("time").agg("item").rows()}
    for cases in split.view("train").cases, split.cases(VALID, ITEMS), split.cases(TEST, ITEMS):
        times = cases.log.times
        assert (times[cases.ends - 1] < times[cases.ends]).all()
        assert min(map(len, histories_of(cases))) >= 8
    assert len(cases) == summary["test_cases"]
    for targets in np.split(cases.targets.values, cases.targets.offsets[1:-1]):
        assert len(targets) == 8
        assert frozenset(split.item_ids[item] for item in targets) in {items for _, items in baskets}


@pytest.mark.parametrize("columns", ["user", "session", "user session"])
def test_the_order_of_the_rows_changes_nothing(tmp_path, columns):
    events = sorted_baskets(600).select(*columns.split(), "item", pl.col("time").dt.date())
    for name, rows in ("a", events), ("b", events.reverse()), ("c", events.sample(fraction=1, shuffle=True, seed=0)):
        prepared(rows, tmp_path / name)
    for file in "events.safetensors", "items.json", "users.json":
        assert len({(tmp_path / name / "split" / file).read_bytes() for name in "abc"}) == 1


def shop_log(seed):
    """The first four fifths are the same for every seed. The rest has other users, items, actions and attributes."""

    def rows(random, sessions, extra):
        size = 6 * len(sessions)
        return pl.DataFrame(
            {
                "session": np.repeat(sessions, 6),
                "user": np.repeat(random.integers(60 + extra, size=len(sessions)), 6),
                "item": (items := random.integers(80 + extra, size=size)),
                "time": 1_700_000_000 + np.repeat(sessions, 6) * 600 + np.sort(random.integers(5, size=size) * 60),
                "action": random.choice(["view", "cart", "buy", *["ask"] * bool(extra)], size),
                "brand": [f"b{item % 7 + extra}" if random.random() < 0.2 else None for item in items],
                "price": items * 1.5 + extra + 0.25,
                "title": [f"thing w{item % 5} w{item % 11 + extra}" for item in items],
            }
        ).with_columns(pl.col("time") + pl.Series(random.integers(4, size=size)))

    test_sessions = np.arange(400, 500 + 10 * seed) + 200
    test = rows(np.random.default_rng(seed), test_sessions, 30 * seed)
    robot = test.head(200 * seed).with_columns(user=pl.lit(3, pl.Int64), session=pl.col("session") + 1000)
    events = pl.concat([rows(np.random.default_rng(9), np.arange(400), 0), test, robot])
    return events.sample(fraction=1, shuffle=True, seed=seed)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("cascade", ["model.min_cases=50"]),
        ("glance", ["model.features=graph,text", "train.cold_items=true"]),
        ("mmks", []),
        ("kgat", ["sessionize.by=user"]),
        ("sr-i2v", []),
    ],
)
@pytest.mark.slow
def test_whatever_changes_in_the_test_period_no_weight_changes(tmp_path, monkeypatch, model, settings):
    monkeypatch.setattr("nextitem.pipeline.fit._trains_on_all_events", lambda *_: False)
    cuts = ["split.test=2023-11-18T12:00", "split.valid=2023-11-17T02:00", "sessionize.max_user_events=150"]
    for seed in 0, 1:
        fitted(shop_log(seed), tmp_path / str(seed), model, "train.epochs=2", *cuts, *settings)
    first, second = (read_arrays(tmp_path / seed / "model" / "weights.safetensors") for seed in "01")
    assert first.keys() == second.keys()
    assert [name for name in first if first[name].tobytes() != second[name].tobytes()] == []


@pytest.mark.slow
def test_an_attribute_that_only_purchases_fill_tells_nothing_of_later_purchases(tmp_path):
    random = np.random.default_rng(0)
    events = pl.DataFrame({"session": np.arange(24_000) // 6, "item": random.integers(4000, size=24_000)})
    bought = pl.int_range(pl.len()) % 6 == 5
    events = events.with_columns(
        time=1_700_000_000 + pl.int_range(pl.len()),
        action=pl.when(bought).then(pl.lit("buy")).otherwise(pl.lit("view")),
        brand=pl.when(bought).then(pl.format("b{}", pl.col("item") % 3)),
    )
    settings = "sessionize.target_actions=buy", "model.features=graph", "evaluate.k=1000", "train.epochs=3"
    assert fitted(events, tmp_path, "gru4rec", *settings)[0]["recall@1000"] == pytest.approx(0.25, abs=0.07)


def test_yoochooses_categories_come_from_training_clicks(tmp_path):
    lines = [
        f"{session},2014-04-{1 + session // 10:02}T10:00:0{step}.000Z,{item},{5 if session >= 90 else usual}"
        for session in range(100)
        for step, (item, usual) in enumerate([(1, 2), (2, 0), (3, 0)])
    ]
    (tmp_path / "yoochoose-clicks.dat").write_text("\n".join(lines))
    prepare(tmp_path, tmp_path / "work", "yoochoose", split={"test": "12h", "valid": 0.2})
    items = pl.read_parquet(tmp_path / "work" / "split" / "content" / "items.parquet")
    assert dict(items.select("item", "taxonomy").rows()) == {"1": ["2"], "2": None, "3": None}


def test_the_robot_warning_names_nobody(tmp_path):
    events = sorted_baskets(600).drop("session").with_columns(time=pl.int_range(pl.len()) + 1_700_000_000)
    robot = pl.when(pl.int_range(pl.len()) % 3 == 0).then(pl.lit("jo@example.com")).otherwise("user")
    _, summary = prepared(events.with_columns(user=robot), tmp_path)
    assert any("robots" in warning for warning in summary["warnings"])
    assert "example.com" not in (tmp_path / "data.json").read_text()
