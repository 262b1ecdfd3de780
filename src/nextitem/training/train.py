"""The train stage: fit on train, judge on validation, refit on both, and save."""

from collections.abc import Sequence
from pathlib import Path

from nextitem.core.console import notes
from nextitem.core.errors import InputError
from nextitem.core.split import VALID, Split
from nextitem.evaluation.metrics import measure
from nextitem.evaluation.ranking import KEPT_CANDIDATES, Ranker
from nextitem.models import model_class
from nextitem.models.parts.base import Model, Profile
from nextitem.models.parts.repeats import RepeatConfig
from nextitem.models.parts.saved import Trained
from nextitem.training.features import RunFeatures
from nextitem.training.fitting import fit_model
from nextitem.training.outputs import save_run
from nextitem.training.repeats import choose_repeat_bonus
from nextitem.training.settings import Run


def train(run: Run, split_folder: Path, feature_folders: Sequence[Path], out: Path, curves: Path) -> None:
    kind = model_class(run.model)
    if "sources" in kind.requires:
        raise InputError(f"{run.model} builds on other runs, so it belongs under `cascades`, not under `runs`.")
    split = Split.load(split_folder)
    config, settings = run.resolve(Profile.of(split.view("train")))
    features = RunFeatures(run.model, split, feature_folders, settings)
    inputs = features.inputs("train")
    view, blank = inputs.view, inputs.blank
    cases = split.cases(VALID, view.items, blank)
    sample, cutoffs = cases.sample(settings.validation_cases), sorted({settings.cutoff, 20})

    def ranker(model: Model) -> Ranker:
        return Ranker(model.score, view.popularity, split.rules.exclude_seen, blank)

    def judge(model: Model) -> dict[str, float]:
        assert sample.targets
        return _accuracy(measure(ranker(model).rank(sample, 1), sample.targets, cutoffs, view.items))

    resumable = settings.refit and kind.resumable and _validation_adds_little(split)
    fit = fit_model(kind, config, inputs, settings, settings.epochs, judge, resumable)
    if isinstance(config, RepeatConfig) and config.repeat_bonus == "auto":
        bonus = choose_repeat_bonus(ranker(fit.model), sample, settings)
        config = fit.model.config = config.model_copy(update={"repeat_bonus": bonus})
        notes.info("validation chose a bonus of %g for the last item and %g for earlier ones", *bonus)
    ranking = ranker(fit.model).rank(cases, KEPT_CANDIDATES)
    assert cases.targets
    validation = {name: round(value, 6) for name, value in measure(ranking, cases.targets, cutoffs, view.items).items()}
    notes.info("validation: %s", ", ".join(f"{name} {value:.4f}" for name, value in validation.items()))
    # A model without epochs is a single point, so that every run can be plotted.
    curve = fit.curve or [{"epoch": 0, "loss": 0, **_accuracy(validation)}]
    record = {"validation": validation, "best_epoch": fit.best_epoch, "settings": settings.model_dump(mode="json")}

    if settings.refit:
        epochs, start = fit.best_epoch, fit.checkpoint
        del fit
        inputs = features.inputs("refit", embedded_on="train" if start else "refit")
        fit = fit_model(kind, config, inputs, settings, epochs, start=start)

    ids, popularity = inputs.view.item_ids, inputs.view.popularity
    users = split.user_ids, split.histories(len(ids), inputs.blank)
    trained = Trained(run.model, fit.model, ids, popularity, split.rules, record, inputs.blank, *users)
    save_run(trained, vars(ranking), curve, out, curves)


def _validation_adds_little(split: Split) -> bool:
    """True of the ends of most sequences. A newer period, however short, has items and trends that need all epochs."""
    added = split.in_refit & ~split.in_train
    return bool(added.sum() < 0.05 * split.in_train.sum() and (split.log.count(added) > 0).mean() > 0.5)


def _accuracy(figures: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in figures.items() if not name.startswith("coverage")}
