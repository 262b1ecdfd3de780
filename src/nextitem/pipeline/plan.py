"""Which features a model needs on a dataset, and their settings."""

from collections.abc import Collection, Mapping
from typing import Any

from nextitem.base.errors import InputError, unknown
from nextitem.base.settings import Need, Values, listed
from nextitem.data.feature import KINDS
from nextitem.embeddings.settings import parse_embed
from nextitem.features.catalogue import lacking
from nextitem.knowledge.build import NO_GRAPH
from nextitem.models import model_class
from nextitem.pipeline.probe import FEW_WORDS
from nextitem.pipeline.runner import STAGES
from nextitem.training.effects import ignored_by, refuse_unused, warn_of_ignored
from nextitem.training.settings import Run, TrainSettings

_EMBEDDINGS = {"vectors", "taxonomy"}
_FOR_IMPRESSIONS = ("graph", "text")  # most of their candidates have nothing but content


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
        self._settings = {name: STAGES[name].parse(name, self.values(name)) for name in possible}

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
        return stages | {below for stage in stages if (below := self.builds_on(stage))}

    def builds_on(self, stage: str) -> str | None:
        """The stage whose feature this one is made from."""
        return None if stage == "embed" and not self.embeds_graph else STAGES[stage].builds_on

    def reads(self, model: str, has: Collection[str]) -> list[str]:
        """The stages that a model reads, on a dataset that has these inputs."""
        required, optional = self._reads(model)
        if FEW_WORDS in has and not self._given["text"]:
            optional = [stage for stage in optional if stage != "text"]
        offered = [stage for stage in optional if (STAGES[stage].column or stage) in has]
        return list(dict.fromkeys([*required, *offered]))

    def needs(
        self, models: list[str], has: Collection[str], sure: bool = True
    ) -> tuple[dict[str, list[str]], set[str]]:
        """The stages that each model reads, and all those to build. Unless `sure`, the dataset may have more."""
        reads = {model: self.reads(model, has) for model in models}
        stages = self._with_inputs({stage for names in reads.values() for stage in names})
        if not (self._given["regions"] or "image" in has):
            stages.discard("regions")
        columns = [column for stage in sorted(stages) if (column := STAGES[stage].column)]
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
            settings = STAGES[stage].parse(stage, self.values(stage))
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
