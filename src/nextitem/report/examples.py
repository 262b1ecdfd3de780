"""A few test cases, with the lists of the leading runs side by side."""

from functools import cache
from typing import Any, NamedTuple

from nextitem.report.results import Results
from nextitem.report.thumbnails import thumbnail

_LEADERS = 3
_TITLE_LENGTH = 200  # some catalogues have a whole description there


class Card(NamedTuple):
    item: str
    title: str  # or the id, where there is none
    picture: str | None  # a data URL
    action: str | None
    hit: bool


class Example(NamedTuple):
    history: list[Card]  # its end, oldest first
    history_length: int
    targets: list[Card]  # some of them
    target_count: int
    lists: dict[str, list[Card]]  # by run, the leader first


def of_leaders(results: Results) -> list[Example]:
    @cache
    def picture(place: str | None) -> str | None:
        return thumbnail(results.dataset_path, place) if place else None

    def card(entry: dict[str, Any]) -> Card:
        title = (entry["title"] or "").strip() or entry["item"]
        hit = entry.get("hit", False)
        return Card(entry["item"], title[:_TITLE_LENGTH], picture(entry["image"]), entry.get("action"), hit)

    leaders = list(results.runs.values())[:_LEADERS]
    return [
        Example(
            history=[card(entry) for entry in case["history"]],
            history_length=case["history_length"],
            targets=[card(entry) for entry in case["targets"]],
            target_count=case["target_count"],
            lists={run.name: [card(entry) for entry in run.examples[number]["list"]] for run in leaders},
        )
        for number, case in enumerate(leaders[0].examples)
    ]
