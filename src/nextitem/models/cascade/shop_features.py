"""The blocks of features that read a log's clock, actions and ratings, and the customer's earlier sessions.

They see each customer's record up to the query's last event, and never the target's own action or time.
"""

import numpy as np

from nextitem.base.jit import njit
from nextitem.data.customers import DAY
from nextitem.models.cascade.features import DECAY, RECENT, Block, Pool, enter, kernel
from nextitem.models.cascade.shop_counts import FOLLOWING_FACTS, SALES_FACTS

_NEVER = 1e6  # the age of what has not happened
_LONGEST_DWELL = 1800.0  # seconds; a longer pause is no attention to the item
_HALF_LIVES = (7.0, 30.0, 120.0)  # days


@njit(inline="always")
def _events(pool: Pool, query: int) -> range:
    """The places in the record, newest first."""
    return range(pool.record.offsets[query + 1] - 1, pool.record.offsets[query] - 1, -1)


@Block(
    "sales",
    SALES_FACTS,
    linear=[name for name in SALES_FACTS if name.startswith(("log", "rebuy"))],
    needs=("times", "actions", "ratings"),
)
@kernel
def _sales(pool: Pool, out: np.ndarray) -> None:
    for row in range(pool.offsets[pool.queries[0]], pool.offsets[pool.queries[-1] + 1]):
        out[:, row] = pool.shop.items[pool.items[row]]


@Block("following", [f"{fact} the session's items" for fact in FOLLOWING_FACTS], needs=("times", "actions"))
@kernel
def _following(pool: Pool, out: np.ndarray) -> None:
    shop = pool.shop
    for query in pool.queries:
        history, start, end = enter(pool, query)
        for age, seen in enumerate(history[:RECENT]):
            for pair in range(shop.offsets[seen], shop.offsets[seen + 1]):
                row = pool.row_of[shop.followers[pair]]
                if start <= row < end:
                    for fact in range(len(FOLLOWING_FACTS)):
                        out[fact, row] += shop.pairs[pair, fact] * DECAY**age


@Block(
    "actions",
    ["{}: on this item", "{}: steps since it was on this item", "{}: the last event", "{}: the latest on this item"],
    "action",
    linear=["{}: the latest on this item"],
    needs=("actions",),
)
@kernel
def _actions(pool: Pool, out: np.ndarray) -> None:
    record = pool.record
    for query in pool.queries:
        _, start, end = enter(pool, query)
        out[:, 1, start:end] = _NEVER
        for age, event in enumerate(_events(pool, query)):
            action, row = record.actions[event], pool.row_of[record.items[event]]
            if not 0 <= action < len(out):
                continue
            if age == 0:
                out[action, 2, start:end] = 1
            if start <= row < end:
                if not out[:, 0, row].any():
                    out[action, 3, row] = 1
                out[action, 0, row] += 1
                out[action, 1, row] = min(out[action, 1, row], age)


@Block(
    "clock", ["seconds since the last visit", "seconds spent on it", "seconds before the last event"], needs=("times",)
)
@kernel
def _clock(pool: Pool, out: np.ndarray) -> None:
    since, dwell, last_pause = out
    times = pool.record.times
    for query in pool.queries:
        _, start, end = enter(pool, query)
        last = pool.record.offsets[query + 1] - 1
        since[start:end] = _NEVER * 1e3
        for event in _events(pool, query):
            pause = (times[min(event + 1, last)] - times[event]) / 1e6
            if event == last - 1:
                last_pause[start:end] = pause
            row = pool.row_of[pool.record.items[event]]
            if start <= row < end:
                since[row] = min(since[row], (times[last] - times[event]) / 1e6)
                dwell[row] += pause if pause < _LONGEST_DWELL else 0


_OWN = [f"log days bought, halved after {days:g} days" for days in _HALF_LIVES]
# A shop has few orders to learn from. As logarithms and products, these need one weight each where trees need many.
_REBUYING = [
    "bought before",
    "log days bought",
    "in the last order",
    "bought before, times the customer's rebuy rate",
    "bought before, times the log of the customer's orders",
]


@Block(
    "purchases",
    [
        "days bought",
        "share of the customer's orders",
        "orders since it was bought",
        "days between its purchases",
        "how overdue it is",
        *_OWN,
        *_REBUYING,
        "the customer's orders",
        "the customer's rebuy rate",
        "days between the customer's orders",
        "days that the customer has been idle",
    ],
    linear=["share of the customer's orders", *_OWN, *_REBUYING],
    needs=("times",),
)
@kernel
def _purchases(pool: Pool, out: np.ndarray) -> None:
    """An order is a day with a target action."""
    bought, share, orders_since, rhythm, overdue = out[:5]
    decayed = out[5 : 5 + len(_HALF_LIVES)]
    is_own, log_bought, in_last_order, own_by_rebuy_rate, own_by_orders = out[5 + len(_HALF_LIVES) : -4]
    customer_orders, rebuy_rate, customer_rhythm, idle = out[-4:]
    record = pool.record
    counted_in = np.zeros(len(pool.row_of), np.int64)  # for each item, the number of the last order that held it
    order = 0
    for query in pool.queries:
        _, start, end = enter(pool, query)
        today = record.times[record.offsets[query + 1] - 1] // DAY
        newest, oldest = np.zeros(end - start), np.zeros(end - start)  # the ages of each candidate's purchases
        first_order, age, lines, repeats = order + 1, -1, 0, 0
        orders_since[start:end] = _NEVER
        for event in _events(pool, query):
            if not pool.shop.goal_actions[record.actions[event]]:
                continue
            order += today - record.times[event] // DAY != age
            age, item = today - record.times[event] // DAY, record.items[event]
            if counted_in[item] == order:
                continue
            lines += 1
            repeats += counted_in[item] >= first_order
            counted_in[item] = order
            row = pool.row_of[item]
            if start <= row < end:
                if not bought[row]:
                    orders_since[row], newest[row - start] = order - first_order, age
                bought[row] += 1
                oldest[row - start] = age
                for place, half_life in enumerate(_HALF_LIVES):
                    decayed[place, row] += 0.5 ** (age / half_life)

        orders = order - first_order + 1
        customer_orders[start:end] = orders
        rebuy_rate[start:end] = repeats / max(1, lines)
        customer_rhythm[start:end] = max(0, age) / max(1, orders - 1)
        idle[start:end] = max(0, pool.shop.now[0] // DAY - today)
        for row in range(start, end):
            share[row] = bought[row] / (orders + 1)
            is_own[row] = bought[row] > 0
            log_bought[row] = np.log(bought[row] + 0.3)
            in_last_order[row] = orders_since[row] == 0
            own_by_rebuy_rate[row] = is_own[row] * rebuy_rate[row]
            own_by_orders[row] = is_own[row] * np.log1p(orders)
            for place in range(len(_HALF_LIVES)):
                decayed[place, row] = np.log(decayed[place, row] + 0.1)
            if bought[row] > 1:
                rhythm[row] = (oldest[row - start] - newest[row - start]) / (bought[row] - 1)
                overdue[row] = (newest[row - start] + customer_rhythm[row]) / rhythm[row]


@Block("ratings", ["the customer's rating of it", "the last rating", "the customer's mean rating"], needs=("ratings",))
@kernel
def _ratings(pool: Pool, out: np.ndarray) -> None:
    own, last, mean = out
    record = pool.record
    for query in pool.queries:
        _, start, end = enter(pool, query)
        total, count = 0.0, 0
        for event in _events(pool, query):
            rating, row = record.ratings[event], pool.row_of[record.items[event]]
            if np.isnan(rating):
                continue
            if not count:
                last[start:end] = rating
            if start <= row < end and not own[row]:
                own[row] = rating
            total += rating
            count += 1
        mean[start:end] = total / max(1, count)
