"""The protocols. Each says which part every event belongs to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from nextitem.base.errors import InputError
from nextitem.base.settings import SECOND, microseconds
from nextitem.data.arrays import changes, occurring, stable_order
from nextitem.data.log import Log
from nextitem.data.seen import NOTHING_SEEN, Seen
from nextitem.data.split import TEST, TRAIN, VALID
from nextitem.prepare.filters import TOO_SHORT
from nextitem.prepare.settings import SplitSettings


@dataclass
class Draft:
    """A split in the making. No sequence is empty."""

    log: Log
    is_input: np.ndarray
    is_target: np.ndarray
    part: np.ndarray
    clock: np.ndarray | None
    owners: np.ndarray
    dropped: Counter[str]
    as_sets: bool = False
    table_rows: np.ndarray | None = None
    unread: Seen = NOTHING_SEEN  # what users met in the events that were dropped

    @property
    def is_case(self) -> np.ndarray:
        return self.is_target & (self.log.count_earlier(self.is_input, self.as_sets) > 0)

    def drop(self, unwanted: np.ndarray, reason: str) -> None:
        if unwanted.any():
            self.dropped[reason] += int(np.count_nonzero(unwanted))
            self.keep(~unwanted)

    def keep(self, mask: np.ndarray) -> None:
        if self.log.users is not None:
            self.unread += Seen.of(self.log.keep(~mask))
        log = self.log.keep(mask)
        left = log.lengths > 0
        users = None if log.users is None else log.users[left]
        self.owners = self.owners[left]
        self._select(mask, replace(log, offsets=log.offsets[np.append(True, left)], users=users))

    def reorder(self, order: np.ndarray) -> None:
        """Within sequences."""
        self._select(order, self.log.select(order, self.log.offsets))

    def _select(self, events: np.ndarray, log: Log) -> None:
        self.clock = log.times if log.times is not None or self.clock is None else self.clock[events]
        self.log, self.part = log, self.part[events]
        self.is_input, self.is_target = self.is_input[events], self.is_target[events]
        self.table_rows = None if self.table_rows is None else self.table_rows[events]


def by_time(draft: Draft, settings: SplitSettings) -> None:
    clock = _clock(draft, settings)
    draft.part = cut_by_time(draft, clock, settings)(clock)


def cut_by_time(draft: Draft, clock: np.ndarray, settings: SplitSettings) -> Callable[[np.ndarray], np.ndarray]:
    """A function from times to parts."""
    test_from = _cut(draft, clock, settings.test, int(clock.max()) + 1)
    valid_from = _cut(draft, clock, settings.valid, test_from, settings.test)
    return lambda times: (times >= min(valid_from, test_from)).astype(np.int8) + (times >= test_from)


def leave_one_out(draft: Draft, settings: SplitSettings) -> None:
    is_case = draft.is_case
    if draft.as_sets:  # each set counts as one case, at its first event
        starts = draft.log.set_starts()
        is_case = np.bincount(starts[is_case], minlength=len(starts)) > 0
    cases_so_far = draft.log.count_before(is_case) + is_case
    cases, most = draft.log.count(is_case), settings.valid_per_sequence
    if most == "auto":  # long histories come from few people, and one case from each is too little to learn a ranker
        most = int(np.clip(np.median(cases) // 16, 1, 5))
    later_cases = draft.log.spread(cases) - cases_so_far
    held_out = (later_cases <= draft.log.spread(np.clip(cases // 4, 1, most))) & (cases_so_far > 0)
    draft.part = held_out.astype(np.int8) + (held_out & (later_cases == 0))


def as_given(draft: Draft, settings: SplitSettings) -> None:
    log = draft.log
    if not draft.part.any():
        raise InputError("split.protocol is given, but the files give none: add a `split` column of train and test.")
    if ((np.diff(draft.part) < 0) & (np.diff(log.sequences) == 0)).any():
        raise InputError("In the given split, some training events come after held-out events of their own sequence.")
    training = log.count(draft.part == TRAIN)
    has_validation = (draft.part == VALID).any()
    continues = log.count(draft.part == TEST)[training > 0].any()
    if (has_validation or continues) and settings.valid != SplitSettings().valid:
        raise InputError("split.valid would have no effect: this given split decides its own validation cases.")
    if has_validation:
        return
    if continues:  # test continues sequences, so validation does too
        last = log.count_before(draft.part == TRAIN) == log.spread(training) - 1
        if draft.as_sets:
            last = np.isin(starts := log.set_starts(), starts[last])
        has_case = log.spread(log.count(last & draft.is_case) > 0)
        draft.part[last & (draft.part == TRAIN) & has_case] = VALID
    else:
        sequences = np.flatnonzero(training)
        draft.part[log.spread(_last_share(sequences, _share(settings, "valid"), len(training)))] = VALID


def standard(draft: Draft, settings: SplitSettings) -> None:
    """Whole sessions, dated by their last event, as in NARM's and SR-GNN's preprocessing."""
    dates = _session_dates(draft, settings)
    if isinstance(settings.test, float):
        parts = TEST * _last_share(stable_order(dates), settings.test, len(dates))
    else:
        cut = _cut(draft, dates, settings.test, int(dates.max()))
        parts = np.where(dates < cut, TRAIN, TEST)
        if isinstance(settings.test, str):
            parts[dates == cut] = -1
    draft.part = draft.log.spread(parts.astype(np.int8))
    draft.drop(draft.part < 0, "the session is dated on the cut itself")

    seen = occurring(draft.log.items[draft.part == TRAIN], draft.log.items.max(initial=0) + 1)
    draft.drop((draft.part == TEST) & ~seen[draft.log.items], "a test item that train lacks")
    draft.drop(draft.log.spread(draft.log.lengths < settings.min_length), TOO_SHORT)
    _keep_newest_cases(draft, settings)

    dates = _session_dates(draft, settings)
    training = np.flatnonzero(draft.part[draft.log.offsets[:-1]] == TRAIN)
    training = training[stable_order(dates[training])]
    if isinstance(settings.valid, float):
        validating = _last_share(training, settings.valid, len(dates))
        if isinstance(settings.test, str) and len(training):  # as long as test at most
            validating &= dates > dates[training[-1]] - microseconds(settings.test)
    else:
        validating = dates >= _cut(draft, dates, settings.valid, int(dates[training].max(initial=0)) + 1)
    draft.part[draft.log.spread(validating) & (draft.part == TRAIN)] = VALID


def _keep_newest_cases(draft: Draft, settings: SplitSettings) -> None:
    """Yoochoose 1/4 and 1/64. The oldest session that is kept loses its end, to make the count exact."""
    if settings.train_share == 1:
        return
    log, is_case = draft.log, draft.is_case & (draft.part == TRAIN)
    cases, newest_first = log.count(is_case), stable_order(_session_dates(draft, settings))[::-1]
    room = np.empty_like(cases)
    room[newest_first] = int(cases.sum() * settings.train_share) - np.cumsum(cases[newest_first]) + cases[newest_first]
    draft.drop((log.count_before(is_case) >= log.spread(room)) & (draft.part == TRAIN), "older than split.train_share")


def held_out_users(draft: Draft, settings: SplitSettings) -> None:
    sequences = len(draft.owners)
    users = np.full(sequences, -1) if draft.log.users is None else draft.log.users
    _, people = np.unique(np.where(users < 0, -1 - np.arange(sequences), users), return_inverse=True)
    place = (np.random.default_rng(settings.seed).permutation(people.max() + 1) + 0.5) / (people.max() + 1)
    test, valid = _share(settings, "test"), _share(settings, "valid")
    parts = (place < test + (1 - test) * valid).astype(np.int8) + (place < test)
    draft.part = draft.log.spread(parts[people])


def random_per_user(draft: Draft, settings: SplitSettings) -> None:
    """Each history is rearranged as train, validation, test, so that a part's prefix is all that came before it."""
    draft.as_sets = False
    pairs = draft.log.sequences.astype(np.int64) * (int(draft.log.items.max()) + 1) + draft.log.items
    order = stable_order(pairs * 2 + ~draft.is_target)
    repeated = np.empty(len(pairs), bool)
    repeated[order] = ~changes(pairs[order])
    del pairs, order
    unread = draft.unread
    draft.drop(repeated, "the user already has this item")
    draft.unread = unread  # the log still has each of these pairs, and some of them are about to be held out

    log = draft.log
    sequences = log.sequences.astype(np.int64)
    draw = np.random.default_rng(settings.seed).integers(2**16, size=len(log))
    place = np.empty(len(log), np.int32)  # targets first, in a random order
    place[stable_order(sequences << 17 | (~draft.is_target).astype(np.int64) << 16 | draw)] = np.arange(len(log))
    place -= log.spread(log.offsets[:-1])
    targets = log.count(draft.is_target)
    spare = np.minimum(targets, log.lengths - 1)
    test = np.minimum(np.rint(targets * _share(settings, "test")), spare)
    held_out = np.minimum(test + np.rint((targets - test) * _share(settings, "valid")), spare)
    draft.part = (place < log.spread(held_out)).astype(np.int8) + (place < log.spread(test))
    draft.reorder(stable_order(sequences * 3 + draft.part))


PROTOCOLS: dict[str, Callable[[Draft, SplitSettings], None]] = {
    "time": by_time,
    "leave-one-out": leave_one_out,
    "given": as_given,
    "standard": standard,
    "held-out-users": held_out_users,
    "random-per-user": random_per_user,
}


def _clock(draft: Draft, settings: SplitSettings) -> np.ndarray:
    if draft.clock is None:
        raise InputError(f"The {settings.protocol} protocol needs times. Set split.protocol to leave-one-out.")
    return draft.clock


def _session_dates(draft: Draft, settings: SplitSettings) -> np.ndarray:
    last = _clock(draft, settings)[draft.log.offsets[1:] - 1]
    return last if draft.log.times is None else last - last % microseconds(settings.date_unit)


def _cut(draft: Draft, clock: np.ndarray, extent: float | str | datetime, end: int, after: object = None) -> int:
    """When a period starts that runs up to `end`. A share is one of all events; `after` is the period that follows."""
    if isinstance(extent, float):
        later = round(len(clock) * after) if isinstance(after, float) else int(np.count_nonzero(clock >= end))
        place = min(len(clock) - 1, max(0, len(clock) - later - round(len(clock) * extent)))
        return int(np.partition(clock, place)[place])
    if draft.log.times is None:
        raise InputError(f"A split at {extent} needs times, and the events have none. Give a share, such as 0.1.")
    return round(extent.timestamp() * SECOND) if isinstance(extent, datetime) else end - microseconds(extent)


def _share(settings: SplitSettings, name: str) -> float:
    share = getattr(settings, name)
    if not isinstance(share, float):
        raise InputError(f"Under the {settings.protocol} protocol, split.{name} must be a share, such as 0.1.")
    return share


def _last_share(sequences: np.ndarray, share: float, total: int) -> np.ndarray:
    """A mask over all `total` sequences, of the last so many of these."""
    chosen = np.zeros(total, bool)
    chosen[sequences[len(sequences) - max(1, round(len(sequences) * share)) :]] = True
    return chosen
