"""A saved model, brought up to a split that has newer events. Nothing is chosen again."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nextitem.base.settings import Values
from nextitem.data.split import Split
from nextitem.models.base import Model
from nextitem.models.cascade.model import Cascade
from nextitem.models.inputs import Content, Inputs
from nextitem.models.saved import Trained
from nextitem.training.features import RunFeatures
from nextitem.training.fitting import fit_model, has_epochs
from nextitem.training.settings import TrainSettings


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
        model = old.model
        if isinstance(model, Cascade):
            sources = []
            for source, own in zip(model.sources, recipe["sources"], strict=True):
                renewed, inputs = self._renewed(source.model, source.blank, own)
                view = inputs.view
                sources.append(
                    Trained(own["model"], renewed, view.item_ids, view.popularity, view.rules, {}, inputs.blank)
                )
            inputs, _ = self._inputs(recipe, any((source.popularity == 0).any() for source in sources))
            inputs = replace(inputs, content=_as_learned(inputs.content, model.names["contents"]))
            blank = model.assemble(sources, inputs)
        else:
            model, inputs = self._renewed(model, old.blank, recipe)
            blank = inputs.blank
        return Trained.of(old.name, model, inputs.view, blank, self._split, old.training)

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

        numbers = {item: number for number, item in enumerate(self._old.item_ids[: model.sizes.items])}
        rows = np.array([numbers.get(item, -1) for item in inputs.view.item_ids])
        rows[np.isin(rows, blank)] = -1
        events = np.append(popularity, 0)[rows]
        return train_onward(model, rows, events, self._split, self._is_new, inputs, settings), inputs


def _as_learned(content: Content, names: list[str]) -> Content:
    """Relations are numbered by how much they are used, which new items can change. A ranker knows the old order."""
    relations = names[: len(names) - len(content.kinds)]
    if list(content.relations) == relations:
        return content
    if not relations:
        return content._replace(entities=None, relations=())
    places = [relations.index(name) if name in relations else len(relations) - 1 for name in content.relations]
    return content._replace(entity_kinds=np.array(places, int)[content.entity_kinds], relations=tuple(relations))
