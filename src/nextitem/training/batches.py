"""The order of an epoch, and its negatives."""

from collections.abc import Iterator

import numpy as np
import torch

from nextitem.base import processes
from nextitem.data.arrays import changes, offsets_of, ranges, run_offsets
from nextitem.data.queries import Queries
from nextitem.models.layers.batch import Batch
from nextitem.training.settings import TrainSettings


class Batches:
    """Every case once an epoch, in windows that are each encoded in a single pass."""

    def __init__(self, cases: Queries, max_length: int, size: int, recency: float, device: torch.device) -> None:
        self._cases, self._max_length, self._recency, self._device = cases, max_length, recency, device
        self._steps = -(-len(cases) // size)

    def __len__(self) -> int:
        return self._steps

    def epoch(self, random: np.random.Generator) -> Iterator[Batch]:
        cases = self._cases
        starts = self._window_starts(random)
        windows = run_offsets(changes(starts))
        order = self._order(windows, random)
        sizes = np.diff(windows)[order]
        # A batch may end inside a window, so that all have the same number of cases, give or take one.
        reached = offsets_of(sizes)
        for step in range(self._steps):
            first, last = step * len(cases) // self._steps, (step + 1) * len(cases) // self._steps
            low, high = np.searchsorted(reached, first, "right") - 1, np.searchsorted(reached, last)
            rows = ranges(windows[order[low:high]], sizes[low:high])[first - reached[low] : last - reached[low]]
            rows = processes.share_of(rows)
            yield Batch(cases.take(rows), starts[rows], self._device)

    def _window_starts(self, random: np.random.Generator) -> np.ndarray:
        """Sequences that do not fit one window are cut at other places in each epoch."""
        cases, width = self._cases, self._max_length
        lengths = cases.log.lengths
        shifts = np.where(lengths > width + 1, random.integers(width, size=len(lengths)), 0)[cases.sequences]
        return np.maximum(cases.starts, cases.ends - 1 - (cases.lengths - 1 + shifts) % width)

    def _order(self, windows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Older windows tend to come first, which leaves the model closest to the newest behaviour."""
        cases, count = self._cases, len(windows) - 1
        age_rank = np.arange(count)
        if cases.log.times is not None and self._recency:
            age_rank[np.argsort(cases.log.times[cases.ends[windows[1:] - 1] - 1], kind="stable")] = np.arange(count)
        return np.argsort(self._recency * age_rank / count + (1 - self._recency) * random.random(count))


class Negatives:
    """Draws a fixed number of different items, by systematic sampling.

    When that is the whole catalogue, every chance is 1 and the sampled softmax is exactly the full one.
    """

    def __init__(self, popularity: np.ndarray, settings: TrainSettings) -> None:
        popularity = np.trim_zeros(popularity, "b")  # the items without events come last
        self.count = len(popularity) if settings.negatives == "all" else min(settings.negatives, len(popularity))
        self.chances = _chances(popularity.astype(float) ** settings.sampling_power, self.count)
        self.restart()

    def restart(self) -> None:
        self._draws = 0

    def draw(self, random: np.random.Generator) -> np.ndarray:
        """Item numbers, ascending."""
        items = len(self.chances)
        if self.count == items:
            return np.arange(items)
        if self._draws % 16 == 0:  # a fixed order would always draw the same items together
            self._order = random.permutation(items)
            self._reach = np.cumsum(self.chances[self._order])[:-1]
        self._draws += 1
        return np.sort(self._order[np.searchsorted(self._reach, random.random() + np.arange(self.count), "right")])

    def draw_each(self, random: np.random.Generator, cases: int) -> np.ndarray:
        """[cases, count], drawn independently."""
        counts = random.multinomial(cases * self.count, self.chances / self.chances.sum())  # no search for each draw
        return random.permutation(np.arange(len(counts)).repeat(counts)).reshape(cases, self.count)


def _chances(weights: np.ndarray, count: int) -> np.ndarray:
    """Probabilities that add up to `count`, in proportion to the weights except that none is above 1."""
    ascending = np.sort(weights)
    capped = np.arange(count)
    scales = (count - capped) / np.cumsum(ascending)[-1 - capped]
    fits = scales * ascending[-1 - capped] <= 1 + 1e-9
    return np.minimum(1, weights * scales[fits.argmax()])
