"""A few test cases with a run's lists, in the words that the report shows. They name no user and no session."""

from pathlib import Path
from typing import Any

import numpy as np

from nextitem.base.storage import Arrays
from nextitem.data.split import CONTENT, TEST, Split
from nextitem.evaluation.actions import actions_of_targets
from nextitem.ranking.ranks import Ranking

SHOWN_ITEMS = 10  # of a history, of its targets and of a list
_EXAMPLES = 4
_TELLING_LENGTH = 3  # a shorter history says little about what a model should recommend


def choose_examples(owners: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Random queries of different users or sessions. The draw depends on the split alone, so all runs share it."""
    order = np.random.default_rng(0).permutation(len(owners))
    order = order[np.argsort(-np.minimum(lengths[order], _TELLING_LENGTH), kind="stable")]
    _, firsts = np.unique(owners[order], return_index=True)
    return order[np.sort(firsts)[:_EXAMPLES]]


def describe_examples(split: Split, split_folder: Path, facts: Arrays, ranking: Ranking) -> list[dict[str, Any]]:
    """`facts` are those of `describe_cases`."""
    # With the whole catalogue, a history does not depend on which items the model knows.
    cases = split.cases(TEST, len(split.item_ids))
    assert cases.targets
    pictures = _read_pictures(split_folder)
    targets = cases.targets.values
    target_actions = actions_of_targets(split)

    def entry(item: int) -> dict[str, Any]:
        name = split.item_ids[item]
        return {"item": name, "title": split.titles[item] if split.titles else None, "image": pictures.get(name)}

    def event(items: np.ndarray, actions: np.ndarray | None, place: int) -> dict[str, Any]:
        if actions is None or actions[place] < 0 or len(split.rules.actions) < 2:
            return entry(items[place])
        return entry(items[place]) | {"action": split.rules.actions[actions[place]]}

    examples = []
    for query in choose_examples(facts["owners"], facts["lengths"]):
        length = int(facts["lengths"][query])
        recent = range(cases.ends[query] - min(length, SHOWN_ITEMS), cases.ends[query])
        places = cases.targets.positions(np.array([query]))
        listed = ranking.items[query, :SHOWN_ITEMS]
        examples.append(
            {
                "history_length": length,
                "history": [event(cases.log.items, cases.log.actions, place) for place in recent],
                "target_count": len(places),
                "targets": [event(targets, target_actions, place) for place in places[:SHOWN_ITEMS]],
                "list": [entry(item) | {"hit": item in targets[places]} for item in listed[listed >= 0]],
            }
        )
    return examples


def _read_pictures(split_folder: Path) -> dict[str, str]:
    """The path of each item's picture. A URL is left out: the report fetches none, and it may hold a secret."""
    from pyarrow.parquet import ParquetFile

    with (split_folder / CONTENT / "items.parquet").open("rb") as file:
        items = ParquetFile(file).read(["item", "image"])
    if items["image"].null_count == len(items):
        return {}
    pairs = zip(items["item"].to_pylist(), items["image"].to_pylist(), strict=True)
    return {item: place for item, place in pairs if place and "://" not in place}
