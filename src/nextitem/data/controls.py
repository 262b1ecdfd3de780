"""Controls: each destroys one signal and leaves all else, so a gain that survives it did not come from that signal."""

from collections.abc import Collection
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator

from nextitem.base.settings import listed
from nextitem.data.graph import Graph
from nextitem.data.split import TEST, Split

Signals = Annotated[tuple[Literal["graph", "text", "image", "order", "actions"], ...], BeforeValidator(listed)]


def shuffled_events(split: Split, signals: Collection[str], seed: int) -> Split:
    """A split to learn from. Held-out cases still come from the true one."""
    log, random = split.log, np.random.default_rng(seed)
    if "actions" in signals and log.actions is not None:
        actions, learned = log.actions.copy(), split.part != TEST
        actions[learned] = random.permutation(actions[learned])
        split = replace(split, log=(log := replace(log, actions=actions)))
    if "order" not in signals:
        return split
    order = np.lexsort((random.random(len(log)), split.part, log.sequences))
    flags = {name: getattr(split, name)[order] for name in ("is_input", "in_train", "in_refit")}
    # A sequence's first event is no case merely for standing first.
    is_target = split.is_case | (log.count_earlier(split.is_input, split.as_sets) == 0)
    log = replace(log.select(order, log.offsets), times=log.times)
    return replace(split, log=log, is_case=is_target[order], **flags)


def shuffled_graph(graph: Graph, signals: Collection[str], seed: int) -> Graph:
    return graph.renumbered(np.random.default_rng(seed).permutation(graph.items)) if "graph" in signals else graph
