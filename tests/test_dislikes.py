"""Not every row is a like."""

import numpy as np
import polars as pl
import pytest
from helpers import invoke, prepare

import nextitem
from nextitem.base.errors import InputError


def log_with(tmp_path, column, liked, refused):
    """Each user meets `b4d` between other items, and says no to it."""
    rows = [
        (f"{user}.0", "b4d" if step % 2 else f"{(user + step) % 9}", 1_700_000_000 + 1000 * step + user)
        for user in range(40)
        for step in range(15)
    ]
    log = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    values = pl.when(pl.col("item") == "b4d").then(pl.lit(refused)).otherwise(pl.lit(liked))
    log.with_columns(values.alias(column)).write_csv(tmp_path / "log.csv")
    return tmp_path / "log.csv"


def targets(split):
    return {split.item_ids[item] for item in split.log.items[split.is_case]}


@pytest.mark.parametrize(
    ("column", "liked", "refused", "keep_all"),
    [
        ("label", 1, 0, {"label": "none"}),
        ("clicked", True, False, {"label": "none"}),
        ("Quantity", 2, -1, {"quantity": "none"}),
        ("rating", 4, 2, {"sessions": {"min_rating": 0}}),
        ("rating", 9, 4, {"sessions": {"min_rating": 4}}),
        ("rating", 1, -1, {"sessions": {"min_rating": 0}}),
        ("action", "like", "Dislike", {"sessions": {"negative_actions": "none"}}),
        ("action", "cart", "remove_from_cart", {"sessions": {"negative_actions": "none"}}),
        ("action", "returning_visit", "return", {"sessions": {"target_actions": "return"}}),
    ],
)
def test_a_refusal_is_no_target(tmp_path, column, liked, refused, keep_all):
    path = log_with(tmp_path, column, liked, refused)
    split, summary = prepare(path, tmp_path)
    assert targets(split) == set("012345678")
    assert sum(rows for stage in summary["dropped"].values() for rows in stage.values()) == 40 * 7
    assert "b4d" in targets(prepare(path, tmp_path, **keep_all)[0])


def test_a_negative_action_may_be_read_and_is_still_no_target(tmp_path):
    split, _ = prepare(
        log_with(tmp_path, "action", "cart", "remove"), tmp_path, sessions={"input_actions": "cart,remove"}
    )
    assert "b4d" not in targets(split)
    assert np.count_nonzero(split.is_input) == 40 * 15


def test_a_label_that_is_a_name_drops_nothing(tmp_path):
    assert "b4d" in targets(prepare(log_with(tmp_path, "label", "Blue Note", "Motown"), tmp_path)[0])


def test_counts_in_a_rating_column_are_not_taken_for_a_scale(tmp_path):
    path = log_with(tmp_path, "rating", 2, 1)
    path.write_text(path.read_text() + "1,1,1700000000,500\n")
    with pytest.raises(InputError, match=r"sessionize\.min_rating"):
        prepare(path, tmp_path)


def test_search_terms_in_the_item_column_are_no_items(tmp_path):
    path = log_with(tmp_path, "action", "view", "search")
    path.write_text(path.read_text().replace("b4d", "cheap hotels"))
    with pytest.raises(InputError, match=r"'search'.*sessionize\.input_actions and sessionize\.target_actions: 'view'"):
        prepare(path, tmp_path)
    assert "cheap hotels" not in targets(
        prepare(path, tmp_path, sessions={"input_actions": "view", "target_actions": "view"})[0]
    )


def test_queries_are_read_as_the_events_were(tmp_path):
    invoke(tmp_path, "fit", log_with(tmp_path, "rating", 5, 1), "--model", "item-knn", "--out", "model")
    model = nextitem.load(tmp_path / "model")
    assert model.recommend(["3"]) == model.recommend([3.0])
    assert model.recommend(["3", "8"], 1, ratings=[5, 1])[0].score == model.recommend(["3"], 1)[0].score
    assert model.recommend(user="7") == model.recommend(user="7.0")
    assert model.recommend(user=7)[0].source == "item-knn"
