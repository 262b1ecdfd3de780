from dataclasses import replace
from math import log2

import ir_measures
import numpy as np
import polars as pl
import pytest
from helpers import prepare, queries_of
from hypothesis import given
from hypothesis import strategies as st
from ir_measures import RR, R, nDCG

from nextitem.base.errors import InputError
from nextitem.data.arrays import Ragged
from nextitem.data.split import TEST, Split
from nextitem.evaluation.actions import distinct_actions, recall_by_action
from nextitem.evaluation.examples import choose_examples
from nextitem.evaluation.periods import periods
from nextitem.prepare.vocabulary import number_catalogue
from nextitem.ranking.metrics import measure
from nextitem.ranking.ranker import Ranker, best
from nextitem.ranking.ranks import MISS


def ranker(scores, exclude_seen=False, popularity=None):
    """Query q gets the row q of `scores`."""
    scores = np.array(scores, np.float32)

    def score(queries, out):
        out[:] = scores[queries.sequences].T

    return Ranker(score, np.ones(scores.shape[1]) if popularity is None else np.array(popularity), exclude_seen)


def test_metrics_worked_by_hand():
    queries = queries_of([[0]] * 4, targets=[[0], [2], [4], [7]])  # ranks 1, 3 and 5, and an unseen item
    ranking = ranker([[5, 4, 3, 2, 1]] * 4).rank(queries, 5)
    assert ranking.ranks.tolist() == [1, 3, 5, MISS]
    assert measure(ranking, queries.targets, [3], 5) == pytest.approx(
        {"recall@3": 2 / 4, "mrr@3": (1 + 1 / 3) / 4, "ndcg@3": (1 + 1 / log2(4)) / 4, "coverage@3": 3 / 5}
    )


@pytest.mark.parametrize("most_targets", [1, 30])
def test_metrics_agree_with_ir_measures(most_targets):
    random = np.random.default_rng(0)
    scores = np.array([random.permutation(60) for _ in range(300)])
    targets = [random.choice(60, random.integers(most_targets) + 1, replace=False).tolist() for _ in scores]
    queries = queries_of([[0]] * len(scores), targets)
    ours = measure(ranker(scores).rank(queries, 20), queries.targets, [5, 20], 60)

    truth = {str(query): {str(item): 1 for item in row} for query, row in enumerate(targets)}
    lists = {str(query): {str(item): float(s) for item, s in enumerate(row)} for query, row in enumerate(scores)}
    for k in 5, 20:
        theirs = ir_measures.calc_aggregate([R @ k, RR @ k, nDCG @ k], truth, lists)
        for name, metric in ("recall", R), ("mrr", RR), ("ndcg", nDCG):
            assert ours[f"{name}@{k}"] == pytest.approx(theirs[metric @ k])


def test_a_constant_scorer_does_no_better_than_chance():
    """Ids and codes both run from the most popular item down, and all targets are among the first 20.

    One tie order may be lucky, so this takes the mean over catalogues of many sizes.
    """
    queries, recalls, chances = queries_of([[0]] * 20), [], []
    for count in range(100, 300):
        ids = pl.Series([f"{code:03}" for code in range(count)])
        numbers, _, _ = number_catalogue(ids, [np.ones(count, bool)], pl.select(item=ids, is_described=True))
        cases = replace(queries, targets=Ragged.singles(numbers[:20]))
        ranking = Ranker(lambda _, out: out.fill(1), np.ones(count), False).rank(cases, 20)
        recalls.append(measure(ranking, cases.targets, [20], count)["recall@20"])
        chances.append(20 / count)
    assert np.mean(recalls) < 1.3 * np.mean(chances)


@given(st.integers(0, 10**6), st.integers(1, 300), st.integers(1, 200), st.integers(1, 8) | st.just(50), st.booleans())
def test_ranks_and_lists_equal_a_stable_sort(seed, count, items, k, exclude_seen):
    random = np.random.default_rng(seed)
    scores = random.integers(4, size=(count, items))  # ties everywhere
    histories = [random.integers(items, size=random.integers(1, 5)).tolist() for _ in scores]
    targets = [random.integers(items + 2, size=random.integers(1, 3)).tolist() for _ in scores]
    ranking = ranker(scores, exclude_seen).rank(queries_of(histories, targets), k)

    ranks = []
    for query, row in enumerate(scores):
        order = [item for item in np.argsort(-row, kind="stable") if not (exclude_seen and item in histories[query])]
        assert [item for item in ranking.items[query] if item >= 0] == order[:k]
        ranks += [order.index(target) + 1 if target in order else MISS for target in targets[query]]
    assert ranking.ranks.tolist() == ranks


def test_candidates_and_exclusions():
    queries = queries_of([[0], [0]], [[3], [1]], candidates=[[1, 3, 4, 9], [0, 1, 2]], excluded=[[], [0]])
    ranking = ranker([[5, 4, 3, 2, 1]] * 2).rank(queries, 3)
    assert ranking.items.tolist() == [[1, 3, 4], [1, 2, -1]]
    assert ranking.ranks.tolist() == [2, 1]


def test_an_empty_history_falls_back_on_popularity():
    ranking = ranker([[3, 2, 1]] * 2, popularity=[1, 5, 9]).rank(queries_of([[], [0]], [[2], [2]]), 3)
    assert ranking.items.tolist() == [[2, 1, 0], [0, 1, 2]]
    assert (ranking.fallback.tolist(), ranking.ranks.tolist()) == ([True, False], [1, 3])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_score_that_is_no_number_is_an_error(bad):
    with pytest.raises(InputError, match="NaN"):
        ranker([[3, 2, bad]]).rank(queries_of([[0]], [[0]]), 1)


def test_a_very_long_list_starts_like_a_short_one():
    scores = np.random.default_rng(0).integers(-1, 400, (3000, 3)).astype(np.float32)
    scores[scores < 0] = -np.inf
    (items, values), short = best(scores, 3000), best(scores, 1000)
    np.testing.assert_array_equal([items[:, :1000], values[:, :1000]], short)
    np.testing.assert_array_equal((items >= 0).sum(1), np.isfinite(scores).sum(0))


def test_recall_by_action_is_a_mean_over_the_queries_that_have_the_action():
    offsets = np.array([0, 4, 5, 6])
    actions = np.array([0, 0, 0, 1, 0, -1])
    ranks = np.array([[1, 9, MISS, 2, 3, 1], [1, 9, MISS, 7, 3, 1]])  # of two seeds
    assert recall_by_action(["view", "buy"], actions, offsets, ranks, [2, 5]) == {
        "view": pytest.approx({"cases": 2, "recall@2": (1 / 3 + 0) / 2, "recall@5": (1 / 3 + 1) / 2}, abs=1e-6),
        "buy": {"cases": 1, "recall@2": 0.5, "recall@5": 0.5},
    }


def test_targets_with_one_action_get_no_figures_by_action(shop):
    split = Split.load(shop / "split")
    assert sorted(distinct_actions(split)[0]) == ["cart", "purchase", "view"]
    is_purchase = split.log.actions == split.rules.actions.index("purchase")
    assert distinct_actions(replace(split, is_case=split.is_case & is_purchase)) == ([], None)


def test_examples_are_of_different_users_and_prefer_a_telling_history():
    owners = np.arange(20).repeat(5)
    lengths = np.where(owners < 3, 3, 1)
    chosen = owners[choose_examples(owners, lengths)].tolist()
    assert sorted(chosen[:3]) == [0, 1, 2]
    assert len(set(chosen)) == 4
    assert len(choose_examples(np.zeros(5, int), np.ones(5, int))) == 1


def test_periods_have_a_clock_only_where_the_events_do(tmp_path):
    rows = [f"u{user},i{(user + day) % 7},2024-03-{day:02}" for user in range(5) for day in range(1, 11)]
    (tmp_path / "log.csv").write_text("\n".join(["user,item,time", *rows]))
    split, _ = prepare(tmp_path / "log.csv", tmp_path, split={"protocol": "time", "test": 0.2, "valid": 0.1})
    assert periods(split) == {
        "train": ["2024-03-01", "2024-03-07"],
        "validation": ["2024-03-08", "2024-03-08"],
        "test": ["2024-03-09", "2024-03-10"],
    }

    def with_times(times):
        return periods(replace(split, log=replace(split.log, times=times)))

    assert with_times(split.log.times + 90_000_000 * (split.part == TEST))["test"][0] == "2024-03-09 00:01"
    assert with_times(np.arange(len(split.log)) * 1_000_000) == {}  # steps, not dates
    assert with_times(None) == {}
