"""Cascade: other models propose candidates, and boosted trees put them in order."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some
from nextitem.base.settings import Names, Need, Settings
from nextitem.base.storage import Arrays
from nextitem.data.arrays import NO_ITEMS, Ragged
from nextitem.data.queries import Queries
from nextitem.models import model_class
from nextitem.models.base import Profile, Range
from nextitem.models.cascade import shop_features  # noqa: F401 (it adds its blocks)
from nextitem.models.cascade.counts import Counts, count
from nextitem.models.cascade.features import BLOCKS, Features, Lists
from nextitem.models.cascade.shop_counts import NO_SHOP_COUNTS, ShopCounts, count_shop
from nextitem.models.cascade.sources import Source, complete, kept_lists
from nextitem.models.cascade.trees import Trees
from nextitem.models.ensemble import Ensemble, Holdout, Validation
from nextitem.models.evidence import MOST, Evidence, Namer
from nextitem.models.inputs import Inputs
from nextitem.models.saved import Trained
from nextitem.models.terms import Terms
from nextitem.ranking.ranker import KEPT_CANDIDATES, best, restrict

_HOLDOUT_SHARE = 0.2
_DECISIVE_HOLDOUT = 1000  # cases
_MOST_EASE_ITEMS = 15_000  # its time grows with their cube
_MOST_ACTIONS = 12
_RELATING = ("ease", "decay-knn", "item-knn")  # the item-to-item models
_FOR_LONE_ITEMS = "source for lone items"
_features = cache(Features)  # laying out the columns takes as long as describing a query


class Config(Settings):
    sources: Names = Field(("glance", "vstan"), min_length=1)
    depth: int = Field(64, ge=1, le=KEPT_CANDIDATES)  # candidates from the best source
    other_depth: int = Field(32, ge=0, le=KEPT_CANDIDATES)  # and from each of the others
    trees: PositiveInt = 200
    learning_rate: PositiveFloat = 0.1
    min_cases: PositiveInt = 100  # with fewer validation targets no ranker is learned
    max_cases: PositiveInt = 100_000  # with more, the newest are used

    # Set by training.
    source_configs: tuple[dict[str, Any], ...] = ()
    exclude_seen: bool = False
    # The default is for cascades that were saved without this record, so it must never change.
    blocks: Names = ("visits", "query", "item", "co-visitation", "content", "sources")

    def needs(self) -> list[Need]:
        return [
            Need(("other_depth",), "a second source", len(self.sources) > 1),
            Need(("source_configs",), "to be set on the sources' own runs, in a project", False),
            Need(("exclude_seen",), "to be set on the dataset, as split.exclude_seen", False),
            Need(("blocks",), "to be left to training, which picks the blocks of features", False),
        ]

    @property
    def depths(self) -> list[int]:
        return [self.depth] + [self.other_depth] * (len(self.sources) - 1)


class Cascade(Ensemble):
    config: Config
    name = "cascade"
    citation = "nextitem's own model"
    search_space = {"learning_rate": Range(0.03, 0.3, log=True), "depth": [32, 64], "other_depth": [0, 32, 64]}
    optional = ("graph", "text")
    takes_content = True

    sources: list[Source]  # the best first
    counts: Counts
    shop: ShopCounts
    words: Terms
    trees: Trees

    @classmethod
    def defaults(cls, profile: Profile) -> dict[str, Any]:
        """The models that suit such a log. Validation picks the sources among them."""
        if profile.rebuys_baskets:
            related = "ease" if profile.items <= _MOST_EASE_ITEMS else "decay-knn"
            return {"sources": ("tifu-knn", related, *profile.baselines)}
        second = "sasrec" if profile.long_histories and not (profile.has_goal or profile.has_returns) else "vstan"
        return {"sources": ("glance", second, *profile.baselines)}

    @classmethod
    def needed_sources(cls, profile: Profile) -> Collection[str]:
        return _RELATING if profile.rebuys_baskets else ()

    @property
    def reads(self) -> set[str]:
        if not self.has_ranker:
            return self.sources[0].model.reads
        return set(self.names.get("signals", ())).union(*(source.model.reads for source in self.sources))

    @property
    def has_ranker(self) -> bool:
        return len(self.trees.leaves) > 0

    @property
    def features(self) -> Features:
        return _features(
            self.config.blocks, self.config.sources, tuple(self.names["contents"]), tuple(self.names.get("actions", ()))
        )

    def learn_from(
        self, sources: Sequence[Trained], inputs: Inputs, validation: Validation, needed: Collection[str], seed: int
    ) -> Holdout:
        # Here, since serving needs no optimiser.
        from nextitem.models.cascade.boosting import (
            cross_validate_slopes,
            favour_new_items,
            learn_trees,
            oldest_first,
            rerank,
        )

        signals = inputs.view.signals | ({"words"} if inputs.content.words else set())
        recorded = {
            "sources": tuple(source.name for source in sources),
            "source_configs": tuple(source.model.config.model_dump(mode="json") for source in sources),
            "exclude_seen": inputs.view.rules.exclude_seen,
            "blocks": tuple(
                name for name, (block, _) in BLOCKS.items() if not block.needs or signals & set(block.needs)
            ),
        }
        config = self.config = self.config.model_copy(update=recorded)
        self.trees = Trees.of([])
        self.names[_FOR_LONE_ITEMS] = [name for name in config.sources if name in needed][:1]
        self.assemble(sources, inputs)
        cases, rankings, monitor, metric, times = validation
        assert cases.targets

        def describe(rows: np.ndarray) -> tuple[Ragged, np.ndarray]:
            return self._describe(cases.take(rows), [kept_lists(ranking, rows) for ranking in rankings])

        rows = oldest_first(cases, inputs.view.rules.chronological, times)[-config.max_cases :]
        training, holdout = np.split(rows, [int(len(rows) * (1 - _HOLDOUT_SHARE))])
        ranks = rankings[0]["ranks"][cases.targets.positions(holdout)]
        fallback = f"so {sources[0].name}'s order is kept"
        if len(cases.targets.positions(rows)) < config.min_cases or len(rows) < 5:
            notes.warning("%d validation cases are too few to learn a ranker, %s.", len(rows), fallback)
            return Holdout(holdout, ranks, 0.0, {"trees": 0})

        trees, losses = learn_trees(cases, training, holdout, describe, config, seed, self.features.linear)
        targets = cases.targets.take(holdout)
        described = *describe(holdout), targets
        if len(holdout) >= _DECISIVE_HOLDOUT and len(trees.leaves):
            trees = favour_new_items(trees, described, self.features.names.index("popularity"), metric)
        reranked = rerank(trees, *described)
        before, after = (metric(Ragged(targets.offsets, each)) for each in (ranks, reranked))
        notes.info(
            "On the newest fifth of validation, re-ranking takes %s from %.4f to %.4f.",
            monitor,
            before.mean(),
            after.mean(),
        )
        if len(holdout) >= _DECISIVE_HOLDOUT:
            gains = after.mean() > before.mean()
        else:
            # So few cases often mislead either way. A gain must be clear, there or for the linear model on all cases.
            gains = _is_clear(after - before)
            if not gains:
                offsets = cases.targets.take(rows).offsets
                first = rankings[0]["ranks"][cases.targets.positions(rows)]
                linear = cross_validate_slopes(cases, rows, describe, self.features.linear)
                gains = _is_clear(metric(Ragged(offsets, linear)) - metric(Ragged(offsets, first)))
        if gains and len(trees.leaves):
            self.trees, ranks = trees, reranked
        else:
            notes.warning("The ranker shows no clear gain on validation, %s.", fallback)
        return Holdout(holdout, ranks, min(losses, default=0), {"trees": len(self.trees.leaves)})

    def assemble(self, sources: Sequence[Trained], inputs: Inputs) -> np.ndarray:
        self.sizes = max((source.model.sizes for source in sources), key=lambda sizes: sizes.items)
        self.sources = [Source(source.model, source.blank, self.sizes.items) for source in sources]
        self.words = Terms.of(inputs.content.words, self.sizes.items)
        self.counts = count(inputs)
        # The trees know the actions that there were when they learned. Later ones have higher numbers.
        learned = {"actions": inputs.view.rules.actions[:_MOST_ACTIONS], "signals": sorted(inputs.view.signals)}
        learned |= {key: self.names[key] for key in (*learned, _FOR_LONE_ITEMS) if key in self.names}
        self.names = sources[0].model.names | {"contents": [*inputs.content.relations, *inputs.content.kinds]}
        self.names |= learned
        self.shop = count_shop(inputs.view) if self.features.reads_record else NO_SHOP_COUNTS
        return reduce(np.intersect1d, [source.unknown for source in self.sources])

    def score(self, queries: Queries, out: np.ndarray) -> None:
        source, rows = self._lone_items(queries)
        if len(rows) < len(queries):
            self._rank(queries, out)
        if len(rows):
            out[:, rows] = source.full_scores(queries.take(rows))

    def _lone_items(self, queries: Queries) -> tuple[Source, np.ndarray]:
        """The source that says what goes with an item, and the queries that have one item and no customer.

        A ranker of customers' next orders would answer those with the bestsellers, as after a first order.
        """
        for name in self.names.get(_FOR_LONE_ITEMS, ()):
            source = self.sources[self.config.sources.index(name)]
            is_lone = (queries.lengths == 1) & (source.readable(queries).lengths == 1)
            return source, np.flatnonzero(is_lone if queries.users is None else is_lone & (queries.users < 0))
        return self.sources[0], NO_ITEMS

    def _rank(self, queries: Queries, out: np.ndarray) -> None:
        if not self.has_ranker:
            self.sources[0].score(queries, out)
            complete(self.sources, queries, out)
            return
        candidates, rows, highest = self.candidates(queries, out)
        complete(self.sources, queries, out)
        # The candidates go above every other item, and those keep the best source's order.
        scores, owners = self.trees.predict(rows), candidates.owners
        lowest = np.full(len(queries), np.inf, np.float32)
        np.minimum.at(lowest, owners, scores)
        out[candidates.values, owners] = scores - lowest[owners] + highest[owners].clip(0) + 1

    def candidates(self, queries: Queries, out: np.ndarray) -> tuple[Ragged, np.ndarray, np.ndarray]:
        """Also their features, and the best source's highest scores. All of that source's are left in `out`."""
        lists: list[tuple[np.ndarray, np.ndarray]] = []
        for source in reversed(self.sources):
            source.score(queries, out)
            restrict(queries, out, self.config.exclude_seen, NO_ITEMS)
            lists.insert(0, best(out, min(KEPT_CANDIDATES, len(out))))
        return *self._describe(queries, lists), lists[0][1][:, 0]

    def _describe(self, queries: Queries, lists: Lists) -> tuple[Ragged, np.ndarray]:
        return self.features.of(queries, lists, self.config.depths, self.counts, self.shop, self.words)

    def explain(self, query: Queries, item: int, name: Namer) -> list[Evidence]:
        found = []
        relating, lone = self._lone_items(query)
        if self.has_ranker and not len(lone):
            found = self._ranker_evidence(query, item)
        for source in [relating] if len(lone) else self.sources:
            readable = source.readable(query)
            if readable.lengths[0] and item not in source.unknown:
                source.model.names = self.names
                by_source = source.model.explain(readable, item, name)
                return found + [each._replace(kind=f"{each.kind}, in {source.model.name}") for each in by_source]
        return found

    def _ranker_evidence(self, query: Queries, item: int) -> list[Evidence]:
        candidates, rows, _ = self.candidates(query, np.empty((self.sizes.items, 1), np.float32))
        if item not in candidates.values:
            return []
        credit = self.trees.contributions(rows, candidates.values.tolist().index(item))
        strong = [column for column in np.argsort(-abs(credit))[: 2 * MOST] if credit[column]]
        return [Evidence("Lead over the mean candidate", self.features.names[n], float(credit[n])) for n in strong]

    def state(self) -> Arrays:
        parts = {"counts": self.counts._asdict(), "trees": self.trees._asdict()}
        if self.features.reads_record:
            parts["shop"] = self.shop._asdict()
        if "words" in self.config.blocks:
            parts["words"] = self.words._asdict()
        parts["blanks"] = {str(number): source.blank for number, source in enumerate(self.sources)}
        parts["items"] = {"sources": np.array([source.model.sizes.items for source in self.sources])}
        parts |= {f"source{number}": source.model.state() for number, source in enumerate(self.sources)}
        return {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}

    def restore(self, state: Arrays) -> None:
        def part(prefix: str) -> Arrays:
            return {name.partition(".")[2]: array for name, array in state.items() if name.startswith(f"{prefix}.")}

        if absent := [name for name in self.config.blocks if name not in BLOCKS]:
            raise InputError(f"This cascade needs the features {some(absent)}, which come with a newer nextitem.")
        self.counts = Counts(**part("counts"))
        self.shop = ShopCounts(**shop) if (shop := part("shop")) else NO_SHOP_COUNTS
        self.trees = Trees(**part("trees"))
        self.words = Terms(**words) if (words := part("words")) else Terms.of(None, self.sizes.items)
        # In format version 1 every source has all the items.
        items = state.get("items.sources", [self.sizes.items] * len(self.config.sources))
        self.sources = []
        for number, (name, values) in enumerate(zip(self.config.sources, self.config.source_configs, strict=True)):
            kind = model_class(name)
            model = kind(kind.config_class().parse("model", values), replace(self.sizes, items=int(items[number])))
            model.restore(part(f"source{number}"))
            self.sources.append(Source(model, state[f"blanks.{number}"], self.sizes.items))


def _is_clear(gains: np.ndarray) -> bool:
    """A one-sided test at 5% that the cases' mean gain is above zero."""
    return len(gains) > 1 and bool(gains.mean() > 1.645 * gains.std(ddof=1) / len(gains) ** 0.5)
