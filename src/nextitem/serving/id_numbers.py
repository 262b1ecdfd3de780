"""From the ids of a query to a model's numbers."""

import re
from collections.abc import Iterable

import numpy as np

_WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0+)?")


class IdNumbers(dict[str, int]):
    """A whole number is found with or without `.0`, whichever spelling the model was trained on."""

    def find(self, name: str | None) -> int:
        """-1 for an id that is unknown."""
        if name is None:
            return -1
        if name in self:
            return self[name]
        whole = _WHOLE_NUMBER.fullmatch(name)
        return self.get(whole[1], self.get(f"{whole[1]}.0", -1)) if whole else -1

    def find_all(self, names: Iterable[str | None]) -> np.ndarray:
        return np.array([self.find(name) for name in names], np.int32)
