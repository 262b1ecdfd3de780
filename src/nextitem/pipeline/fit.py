"""`nextitem fit`: the stages of one run, in a scratch folder and without DVC."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.locks import locked
from nextitem.base.storage import read_json, read_manifest, scratch_for
from nextitem.data.model_files import MANIFEST, METRICS
from nextitem.data.swap import finish_swap, swap_together
from nextitem.models.saved import add_archive
from nextitem.pipeline.archiving import archive_of
from nextitem.pipeline.check import check_dataset, check_evaluate
from nextitem.pipeline.editing import Editor
from nextitem.pipeline.entries import RUN_BLOCKS, Given, add_run, plan_run
from nextitem.pipeline.params import Folders, Params
from nextitem.pipeline.probe import Probe
from nextitem.pipeline.refit import train_on_all_events
from nextitem.pipeline.runner import STAGES, run_stage, stages_before
from nextitem.serving.model_folder import MODEL_FILES, OUTPUTS, RANKS, SUMMARY, refuse_foreign_files
from nextitem.training.outputs import CURVES
from nextitem.training.progress import kept_until_done

_DATASET_BLOCKS = ("columns", "sessionize", "split")
BLOCKS = (*_DATASET_BLOCKS, *RUN_BLOCKS, "evaluate")
_DATASET = "log"


def fit(path: Path, format_name: str, model: str, out: Path, given: Given, items: Path | None = None) -> dict[str, Any]:
    """Gives the test metrics and the question that they answer. `out` changes only when all has succeeded."""
    editor = Editor("{}")
    dataset = {"path": str(path), "format": format_name, "download": {}}
    editor.put("datasets", _DATASET, dataset | {block: given.get(block, {}) for block in _DATASET_BLOCKS})
    params = editor.params
    params.blocks["evaluate"] = given.get("evaluate", {})
    check_dataset(params.dataset(_DATASET))
    check_evaluate(params)
    plan_run(model, given, given.get("split"))

    with _workspace(out) as (work, resume):
        params.folders = Folders(work, resume, items)
        for name in "ingest", "sessionize", "split":
            outs = run_stage(params, STAGES[name], _DATASET)
        split, summary_file = outs
        run = add_run(editor, _DATASET, Probe.of(split), model, given)
        for stage, name in stages_before(params, run):
            if stage.block == "runs":
                notes.info("Training %s, a source of candidates.", params.run(name).model)
            run_stage(params, stage, name)
        training, evaluation = ("cascade", "evaluate-cascade") if params.run(run).sources else ("train", "evaluate")
        run_stage(params, STAGES[training], run)
        metrics_file, ranks_file, *_ = run_stage(params, STAGES[evaluation], run)

        summary, folder = read_json(summary_file), params.folders.model(run)
        if _trains_on_all_events(params, run, summary["protocol"]):
            train_on_all_events(params, run, work / "all-events", resume, quickly=True).save(folder)
        if archive := archive_of(params, run, work / "all-events"):
            add_archive(folder, archive)
        drafts = {name: folder / name for name in MODEL_FILES}
        drafts |= {name: work / "metrics" / "curves" / run / name for name in CURVES}
        drafts |= {METRICS: metrics_file, RANKS: ranks_file, SUMMARY: summary_file}
        refuse_foreign_files(out)  # one may have appeared during training
        swap_together({out / name: draft for name, draft in drafts.items()}, out)
        return read_json(metrics_file) | {"question": summary["question"]}


def _trains_on_all_events(params: Params, run: str, protocol: str) -> bool:
    """The other protocols serve to compare models, and `refit: false` asks for a single training."""
    return protocol == "time" and read_manifest(params.folders.model(run) / MANIFEST)["training"]["settings"]["refit"]


@contextmanager
def _workspace(out: Path) -> Iterator[tuple[Path, Path]]:
    """Lock `out`, and give a scratch folder and a folder for the progress of training, which no other fit shares."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for --out.")
    with locked(out):
        finish_swap([out / name for name in OUTPUTS], out)
        refuse_foreign_files(out)
        # They lie beside `out` where possible, so that a copy of the model never takes the events along.
        real = out.resolve()
        has_room_beside = os.access(real.parent, os.W_OK) and not os.path.ismount(real)
        place = real.parent if has_room_beside else real
        with scratch_for(real, place) as work, kept_until_done(place / f".nextitem-resume-{real.name}") as resume:
            yield work, resume
