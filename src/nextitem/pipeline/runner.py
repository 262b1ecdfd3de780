"""Run a declared stage: for DVC, or in this process for `fit`, `add` and the refit."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from shutil import disk_usage

from nextitem.base import processes
from nextitem.base.console import command
from nextitem.base.startup import speed_up
from nextitem.pipeline.params import Params
from nextitem.pipeline.stage import Call, Stage
from nextitem.pipeline.stages import datasets, exports, features, runs

STAGES = {
    each.name: each
    for module in (datasets, features, runs, exports)
    for each in vars(module).values()
    if isinstance(each, Stage)
}
_BLOCK_BYTES, _SPARE_BYTES = 4096, 4_000_000


def stages_of(block: str | None) -> list[Stage]:
    """In the order in which they run."""
    return [stage for stage in STAGES.values() if stage.block == block]


def stages_before(params: Params, run: str) -> list[tuple[Stage, str]]:
    """The features and sources of a run, each with its stage, in an order in which they can be built."""
    entry = params.run(run)
    steps = [step for source in entry.sources for step in stages_before(params, source.name)]
    for folder in entry.features:
        stage = STAGES[params.block_of(folder.name)]
        if used := params.feature(folder.name, stage.builds_on).used:
            steps.append((STAGES[params.block_of(used.name)], used.name))
        steps.append((stage, folder.name))
    steps += [(STAGES["train"], source.name) for source in entry.sources]
    return list(dict.fromkeys(steps))


def run_stage(params: Params, stage: Stage, name: str = "", place: Callable[[Path], Path] = Path) -> list[Path]:
    """Gives the outputs. `place` says where this process writes each."""
    dataset = name if stage.block in (None, "datasets") else str(params.entry(str(stage.block), name)["dataset"])
    outs = [place(params.folders.root / out.path.format(name=name, dataset=dataset)) for out in stage.outs]
    stage.function(Call(stage, params, name, dataset, outs))
    return outs


def main(stage_name: str) -> None:
    """What a project's script in stages/ calls. The entry's name is the command's argument."""
    speed_up()
    stage = STAGES[stage_name]
    with command():
        params = Params.of_project()
        with processes.together() if stage.shared else nullcontext(Path) as place:
            outs = run_stage(params, stage, "".join(sys.argv[1:2]), place)
        _require_room([path for path, out in zip(outs, stage.outs, strict=True) if out.flags.get("cache", True)])


def _require_room(cached: list[Path]) -> None:
    """Fail unless DVC has room to cache the outputs, and then for dvc.lock, which it rewrites in place.

    A lock file that is cut short stops every later command, and DVC does not write it after a failed stage.
    """
    files = (file for path in cached for file in (path, *path.rglob("*")) if file.is_file())
    needed = sum(file.stat().st_size + _BLOCK_BYTES for file in files) + _SPARE_BYTES
    free = disk_usage(".").free
    if free < needed:
        raise OSError(f"No space left for DVC to record this stage: free another {(needed - free) / 1e6:,.1f} MB.")
