"""The features that `nextitem fit` builds for a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nextitem.core.console import notes
from nextitem.core.errors import InputError, unknown
from nextitem.core.feature import KINDS
from nextitem.core.settings import Values, listed
from nextitem.embeddings.embed import embed
from nextitem.embeddings.settings import parse_embed
from nextitem.features.catalogue import read_column
from nextitem.knowledge.build import GraphSettings, build_graph, has_graph
from nextitem.models import model_class
from nextitem.training.settings import Run, TrainSettings


@dataclass(frozen=True)
class Features:
    content: list[Path]  # for every model that takes content
    embedding: Path | None  # for those that require one
    for_ranker: Sequence[Path] = ()  # for a cascade, but not for its sources

    def of(self, model: str) -> list[Path]:
        kind = model_class(model)
        required = [self.embedding] if self.embedding and kind.requires - {"sources"} else []
        ranker = list(self.for_ranker) if "sources" in kind.requires else []
        return list(dict.fromkeys(required + self.content * kind.takes_content + ranker))


class FeaturePlan:
    """Made before any file is read, so that a wrong setting costs no time."""

    def __init__(self, run: Run, wanted: Any, given: Mapping[str, Values]) -> None:
        kind, train = model_class(run.model), TrainSettings.parse("train", run.train_values)
        self._graph_if_any = wanted is None and "sources" in kind.requires
        self._content = ["graph"] if self._graph_if_any else [name for name in listed(wanted or ()) if name != "none"]
        for name in set(self._content) - set(KINDS):
            raise unknown("feature", name, [*KINDS, "none"])
        if self._content and not kind.takes_content:
            raise InputError(f"{run.model} takes no features. The neural models and cascade do.")

        sources = getattr(kind.config_class().parse("model", run.model_values), "sources", ())
        embedded = [each for each in map(model_class, [run.model, *sources]) if each.requires - {"sources"}]
        if len({each.requires for each in embedded}) > 1:
            raise InputError("These sources need different embeddings, and `fit` builds one. Use a project.")
        self._kinds = set(self._content)
        if embedded or "embed" in self._kinds:
            method = given["embed"].get("method")
            defaults = {"seed": train.seed} | (embedded[0].embedding if embedded else {})
            # Another method for the same model keeps those of its defaults that it has a use for.
            fields = type(parse_embed("embed", {"method": method} if method else defaults))
            defaults = {key: value for key, value in defaults.items() if key in fields.model_fields}
            shuffle = [signal for signal in train.shuffle if signal in fields.signals]
            self._embed = parse_embed("embed", defaults, {"shuffle": shuffle}, given["embed"])
            self._kinds |= {"embed", *{"graph"} & set(fields.signals)}
        for name in KINDS:
            if given[name] and name not in self._kinds:
                raise InputError(
                    f"The {name} settings would have no effect: {run.model} does not need that stage, "
                    "and model.features does not name it."
                )
        self._graph = GraphSettings.parse("graph", given["graph"])
        if "text" in self._kinds:
            from nextitem.features.text import parse_text

            self._text = parse_text("text", given["text"])
        if "image" in self._kinds:
            from nextitem.features.image import ImageSettings

            self._image = ImageSettings.parse("image", given["image"])

    def build(self, dataset: Path, tables: Path, split: Path, out: Path) -> Features:
        kinds, content = set(self._kinds), list(self._content)
        if self._graph_if_any and not has_graph(tables):
            notes.info("The items have no attributes, so the events alone are used.")
            kinds.remove(content.pop())
        for column in sorted(kinds & {"text", "image"}):  # a lacking input fails before anything is learned
            read_column(tables, column)
        if "embed" in kinds and self._embed.method == "line":
            read_column(tables, "taxonomy")

        if "graph" in kinds:
            build_graph(tables, split, self._graph, out / "graph")
        if "text" in kinds:
            from nextitem.features.text import encode_text

            encode_text(tables, self._text, out / "text")
        if "image" in kinds:
            from nextitem.features.image import encode_images

            encode_images(tables, dataset, self._image, out / "image")
        if "embed" in kinds:
            embed(split, out / "graph" if "graph" in self._embed.signals else None, self._embed, out / "embed")
        folders, embedding = [out / name for name in content], out / "embed" if "embed" in kinds else None
        return Features([], embedding, folders) if self._graph_if_any else Features(folders, embedding)
