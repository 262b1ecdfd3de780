"""The features that a model needs: `nextitem fit` builds them, and `nextitem add` writes their entries."""

from collections.abc import Collection, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from nextitem.core.errors import InputError, unknown
from nextitem.core.feature import KINDS
from nextitem.core.settings import Need, Values, listed
from nextitem.core.split import CONTENT
from nextitem.embeddings.embed import embed
from nextitem.embeddings.settings import parse_embed
from nextitem.features.catalogue import has_column, lacking, read_column
from nextitem.knowledge.build import NO_GRAPH, GraphSettings, build_graph, has_graph
from nextitem.models import model_class
from nextitem.training.effects import ignored_by, refuse_unused, warn_of_ignored
from nextitem.training.settings import Run, TrainSettings

Features = Mapping[str, list[Path]]  # for each model, the folders that it reads

_EMBEDDINGS = {"vectors", "taxonomy"}
_FOR_IMPRESSIONS = ("graph", "text")  # most of their candidates have nothing but content
_SETTINGS = {"image": "ImageSettings", "regions": "RegionSettings", "vilbert": "VilbertSettings"}
_COLUMNS = {"text": "text", "image": "image", "regions": "image", "vilbert": "text"}


class Places(NamedTuple):
    """The folders that features are built from."""

    dataset: Path
    split: Path

    @property
    def content(self) -> Path:
        return self.split / CONTENT


class FeaturePlan:
    """Made before any file is read, so that a wrong setting costs no time."""

    def __init__(self, run: Run, wanted: Any, given: Mapping[str, Values], lenient: bool = False) -> None:
        kind, self._train = model_class(run.model), TrainSettings.parse("train", run.train_values)
        self._given, self._config = given, kind.config_class().parse("model", run.model_values)
        self._wanted = None if wanted is None else [name for name in listed(wanted) if name != "none"]
        for name in set(self._wanted or ()) - (choices := set(KINDS) - {"regions"}):
            raise unknown("feature", name, [*choices, "none"])
        if self._wanted and not kind.takes_content:
            raise InputError(f"{run.model} takes no features. The neural models and cascade do.")
        for name in self._wanted or ():
            if not (lenient or getattr(self._config, name, True)):
                raise InputError(f"model.features names {name}, which would have no effect. It needs `{name}: true`.")
        self._run = run
        self._lenient = lenient

        models = [run.model, *getattr(self._config, "sources", ())]
        for name in models:
            refuse_unused(self._run_of(name))
        self._kinds = [model_class(name) for name in models]
        embedded = [each for each in self._kinds if each.requires & _EMBEDDINGS]
        if len({each.requires for each in embedded}) > 1:
            raise InputError("These sources need different embeddings, and `fit` builds one. Use a project.")
        self._embed = self._embedding(embedded[0].embedding if embedded else {}, lenient)
        possible = self._with_inputs({stage for name in models for stages in self._reads(name) for stage in stages})
        for name in KINDS:
            if given[name] and name not in possible and not lenient:
                raise InputError(
                    f"The {name} settings would have no effect: {run.model} does not need that stage, "
                    "and model.features does not name it."
                )
        self._settings = {name: parse_feature(name, name, self.values(name)) for name in possible}

    def _run_of(self, model: str) -> Run:
        """A cascade's sources get its `train` settings."""
        return self._run if model == self._run.model else Run(model, {}, self._run.train_values)

    def _embedding(self, of_model: Values, lenient: bool) -> Any:
        given, defaults = self._given["embed"], {"seed": self._train.seed, **of_model}
        method = type(parse_embed("embed", {"method": given["method"]} if "method" in given else defaults))

        def usable(values: Values) -> Values:
            """Another method for the same model keeps the settings that it has a use for."""
            return {key: value for key, value in values.items() if key in method.model_fields}

        shuffle = [signal for signal in self._train.shuffle if signal in method.signals]
        return parse_embed("embed", usable(defaults), {"shuffle": shuffle}, usable(given) if lenient else given)

    def values(self, stage: str) -> dict[str, Any]:
        """A stage's settings, where they are not its defaults."""
        if stage == "embed":
            return {"method": self._embed.method} | self._embed.model_dump(mode="json", exclude_defaults=True)
        return {**(self._kinds[0].graph_defaults if stage == "graph" else {}), **self._given[stage]}

    def _reads(self, model: str) -> tuple[list[str], list[str]]:
        """The stages that a model must have, and those that it gets where the dataset has their input."""
        kind = model_class(model)
        required = ["embed" if need in _EMBEDDINGS else need for need in sorted(kind.requires - {"sources"})]
        if not kind.takes_content:
            return required, []
        if self._wanted is not None:
            return required + self._wanted, []
        for_protocol = _FOR_IMPRESSIONS * (self._given["split"].get("protocol") == "impressions")
        return required, [name for name in (*kind.optional, *for_protocol) if getattr(self._config, name, True)]

    def _with_inputs(self, stages: set[str]) -> set[str]:
        below = {"vilbert": {"regions"}, "embed": {"graph"} & set(self._embed.signals)}
        return stages.union(*(below.get(stage, ()) for stage in stages))

    def needs(
        self, models: list[str], has: Collection[str], sure: bool = True
    ) -> tuple[dict[str, list[str]], set[str]]:
        """The stages that each model reads, and all those to build. Unless `sure`, the dataset may have more."""
        reads = {
            model: list(dict.fromkeys([*required, *(stage for stage in optional if _COLUMNS.get(stage, stage) in has)]))
            for model, (required, optional) in zip(models, map(self._reads, models), strict=True)
        }
        stages = self._with_inputs({stage for names in reads.values() for stage in names})
        if not (self._given["regions"] or "image" in has):
            stages.discard("regions")
        columns = [_COLUMNS[stage] for stage in sorted(stages & _COLUMNS.keys())]
        for column in columns + ["taxonomy"] * ("embed" in stages and self._embed.method == "line"):
            if sure and column not in has:
                raise lacking(column)
        if sure and "graph" in stages and not ("graph" in has or self._settings["graph"].collaborative):
            raise InputError(NO_GRAPH)
        if not self._lenient:
            if sure:
                self._refuse_unused(reads, stages, "graph" in has)
            ignored = [ignored_by(self._run_of(model), len(reads[model])) for model in models]
            warn_of_ignored(self._run.model, self._run.train_values, ignored)
        return reads, stages

    def _refuse_unused(self, reads: Mapping[str, list[str]], stages: set[str], has_triples: bool) -> None:
        """Whether a stage's settings count depends on the dataset, and on what reads the stage."""
        for stage in KINDS:
            if not self._given[stage]:
                continue
            settings = parse_feature(stage, stage, self.values(stage))
            if stage not in stages:
                needs = [Need(tuple(self._given[stage]), f"a dataset with input for the {stage} stage", False)]
            elif stage == "graph":
                # Of the graph, line reads the categories alone.
                is_embedded = "embed" in stages and self.embeds_graph and self._embed.method != "line"
                is_read = is_embedded or any("graph" in names for names in reads.values())
                needs = [
                    Need(("relations", "min_triples"), "a model that reads more than the categories", is_read),
                    # Without triples, it is what lets a graph model run at all.
                    Need(("collaborative",), "node2vec, kg-item2vec or transe", is_embedded or not has_triples),
                ]
            else:
                needs = []
            settings.refuse_unused(stage, needs)
            if stage == "vilbert":
                settings.check_inputs(stage, "regions" in stages)

    @property
    def embeds_graph(self) -> bool:
        return "graph" in self._embed.signals

    def build(self, models: list[str], places: Places, out: Path) -> Features:
        reads, stages = self.needs(models, contents_of(places.content))
        folders = {stage: out / stage for stage in stages}
        self._build(stages, places, folders)
        return {model: [folders[stage] for stage in names] for model, names in reads.items()}

    def rebuild(self, features: Features, built_on: Path, places: Places, out: Path) -> Features:
        """The same features for another split of the dataset. Those that it would not change are used again."""
        built = {
            folder.name: folder for folders in features.values() for path in folders for folder in path.parent.iterdir()
        }
        outdated = {stage for stage in built.keys() & set(KINDS) if is_outdated(stage, built_on, places.split)}
        folders = built | {stage: out / stage for stage in outdated}
        self._build(outdated, places, folders)
        return {model: [folders[path.name] for path in paths] for model, paths in features.items()}

    def _build(self, stages: Collection[str], places: Places, folders: Mapping[str, Path]) -> None:
        inputs = {"vilbert": folders.get("regions"), "embed": folders.get("graph") if self.embeds_graph else None}
        for stage in sorted(stages, key=KINDS.index):
            build_feature(stage, self._settings[stage], places, inputs.get(stage), folders[stage])


def build_feature(stage: str, settings: Any, places: Places, used: Path | None, out: Path) -> None:
    """`used` is the feature that this one is made from: the regions for vilbert, or the graph for an embedding."""
    if stage == "graph":
        build_graph(places.content, places.split, settings, out)
    elif stage == "embed":
        embed(places.split, used, settings, out)
    elif stage == "text":
        _module(stage).encode_text(places.content, settings, out)
    elif stage == "vilbert":
        _module(stage).encode_pairs(places.content, used, settings, out)
    elif stage == "image":
        _module(stage).encode_images(places.content, places.dataset, settings, out)
    else:
        _module(stage).find_regions(places.content, places.dataset, settings, out)


def is_outdated(stage: str, built_on: Path, split: Path) -> bool:
    """Text and pictures are keyed by id, so they serve any split that knows as much of the items."""
    if stage in ("text", "vilbert"):
        return not read_column(built_on / CONTENT, "text").equals(read_column(split / CONTENT, "text"))
    return stage in ("graph", "embed")


def contents_of(tables: Path) -> set[str]:
    columns = {column for column in ("text", "image", "taxonomy") if has_column(tables, column)}
    return columns | ({"graph"} if has_graph(tables) else set())


def parse_feature(stage: str, block: str, values: Values) -> Any:
    if stage in _SETTINGS:
        return getattr(_module(stage), _SETTINGS[stage]).parse(block, values)
    if stage == "text":
        return _module(stage).parse_text(block, values)
    return (GraphSettings.parse if stage == "graph" else parse_embed)(block, values)


def _module(stage: str) -> Any:
    """Imported only when needed, since each takes seconds."""
    return import_module(f"nextitem.features.{stage}")
