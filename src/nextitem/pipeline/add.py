"""`nextitem add`: entries for datasets, runs and exports, with the features that they need."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from nextitem.base.console import notes
from nextitem.base.errors import InputError, unknown
from nextitem.base.settings import merge
from nextitem.datasets.parsing.source import matches
from nextitem.datasets.side_files import SIDE_FILES
from nextitem.pipeline.editing import Editor
from nextitem.pipeline.entries import RUN_BLOCKS, Given, add_run, label_of, slug
from nextitem.pipeline.probe import Probe, probe
from nextitem.pipeline.template import OWN_LOG, presets

DATASET_BLOCKS = ("download", "columns", "sessionize", "split")
USUAL_MODELS = ("pop", "decay-knn", "vstan", "gru4rec", "glance", "cascade")


class Additions:
    """Use it as a context: params.yaml changes, and files are copied, only if all goes well."""

    def __init__(self, root: Path = Path()) -> None:
        self.editor = Editor.of(root)
        self._root = root
        self._probes: dict[str, Probe] = {}
        self._copies: dict[Path, Path] = {}

    def __enter__(self) -> "Additions":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            return
        self.editor.save(self._root)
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
        entry = presets()[source if is_preset else OWN_LOG]
        if is_preset:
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
        values = {f"{block}.{key}": value for block in RUN_BLOCKS for key, value in given.get(block, {}).items()}
        label = label_of({key: value for key, value in values.items() if key not in ("train.seeds", "train.trials")})
        for model in models:
            add_run(self.editor, dataset, self.probe(dataset), model, given, label)

    def usual_models(self, dataset: str) -> list[str]:
        """With the baselines that a shop would try first, where they suit the log."""
        profile = self.probe(dataset).profile
        if not profile:
            return list(USUAL_MODELS)
        if profile.rebuys_baskets:
            return ["pop", *profile.baselines, "tifu-knn", "decay-knn", "glance", "cascade"]
        return [*profile.baselines, *USUAL_MODELS]

    def export(self, dataset: str, k: int = 20) -> None:
        self.editor.add("exports", dataset, {"dataset": dataset, "k": k})
