"""The contract suite on CUDA, and the same work on CUDA and on the CPU of the same machine.

All timings share one process, so none of them includes imports or the start of CUDA.
"""

import logging
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from benchmarks import worker
from benchmarks.accuracy import METRICS, figures
from benchmarks.measure import HERE, THREADS, describe_machine, environment, header, row
from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.hardware import choose_dtype, repeatable
from nextitem.base.settings import HardwareSettings, Values
from nextitem.data.arrays import unit_rows
from nextitem.data.feature import ITEM_VECTORS
from nextitem.data.split import Split
from nextitem.data.vectors import read_vectors
from nextitem.datasets.synthetic.shop import ShopSettings
from nextitem.datasets.synthetic.write import write_shop
from nextitem.features.image import encode_images
from nextitem.features.regions import find_regions, read_regions
from nextitem.features.text import encode_text
from nextitem.features.vilbert import encode_pairs
from nextitem.models import model_class, model_names
from nextitem.models.base import Profile
from nextitem.pipeline.assignments import parse_assignments
from nextitem.pipeline.fit import fit
from nextitem.pipeline.runner import STAGES
from nextitem.training.features import RunFeatures
from nextitem.training.fitting import has_epochs
from nextitem.training.loop import Trainer
from nextitem.training.settings import Run

PARTS = ("contract", "epochs", "accuracy", "encoders")
DEVICES = ("cpu", "cuda")
ENCODERS = ("text", "image", "regions", "vilbert")  # vilbert reads the output of regions
_WARM_UP_STEPS = 3
_MOST_TEST_PROCESSES = 8  # each holds a CUDA context and builds the fixtures again


@dataclass
class Dataset:
    """The given files, or else a synthetic shop, which is written on first use."""

    given: Path | None
    given_format: str
    work: Path

    @cached_property
    def path(self) -> Path:
        if self.given:
            return self.given
        shop = self.work / "synthetic"
        write_shop(shop, "table", ShopSettings(sessions=20_000, items=3000, users=5000, seed=7, pictures=False))
        return shop

    @property
    def format(self) -> str:
        return self.given_format if self.given else "table"


def begin() -> None:
    """Name the hardware, and stop if it has no GPU."""
    if not torch.cuda.is_available():
        sys.exit("torch finds no GPU.")
    torch.set_num_threads(int(THREADS))
    notes.setLevel(logging.ERROR)
    print(describe_machine(f"{torch.cuda.get_device_name()}, torch {torch.__version__}"))
    for device in DEVICES:
        print(f"The default precision on {device} is {choose_dtype(HardwareSettings(), torch.device(device))}.")
    sys.stdout.flush()


def contract() -> bool:
    """Run the contract suite on CUDA, and say whether it passed."""
    processes = min(int(THREADS), _MOST_TEST_PROCESSES)
    command = [sys.executable, "-m", "pytest", "tests/test_contract.py", "--device=cuda", f"--numprocesses={processes}"]
    variables = environment(gpu=True, threads="1")
    return subprocess.run(command, cwd=HERE.parent, env=variables).returncode == 0


def epochs(dataset: Dataset, models: Sequence[str], work: Path) -> None:
    """Time one epoch over train plus validation, with each model's defaults."""
    worker.prepare(str(dataset.path), dataset.format, str(work))
    split = Split.load(work / "split")
    header(f"An epoch on {dataset.path.name}", "CPU", "CUDA", "Ratio", "GPU memory")
    for model in models or [name for name in model_names() if has_epochs(model_class(name))]:
        try:
            features = worker.features_for(Run(model, {}, {}), work)
        except InputError as error:
            print(f"{model} is left out. {error}", file=sys.stderr)
            continue
        torch.cuda.reset_peak_memory_stats()
        seconds = [_time_epoch(model, split, features, device) for device in DEVICES]
        row(f"`{model}`", *_beside(*seconds), f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


def _time_epoch(model: str, split: Split, features: list[Path], device: str) -> float:
    config, settings = Run(model, {}, {"device": device}).resolve(Profile.of(split.view("refit")))
    inputs = RunFeatures(model, split, features, settings).inputs("refit")
    trainer = Trainer(model_class(model), config, inputs, settings)
    with repeatable(trainer.model.device):  # CUDA loads each kernel on its first use
        for batch in islice(trainer.begin(0), _WARM_UP_STEPS):
            trainer.step(batch)
    torch.cuda.synchronize()
    started = perf_counter()
    list(trainer.epochs(1))
    torch.cuda.synchronize()
    return perf_counter() - started


def accuracy(dataset: Dataset, models: Sequence[str], seeds: range, work: Path) -> None:
    """Give the test figures of the whole `fit` on each device."""
    path = dataset.path
    header(f"On {path.name}, {len(seeds)} seeds", "Device", *METRICS, "Mean `fit`")
    for model in models:
        for device in DEVICES:
            started = perf_counter()
            results = [
                fit(path, dataset.format, model, work / "model", {"train": {"seed": seed, "device": device}})
                for seed in seeds
            ]
            row(f"`{model}`", device, *figures(results), f"{(perf_counter() - started) / len(seeds):.0f} s")


def encoders(items: int, assignments: Sequence[str], work: Path) -> None:
    """Time each encoder's whole stage with an empty cache, after a first run on a tiny shop."""
    given = parse_assignments(assignments, ENCODERS)
    given["text"]["method"] = "sentence-transformers"
    tiny = _pictured_shop(20, work / "tiny")
    shop = _pictured_shop(items, work / "pictured")
    header(f"A stage on {items:,} items", "CPU", "CUDA", "Ratio", "Lowest cosine between them")
    for stage in ENCODERS:
        for device in DEVICES:
            _time_stage(stage, given[stage], tiny, device)
        seconds = [_time_stage(stage, given[stage], shop, device) for device in DEVICES]
        cosine = ""
        if stage != "vilbert":  # it trains, and the devices draw different masks
            on_cpu, on_cuda = (unit_rows(_vectors(shop / device / stage)) for device in DEVICES)
            cosine = f"{(on_cpu * on_cuda).sum(1).min():.5f}"
        row(f"`{stage}`", *_beside(*seconds), cosine)


def _pictured_shop(items: int, folder: Path) -> Path:
    write_shop(folder / "raw", "table", ShopSettings(sessions=2000, items=items, seed=7))
    worker.prepare(str(folder / "raw"), "table", str(folder))
    return folder


def _time_stage(stage: str, given: Values, shop: Path, device: str) -> float:
    values = {**given, "device": device}
    if stage != "vilbert":
        values["cache"] = shop / f"cache-{device}"
    settings = STAGES[stage].parse(stage, values)
    tables = shop / "tables"
    out = shop / device / stage
    started = perf_counter()
    if stage == "text":
        encode_text(tables, settings, out)
    elif stage == "image":
        encode_images(tables, shop / "raw", settings, out)
    elif stage == "regions":
        find_regions(tables, shop / "raw", settings, out)
    else:
        encode_pairs(tables, out.with_name("regions"), settings, out)
    return perf_counter() - started


def _vectors(folder: Path) -> np.ndarray:
    if folder.name == "regions":  # only the whole picture, since boxes with close scores may swap places
        return read_regions(folder)[1]["features"][:, 0].astype(np.float32)
    return read_vectors(folder / ITEM_VECTORS)[0]


def _beside(on_cpu: float, on_cuda: float) -> list[str]:
    return [f"{on_cpu:.2f} s", f"{on_cuda:.2f} s", f"{on_cpu / on_cuda:.1f}"]
