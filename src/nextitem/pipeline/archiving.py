"""What `fit` and an export put into a model's archive, and which models can be updated at all."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nextitem.base.settings import Values
from nextitem.base.storage import read_manifest, write_manifest
from nextitem.data.archive import FEATURES, RECIPE, TABLES, Archive
from nextitem.data.model_files import MANIFEST
from nextitem.datasets.content import ITEM_COLUMNS
from nextitem.models import model_class
from nextitem.pipeline.params import Folders, Params
from nextitem.pipeline.runner import STAGES

RENEWED_FEATURES = ("graph", "text", "image")  # the others are learned from all events or all items at once
_UNNEEDED = (ITEM_COLUMNS, "listed_items.parquet", "given_triples.parquet")  # they serve to hide held-out events


def cannot_go_on(names: Iterable[str]) -> list[str]:
    """Those of these models that are saved without the layers or the features that they were trained with."""
    kinds = {name: model_class(name) for name in names}
    return [name for name, kind in kinds.items() if not kind.resumable or kind.requires - {"sources"}]


def archive_of(params: Params, run: str, work: Path) -> Archive | None:
    """None for a run that cannot be updated. Features that were built again for all events lie in `work`."""
    name = params.run(run).dataset
    dataset = params.dataset(name)
    recipe = _recipe(params, run)
    runs = [recipe, *recipe["sources"]]
    kinds = {feature: params.block_of(feature) for each in runs for feature in each["features"]}
    if cannot_go_on(each["model"] for each in runs) or set(kinds.values()) - set(RENEWED_FEATURES):
        return None

    tables = params.folders.data(name) / "tables"
    files = {f"{TABLES}/{file.name}": file for file in tables.iterdir() if file.name not in _UNNEEDED}
    for feature in kinds:
        if STAGES[kinds[feature]].column:
            folder = Folders(work).feature(name, feature)
            folder = folder if folder.exists() else params.folders.feature(name, feature)
            files |= {f"{FEATURES}/{feature}/{file.name}": file for file in folder.iterdir()}
    whole = {
        "format": dataset.format,
        "sessionize": dataset.sessionize,
        "split": dataset.split,
        "features": {name: {"kind": kinds[name], "settings": params.feature(name, None).values} for name in kinds},
        "run": recipe,
    }
    write_manifest(work / RECIPE, json.loads(json.dumps(whole, default=str)))  # YAML has dates
    return Archive.of(files | {RECIPE: work / RECIPE})


def _recipe(params: Params, run: str) -> dict[str, Any]:
    entry = params.run(run)
    record: Values = read_manifest(params.folders.model(run) / MANIFEST)["training"]
    return {
        "model": entry.model,
        "features": [folder.name for folder in entry.features],
        "train": record["settings"],
        "chose_cold_items": "cold_items" in entry.train_values,
        "sources": [_recipe(params, entry.sources[place].name) for place in record.get("source_order", ())],
    }
