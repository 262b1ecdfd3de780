"""`nextitem add`: entries for datasets, runs and exports, with the features that they need."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from nextitem.core.console import notes
from nextitem.core.errors import InputError, unknown
from nextitem.core.feature import KINDS
from nextitem.core.settings import Values, merge
from nextitem.datasets.parsing.source import matches
from nextitem.datasets.side_files import SIDE_FILES
from nextitem.models import model_class
from nextitem.project.editing import Editor
from nextitem.project.fit import for_source
from nextitem.project.params import PARAMS
from nextitem.project.plan import FeaturePlan
from nextitem.project.probe import Probe, probe
from nextitem.project.template import presets
from nextitem.training.settings import Run

Given = Mapping[str, Values]  # settings by block, as from `--set`
DATASET_BLOCKS, RUN_BLOCKS = ("download", "columns", "sessionize", "split"), (*KINDS, "model", "train")
USUAL_MODELS = ("pop", "decay-knn", "vstan", "gru4rec", "glance", "cascade")


def slug(text: str) -> str:
    return re.sub(r"\W+", "-", text.lower()).strip("-")


class Additions:
    """Use it as a context: params.yaml changes, and files are copied, only if all goes well."""

    def __init__(self, root: Path = Path()) -> None:
        self.editor, self._root = Editor(root / PARAMS), root
        self._probes: dict[str, Probe] = {}
        self._copies: dict[Path, Path] = {}

    def __enter__(self) -> "Additions":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            return
        self.editor.save()
        for folder, file in self._copies.items():
            folder.mkdir(parents=True)
            shutil.copyfile(file, folder / file.name)
            notes.info("Copied %s to raw/%s. Put newer files beside it.", file, folder.name)
            for side_file in sorted(file.parent.iterdir()):
                if matches(side_file.name, SIDE_FILES) and side_file.is_file():
                    shutil.copyfile(side_file, folder / side_file.name)
                    notes.info("Copied %s too.", side_file.name)
        for block, names in self.editor.added.items():
            notes.info("Added to %s: %s.", block, ", ".join(names))
        if not self.editor.added:
            notes.info("params.yaml has all of that already.")

    def dataset(self, source: str, name: str | None, format_name: str | None, given: Given) -> str:
        """`source` is a file, which is copied to raw/; a folder, which stays where it is; or a preset's name."""
        path, params = Path(source), self.editor.params
        is_preset = source in presets() and not path.exists()
        if not (is_preset or path.exists()):
            raise InputError(f"There is no file or folder {source}. {unknown('preset', source, presets())}")
        name = name or slug(path.resolve().name.partition(".")[0]) or "log"
        name = f"log-{name}" if not re.match(r"[^\W\d]", name) else name  # DVC would read it as a number
        if name in params.block("datasets"):
            raise InputError(f"params.yaml has a dataset {name} already. Give another --name, or use `add runs`.")
        entry: dict[str, Any] = {"path": "", "format": "table"} | {block: {} for block in DATASET_BLOCKS}
        if is_preset:
            entry |= presets()[source]
            entry["path"] = entry["path"].replace(f"data/{source}/", f"data/{name}/")
        entry["format"] = format_name or entry["format"]
        if not is_preset:
            entry["path"] = self._place(path, name)
        entry |= {block: merge(block, entry[block], given.get(block)) for block in DATASET_BLOCKS}
        self.editor.put("datasets", name, entry)
        dataset = params.dataset(name)
        self._probes[name] = probe(
            dataset if is_preset else dataset.model_copy(update={"path": str(path.absolute())}), self._root
        )
        return name

    def _place(self, path: Path, name: str) -> str:
        root, path = self._root.resolve(), path.resolve()
        if root.is_relative_to(path):
            raise InputError(f"The project lies inside {path}. Give a folder that holds the data alone.")
        if path.is_dir() or path.is_relative_to(root / "raw"):
            return (Path(os.path.relpath(path, root)) if path.is_relative_to(root) else path).as_posix()
        if (folder := root / "raw" / name).exists():
            raise InputError(
                f"raw/{name} exists already. Put the file there and add that folder, or give another --name."
            )
        self._copies[folder] = path
        return f"raw/{name}"

    def known(self, dataset: str) -> str:
        """A dataset of params.yaml. A preset that is not there yet is added."""
        present = self.editor.params.block("datasets")
        if dataset not in present and dataset not in presets():
            raise unknown("dataset", dataset, {*present, *presets()})
        return dataset if dataset in present else self.dataset(dataset, dataset, None, {})

    def probe(self, dataset: str) -> Probe:
        if dataset not in self._probes:
            self._probes[dataset] = probe(self.editor.params.dataset(dataset), self._root)
        return self._probes[dataset]

    def runs(self, dataset: str, models: Iterable[str], given: Given) -> None:
        """A name tells the settings apart. Those of `train` that change no model are left out of it."""
        values = [(key, value) for block in RUN_BLOCKS for key, value in given.get(block, {}).items()]
        label = "-".join(f"{key}-{value}" for key, value in values if key not in ("seeds", "trials"))
        for model in models:
            self.run(dataset, model, given, label[:40])

    def run(self, dataset: str, model: str, given: Given, label: str = "", lenient: bool = False) -> str:
        """`lenient` passes over the settings of stages that the model does not need."""
        blocks = {block: dict(given.get(block, {})) for block in RUN_BLOCKS}
        found, own, train = self.probe(dataset), blocks["model"], blocks["train"]
        wanted, run = own.pop("features", None), Run(model, own, train)
        plan = FeaturePlan(
            run, wanted, blocks | {"split": merge("split", self.editor.params.dataset(dataset).split)}, lenient
        )
        config = (
            run.resolve(found.profile)[0] if found.profile else model_class(model).config_class().parse("model", own)
        )
        sources = list(getattr(config, "sources", ()))
        reads, stages = plan.needs([model, *sources], found.has, sure=bool(found.profile))
        names = self._features(dataset, plan, stages)

        def add(name: str, head: Values, values: Values, train: Values) -> str:
            used = [names[stage] for stage in reads[name]]
            uses = (
                {"uses": "features", "features": used}
                if len(used) > 1
                else {"uses": f"features/{used[0]}" if used else "split"}
            )
            if name not in self.editor.params.block("models"):
                self.editor.put("models", name, {})
            entry = {"dataset": dataset, **head, **uses, **values} | ({"train": train} if train else {})
            full_name = "-".join(filter(None, [dataset, name, slug(label)]))
            return self.editor.add("runs" if "model" in head else "cascades", full_name, entry)

        if not sources:
            return add(model, {"model": model}, own, train)
        runs = [add(name, {"model": name}, {}, for_source(train, bool(reads[name]))) for name in sources]
        return add(model, {"sources": runs}, {key: own[key] for key in own if key != "sources"}, train)

    def _features(self, dataset: str, plan: FeaturePlan, stages: set[str]) -> dict[str, str]:
        names: dict[str, str] = {}
        for stage in sorted(stages, key=KINDS.index):
            values, inputs = plan.values(stage), {}
            if stage in ("image", "regions"):
                inputs = {"path": self.editor.params.dataset(dataset).path}
            elif stage == "vilbert":
                inputs = {"uses": f"features/{names['regions']}" if "regions" in names else "tables"}
            elif stage == "embed":
                inputs = {"uses": f"features/{names['graph']}" if plan.embeds_graph else "split"}
            name = f"{dataset}-{values.get('method', stage)}"
            names[stage] = self.editor.add(stage, name, {"dataset": dataset, **inputs, **values})
        return names

    def export(self, dataset: str, k: int = 20) -> None:
        self.editor.add("exports", dataset, {"dataset": dataset, "k": k})
