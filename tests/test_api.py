"""`nextitem.fit`, and queries as DataFrames."""

import gc
import inspect
import logging
import os
import sys
import tempfile
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ROOT, invoke, read_json, run
from polars.testing import assert_frame_equal

import nextitem

SETTINGS = {"sessionize": {"gap": "30m"}}


def log():
    """Each of 40 users has five visits. Items follow each other in a ring of 30."""
    starts = np.random.default_rng(0).integers(30, size=200).tolist()
    rows = [
        (visit % 40, 17000 + (start + step) % 30, datetime(2024, 3, 1) + timedelta(hours=visit, minutes=step))
        for visit, start in enumerate(starts)
        for step in range(4)
    ]
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row")


def fit(events, **options):
    return nextitem.fit(events, model="item-knn", **{"settings": SETTINGS} | options)


def outcome(model):
    return model.metrics, model.items, model.users, model.recommend_many(users=model.users)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """The log as a file, and the model that the command makes of it."""
    folder = tmp_path_factory.mktemp("api")
    log().write_csv(folder / "events.csv")
    invoke(folder, "fit", "events.csv", "--model=item-knn", "--out=model", "--set=sessionize.gap=30m")
    return folder


@pytest.fixture
def model(work):
    return nextitem.load(work / "model")


def in_zone(events, zone):
    return events.assign(time=events["time"].dt.tz_localize("UTC").dt.tz_convert(zone))


def in_two_zones(events):
    zones = [UTC, timezone(timedelta(hours=-7))]
    times = [time.tz_localize("UTC").astimezone(zones[row % 2]) for row, time in enumerate(events["time"])]
    return events.assign(time=pd.Series(times, dtype=object))


def with_mixed_ids(events):
    return events.assign(item=[item if row % 2 else str(item) for row, item in enumerate(events["item"])])


FORMS = {
    "polars": pl.from_pandas,
    "polars categories": lambda events: pl.from_pandas(events).cast({"item": pl.String}).cast({"item": pl.Categorical}),
    "polars objects": lambda events: pl.from_pandas(events).with_columns(
        item=pl.Series(events["item"].tolist(), dtype=pl.Object)
    ),
    "pandas": lambda events: events,
    "numbered otherwise": lambda events: events.set_axis([7] * len(events)),
    "named index": lambda events: events.set_index(["user", "time"]),
    "index and column": lambda events: events.set_index("user", drop=False),
    "mixed objects": with_mixed_ids,
    "all objects": lambda events: events.astype(object),
    "categories": lambda events: events.astype("category"),
    "mixed categories": lambda events: with_mixed_ids(events).astype({"item": "category"}),
    "float ids and NaN": lambda events: pd.concat([events, events.head(2).assign(item=np.nan)]).astype({"user": float}),
    "nullable": lambda events: pd.concat([events, events.head(2).assign(item=np.nan)]).convert_dtypes(),
    "arrow": lambda events: events.convert_dtypes(dtype_backend="pyarrow"),
    "zone": lambda events: in_zone(events, "Europe/Paris"),
    "offset": lambda events: in_zone(events, timezone(timedelta(hours=5, minutes=30))),
    "two zones": in_two_zones,
    "odd columns": lambda events: events.assign(
        week=events["time"].dt.to_period("W"), band=pd.cut(events["item"], 3), nothing=None, wave=1j
    ).rename(columns={"wave": 0}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_dataframe_gives_what_its_rows_give_in_a_file(model, form):
    events = FORMS[form](log().to_pandas())
    assert outcome(fit(events)) == outcome(model)
    lists = model.recommend(events)
    assert type(lists) is type(events)
    assert_frame_equal(pl.DataFrame(lists), model.recommend(log()))


def test_a_path_gives_what_the_command_gives(work, model, tmp_path):
    fitted = fit(str(work / "events.csv"), out=tmp_path / "model")
    assert outcome(fitted) == outcome(model)
    assert 0 < fitted.metrics["recall@20"] == read_json(tmp_path / "model" / "metrics.json")["recall@20"]


def test_items_come_as_a_dataframe_or_a_file(tmp_path):
    items = pd.DataFrame({"item": range(17000, 17028), "title": "Mug", "genres": [["a", "b"]] * 28}).set_index("item")
    items.to_csv(tmp_path / "catalogue.csv")
    model = fit(log(), items=items)
    assert outcome(model) == outcome(fit(log(), items=tmp_path / "catalogue.csv"))
    assert model.explain([17001])[0]["title"] == "Mug"
    assert "17029" not in [entry.item for entry in model.recommend([17028], k=30)]


def test_without_out_nothing_stays_and_the_model_can_be_saved_later(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    model = fit(log())
    model.recommend(log())
    assert list(tmp_path.iterdir()) == []
    model.save("model")
    assert outcome(nextitem.load("model")) == outcome(model)


def test_the_programs_garbage_collection_is_left_as_it_was(tmp_path):
    before = gc.get_threshold()
    fit(log())
    with pytest.raises(nextitem.InputError, match="holds no model"):
        nextitem.load(tmp_path)
    assert gc.get_threshold() == before


def test_save_replaces_a_model_and_no_other_file(model, tmp_path):
    nextitem.fit(log(), model="pop", out=tmp_path / "model")
    (tmp_path / "model" / "notes.txt").write_text("mine")
    model.save(tmp_path / "model")
    assert outcome(nextitem.load(tmp_path / "model")) == outcome(model)
    assert (tmp_path / "model" / "notes.txt").read_text() == "mine"
    assert not (tmp_path / "model" / "test.safetensors").exists()  # the ranks of the model before

    (tmp_path / "items.json").write_text("mine")
    with pytest.raises(nextitem.InputError, match=r"items\.json"):
        model.save(tmp_path)
    assert (tmp_path / "items.json").read_text() == "mine"


def test_errors_and_notes_name_the_dataframe(model, caplog):
    events = log().to_pandas().astype({"time": object})
    events.loc[5, "time"] = "soon"
    for call in fit, model.recommend:
        with pytest.raises(nextitem.InputError, match=r"^DataFrame `events`, row 5 \(counted from 0\): time 'soon'"):
            call(events)
    with pytest.raises(nextitem.InputError, match=r"^DataFrame `items`, row 1 .*item is empty"):
        fit(log(), items=pl.DataFrame({"item": [17001, None], "title": ["Mug", "Cup"]}))
    with caplog.at_level(logging.INFO, "nextitem"):
        fit(log(), items=pl.DataFrame({"item": [17001], "title": ["Mug"]}))
    assert "Read 800 events" in caplog.text
    assert tempfile.gettempdir() not in caplog.text


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        (log(), {"settings": {"sesionize": {}}}, "Did you mean 'sessionize'"),
        (log(), {"settings": {"train": 3}}, "train must be a block"),
        (log(), {"format": "movielens"}, "needs the path"),
        (log().drop("time"), {}, "^DataFrame `events`: there is no time"),
        (log().clear(), {}, "^DataFrame `events` holds no events"),
        (pd.DataFrame(), {}, "^DataFrame `events`"),
        (log().to_pandas().set_axis(["item", "item", "time"], axis=1), {}, "more than one column named 'item'"),
        (log().with_columns(pl.col("item") * 1e15), {}, "row 0 .* lost its last digits"),
    ],
)
def test_a_mistake_is_named(events, options, message):
    with pytest.raises(nextitem.InputError, match=message):
        fit(events, **options)


def test_settings_may_hold_numpy_numbers_and_are_left_as_they_are():
    settings = {"evaluate": {"k": np.array([3, 7])}, "split": {"test": np.float64(0.2)}, "model": {"features": "none"}}
    assert {"recall@3", "recall@7"} <= fit(log(), settings=settings).metrics.keys()
    assert settings["model"] == {"features": "none"}


def test_a_dataframe_of_queries_gets_the_lists_of_the_command(work, model, tmp_path):
    queries = log().tail(30).rename({"item": "thing"})
    queries.write_csv(tmp_path / "queries.csv")
    (tmp_path / "stock.txt").write_text("".join(f"{item}\n" for item in range(17000, 17020)))
    options = "-k", 5, "--exclude-seen", "--allowed=stock.txt", "--set=columns.item=thing"
    invoke(tmp_path, "recommend", work / "model", "--input=queries.csv", "--output=top.parquet", *options)
    lists = model.recommend(queries, k=5, exclude_seen=True, allowed=range(17000, 17020), columns={"item": "thing"})
    assert lists["query"].n_unique() == 8
    assert_frame_equal(lists, pl.read_parquet(tmp_path / "top.parquet"))


def test_a_column_is_a_history_and_a_dataframe_is_no_list(model):
    for events in log().head(3), log().head(3).to_pandas():
        assert model.recommend(events["item"]) == model.recommend(list(events["item"]))
        with pytest.raises(TypeError, match="not a DataFrame"):
            model.recommend([17001], allowed=events)
        with pytest.raises(TypeError, match="not a DataFrame"):
            model.recommend_many(events)
        with pytest.raises(nextitem.InputError, match="as columns"):
            model.recommend(events, user=0)
    with pytest.raises(TypeError, match="not LazyFrame"):
        model.recommend(log().lazy())


def test_an_unknown_id_in_a_dataframe_warns_at_the_callers_line(model):
    with pytest.warns(nextitem.UnknownItemWarning, match="'99'") as warned:
        model.recommend(log().head(2).with_columns(item=pl.Series([17001, 99])))
    assert warned[0].filename == __file__


@pytest.mark.slow
def test_a_plugin_is_fitted_and_loads_only_when_named(work, tmp_path):
    (tmp_path / "first.py").write_text(
        "import numpy as np\nfrom nextitem.plugin import Model, Settings\n"
        "class First(Model):\n    config: Settings\n    def learn(self, inputs): pass\n"
        "    def score(self, queries, out): out[:] = -np.arange(len(out))[:, None]\n"
    )
    code = f"import nextitem; nextitem.fit({str(work / 'events.csv')!r}, None, 'first', 'model', plugins='first.py')"
    run(sys.executable, "-c", code, cwd=tmp_path)
    assert "--plugin" in run("nextitem", "recommend", "model", 17001, cwd=tmp_path, ok=False).stderr
    assert ",first" in run("nextitem", "recommend", "model", 17001, "--plugin=first.py", cwd=tmp_path).stdout


@pytest.mark.slow
def test_the_import_is_light_and_pandas_is_optional(work, tmp_path, monkeypatch):
    (tmp_path / "pandas.py").write_text("raise ModuleNotFoundError('pandas')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    code = (
        "import sys\n"
        "import nextitem, nextitem.cli\n"
        "assert not {'numpy', 'polars', 'pydantic', 'torch'} & set(sys.modules)\n"
        "import polars\n"
        "events = polars.read_csv('events.csv')\n"
        "print(len(nextitem.fit(events, model='pop').recommend(events, k=1)))"
    )
    assert run(sys.executable, "-c", code, cwd=work).stdout == "40\n"


def test_every_public_name_is_documented_with_its_parameters():
    reference = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert all(name in dir(nextitem) and f"`nextitem.{name}" in reference for name in nextitem.__all__)
    methods = [
        getattr(nextitem.Recommender, name) for name in ("recommend", "recommend_many", "similar", "explain", "save")
    ]
    for function in nextitem.fit, nextitem.load, nextitem.Recommender, *methods:
        assert "Example:" in function.__doc__
        assert all(f"{name}: " in function.__doc__ for name in inspect.signature(function).parameters if name != "self")
