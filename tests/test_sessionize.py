from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextitem.base.errors import InputError
from nextitem.data.arrays import stable_order
from nextitem.prepare.sessionize import make_sessions
from nextitem.prepare.settings import SessionizeSettings


def sessionize(columns, **settings):
    """`minute` stands for the time."""
    columns = {name: list(values) for name, values in columns.items()}
    if "minute" in columns:
        columns["time"] = [datetime(2024, 1, 1) + timedelta(minutes=minute) for minute in columns.pop("minute")]
    sessions = make_sessions(pl.LazyFrame(columns), SessionizeSettings.parse("sessionize", settings))
    items = sessions.item_ids.gather(sessions.log.items).to_list()
    assert len(items) + sum(sessions.record["dropped"].values()) == len(columns["item"])
    return [items[start:end] for start, end in pairwise(sessions.log.offsets)], sessions


def joined(columns, **settings):
    return " ".join(map("".join, sessionize(columns, **settings)[0]))


@given(st.lists(st.integers(-(2**62), 2**62 - 1) | st.integers(0, 3), max_size=200))
def test_stable_order_is_numpys(keys):
    keys = np.array(keys, np.int64)
    np.testing.assert_array_equal(stable_order(keys), np.argsort(keys, kind="stable"))


@given(st.lists(st.tuples(st.sampled_from("uvw"), st.integers(0, 200)), min_size=1, max_size=10), st.integers(1, 60))
def test_idle_time_cuts_as_a_plain_loop_does(rows, gap):
    expected = []
    for user in "uvw":
        last = None
        for minute, number in sorted((minute, number) for number, (who, minute) in enumerate(rows) if who == user):
            if last is None or minute - last > gap:
                expected.append([])
            expected[-1].append(str(number))
            last = minute
    users, minutes = zip(*rows, strict=True)
    found, _ = sessionize({"user": users, "minute": minutes, "item": map(str, range(len(rows)))}, gap=f"{gap}m")
    assert sorted(found) == sorted(expected)
    assert (np.diff([minutes[int(session[0])] for session in found]) >= 0).all()


def test_a_session_id_wins_over_the_user_unless_told():
    log = {"session": "1122", "user": "uuuu", "item": "abcd", "minute": range(4)}
    assert (joined(log), joined(log, by="user")) == ("ab cd", "abcd")


def test_session_numbers_that_restart_for_each_user_are_kept_apart():
    assert joined({"session": "1111", "user": "uvuv", "item": "abcd", "minute": range(4)}) == "ac bd"


def test_blank_ids_never_form_one_session():
    found, sessions = sessionize({"session": ["s", None, None, "s"], "item": "abcd", "minute": range(4)})
    assert (found, sessions.record["blank_ids"]) == ([["a", "d"], ["b"], ["c"]], 2)


@pytest.mark.parametrize("other", ["007", "+7", "7.0", "-0", "8"])
def test_ids_that_look_like_numbers_keep_their_spelling(other):
    assert sessionize({"user": "uuu", "item": ["7", other, "0"]})[0] == [["7", other, "0"]]


def test_a_shuffled_log_longer_than_one_sorting_run():
    random = np.random.default_rng(0)
    log = pl.DataFrame({"user": random.integers(50, size=200_000), "position": random.permutation(200_000)})
    found, _ = sessionize(log.with_columns(item=pl.col("position").cast(pl.String)).to_dict())
    expected = log.group_by("user", maintain_order=True).agg(pl.col("position").sort().cast(pl.String))
    assert sorted(found) == sorted(expected["position"].to_list())


def test_a_gap_in_rows():
    assert joined({"user": "uvuvvvu", "item": "abcdefg"}, row_gap=2) == "ac bdef g"


def test_positions_order_as_numbers():
    assert joined({"user": "uuu", "item": "abc", "position": [10.0, 2.0, 2.5]}) == "bca"


def test_duplicates_and_repeats():
    log = {"user": "u" * 6, "item": "abaaaa", "action": "vvvvvc", "minute": [0, 0, 0, 1, 2, 3]}
    assert joined(log) == "abaaaa"
    assert joined(log, drop_duplicates=True) == "abaaa"
    assert joined(log, collapse_repeats=True) == "abaa"  # another action on the same item is no repeat


def test_a_window():
    log = {"session": "111223", "user": "rrruuu", "item": "abcdef", "minute": range(6)}
    assert joined(log, window="4m") == "c de f"


def test_actions_choose_inputs_and_targets():
    log = {"user": "uuuu", "item": "abcd", "action": ["view", "ad", "buy", None], "minute": range(4)}
    found, sessions = sessionize(log, input_actions="view", target_actions=["buy"])
    assert (found, sessions.is_input.tolist(), sessions.is_target.tolist()) == ([["a", "c"]], [1, 0], [0, 1])


def test_ties_keep_file_order_unless_it_follows_the_ids():
    log = {"user": "u" * 60 + "v" * 60, "minute": ([0] * 30 + [1] * 30) * 2}
    unsorted = [str(number * 37 % 61) for number in range(60)]
    assert sessionize(log | {"item": unsorted * 2})[0] == [unsorted, unsorted]

    ascending = [str(number) for number in range(60)]
    (first, second), sessions = sessionize(log | {"item": ascending * 2})
    assert sessions.record["ties_shuffled"]
    assert first != second
    assert set(first[:30]) == set(ascending[:30])
    assert 0.3 < np.mean(np.diff(np.array(first + second, int)) > 0) < 0.7
    assert sessionize(log | {"item": ascending * 2})[0] == [first, second]


@pytest.mark.parametrize(
    "settings", [{"gap": "1h"}, {"by": "session"}, {"input_actions": "view"}, {"target_actions": "buy"}], ids=str
)
def test_a_setting_without_its_column_is_refused(settings):
    with pytest.raises(InputError, match=f"sessionize.{next(iter(settings))}"):
        sessionize({"user": "u", "item": "a", "position": [0]}, **settings)
