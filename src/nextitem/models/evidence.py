"""Why an item got its score."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextitem.data.queries import Queries

Namer = Callable[[int], str]  # an item's number -> how people know it
MOST = 5  # pieces of evidence of one kind
_TRIED = 50


class Evidence(NamedTuple):
    kind: str  # says what the weight measures
    label: str
    weight: float
    items: tuple[int, ...] = ()  # those of the history that it rests on


def strongest(evidence: Iterable[Evidence]) -> list[Evidence]:
    return sorted((each for each in evidence if each.weight > 0), key=lambda each: -each.weight)[:MOST]


def latest_items(query: Queries, most: int) -> list[int]:
    """Of a single query: each once, newest first."""
    return list(dict.fromkeys(query.log.items[query.starts[0] : query.ends[0]][::-1].tolist()))[:most]


def removal_losses(
    score: Callable[[Queries, np.ndarray], None], catalogue: int, query: Queries, item: int
) -> dict[int, float]:
    """Score again without each of the history's items. With none left, an item counts as an average one."""
    scores = np.empty((catalogue, 1), np.float32)
    score(query, scores)
    whole, average, losses = float(scores[item, 0]), float(scores.mean()), {}
    for removed in latest_items(query, _TRIED):
        if len(rest := query.log.keep(query.log.items != removed)):
            score(replace(query, log=rest, ends=rest.offsets[1:]), scores)
        losses[removed] = whole - (float(scores[item, 0]) if len(rest) else average)
    return losses


def of_losses(losses: dict[int, float], name: Namer) -> list[Evidence]:
    return strongest(
        Evidence("Score lost without this item", name(seen), loss, (seen,)) for seen, loss in losses.items()
    )
