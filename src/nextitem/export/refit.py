"""The refit stage: the winner once more, on all events, with every setting as validation left it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from nextitem.core.console import notes
from nextitem.core.split import Split
from nextitem.core.storage import read_manifest, scratch_for, staged_folder
from nextitem.embeddings.embed import embed
from nextitem.embeddings.settings import parse_embed
from nextitem.knowledge.build import GraphSettings, build_graph
from nextitem.models.parts.saved import Trained
from nextitem.prepare.split import read_split
from nextitem.project.params import DATA, MODELS, Params
from nextitem.training.features import RunFeatures
from nextitem.training.fitting import fit_model
from nextitem.training.progress import kept_until_done
from nextitem.training.settings import Run, TrainSettings
from nextitem.training.train import run_key


def refit(params: Params, dataset: str, recipe_file: Path, out: Path) -> None:
    resume = out.with_name(".nextitem-resume")
    with scratch_for(out.with_name("inputs")) as work, kept_until_done(resume), staged_folder(out) as draft:
        _Everything(params, dataset, work, resume).trained(read_manifest(recipe_file)).save(draft)


class _Everything:
    def __init__(self, params: Params, dataset: str, work: Path, resume: Path) -> None:
        self._params, self._data, self._work, self._resume = params, DATA / dataset, work, resume
        whole, _ = read_split(self._data / "tables", self._data / "sessions", params.dataset(dataset).split, True)
        evaluated = Split.load(self._data / "split")
        self._split, self._forces_cold = replace(whole, rules=evaluated.rules), bool(evaluated.impressions)
        self._split.save(work / "split")

    def trained(self, recipe: dict[str, Any]) -> Trained:
        old = Trained.load(MODELS / recipe["run"])
        settings = TrainSettings.parse(
            "train", old.training["settings"], {"cold_items": True} if self._forces_cold else {}
        )
        folders = [self._feature(name) for name in recipe["features"]]
        inputs = RunFeatures(old.name, self._split, folders, settings).inputs("refit")
        model: Any = old.model
        if recipe["sources"]:  # the trees stay: no event is left that the sources have not seen
            sources = [self.trained(recipe["sources"][place]) for place in old.training["source_order"]]
            blank, model.sizes = model.assemble(sources, model.trees, inputs), sources[0].model.sizes
        else:
            notes.info("Training %s on all %s events.", recipe["run"], f"{len(inputs.view.log):,}")
            run = Run(old.name, model.config.model_dump(mode="json"), settings.model_dump(mode="json"))
            epochs = old.training["best_epoch"]
            progress = self._resume / f"{run_key(run, self._work / 'split', *folders)}.{epochs}.safetensors"
            model = fit_model(type(model), model.config, inputs, settings, epochs, progress_file=progress).model
            blank = inputs.blank
        return Trained.of(old.name, model, inputs.view, blank, self._split, old.training | {"run": recipe["run"]})

    def _feature(self, name: str) -> Path:
        """What was made from the split is made again. Text and pictures are keyed by id, and serve as they are."""
        block, out = self._params.block_of(name), self._work / "features" / name
        dataset, values, built = self._params.feature(block, name)
        if block not in ("graph", "embed"):
            return built
        if out.exists():
            return out
        if block == "graph":
            build_graph(self._data / "tables", self._work / "split", GraphSettings.parse(block, values), out)
        else:
            graphs = [self._feature(path.name) for path in self._params.features(block, dataset, values, ("graph",))]
            embed(self._work / "split", next(iter(graphs), None), parse_embed(block, values), out)
        return out
