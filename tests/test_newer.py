"""`nextitem evaluate`: a saved model on newer events."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from helpers import invoke, read_json

import nextitem

START = 1_700_000_000
CUT = START + 600 * 320 + 2  # within a session


def visits():
    """Each of 100 users has four sessions. Items mostly follow each other in a ring of 40."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{session % 100}", f"s{session}", f"p{item}", START + 600 * session + step)
        for session, start in enumerate(random.integers(40, size=400))
        for step, item in enumerate((start + np.cumsum(random.integers(1, 4, size=5))) % 40)
    ]
    events = pl.DataFrame(rows, ["user", "session", "item", "time"], orient="row")
    return events.with_columns(action=pl.Series(random.choice(["view", "view", "order", "dislike"], len(events))))


def fit_before_the_cut(events, model, out, **sessionize):
    """The model stops at the cut, and its own figures are those of the events after it."""
    split = {"test": datetime.fromtimestamp(CUT, UTC).isoformat(), "exclude_seen": False}
    settings = {"sessionize": sessionize, "split": split}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nextitem.pipeline.fit._trains_on_all_events", lambda *_: False)
        return nextitem.fit(events, model=model, out=out, settings=settings)


@pytest.mark.parametrize(
    ("model", "sessionize", "baskets"),
    [
        ("vstan", {}, False),
        ("vstan", {"by": "user", "gap": "30m"}, False),
        ("buy-again", {"target_actions": ["order"]}, False),
        ("recently-viewed", {"by": "user"}, False),
        ("tifu-knn", {}, True),
    ],
)
def test_the_figures_are_those_of_the_evaluate_stage(tmp_path, model, sessionize, baskets):
    events = visits()
    if baskets:
        events = events.with_columns(pl.col("time").min().over("session"))
    fitted = fit_before_the_cut(events, model, tmp_path, **sessionize)
    newer = events.filter(pl.col("time") >= CUT)
    # A session that runs across the cut needs its start, which the model holds only where sequences go by user.
    for given in [events, newer] if baskets or "by" in sessionize else [events]:
        found = nextitem.evaluate(tmp_path, given)
        assert found["cases"] == fitted.metrics["cases"]
        assert found["metrics"] == {name: fitted.metrics[name] for name in found["metrics"]}
        if model in found["baselines"]:
            assert found["baselines"][model] == found["metrics"]


def test_the_command_reads_as_the_fit_did_and_leaves_out_what_the_model_has_seen(tmp_path):
    events = visits().rename({"item": "thing"}).with_columns(action=pl.lit("order"))
    events.write_csv(tmp_path / "all.csv", separator=";")
    until = datetime.fromtimestamp(CUT, UTC).isoformat()
    settings = ["columns.item=thing", "columns.block=p7", f"columns.until={until}", "split.exclude_seen=false"]
    invoke(tmp_path, "fit", "all.csv", "--model", "item-knn", "--out", "model", *(f"--set={s}" for s in settings))

    found = json.loads(invoke(tmp_path, "evaluate", "model", "all.csv", "--json", "-k", 5))
    kept = events.filter(pl.col("thing") != "p7")
    assert found["events"] == (kept["time"] >= CUT).sum()
    assert found["events_left_out"] == (kept["time"] < CUT).sum()
    assert found["version"] == nextitem.__version__
    assert found["learned"] == read_json(tmp_path / "model" / "model.json")["dates"]
    assert found["learned"]["from"].startswith("2023-11-14T22:13")
    assert found["learned"]["until"] < found["tested"]["from"]
    assert list(found["baselines"]) == ["pop", "bestsellers", "recently-viewed", "buy-again"]
    assert found["metrics"]["recall@5"] > 2 * max(each["recall@5"] for each in found["baselines"].values())
    assert f"{found['metrics']['recall@5']:.4f}" in invoke(tmp_path, "evaluate", "model", "all.csv", "-k", 5)

    with pytest.raises(nextitem.InputError, match="has seen all"):
        nextitem.evaluate(tmp_path / "model", events.filter(pl.col("time") < CUT))
    with pytest.raises(nextitem.InputError, match="hold no case"):
        nextitem.evaluate(tmp_path / "model", events.tail(1))
    with pytest.raises(nextitem.InputError, match="these have none"):
        nextitem.evaluate(tmp_path / "model", events.rename({"time": "position"}))


def test_without_a_clock_a_users_own_items_count_as_seen(tmp_path):
    events = visits().select("user", "item", position="time").unique(["user", "item"], keep="first").sort("position")
    is_newer = pl.col("position") == pl.col("position").max().over("user")
    fitted = nextitem.fit(events, model="item-knn", out=tmp_path)  # it holds out each user's last event
    for given in events, events.filter(is_newer):
        found = nextitem.evaluate(tmp_path, given)
        assert found["events"] == 100
        assert found["metrics"]["mrr@20"] == fitted.metrics["mrr@20"]
