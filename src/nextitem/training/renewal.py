"""A saved model, brought up to a split that has newer events. Nothing is chosen again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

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


@dataclass(frozen=True)
class Renewal:
    old: Trained
    split: Split  # it holds nothing out
    is_new: np.ndarray  # for each of its events
    features: Mapping[str, Path]
    has_cold_items: bool  # some have joined the catalogue without an event

    def of(self, recipe: Values) -> Trained:
        """`recipe` has the run's `features` and `train` settings, and the same for each of its `sources`."""
        old = self.old
        model = old.model
        if not isinstance(model, Cascade):
            return self._renewed(model, old.blank, recipe)
        pairs = zip(model.sources, recipe["sources"], strict=True)
        sources = [self._renewed(source.model, source.blank, each) for source, each in pairs]
        inputs, _ = self._inputs(recipe, any((source.popularity == 0).any() for source in sources))
        inputs = replace(inputs, content=_as_learned(inputs.content, model.names.get("contents", [])))
        blank = model.assemble(sources, inputs)
        return Trained.of(old.name, model, inputs.view, blank, self.split, old.training)

    def _inputs(self, recipe: Values, cold_items: bool) -> tuple[Inputs, TrainSettings]:
        settings = TrainSettings.parse("train", recipe["train"], {"cold_items": cold_items})
        folders = [self.features[name] for name in recipe["features"]]
        return RunFeatures(recipe["model"], self.split, folders, settings).inputs("refit"), settings

    def _renewed(self, model: Model, blank: np.ndarray, recipe: Values) -> Trained:
        old = self.old
        kind = type(model)
        popularity = old.popularity[: model.sizes.items]
        cold_items = recipe["train"]["cold_items"] or bool((popularity == 0).any())
        if self.has_cold_items and recipe["features"] and not (has_epochs(kind) or recipe["chose_cold_items"]):
            cold_items = True  # the fit left them out only because there were hardly any
        inputs, settings = self._inputs(recipe, cold_items)
        if has_epochs(kind):
            from nextitem.training.onward import train_onward  # imports torch

            numbers = {item: number for number, item in enumerate(old.item_ids[: model.sizes.items])}
            rows = np.array([numbers.get(item, -1) for item in inputs.view.item_ids])
            rows[np.isin(rows, blank)] = -1
            events = np.append(popularity, 0)[rows]
            model = train_onward(model, rows, events, self.split, self.is_new, inputs, settings)
        else:
            model = fit_model(kind, model.config, inputs, settings, 0).model
        return Trained.of(recipe["model"], model, inputs.view, inputs.blank, self.split, old.training)


def _as_learned(content: Content, names: list[str]) -> Content:
    """Relations are numbered by how much they are used, which new items can change. A ranker knows the old order."""
    relations = names[: len(names) - len(content.kinds)]
    if list(content.relations) == relations:
        return content
    if not relations:
        return content._replace(entities=None, relations=())
    places = [relations.index(name) if name in relations else len(relations) - 1 for name in content.relations]
    return content._replace(entity_kinds=np.array(places, int)[content.entity_kinds], relations=tuple(relations))
