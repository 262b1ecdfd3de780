"""`nextitem add study`: a paper's whole comparison, from its file in studies/."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from nextitem.base.console import notes
from nextitem.base.errors import InputError, unknown
from nextitem.base.settings import UnusedSettingError, Values
from nextitem.models import model_class
from nextitem.pipeline.add import Additions
from nextitem.pipeline.entries import RUN_BLOCKS, Given, add_run, label_of

_FOLDER = Path(__file__).with_name("studies")


def study_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def add_study(
    additions: Additions, name: str, datasets: Sequence[str], models: Sequence[str], paper: bool, given: Given
) -> None:
    if name not in study_names():
        raise unknown("study", name, study_names())
    trials = given["train"].get("trials", 1)
    if paper and trials > 1:
        raise InputError("A study has either the paper's settings or a tuning budget. Give --paper or --trials.")
    plan = YAML(typ="safe").load(_FOLDER / f"{name}.yaml")
    plan["tables"]["Baselines"] |= {model: {"model": model} for model in models}
    tuning = (
        f"Each run is tuned on validation with {trials} trials." if trials > 1 else "No run is tuned on this dataset."
    )
    settings = (
        plan["as in the paper"] if paper else f"The models have nextitem's defaults, not the paper's settings. {tuning}"
    )
    for dataset in map(additions.known, datasets or plan["datasets"]):
        departures = [settings, *plan["departures"]]
        if dataset not in plan["datasets"]:
            departures.insert(0, f"The data is {dataset}, under its own split, in place of {plan['data']}.")
        entry = _Study(additions, dataset, plan["system"], paper, given, departures).entry(plan)
        additions.editor.add("studies", f"{name}-{dataset}" + "-paper" * paper, entry, depth=2)
        notes.info("On %s, the study departs from the paper:%s", dataset, "".join(f"\n- {line}" for line in departures))


class _Study:
    def __init__(
        self, additions: Additions, dataset: str, system: str, paper: bool, given: Given, departures: list[str]
    ) -> None:
        self._additions, self._dataset, self._system = additions, dataset, system
        self._paper, self._given, self._departures = paper, given, departures
        self._left_out: dict[str, list[str]] = {}
        self._refusals: dict[str, UnusedSettingError] = {}
        self._used: set[str] = set()  # the `--set` keys that some run of the system has taken
        self._system_run = self._run("", {})  # without the system itself there is no study

    def entry(self, plan: Values) -> dict[str, Any]:
        sweeps = {
            title: {str(value): {key: value} for value in values}
            for title, sweep in plan["sweeps"].items()
            for key, values in sweep.items()
        }
        parts = {
            part: {title: runs for title, rows in groups.items() if len(runs := self._runs(rows)) > 1}
            for part, groups in (("tables", plan["tables"]), ("sweeps", sweeps))
        }
        for key, refusal in self._refusals.items():
            if key not in self._used:
                raise refusal
        for need, labels in self._left_out.items():
            self._departures.append(f"Left out, since the data has no {need}: {'; '.join(dict.fromkeys(labels))}.")
        return {"title": plan["title"], "departures": self._departures, **parts}

    def _runs(self, rows: Values) -> dict[str, str]:
        runs = {}
        for label, row in rows.items():
            values = dict(row)
            if lacks := sorted(set(values.pop("needs", ())) - self._additions.probe(self._dataset).has):
                self._left_out.setdefault(lacks[-1].replace("image", "pictures"), []).append(label)
                continue
            changes = {key: value for key, value in values.items() if key != "model"}
            try:
                runs[label] = self._run(label_of(changes), values) if values else self._system_run
            except UnusedSettingError as refusal:
                if refusal.key not in values:
                    raise
                self._departures.append(f"Left out, since {refusal.key} has no effect with these settings: {label}.")
        return runs

    def _run(self, label: str, row: Values) -> str:
        """A `--set` goes to the runs that have such a setting or such a stage, and on which it has an effect."""
        model = row.get("model", self._system)
        fields = model_class(model).config_class().model_fields
        blocks = {block: dict(self._given[block]) for block in RUN_BLOCKS}
        if model != self._system:
            blocks["model"] = {key: value for key, value in blocks["model"].items() if key in fields}
        for name, value in row.items():
            block, _, key = name.partition(".")
            if key:
                blocks[block][key] = value
        if self._paper and "paper" in fields:
            blocks["model"]["paper"] = True
            label = f"{label}-paper".lstrip("-")
        found = self._additions.probe(self._dataset)
        while True:
            try:
                run = add_run(self._additions.editor, self._dataset, found, model, blocks, label, lenient=bool(row))
                break
            except UnusedSettingError as refusal:
                block, _, key = refusal.key.partition(".")
                # Only these blocks are checked for every row.
                if block not in ("model", "train", "embed") or refusal.key in row or key not in blocks[block]:
                    raise
                del blocks[block][key]
                self._refusals[refusal.key] = refusal
        if model == self._system:
            self._used |= {f"{block}.{key}" for block, values in blocks.items() for key in values} - row.keys()
        return run
