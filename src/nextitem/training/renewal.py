"""A saved model, brought up to a split that has newer events. Nothing is chosen again."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nextitem.base.jit import njit
from nextitem.base.settings import Values
from nextitem.data.split import Split
from nextitem.models.base import Model
from nextitem.models.cascade.model import Cascade
from nextitem.models.counting.ease import EASE
from nextitem.models.inputs import Content, Inputs
from nextitem.models.saved import Trained
from nextitem.training.features import RunFeatures
from nextitem.training.fitting import fit_model, has_epochs
from nextitem.training.settings import TrainSettings

# EASE's time grows with the cube of the items, and a day hardly moves its weights. Unless it is a cascade's best
# source, it is solved again only when this share of the events has come since.
_SOLVED_AFTER = 0.1
_UNSOLVED = "events_since_solved"


class Renewal:
    """Takes a model, and each of its sources, from what it has saved to all events.

    Args:
        old: The saved model.
        split: All events. It holds nothing out.
        is_new: For each of those, whether the saved model lacks it.
        features: The folder of each feature, by its name.
        has_cold_items: Whether any item has joined the catalogue without an event.
    """

    def __init__(
        self, old: Trained, split: Split, is_new: np.ndarray, features: Mapping[str, Path], has_cold_items: bool
    ) -> None:
        self._old = old
        self._split = split
        self._is_new = is_new
        self._features = features
        self._has_cold_items = has_cold_items
        self._shared: dict[tuple[Any, ...], Inputs] = {}

    def of(self, recipe: Values) -> Trained:
        """`recipe` has the run's `features` and `train` settings, and the same for each of its `sources`."""
        old = self._old
        if not isinstance(old.model, Cascade):
            model, inputs = self._renewed(old.model, old.blank, recipe)
            return Trained.of(old.name, model, inputs.view, inputs.blank, self._split, old.training)

        unsolved = old.training.get(_UNSOLVED, 0) + int(self._is_new.sum())
        if unsolved > _SOLVED_AFTER * len(self._is_new):
            unsolved = 0
        sources: list[Trained] = []
        for source, own in zip(old.model.sources, recipe["sources"], strict=True):
            if unsolved and sources and isinstance(source.model, EASE):
                model, inputs, blank = self._carried_over(source.model, source.blank, own)
            else:
                model, inputs = self._renewed(source.model, source.blank, own)
                blank = inputs.blank
            view = inputs.view
            sources.append(Trained(own["model"], model, view.item_ids, view.popularity, view.rules, {}, blank))
        inputs, _ = self._inputs(recipe, any((source.popularity == 0).any() for source in sources))
        inputs = replace(inputs, content=_as_learned(inputs.content, old.model.names["contents"]))
        blank = old.model.assemble(sources, inputs)
        return Trained.of(old.name, old.model, inputs.view, blank, self._split, old.training | {_UNSOLVED: unsolved})

    def _inputs(self, recipe: Values, cold_items: bool) -> tuple[Inputs, TrainSettings]:
        settings = TrainSettings.parse("train", recipe["train"], {"cold_items": cold_items})
        key = *recipe["features"], cold_items, settings.shuffle, settings.seed
        if key not in self._shared:
            folders = [self._features[name] for name in recipe["features"]]
            self._shared[key] = RunFeatures(recipe["model"], self._split, folders, settings).inputs("refit")
        return self._shared[key], settings

    def _renewed(self, model: Model, blank: np.ndarray, recipe: Values) -> tuple[Model, Inputs]:
        kind = type(model)
        popularity = self._old.popularity[: model.sizes.items]
        cold_items = recipe["train"]["cold_items"] or bool((popularity == 0).any())
        if self._has_cold_items and recipe["features"] and not (has_epochs(kind) or recipe["chose_cold_items"]):
            cold_items = True  # the fit left them out only because there were hardly any
        inputs, settings = self._inputs(recipe, cold_items)
        if not has_epochs(kind):
            return fit_model(kind, model.config, inputs, settings, epochs=0).model, inputs
        from nextitem.training.onward import train_onward  # imports torch

        rows = self._old_numbers(model, blank, inputs)
        events = np.append(popularity, 0)[rows]
        return train_onward(model, rows, events, self._split, self._is_new, inputs, settings), inputs

    def _carried_over(self, old: EASE, blank: np.ndarray, recipe: Values) -> tuple[Model, Inputs, np.ndarray]:
        """The same weights under the items' new numbers. Also gives the items that it leaves to the other sources."""
        inputs, _ = self._inputs(recipe, recipe["train"]["cold_items"])
        rows = self._old_numbers(old, blank, inputs)
        model = EASE(old.config, inputs.sizes)
        model.weights = np.empty((len(rows), len(rows)), np.float32)
        _gather(old.weights, rows.clip(0).astype(np.uint32), model.weights)
        return model, inputs, np.flatnonzero(rows < 0)

    def _old_numbers(self, model: Model, blank: np.ndarray, inputs: Inputs) -> np.ndarray:
        """For each item of the view its number in a saved model, or -1 if that knows nothing about it."""
        numbers = {item: number for number, item in enumerate(self._old.item_ids[: model.sizes.items])}
        rows = np.array([numbers.get(item, -1) for item in inputs.view.item_ids])
        return np.where(np.isin(rows, blank), -1, rows)


@njit(cache=True)
def _gather(square: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """`square[np.ix_(places, places)]`, which numpy takes several times as long for."""
    for row in range(len(places)):
        given = square[places[row]]
        for column in range(len(places)):
            out[row, column] = given[places[column]]


def _as_learned(content: Content, names: list[str]) -> Content:
    """Relations are numbered by how much they are used, which new items can change. A ranker knows the old order."""
    relations = names[: len(names) - len(content.kinds)]
    if list(content.relations) == relations:
        return content
    if not relations:
        return content._replace(entities=None, relations=())
    places = [relations.index(name) if name in relations else len(relations) - 1 for name in content.relations]
    return content._replace(entity_kinds=np.array(places, int)[content.entity_kinds], relations=tuple(relations))
