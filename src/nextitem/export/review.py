"""Compare a new release with the live one, and find any reason to hold it back."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.storage import read_manifest
from nextitem.data.dates import date_text
from nextitem.data.model_files import release_of
from nextitem.evaluation.baselines import POPULARITY
from nextitem.evaluation.newer import evaluate_on
from nextitem.export.collapse import signs_of_collapse, sizes
from nextitem.export.list_changes import list_changes
from nextitem.export.publish import CHOICE, LISTS, MODEL
from nextitem.models.saved import Trained


def describe(export: Path, trained: Trained) -> dict[str, Any]:
    """What an export is, for its record."""
    return {
        "release": release_of(export / MODEL),
        "model": trained.name,
        "synthetic": trained.rules.synthetic,
        "data": sizes(trained) | {"from": date_text(trained.first_time), "until": date_text(trained.end)},
        "choice": read_manifest(export / CHOICE),
    }


def review(new: Path, live: Path | None, events: pl.LazyFrame | None) -> dict[str, Any]:
    """The findings on a new export. `reasons` has a sentence for each reason to hold it back.

    Args:
        new: A folder with a choice, a model and lists.
        live: The same of the release that readers have now, if there is one.
        events: The table that the new model has learned from.
    """
    trained = Trained.load(new / MODEL)
    found = describe(new, trained)
    old = None if live is None else _load(live / MODEL)
    reasons, warnings = _losses(found["choice"], read_manifest(live / CHOICE) if live and old else {})
    found |= {"reasons": reasons, "warnings": warnings, "lists": list_changes(live and live / LISTS, new / LISTS)}
    if live and old:
        found["data_before"] = describe(live, old)["data"]
        # A change of the rules alone brings no new period.
        if found["release"] != release_of(live / MODEL):
            table = None if events is None else events.collect()
            reasons += signs_of_collapse(old, trained, table)
            found["new_period"] = _on_new_period(old, table, found["choice"]["metric"])
    return found


def _load(model: Path) -> Trained | None:
    """A live model that no longer loads must not keep its successor out."""
    try:
        return Trained.load(model)
    except (InputError, OSError) as error:
        notes.warning("The new release cannot be compared with the live one. %s", error)
        return None


def _losses(choice: dict[str, Any], live_choice: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The winner's losses to baselines: those that hold it back, and those that are only warned of.

    Holding back helps where the live release is better, so a loss that it shares is let through. Where nothing is
    known of a live release, even weak lists are worth having, unless plain popularity beats them.
    """
    reasons: list[str] = []
    warnings: list[str] = []
    for name in choice.get("loses_to", ()):
        is_new = name not in live_choice["loses_to"] if "loses_to" in live_choice else name == POPULARITY
        figures = f"{choice['metric']} {choice['runs'][choice['run']]:.4f} against {choice['baselines'][name]:.4f}"
        sentence = f"{choice['run']} loses to the baseline {name} on validation: {figures}."
        (reasons if is_new else warnings).append(sentence)
    return reasons, warnings


def _on_new_period(old: Trained, events: pl.DataFrame | None, metric: str) -> dict[str, Any] | None:
    """The live model's figures on the events that have come since it was made, if there are any."""
    if events is not None:
        with suppress(InputError):
            found = evaluate_on(old, events, [int(metric.partition("@")[2])])
            if found["events_left_out"] or found["learned"]["until"]:  # otherwise it cannot tell what it has seen
                return found
    return None
