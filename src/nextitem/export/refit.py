"""The refit stage: the winner once more, on all events, with every setting as validation left it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nextitem.core.storage import read_manifest, scratch_for, staged_folder
from nextitem.models.parts.saved import Trained
from nextitem.prepare.split import write_split
from nextitem.project.params import DATA, MODELS, Params
from nextitem.project.plan import Places, build_feature, is_outdated, parse_feature
from nextitem.training.all_events import retrain
from nextitem.training.progress import kept_until_done


def refit(params: Params, dataset: str, recipe_file: Path, out: Path) -> None:
    resume = out.with_name(".nextitem-resume")
    with scratch_for(out.with_name("inputs")) as work, kept_until_done(resume), staged_folder(out) as draft:
        _Everything(params, dataset, work, resume).trained(read_manifest(recipe_file)).save(draft)


class _Everything:
    def __init__(self, params: Params, dataset: str, work: Path, resume: Path) -> None:
        self._params, self._data, self._work, self._resume = params, DATA / dataset, work, resume
        entry = params.dataset(dataset)
        self._places = Places(Path(entry.path), work / "split")
        write_split(self._data / "tables", self._data / "sessions", entry.split, work / "split", hold_nothing=True)

    def trained(self, recipe: dict[str, Any]) -> Trained:
        old = Trained.load(MODELS / recipe["run"])
        folders = [self._feature(name) for name in recipe["features"]]
        sources = [self.trained(recipe["sources"][place]) for place in old.training.get("source_order", ())]
        new = retrain(old, self._places.split, folders, sources, self._resume)
        return replace(new, training=new.training | {"run": recipe["run"]})

    def _feature(self, name: str) -> Path:
        block, out = self._params.block_of(name), self._work / "features" / name
        dataset, values, built = self._params.feature(block, name)
        if not is_outdated(block, self._data / "split", self._places.split):
            return built
        if not out.exists():
            used = []
            if block == "embed":
                used = self._params.features(block, dataset, values, ("graph",))
            elif block == "vilbert":
                used = self._params.features(block, dataset, values, ("regions",), none="tables")
            inputs = [self._feature(path.name) for path in used]
            build_feature(block, parse_feature(block, block, values), self._places, next(iter(inputs), None), out)
        return out
