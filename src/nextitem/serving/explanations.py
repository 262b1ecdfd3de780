"""A model's evidence, in the users' ids and titles."""

from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from nextitem.base.errors import InputError
from nextitem.data.arrays import Ragged
from nextitem.data.queries import Queries
from nextitem.models.saved import Trained
from nextitem.ranking.ranks import MISS


def explain(trained: Trained, query: Queries, k: int, target: int | None) -> list[dict[str, Any]]:
    ids = trained.item_ids
    if not query.lengths[0]:
        raise InputError("The model knows nothing of this history, so there is nothing to explain.")
    if target is not None:
        k = int(trained.ranker.rank(replace(query, targets=Ragged.of([[target]])), 1).ranks[0])
        if k == MISS:
            raise InputError(f"{ids[target]!r} is left out of this list: it has been seen, or a rule bars it.")
    ranking = trained.ranker.rank(query, k)

    def title(item: int) -> str | None:
        return trained.titles[item] if trained.titles else None

    def name(item: int) -> str:
        return f"{title(item)} ({ids[item]})" if title(item) else ids[item]

    def describe(place: int) -> dict[str, Any]:
        item = int(ranking.items[0, place])
        score = float(ranking.scores[0, place])
        evidence = [
            each._asdict() | {"items": [ids[seen] for seen in each.items]}
            for each in trained.model.explain(query, item, name)
        ]
        return {"rank": place + 1, "item": ids[item], "title": title(item), "score": score, "evidence": evidence}

    places = np.flatnonzero(ranking.items[0] >= 0).tolist()
    if target is not None:
        places = places[-1:]  # the list ends at the target
    return [describe(place) for place in places]


def as_text(explanations: list[dict[str, Any]]) -> str:
    lines = []
    for each in explanations:
        name = f"{each['title']} ({each['item']})" if each["title"] else each["item"]
        lines.append(f"{each['rank']}. {name}, score {each['score']:.4g}")
        for kind, group in groupby(each["evidence"], lambda evidence: evidence["kind"]):
            lines.append(f"   {kind}")
            lines += [f"   {evidence['weight']:>9.3g}  {evidence['label']}" for evidence in group]
        if not each["evidence"]:
            lines.append("   No item of the history raises this score.")
    # A title must not act on the terminal.
    return "\n".join("".join(char if char.isprintable() else " " for char in line) for line in lines)
