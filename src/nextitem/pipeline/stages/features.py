"""The features: what models may learn from besides the events. Each has a block of params.yaml under its own name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from nextitem.data.split import CONTENT
from nextitem.pipeline.stage import SPLIT_FILES, USES, Call, Function, Stage, stage

_ITEMS = f"data/{{dataset}}/split/{CONTENT}/items.parquet"
_PICTURES = [_ITEMS, "{path}"]


def _feature(**declared: Any) -> Callable[[Function], Stage]:
    def declare(function: Function) -> Stage:
        block = function.__name__
        return stage(block, ["data/{dataset}/features/{name}"], params=[f"{block}.{{name}}"], **declared)(function)

    return declare


def _inputs(call: Call) -> tuple[Path, Path | None, Any]:
    """The items' content, the feature that this one builds on, and its settings."""
    entry = call.params.feature(call.name, call.stage.builds_on)
    return call.data / "split" / CONTENT, entry.used, call.stage.parse(entry.where, entry.values)


@_feature(settings="knowledge.build:GraphSettings", deps=["data/{dataset}/split"])
def graph(call: Call) -> None:
    """Number the triples, attributes and categories as one knowledge graph."""
    from nextitem.knowledge.build import build_graph

    content, _, settings = _inputs(call)
    build_graph(content, call.data / "split", settings, call.out)


@_feature(settings="features.text:parse_text", column="text", deps=[_ITEMS], shared=True)
def text(call: Call) -> None:
    """Encode each item's text."""
    from nextitem.features.text import encode_text

    content, _, settings = _inputs(call)
    encode_text(content, settings, call.out)


@_feature(settings="features.image:ImageSettings", column="image", keys=["path"], deps=_PICTURES, shared=True)
def image(call: Call) -> None:
    """Encode each item's picture."""
    from nextitem.features.image import encode_images

    content, _, settings = _inputs(call)
    encode_images(content, Path(call.params.dataset(call.dataset).path), settings, call.out)


@_feature(settings="features.regions:RegionSettings", column="image", keys=["path"], deps=_PICTURES, shared=True)
def regions(call: Call) -> None:
    """Find the objects in each item's picture, and encode each."""
    from nextitem.features.regions import find_regions

    content, _, settings = _inputs(call)
    find_regions(content, Path(call.params.dataset(call.dataset).path), settings, call.out)


@_feature(
    settings="features.vilbert:VilbertSettings",
    column="text",
    builds_on="regions",
    keys=["uses"],
    deps=[_ITEMS, USES],
    shared=True,
)
def vilbert(call: Call) -> None:
    """Pretrain ViLBERT on the items' pictures and texts, and encode both."""
    from nextitem.features.vilbert import encode_pairs

    encode_pairs(*_inputs(call), call.out)


@_feature(settings="embeddings.settings:parse_embed", builds_on="graph", keys=["uses"], deps=[*SPLIT_FILES, USES])
def embed(call: Call) -> None:
    """Learn item vectors from the sequences, the graph or both."""
    from nextitem.embeddings.embed import embed

    _, used, settings = _inputs(call)
    embed(call.data / "split", used, settings, call.out)
