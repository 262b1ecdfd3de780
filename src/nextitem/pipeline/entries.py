"""The entries of params.yaml for a run, with its sources and features. `add` saves them, and `fit` runs them."""

import re
from collections.abc import Mapping
from typing import Any

from nextitem.base.console import notes
from nextitem.base.settings import Values, listed, merge
from nextitem.data.feature import KINDS
from nextitem.models import model_class
from nextitem.pipeline.editing import Editor
from nextitem.pipeline.params import NO_FEATURE
from nextitem.pipeline.plan import FeaturePlan
from nextitem.pipeline.probe import Probe
from nextitem.pipeline.runner import STAGES
from nextitem.training.settings import Run

Given = Mapping[str, Values]  # settings by block, as from `--set`
RUN_BLOCKS = (*KINDS, "model", "train")
_LONGEST_LABEL = 20
_CONTENT_SOURCE = "content-knn"


def slug(text: str) -> str:
    return re.sub(r"[\W_]+", "-", text.lower()).strip("-")


def label_of(settings: Values) -> str:
    """A few words that tell a run from its neighbours. DVC's tables show every run's name, so it must stay short."""
    words = []
    for full_key, value in settings.items():
        key = full_key.rpartition(".")[2]
        if isinstance(value, bool):
            words.append(key if value else f"no-{key}")
        elif isinstance(value, int | float) or value is None or key == "shuffle":
            words.append(f"{key}-{value}")
        else:
            words.append(str(value))  # such as `bpr-max` or `graph,text`, which need no key
    while len(words) > 1 and len(slug("-".join(words))) > _LONGEST_LABEL:
        words.pop()
    return slug("-".join(words))[-_LONGEST_LABEL:].strip("-")


def plan_run(model: str, given: Given, split: Values | None, lenient: bool = False) -> tuple[Run, FeaturePlan]:
    """Check a run's settings, which needs no data. `lenient` passes over those of stages that it does not need."""
    blocks = {block: dict(given.get(block, {})) for block in RUN_BLOCKS}
    wanted = blocks["model"].pop("features", None)
    run = Run(model, blocks["model"], blocks["train"])
    return run, FeaturePlan(run, wanted, blocks | {"split": merge("split", split)}, lenient)


def add_run(
    editor: Editor, dataset: str, found: Probe, model: str, given: Given, label: str = "", lenient: bool = False
) -> str:
    """Gives the run's name. Entries that are there already are used again."""
    run, plan = plan_run(model, given, editor.params.dataset(dataset).split, lenient)
    if found.profile:
        config = run.resolve(found.profile)[0]
    else:
        config = model_class(model).config_class().parse("model", run.model_values)
    sources = list(getattr(config, "sources", ()))
    proposes_by_content = bool(sources) and "sources" not in run.model_values and _content_may_propose(run, plan, found)
    if proposes_by_content:
        sources.append(_CONTENT_SOURCE)
    reads, stages = plan.needs([model, *sources], found.has, sure=bool(found.profile))
    features = _add_features(editor, dataset, plan, stages)
    if "text" in stages and not (given.get("text") or lenient):
        pictures = ", and model.features=graph,text,image adds the pictures" * ("image" in found.has - stages)
        notes.info("Text is encoded by SIF. text.method=sentence-transformers downloads a stronger model%s.", pictures)

    def add(block: str, kind: str, head: Values, values: Values, train: Values, label: str) -> str:
        if kind not in editor.params.block("models"):
            editor.put("models", kind, {})
        entry = {"dataset": dataset, **head, **_uses([features[stage] for stage in reads[kind]]), **values}
        return editor.add(block, f"{dataset}-{kind}-{label}".rstrip("-"), entry | ({"train": train} if train else {}))

    def add_source(name: str) -> str:
        profile = found.profile
        if (
            proposes_by_content
            and profile
            and profile.is_sparse
            and model_class(name).takes_content
            and not reads[name]
        ):
            reads[name] = reads[_CONTENT_SOURCE]
            train = ({"cold_items": True} if profile.needs_new_items else {}) | dict(run.train_values)
            return add("runs", name, {"model": name}, {}, train, label or "content")  # it may also run on ids alone
        return add("runs", name, {"model": name}, {}, _for_source(run.train_values, name, reads), label)

    if not sources:
        return add("runs", model, {"model": model}, run.model_values, run.train_values, label)
    own = {key: value for key, value in run.model_values.items() if key != "sources"}
    return add("cascades", model, {"sources": [add_source(name) for name in sources]}, own, run.train_values, label)


def _content_may_propose(run: Run, plan: FeaturePlan, found: Probe) -> bool:
    """Attributes alone tie for whole categories, so they make a source only where nothing else can reach new items."""
    stages = plan.reads(_CONTENT_SOURCE, found.has)
    wants_new_items = run.train_values.get("cold_items", found.profile and found.profile.needs_new_items)
    return bool(stages and (wants_new_items or stages != ["graph"] or "vectors" in found.has))


def _uses(features: list[str]) -> dict[str, Any]:
    if len(features) > 1:
        return {"uses": "features", "features": features}
    return {"uses": f"features/{features[0]}" if features else "split"}


def _for_source(train_values: Values, source: str, reads: Mapping[str, list[str]]) -> dict[str, Any]:
    """A cascade's sources get its `train` settings. A source without features has none to shuffle, and no new items."""
    values = dict(train_values)
    if reads[source]:
        return values
    if reads.get(_CONTENT_SOURCE):
        values.pop("cold_items", None)
    if "shuffle" in values:
        values["shuffle"] = [signal for signal in listed(values["shuffle"]) if signal not in KINDS]
    return values


def _add_features(editor: Editor, dataset: str, plan: FeaturePlan, stages: set[str]) -> dict[str, str]:
    """Gives the name of each stage's entry."""
    names: dict[str, str] = {}
    for kind in sorted(stages, key=KINDS.index):
        entry: dict[str, Any] = {"dataset": dataset}
        if "path" in STAGES[kind].keys:
            entry["path"] = editor.params.dataset(dataset).path
        if below := STAGES[kind].builds_on:
            entry["uses"] = f"features/{names[below]}" if plan.builds_on(kind) in names else NO_FEATURE[below]
        values = plan.values(kind)
        names[kind] = editor.add(kind, f"{dataset}-{values.get('method', kind)}", entry | values)
    return names
