"""Cascade: other models propose candidates, and boosted trees put them in order."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from nextitem.base.settings import Names, Need, Settings
from nextitem.base.storage import Arrays
from nextitem.data.arrays import Ragged
from nextitem.data.queries import Queries
from nextitem.models import model_class
from nextitem.models.base import Model, Profile, Range
from nextitem.models.cascade.counts import Counts, count
from nextitem.models.cascade.features import describe, feature_names
from nextitem.models.cascade.trees import Trees
from nextitem.models.evidence import MOST, Evidence, Namer
from nextitem.models.inputs import Inputs
from nextitem.models.saved import Trained
from nextitem.ranking.ranker import KEPT_CANDIDATES, best, restrict


class Config(Settings):
    sources: Names = Field(("glance", "vstan"), min_length=1)
    depth: int = Field(64, ge=1, le=KEPT_CANDIDATES)  # candidates from the best source
    other_depth: int = Field(32, ge=0, le=KEPT_CANDIDATES)  # and from each of the others
    trees: PositiveInt = 200
    learning_rate: PositiveFloat = 0.1
    min_cases: PositiveInt = 1000  # with fewer validation cases no ranker is learned
    max_cases: PositiveInt = 100_000  # with more, the newest are used

    # Set by training.
    source_configs: tuple[dict[str, Any], ...] = ()
    exclude_seen: bool = False

    def needs(self) -> list[Need]:
        return [
            Need(("other_depth",), "a second source", len(self.sources) > 1),
            Need(("source_configs",), "to be set on the sources' own runs, in a project", False),
            Need(("exclude_seen",), "to be set on the dataset, as split.exclude_seen", False),
        ]

    @property
    def depths(self) -> list[int]:
        return [self.depth] + [self.other_depth] * (len(self.sources) - 1)


class Cascade(Model):
    config: Config
    name = "cascade"
    citation = "nextitem's own model"
    search_space = {"learning_rate": Range(0.03, 0.3, log=True), "depth": [32, 64], "other_depth": [0, 32, 64]}
    requires = frozenset({"sources"})
    optional = ("graph",)
    takes_content = True

    sources: list[Model]  # the best first
    blanks: list[np.ndarray]  # the items that each knows nothing about
    counts: Counts
    trees: Trees

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        return {"sources": ("sasrec", "gru4rec")} if profile.long_histories else {}

    def assemble(self, sources: Sequence[Trained], trees: Trees, inputs: Inputs) -> np.ndarray:
        """Gives the items about which the whole knows nothing."""
        self.sources, self.blanks = [source.model for source in sources], [source.blank for source in sources]
        self.trees, self.counts = trees, count(inputs)
        self.names = self.sources[0].names | {"contents": [*inputs.content.relations, *inputs.content.kinds]}
        return reduce(np.intersect1d, self.blanks) if len(trees.leaves) else self.blanks[0]

    def score(self, queries: Queries, out: np.ndarray) -> None:
        if not len(self.trees.leaves):
            self.sources[0].score(queries, out)
            return
        candidates, rows, highest = self.candidates(queries, out)
        # The candidates go above every other item, and those keep the best source's order.
        merits, owners, lowest = self.trees.predict(rows), candidates.owners, np.full(len(queries), np.inf, np.float32)
        np.minimum.at(lowest, owners, merits)
        out[candidates.values, owners] = merits - lowest[owners] + highest[owners].clip(0) + 1

    def candidates(self, queries: Queries, out: np.ndarray) -> tuple[Ragged, np.ndarray, np.ndarray]:
        """Also their features, and the best source's highest scores. All of that source's are left in `out`."""
        lists: list[tuple[np.ndarray, np.ndarray]] = []
        for source, blank in zip(self.sources[::-1], self.blanks[::-1], strict=True):
            source.score(queries, out)
            restrict(queries, out, self.config.exclude_seen, blank)
            lists.insert(0, best(out, min(KEPT_CANDIDATES, len(out))))
        return *describe(queries, lists, self.config.depths, self.counts), lists[0][1][:, 0]

    def explain(self, query: Queries, item: int, name: Namer) -> list[Evidence]:
        found, source = [], self.sources[0]
        candidates, rows, _ = self.candidates(query, np.empty((self.sizes.items, 1), np.float32))
        for row in np.flatnonzero(candidates.values == item)[: bool(len(self.trees.leaves))]:
            credit, labels = (
                self.trees.contributions(rows, row),
                feature_names(self.config.sources, self.names["contents"]),
            )
            strong = [column for column in np.argsort(-abs(credit))[: 2 * MOST] if credit[column]]
            found = [Evidence("Lead over the mean candidate", labels[n], float(credit[n])) for n in strong]
        source.names = self.names
        by_source = source.explain(query, item, name)
        return found + [each._replace(kind=f"{each.kind}, in {self.config.sources[0]}") for each in by_source]

    def state(self) -> Arrays:
        parts = {"counts": self.counts._asdict(), "trees": self.trees._asdict()}
        parts["blanks"] = {str(number): blank for number, blank in enumerate(self.blanks)}
        parts |= {f"source{number}": source.state() for number, source in enumerate(self.sources)}
        return {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}

    def restore(self, state: Arrays) -> None:
        def part(prefix: str) -> Arrays:
            return {name.partition(".")[2]: array for name, array in state.items() if name.startswith(f"{prefix}.")}

        self.counts, self.trees, self.sources = Counts(**part("counts")), Trees(**part("trees")), []
        for number, (name, values) in enumerate(zip(self.config.sources, self.config.source_configs, strict=True)):
            kind = model_class(name)
            self.sources.append(kind(kind.config_class().parse("model", values), self.sizes))
            self.sources[-1].restore(part(f"source{number}"))
        self.blanks = [state[f"blanks.{number}"] for number in range(len(self.sources))]
