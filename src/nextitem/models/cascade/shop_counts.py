"""What a view's actions, clock, ratings and customers say about each item and each pair of items. All are rates."""

from typing import NamedTuple

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.arrays import changes, offsets_of, order_by, stable_order
from nextitem.data.customers import by_customer
from nextitem.data.log import Log
from nextitem.data.split import View
from nextitem.models.counting.goals import are_goals, goal_actions, recent_counts, visit_numbers

_HALF_LIVES = (128, 48, 12, 4)  # each is the log's span divided by this
SALES_FACTS = (
    *(f"log sales, halved after 1/{part} of the log" for part in _HALF_LIVES),
    "trend of sales",
    "share of its events that are sales",
    "log share of customers who have it",
    "rebuy rate",
    "mean rating",
)
FOLLOWING_FACTS = ("sold soon after", "met close in time after")
_REACH, _NEWEST_EVENTS, _PRIOR = 8, 2_000_000, 5


class ShopCounts(NamedTuple):
    items: np.ndarray  # [items, SALES_FACTS]; a sale is an event with a target action
    offsets: np.ndarray  # the items that follow each item, as a sparse row
    followers: np.ndarray
    pairs: np.ndarray  # [followers, FOLLOWING_FACTS]
    goal_actions: np.ndarray
    now: np.ndarray  # [1]: the time of the view's last event


NO_SHOP_COUNTS = ShopCounts(
    np.empty((0, 0), np.float32),
    np.zeros(1, np.int64),
    np.empty(0, np.int32),
    np.empty((0, 0), np.float32),
    np.ones(1, bool),
    np.zeros(1, np.int64),
)


def count_shop(view: View) -> ShopCounts:
    log = view.log
    actions = goal_actions(view.rules)
    is_sale = are_goals(log, actions)

    def rate(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
        return (part + _PRIOR * part.sum() / max(1, whole.sum())) / (whole + _PRIOR)

    def total(weights: np.ndarray) -> np.ndarray:
        return np.bincount(log.items, weights, minlength=view.items)

    sales = [1e6 * recent_counts(view, is_sale, 1 / part) for part in _HALF_LIVES]
    customers = by_customer(log)
    buyers, purchases = _buyers_and_purchases(customers.keep(are_goals(customers, actions)), view.items)
    ratings = np.full(len(log), np.nan) if log.ratings is None else log.ratings
    facts = [
        *(np.log(each + 20) for each in sales),
        (sales[1] + 10) / (sales[-1] + 10),
        rate(total(is_sale), view.popularity),
        np.log(buyers / np.count_nonzero(customers.lengths) + 0.003),
        rate(purchases - buyers, purchases),
        rate(total(np.nan_to_num(ratings)), total(~np.isnan(ratings))),
    ]
    now = np.array([0 if log.times is None else log.times.max()])
    return ShopCounts(np.stack(facts, 1).astype(np.float32), *_following(log, is_sale, view.items), actions, now)


def _buyers_and_purchases(sales: Log, items: int) -> tuple[np.ndarray, np.ndarray]:
    """For each item, how many customers bought it, and on how many of their days in all."""
    days = visit_numbers(sales)
    order = order_by([sales.items, sales.sequences, days])
    bought, customers = sales.items[order], sales.sequences[order]
    firsts = changes(bought, customers), changes(bought, customers, days[order])
    buyers, purchases = (np.bincount(bought[first], minlength=items) for first in firsts)
    return buyers, purchases


def _following(log: Log, is_sale: np.ndarray, items: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Co-visitation among the newest events: towards sales, and weighted by the time between the two events."""
    start = max(0, len(log) - _NEWEST_EVENTS)
    sequences = log.sequences[start:]
    newest = log.items[start:]
    times = np.arange(len(newest)) if log.times is None else log.times[start:]
    gaps = []
    for step in range(1, _REACH + 1):
        are_apart = (sequences[step:] == sequences[:-step]) & (times[step:] != times[:-step])
        gaps.append(np.abs(times[step:][are_apart] - times[:-step][are_apart]))
    usual_gap = np.median(np.concatenate(gaps)) if any(map(len, gaps)) else 1.0
    by_item = offsets_of(np.bincount(newest, minlength=items)), stable_order(newest)
    return _follow(newest, sequences, times, is_sale[start:], by_item, usual_gap)


@njit(cache=True)
def _follow(
    items: np.ndarray,
    sequences: np.ndarray,
    times: np.ndarray,
    is_sale: np.ndarray,
    by_item: tuple[np.ndarray, np.ndarray],
    usual_gap: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each item's followers, ascending, with the FOLLOWING_FACTS of each."""
    event_offsets, events = by_item
    total = event_offsets[1:] - event_offsets[:-1]
    room = np.minimum(total * _REACH, len(total)).sum()
    rows = np.zeros(len(total) + 1, np.int64)
    followers = np.empty(room, np.int32)
    pairs = np.empty((room, len(FOLLOWING_FACTS)), np.float32)
    sums = np.zeros((len(total), len(FOLLOWING_FACTS)))
    is_met = np.zeros(len(total), np.bool_)
    met = np.empty(len(total) + 1, np.uint32)  # unsigned indices need no check for a sign
    for item in range(len(total)):
        size = 0
        for event in events[event_offsets[item] : event_offsets[item + 1]]:
            for step in range(1, min(len(items) - event, _REACH + 1)):
                later = np.uint64(event + step)
                if sequences[later] != sequences[event]:
                    break
                other = np.uint32(items[later])
                met[size] = other  # it stays only if it is new, which no branch could predict
                size += not is_met[other]
                is_met[other] = True
                gap = abs(times[later] - times[event])
                sums[other, 0] += is_sale[later] / step
                sums[other, 1] += np.exp(-gap / usual_gap) if gap else 1
        if size * 32 > len(total):  # quicker than sorting
            size = 0
            for number in range(len(total)):
                met[size] = number
                size += is_met[number]
        else:
            met[:size].sort()
        for place, other in enumerate(met[:size], rows[item]):
            followers[place] = other
            is_met[other] = False
            for fact in range(len(FOLLOWING_FACTS)):
                pairs[place, fact] = sums[other, fact] / (total[item] + 2)
                sums[other, fact] = 0
        rows[item + 1] = rows[item] + size
    return rows, followers[: rows[-1]].copy(), pairs[: rows[-1]].copy()
