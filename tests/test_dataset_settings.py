"""Each setting of `columns`, `sessionize` and `split` changes the result or is refused."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from nextitem.base.errors import InputError
from nextitem.base.storage import digest
from nextitem.datasets.ingest import ingest
from nextitem.datasets.settings import ColumnSettings
from nextitem.pipeline.assignments import parse_assignments
from nextitem.prepare.sessionize import sessionize
from nextitem.prepare.settings import SessionizeSettings, SplitSettings
from nextitem.prepare.split import write_split

BLOCKS = {"columns": ColumnSettings, "sessionize": SessionizeSettings, "split": SplitSettings}


def events():
    random = np.random.default_rng(0)
    number = pl.int_range(600)
    return pl.select(
        user=pl.format("u{}", number % 7),
        session=pl.format("s{}", number % 42),
        item=pl.Series(random.zipf(1.3, 600) % 200).cast(pl.String),
        time=datetime(2024, 1, 1) + timedelta(minutes=20) * (number // 84),
        action=pl.Series(random.choice(["view", "buy"], 600)),
        rating=pl.Series(random.integers(3, 6, 600)),
        other=pl.format("x{}", number % 5),
        signed=pl.Series(random.integers(-1, 9, 600)),
        fold=pl.when(number < 500).then(pl.lit("train")).otherwise(pl.lit("test")),
    )


LOG = events()
# For each setting: a value, other settings that it needs, and a file where the usual one would not do.
CHANGES = {
    **{f"columns.{role}": ["other"] for role in ("item", "session", "user", "action")},
    **{f"columns.{role}": ["signed"] for role in ("position", "rating", "quantity", "label")},
    **{f"columns.{key}": ["other"] for key in ("title", "attributes", "text", "taxonomy")},
    "columns.time": ["none", "columns.file_order=true"],
    "columns.split": ["fold"],
    "columns.header": [",".join(LOG.columns), "", LOG.write_csv(include_header=False)],
    "columns.sheets": ["Orders"],
    "columns.encoding": ["latin-1", "", LOG.write_csv().replace("u1", "é")],
    "columns.delimiter": ["~", "", LOG.write_csv(separator="~")],
    "columns.quoting": ["none", "", LOG.write_csv().replace("u1", '"u1"')],
    "columns.decimal": [",", "", LOG.with_columns(rating=pl.lit("4,000")).write_csv()],
    "columns.date_order": ["day-first", "", LOG.with_columns(pl.col("time").dt.strftime("01/02/%Y %H:%M")).write_csv()],
    "columns.time_format": ["ms", "", LOG.with_columns(pl.col("time").dt.epoch("s")).write_csv()],
    "columns.timezone": ["Asia/Tokyo"],
    "columns.files": ["other*"],
    "columns.per_file": ["{log.csv: {action: none}}"],
    "columns.file_order": ["true", "columns.time=none"],
    "columns.leading_zeros": ["restore", "", LOG.write_csv(), "item\n001\n"],
    "columns.session_ids": ["restart", "", LOG.write_csv().replace("T02", "T22")],
    "columns.catalogue": ["full", "", LOG.write_csv(), "item\n1\n"],
    "columns.keep": ["{other: x1}"],
    "columns.drop": ["{other: x1}"],
    "columns.block": ["1"],
    "columns.since": ["2024-01-01T00:10"],
    "columns.until": ["2024-01-01T02:10"],
    "sessionize.by": ["user"],
    "sessionize.gap": ["10m"],
    "sessionize.row_gap": ["10"],
    "sessionize.input_actions": ["view"],
    "sessionize.target_actions": ["buy"],
    "sessionize.negative_actions": ["buy"],
    "sessionize.min_rating": ["4"],
    "sessionize.drop_duplicates": ["true"],
    "sessionize.collapse_repeats": ["true"],
    "sessionize.window": ["100m"],
    "sessionize.max_length": ["14"],
    "sessionize.max_user_events": ["85"],
    "sessionize.seed": ["1", "", LOG.with_columns(item=pl.int_range(600) // 10).write_csv()],
    "split.protocol": ["leave-one-out"],
    "split.test": ["0.3"],
    "split.valid": ["0.3"],
    "split.valid_per_sequence": ["2", "split.protocol=leave-one-out columns.file_order=true"],
    "split.exclude_seen": ["true"],
    "split.min_item_count": ["3"],
    "split.min_length": ["12"],
    "split.until_stable": ["true", "split.min_item_count=3 split.min_length=8"],
    "split.filter_first": ["true", "split.min_item_count=3"],
    "split.date_unit": ["1h", "split.protocol=standard"],
    "split.train_share": ["0.5", "split.protocol=standard"],
    "split.seed": ["1", "split.protocol=random-per-user"],
}


def outcome(work, assignments, log=None, items=None, format_name="table", name="log.csv"):
    """All that later stages read, without the records of the settings themselves; or else the error."""
    (work / "in").mkdir(parents=True)
    (work / "in" / name).write_text(log or LOG.write_csv(), encoding="utf-8")
    if items:
        (work / "in" / "items.csv").write_text(items)
    given = parse_assignments(assignments, list(BLOCKS))
    try:
        ingest(work / "in", format_name, ColumnSettings.parse("columns", given["columns"]), work / "tables")
        sessionize(work / "tables", given["sessionize"], work / "sessions")
        summary = write_split(work / "tables", work / "sessions", given["split"], work / "split")
    except InputError as error:
        return str(error).replace(str(work), "")
    files = work / "tables" / "items.parquet", work / "split" / "events.safetensors", work / "split" / "users.json"
    return digest(*files), summary["exclude_seen"]


@pytest.mark.parametrize("key", [f"{block}.{key}" for block, kind in BLOCKS.items() for key in kind.model_fields])
def test_a_setting_changes_the_result(tmp_path, key):
    value, needs, *files = [*CHANGES[key], ""] if len(CHANGES[key]) == 1 else CHANGES[key]
    without = outcome(tmp_path / "without", needs.split(), *files)
    assert outcome(tmp_path / "with", [*needs.split(), f"{key}={value}"], *files) != without


@pytest.mark.parametrize(
    "assignments",
    [
        "columns.title=absent",
        "columns.text=absent",
        "columns.taxonomy=absent",
        "columns.attributes=absent",
        "columns.sheets=Orders",
        "columns.header=a,b",
        "columns.per_file.absent.csv.encoding=cp1252",
        "columns.time=none columns.file_order=true columns.timezone=UTC",
        "columns.time=none columns.file_order=true columns.since=2024-01-01",
        "columns.split=fold split.protocol=time",
        "split.protocol=leave-one-out split.test=0.3",
        "columns.split=fold split.valid=0.3",
        "split.seed=1",
        "split.date_unit=1d",
        "split.train_share=0.5",
        "split.valid_per_sequence=2",
        "split.until_stable=true",
        "split.filter_first=true",
    ],
)
def test_a_setting_that_could_change_nothing_is_refused(tmp_path, assignments):
    assert "would have no effect" in outcome(tmp_path, assignments.split())


@pytest.mark.parametrize("assignment", ["columns.user=x", "columns.quoting=none", "columns.keep.absent=1"])
def test_a_publishers_format_refuses_the_settings_of_a_table(tmp_path, assignment):
    ratings = "userId,movieId,rating,timestamp\n1,1,5,900000000\n"
    assert "would have no effect" in outcome(tmp_path, [assignment], ratings, None, "movielens", "ratings.csv")
