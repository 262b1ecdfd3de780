"""Recall on parts of the test targets."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nextitem.data.arrays import owners_of
from nextitem.evaluation.actions import recall_among
from nextitem.evaluation.cases import POPULARITY
from nextitem.report.results import Results

LAST_ITEM = "repeat the last item"
_LENGTHS = (0, 1, 2, 3, 5, 10, 20, 50, 100)


class Slices(NamedTuple):
    labels: list[str]
    sizes: list[int]
    recalls: dict[str, list[float]]  # by run


def by_length(results: Results) -> Slices:
    lengths = results.cases["lengths"][owners_of(results.cases["offsets"])]
    spans = pairwise(_LENGTHS)
    labels = [f"{low}" if high == low + 1 else f"{low}-{high - 1}" for low, high in spans] + [f"{_LENGTHS[-1]}+"]
    return _sliced(results, np.searchsorted(_LENGTHS, lengths, "right") - 1, labels)


def by_target(results: Results) -> dict[str, Slices]:
    return {
        "Popularity": _sliced(results, results.cases["popularity"], list(POPULARITY)),
        "In the history": _sliced(results, results.cases["is_repeat"], ["new", "repeat"]),
        "Overall": _sliced(results, np.zeros_like(results.cases["popularity"]), ["all"]),
    }


def by_action(results: Results) -> Slices:
    """Unlike the other slices, these are means over queries, as in the metrics files. So their sizes count queries."""
    offsets = results.cases["offsets"]
    masks = [results.cases["actions"] == place for place in range(len(results.actions))]
    figures = {name: [recall_among(hits, offsets, mask) for mask in masks] for name, hits in _hits(results).items()}
    recalls = {name: [recall for recall, _ in row] for name, row in figures.items()}
    return Slices(results.actions, [cases for _, cases in figures[LAST_ITEM]], recalls)


def _hits(results: Results) -> dict[str, np.ndarray]:
    return {name: run.hits for name, run in results.runs.items()} | {LAST_ITEM: results.cases["is_last"]}


def _sliced(results: Results, keys: np.ndarray, labels: list[str]) -> Slices:
    sizes = np.bincount(keys)
    present = np.flatnonzero(sizes)
    hits = _hits(results)
    recalls = {name: (np.bincount(keys, values)[present] / sizes[present]).tolist() for name, values in hits.items()}
    return Slices([labels[key] for key in present], sizes[present].tolist(), recalls)
