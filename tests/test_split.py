from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from helpers import histories_of
from hypothesis import given
from hypothesis import strategies as st

from nextitem.base.errors import InputError
from nextitem.data.split import TEST, TRAIN, VALID
from nextitem.datasets.synthetic.shop import ShopSettings, generate
from nextitem.datasets.tables import Facts
from nextitem.prepare.sessionize import make_sessions
from nextitem.prepare.settings import SessionizeSettings
from nextitem.prepare.split import make_split

PROTOCOLS = ["time", "leave-one-out", "standard", "held-out-users", "random-per-user"]


def cut(events, sessionize=None, **values):
    sessions = make_sessions(events.lazy(), SessionizeSettings.parse("sessionize", sessionize))
    facts = Facts(len(events), {}, {}, [], True, {}, {}, {})
    catalogue = pl.DataFrame(schema={"item": pl.String, "is_described": pl.Boolean, "title": pl.String})
    return make_split(sessions, lambda _: catalogue, facts, values, pl.LazyFrame())


def shop_events(**settings):
    events = generate(ShopSettings(**{"sessions": 300, "items": 150, "users": 60, "days": 20} | settings)).events
    return events.with_columns(pl.exclude("time").cast(pl.String))


def log_of(*sessions):
    """A letter is an event, and events are a day apart."""
    frame = pl.DataFrame({"session": map(str, range(len(sessions))), "item": map(list, sessions)}).explode("item")
    return frame.with_columns(time=pl.lit(datetime(2024, 1, 1)) + pl.duration(days=pl.int_range(pl.len())))


def cases_of(split, part):
    cases = split.cases(part, split.view("refit").items)
    spell = lambda items: "".join(split.item_ids[item] for item in items)  # noqa: E731
    targets = np.split(cases.targets.values, cases.targets.offsets[1:-1])
    return [f"{spell(history)}>{spell(target)}" for history, target in zip(histories_of(cases), targets, strict=True)]


@given(st.sampled_from(PROTOCOLS), st.integers(0, 1000), st.integers(1, 4), st.booleans(), st.booleans())
def test_no_row_is_lost_and_no_view_sees_ahead(protocol, seed, min_item_count, until_stable, filter_first):
    events = shop_events(seed=seed)
    filters = {"min_item_count": min_item_count, "filter_first": filter_first}
    filters["until_stable"] = until_stable and min_item_count > 1
    split, summary = cut(events, protocol=protocol, min_length=2, **filters)

    used = np.count_nonzero(split.in_refit | (split.part == TEST))
    assert used + sum(summary["dropped"]["split"].values()) == len(events)
    assert (split.part[split.in_train] == TRAIN).all()
    assert (split.part[split.in_refit] != TEST).all()
    assert not (split.in_train & ~split.in_refit).any()
    for start, end in pairwise(split.log.offsets):
        assert (np.diff(split.part[start:end]) >= 0).all()
    for name in "train", "refit":
        assert split.view(name).popularity.min() >= 1
    assert summary["train_cases"] == len(split.view("refit").cases)
    assert summary["test_cases"] == len(split.cases(TEST, 10**6))
    assert len(set(split.item_ids)) == len(split.item_ids) == events["item"].n_unique()


def test_time_cuts_events_at_their_quantiles():
    split, _ = cut(shop_events())
    assert np.bincount(split.part) / len(split.log) == pytest.approx([0.8, 0.1, 0.1], abs=0.002)
    for earlier, later in (TRAIN, VALID), (VALID, TEST):
        assert split.log.times[split.part == earlier].max() < split.log.times[split.part == later].min()


@pytest.mark.parametrize(
    "extents", [{"valid": "2024-01-07", "test": "2024-01-09T01:00+01:00"}, {"valid": "2d", "test": "4d"}]
)
def test_a_prefix_reaches_back_across_the_cut_and_unseen_items_stay_as_cases(extents):
    split, _ = cut(log_of("abc", "ba", "cabcx", "yb"), **extents)
    assert cases_of(split, VALID) == ["c>a", "ca>b"]
    assert cases_of(split, TEST) == ["cab>c", "cabc>x", ">b"]


def test_leave_one_out_is_the_default_without_a_clock():
    events = log_of("abcde", "ab", "c").with_columns(position=pl.int_range(pl.len())).drop("time")
    split, summary = cut(events)
    assert (summary["protocol"], cases_of(split, VALID), cases_of(split, TEST)) == (
        "leave-one-out",
        ["abc>d"],
        ["abcd>e", "a>b"],
    )
    with pytest.raises(InputError, match="needs times"):
        cut(events, protocol="time")


def test_long_histories_each_give_several_validation_cases():
    events = log_of("ab" * 25 + "wxyz", "ab" * 25 + "wxyz", "abcde")
    for setting, held_out in ("auto", "wxy"), (1, "y"):
        split, _ = cut(events, protocol="leave-one-out", valid_per_sequence=setting)
        assert "".join(case[-1] for case in cases_of(split, VALID)) == held_out * 2 + "d"
        assert [case[-1] for case in cases_of(split, TEST)] == ["z", "z", "e"]


def test_target_actions_decide_the_cases_and_input_actions_the_histories():
    events = log_of("abcdefgh", "cegh").with_columns(action=pl.Series(list("vvbvbvbv" + "vvvv")))
    split, _ = cut(events, {"input_actions": "v", "target_actions": "b"}, protocol="leave-one-out")
    assert (cases_of(split, VALID), cases_of(split, TEST)) == (["abd>e"], ["abdf>g"])


def test_a_given_split_that_leaks_is_refused():
    events = log_of("abcd", "abcd")
    split, _ = cut(events.with_columns(part=pl.Series([0, 0, 0, 2] * 2, dtype=pl.Int8)), protocol="given")
    assert (cases_of(split, VALID), cases_of(split, TEST)) == (["ab>c"] * 2, ["abc>d"] * 2)
    with pytest.raises(InputError, match="come after held-out"):
        cut(events.with_columns(part=pl.Series([0, 2, 0, 0] * 2, dtype=pl.Int8)), protocol="given")


def literal_standard(events, days):
    sessions = [
        (times[-1].date(), items)
        for _, times, items in events.group_by("session", maintain_order=True).agg("time", "item").rows()
    ]
    sessions = [(date, items) for date, items in sessions if len(items) > 1]
    counts = Counter(item for _, items in sessions for item in items)
    sessions = [(date, [item for item in items if counts[item] >= 5]) for date, items in sessions]
    sessions = sorted(((date, items) for date, items in sessions if len(items) > 1), key=lambda session: session[0])
    boundary = sessions[-1][0] - timedelta(days)
    train = [items for date, items in sessions if date < boundary]
    seen = {item for items in train for item in items}
    test = [[item for item in items if item in seen] for date, items in sessions if date > boundary]
    return train, [items for items in test if len(items) > 1]


def sequences_of(split, mask):
    log = split.log.keep(mask)
    return [
        [split.item_ids[item] for item in log.items[start:end]] for start, end in pairwise(log.offsets) if end > start
    ]


@given(st.integers(0, 1000))
def test_the_standard_split_equals_its_literal_steps(seed):
    events = shop_events(seed=seed, mean_length=4, items=200).sample(fraction=0.8, seed=seed).sort("time")
    train, test = literal_standard(events, 7)
    standard = {"protocol": "standard", "test": "7d", "date_unit": "1d"}
    split, _ = cut(events, **standard)
    assert sorted(sequences_of(split, split.in_refit)) == sorted(train)
    assert sorted(sequences_of(split, split.part == TEST)) == sorted(test)

    quarter, summary = cut(events, **standard, train_share="1/4")
    assert summary["train_cases"] == sum(len(items) - 1 for items in train) // 4
    assert sorted(sequences_of(quarter, quarter.part == TEST)) == sorted(test)
    kept = sequences_of(quarter, quarter.in_refit)
    assert sum(items not in train[-len(kept) :] for items in kept) <= 1  # the oldest may have lost its end


def test_held_out_users_keep_all_their_sessions_together():
    split, _ = cut(shop_events(users=100, sessions=1000), protocol="held-out-users")
    users = [set(split.log.spread(split.log.users)[split.part == part]) for part in (TRAIN, VALID, TEST)]
    assert list(map(len, users)) == [81, 9, 10]
    assert len(set.union(*users)) == 100


def test_random_per_user_removes_duplicates_and_asks_once_for_each_user():
    split, summary = cut(log_of(*["abcdefghijabc"] * 5), protocol="random-per-user")
    assert summary["dropped"]["split"] == {"the user already has this item": 15}
    assert split.rules.exclude_seen
    cases = cases_of(split, TEST)
    assert [sorted(case) for case in cases] == [sorted("abcdefghij>")] * 5
    assert {case.index(">") for case in cases} == {8}
    assert len(set(cases)) > 1


def test_filters_count_training_events_only():
    split, summary = cut(log_of("abab", "abr", "ab", "rrrr"), valid="2d", test="4d", min_item_count=2)
    assert set(split.view("refit").item_ids) == {"a", "b"}
    assert summary["test_cases"] == 3


def test_filters_once_or_until_stable():
    events = log_of("xy", "yz", "ab", "ab", "ab", "ab")
    values = {"valid": "2d", "test": "2d", "min_item_count": 2, "min_length": 2}
    chain = log_of("wx", "xy", "yz", "ab", "ab", "ab", "ab")
    assert set(cut(events, **values)[0].view("train").item_ids) == {"a", "b"}
    assert set(cut(chain, **values)[0].view("train").item_ids) == {"a", "b", "x", "y"}
    assert set(cut(chain, **values, until_stable=True)[0].view("train").item_ids) == {"a", "b"}


def test_seen_items_are_left_out_only_where_they_hardly_return():
    events = shop_events()
    fresh = events.unique(["session", "item"], keep="first", maintain_order=True)
    assert not cut(events)[0].rules.exclude_seen
    assert cut(fresh)[0].rules.exclude_seen
    assert cut(pl.concat([fresh, fresh]))[0].rules.exclude_seen  # duplicate rows are no returns
    assert not cut(fresh, exclude_seen=False)[0].rules.exclude_seen


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"test": "2030-01-01"}, "no test cases"),
        ({"min_item_count": 10**6}, "no training cases.*min_item_count"),
        ({"protocol": "standard", "min_item_count": 10**6}, "filters leave no events"),
        ({"protocol": "standard", "test": "100d"}, "no training cases"),
        ({"protocol": "given"}, "give none"),
        ({"protocol": "held-out-users", "test": "7d"}, "must be a share"),
        ({"test": 7}, "give a share"),
        ({"protocl": "time"}, "Did you mean 'split.protocol'"),
    ],
)
def test_an_empty_or_senseless_split_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        cut(shop_events(), **values)


def test_a_tiny_test_set_and_a_robot_are_flagged():
    events = shop_events(sessions=8000, users=2000)
    assert cut(events)[1]["warnings"] == []
    assert "tiny" in cut(shop_events())[1]["warnings"][0]
    robot = events.gather_every(5).with_columns(session=pl.lit("crawl"), user=pl.lit("crawler"))
    assert "just 1 of the ids" in cut(pl.concat([events, robot]))[1]["warnings"][0]
    assert cut(pl.concat([events, robot]), {"max_length": 500})[1]["warnings"] == []


def test_robots_go_from_the_part_in_which_they_pass_a_limit():
    events = log_of("abcabcab", "ab", "bc", "ab", "cabcabc", "ab").with_columns(user="session")
    for limit in "max_length", "max_user_events":
        split, summary = cut(events, {limit: 5}, test="5d", valid="4d")
        assert split.log.lengths.tolist() == [2, 2, 2, 4, 2]
        assert sum(summary["dropped"]["split"].values()) == 8 + 3
