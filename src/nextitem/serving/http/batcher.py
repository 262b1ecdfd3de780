"""Score the requests that wait together as one batch, and refuse those that would wait too long.

Batches run in the event loop itself. Requests that arrive meanwhile wait in their sockets and form the next batch, so
a lone request never waits for company. A scoring thread would have to win back Python's lock after every array
operation, and would starve just when the loop is busiest.
"""

import asyncio
from collections.abc import Callable, Hashable
from functools import partial
from time import monotonic
from typing import NamedTuple

from nextitem.serving.http import limits
from nextitem.serving.http.metrics import Metrics
from nextitem.serving.http.schemas import ExplainBody, RecommendBody
from nextitem.serving.http.served_model import Answer, ServedModel, batch_key

_IDLE_ROUNDS = 3  # a request takes as many to get from its socket to the queue
_TURN_SECONDS = 0.1  # after this long no further batch starts until the loop has seen to its sockets


class OverloadError(Exception):
    """The worker has more requests than it can answer in time."""


class _Waiting(NamedTuple):
    body: RecommendBody
    key: Hashable
    since: float
    answer: asyncio.Future[Answer]


class Batcher:
    """One worker's queue.

    Args:
        model: Gives the model that is being served.
        metrics: Where the sizes of the batches are counted.
    """

    def __init__(self, model: Callable[[], ServedModel], metrics: Metrics) -> None:
        self._model = model
        self._metrics = metrics
        self._queue: list[_Waiting] = []

    def require_room(self) -> None:
        if len(self._queue) >= limits.QUEUE:
            raise OverloadError(f"The server is overloaded: {limits.QUEUE} requests are waiting. Try again shortly.")

    def submit(self, body: RecommendBody) -> asyncio.Future[Answer]:
        self.require_room()
        loop = asyncio.get_running_loop()
        if not self._queue:
            loop.call_soon(self._gather)
        key = object() if isinstance(body, ExplainBody) else batch_key(body)  # an explanation is a batch of its own
        self._queue.append(_Waiting(body, key, monotonic(), loop.create_future()))
        return self._queue[-1].answer

    def _gather(self, waiting: int = 0, idle_rounds: int = 0) -> None:
        """Let the loop go round until it brings no more requests. An idle round takes microseconds."""
        idle_rounds = idle_rounds + 1 if len(self._queue) == waiting else 0
        if idle_rounds < _IDLE_ROUNDS and len(self._queue) < self._model().batch_size:
            asyncio.get_running_loop().call_soon(self._gather, len(self._queue), idle_rounds)
        else:
            self._take_turn()

    def _take_turn(self) -> None:
        started = monotonic()
        model = self._model()
        while self._queue and self._queue[0].since < started - limits.WAIT_SECONDS:
            late = OverloadError(f"The server is overloaded: no turn came in {limits.WAIT_SECONDS} seconds.")
            _settle(self._queue.pop(0), late)
        while self._queue and monotonic() - started < _TURN_SECONDS:
            batch = self._next_batch(model.batch_size)
            self._metrics.batch_sizes.observe(len(batch))
            _answer(model, batch)
        if self._queue:
            # One round reads the sockets and the next refuses. A turn between the two would make each refusal wait.
            _after_rounds(2, self._gather)

    def _next_batch(self, size: int) -> list[_Waiting]:
        """The oldest request, and the oldest of those that can be scored with it."""
        batch: list[_Waiting] = []
        rest: list[_Waiting] = []
        for waiting in self._queue:
            fits = len(batch) < size and waiting.key == self._queue[0].key
            (batch if fits else rest).append(waiting)
        self._queue = rest
        return batch


def _after_rounds(rounds: int, callback: Callable[[], None]) -> None:
    """Call back once the loop has gone round so many times."""
    later = partial(_after_rounds, rounds - 1, callback) if rounds else callback
    asyncio.get_running_loop().call_soon(later)


def _answer(model: ServedModel, batch: list[_Waiting]) -> None:
    """A batch that fails is halved, until each error reaches only the request that caused it."""
    first = batch[0].body
    try:
        answers = [model.explain(first)] if isinstance(first, ExplainBody) else model.recommend([w.body for w in batch])
    except Exception as error:
        if len(batch) == 1:
            _settle(batch[0], error)
            return
    else:
        for waiting, answer in zip(batch, answers, strict=True):
            _settle(waiting, answer)
        return
    _answer(model, batch[: len(batch) // 2])
    _answer(model, batch[len(batch) // 2 :])


def _settle(waiting: _Waiting, outcome: Answer | Exception) -> None:
    if waiting.answer.cancelled():
        return
    if isinstance(outcome, Exception):
        waiting.answer.set_exception(outcome)
    else:
        waiting.answer.set_result(outcome)
