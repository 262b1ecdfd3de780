"""node2vec's walks: from v, having come from t, a neighbour x weighs 1/p if it is t, 1 if it neighbours t, else 1/q."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import get_num_threads

from nextitem.base.jit import njit
from nextitem.data.arrays import Ragged

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ABREAST = 16  # walks that take each step together, so that their reads from memory overlap


def walk(
    neighbours: Ragged, starts: np.ndarray, length: int, p: float, q: float, seed: int, threads: int | None = None
) -> np.ndarray:
    """[starts, length]. Every edge must be listed from both ends, ascending, and every start must have one.

    Each walk has random numbers of its own, so the result does not depend on `threads`.
    """
    walks = np.empty((len(starts), length), np.int32)
    walks[:, 0] = starts
    states = np.random.default_rng(seed).integers(2**64, size=len(starts), dtype=np.uint64)
    graph = neighbours.offsets, neighbours.values, _edge_filter(neighbours.owners, neighbours.values)
    threads = threads or int(os.environ.get("OMP_NUM_THREADS", 0)) or get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        parts = (np.array_split(array, 4 * threads) for array in (walks, states))
        list(pool.map(lambda part, state: _walk(*graph, 1 / p, 1 / q, part, state), *parts))
    return walks


@njit(cache=True, inline="always")
def _bit(source: int, target: int, words: int) -> tuple[np.uint64, np.uint64]:
    mixed = (np.uint64(source) << np.uint64(32) | np.uint64(target)) * _GOLDEN
    mixed = (mixed ^ mixed >> np.uint64(32)) * _GOLDEN
    return (mixed >> np.uint64(32)) * np.uint64(words) >> np.uint64(32), np.uint64(1) << (mixed >> np.uint64(26) & 63)


@njit(cache=True)
def _edge_filter(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """16 bits an edge. A pair whose bit is clear is no edge, which spares most searches."""
    words = np.zeros(len(sources) // 4 + 1, np.uint64)
    for edge in range(len(sources)):
        word, bit = _bit(sources[edge], targets[edge], len(words))
        words[word] |= bit
    return words


@njit(cache=True, nogil=True)
def _walk(
    offsets: np.ndarray,
    targets: np.ndarray,
    maybe_edges: np.ndarray,
    back: float,
    away: float,
    walks: np.ndarray,
    states: np.ndarray,
) -> None:
    # Rejection sampling: each neighbour has a bar of height `top`, and the way back an extra one for what exceeds that.
    top = max(1.0, away)
    back, near, away = back / top, 1 / top, away / top
    extra, lowest = max(0.0, back - 1), min(back, near, away)
    for first in range(0, len(walks), _ABREAST):
        for step in range(1, walks.shape[1]):
            for row in range(first, min(first + _ABREAST, len(walks))):
                here, before, state = walks[row, step - 1], walks[row, max(0, step - 2)], states[row]
                start = offsets[here]
                degree = offsets[here + 1] - start
                chosen = targets[start]
                while degree > 1:
                    state += _GOLDEN  # SplitMix64
                    bits = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
                    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
                    spot = np.int64(bits >> np.uint64(11)) * 2.0**-53 * (degree + extra * (step > 1))
                    place = int(spot)
                    if place >= degree:
                        chosen = before
                        break
                    chosen, height = targets[start + place], spot - place
                    if height < lowest or step == 1:
                        break
                    weight = back if chosen == before else away
                    word, bit = _bit(before, chosen, len(maybe_edges))
                    if maybe_edges[word] & bit and chosen != before:
                        around = targets[offsets[before] : offsets[before + 1]]
                        if around[min(np.searchsorted(around, chosen), len(around) - 1)] == chosen:
                            weight = near
                    if height < weight:
                        break
                walks[row, step], states[row] = chosen, state
