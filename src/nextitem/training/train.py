"""The train stage: fit on train, choose the epoch on validation, refit on both, and save."""

import json
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path

from nextitem.base import processes
from nextitem.base.console import notes
from nextitem.base.fingerprints import fingerprint
from nextitem.base.storage import digest
from nextitem.data.split import VALID, VIEWS, Split
from nextitem.models import model_class, model_files
from nextitem.models.base import Model, Profile
from nextitem.models.layers.repeats import RepeatConfig
from nextitem.models.saved import Trained
from nextitem.ranking.metrics import measure
from nextitem.ranking.ranker import KEPT_CANDIDATES, Ranker
from nextitem.training.effects import warn_of_missing_data
from nextitem.training.features import RunFeatures
from nextitem.training.fitting import fit_model, has_epochs
from nextitem.training.outputs import save_run
from nextitem.training.progress import Progress
from nextitem.training.repeats import choose_repeat_bonus
from nextitem.training.settings import Run

Watch = Callable[[float], None]  # is told each epoch's validation figure

_REPEATED_SHARE = 0.35  # of the refit's epochs, which `fit` repeats on all events


def train(
    run: Run,
    split_folder: Path,
    feature_folders: Sequence[Path],
    out: Path,
    curves: Path,
    resume: Path | None = None,
    watch: Watch | None = None,
    checkpoint_file: Path | None = None,
) -> None:
    """`resume` is a folder for the progress of each epoch. `checkpoint_file` gets a late state of the refit."""
    kind = model_class(run.model)
    split = Split.load(split_folder)
    config, settings = run.resolve(Profile.of(split.view("train")))
    features = RunFeatures(run.model, split, feature_folders, settings)
    inputs = features.inputs("train")
    if not watch:  # each trial of a search would repeat the warnings
        warn_of_missing_data(run, config, settings, inputs)
    popularity, known, blank = inputs.view.popularity, inputs.view.items, inputs.blank
    cases = split.cases(VALID, known, blank)
    sample, cutoffs = cases.sample(settings.validation_cases), sorted({settings.cutoff, 20})

    def ranker(model: Model) -> Ranker:
        return Ranker(model.score, popularity, split.rules.exclude_seen, blank)

    def validate(model: Model) -> dict[str, float]:
        assert sample.targets
        figures = _accuracy(measure(ranker(model).rank(sample, 1), sample.targets, cutoffs, known))
        if watch:
            watch(figures[settings.monitor])
        return figures

    key = run_key(run, split_folder, *feature_folders) if resume and has_epochs(kind) else ""
    first, second = (resume / f"{key}.{name}.safetensors" if resume else None for name in VIEWS)

    resumable = settings.refit and kind.resumable and _validation_adds_little(split)
    fit = fit_model(kind, config, inputs, settings, settings.epochs, validate, resumable, progress_file=first)
    if isinstance(config, RepeatConfig) and config.repeat_bonus == "auto":
        bonus = choose_repeat_bonus(ranker(fit.model), sample, settings)
        config = fit.model.config = config.model_copy(update={"repeat_bonus": bonus})
        notes.info("validation chose a bonus of %g for the last item and %g for earlier ones", *bonus)
    ranking = ranker(fit.model).rank(cases, KEPT_CANDIDATES)
    assert cases.targets
    validation = {name: round(value, 6) for name, value in measure(ranking, cases.targets, cutoffs, known).items()}
    notes.info("validation: %s", ", ".join(f"{name} {value:.4f}" for name, value in validation.items()))
    # A model without epochs is a single point, so that every run can be plotted.
    curve = fit.curve or [{"epoch": 0, "loss": 0, **_accuracy(validation)}]
    record = {"validation": validation, "best_epoch": fit.best_epoch, "settings": settings.model_dump(mode="json")}

    if settings.refit:
        epochs, start = fit.best_epoch, fit.checkpoint
        del fit, inputs  # on a large log, each view takes gigabytes
        inputs = features.inputs("refit", embedded_on="train" if start else "refit")
        late = epochs - max(1, round(epochs * _REPEATED_SHARE)) if checkpoint_file and kind.resumable else None
        fit = fit_model(kind, config, inputs, settings, epochs, start=start, progress_file=second, keep_epoch=late)
        if checkpoint_file and fit.checkpoint:
            Progress(checkpoints={"late": fit.checkpoint}).save(checkpoint_file)

    trained = Trained.of(run.model, fit.model, inputs.view, inputs.blank, split, record)
    save_run(trained, vars(ranking), curve, out, curves)


def run_key(run: Run, *inputs: Path) -> str:
    """Differs for any other settings, data, code or number of processes."""
    code = [fingerprint(Path(__file__).with_name("runs.py")), fingerprint(model_files()[run.model])]
    parts = [run.model, run.model_values, run.train_values, run.fixed, digest(*inputs), code, processes.count()]
    return sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _validation_adds_little(split: Split) -> bool:
    """True of the ends of most sequences. A newer period, however short, has items and trends that need all epochs."""
    added = split.in_refit & ~split.in_train
    return bool(added.sum() < 0.05 * split.in_train.sum() and (split.log.count(added) > 0).mean() > 0.5)


def _accuracy(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if not name.startswith("coverage")}
