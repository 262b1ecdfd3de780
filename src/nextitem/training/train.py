"""The train stage: fit on train, judge on validation, refit on both, and save."""

from pathlib import Path

from nextitem.core.console import notes
from nextitem.core.errors import InputError
from nextitem.core.split import VALID, Split, View
from nextitem.evaluation.metrics import measure
from nextitem.evaluation.ranking import KEPT_CANDIDATES, Ranker
from nextitem.models import model_class
from nextitem.models.parts.base import Inputs, Model, Profile
from nextitem.models.parts.repeats import RepeatConfig
from nextitem.models.parts.saved import Trained
from nextitem.training.fitting import fit_model
from nextitem.training.outputs import save_run
from nextitem.training.repeats import choose_repeat_bonus
from nextitem.training.settings import Run


def train(run: Run, split_folder: Path, vectors_folder: Path | None, out: Path, curves: Path) -> None:
    kind = model_class(run.model)
    if "sources" in kind.requires:
        raise InputError(f"{run.model} builds on other runs, so it belongs under `cascades`, not under `runs`.")
    if "vectors" in kind.requires and vectors_folder is None:
        raise InputError(
            f"{run.model} needs item vectors: give its run `uses: embed/<name>`, with a name from `embed`."
        )
    split = Split.load(split_folder)
    view = split.view("train")
    config, settings = run.resolve(Profile.of(view))
    cases = split.cases(VALID, view.items)
    sample, k = cases.sample(settings.validation_cases), int(settings.monitor.partition("@")[2])

    def ranker(model: Model) -> Ranker:
        return Ranker(model.score, view.popularity, split.rules.exclude_seen)

    def judge(model: Model) -> dict[str, float]:
        assert sample.targets
        figures = measure(ranker(model).rank(sample, 1), sample.targets, sorted({k, 20}), view.items)
        return {name: value for name, value in figures.items() if not name.startswith("coverage")}

    fit = fit_model(kind, config, _inputs(view, vectors_folder), settings, settings.epochs, judge)
    if isinstance(config, RepeatConfig) and config.repeat_bonus == "auto":
        bonus = choose_repeat_bonus(ranker(fit.model), sample, settings.monitor)
        config = fit.model.config = config.model_copy(update={"repeat_bonus": bonus})
        notes.info("validation chose a bonus of %g for the last item and %g for earlier ones", *bonus)
    ranking = ranker(fit.model).rank(cases, KEPT_CANDIDATES)
    assert cases.targets
    validation = {
        name: round(value, 6) for name, value in measure(ranking, cases.targets, sorted({k, 20}), view.items).items()
    }
    notes.info("validation: %s", ", ".join(f"{name} {value:.4f}" for name, value in validation.items()))
    # A model without epochs is a single point, so that every run can be plotted.
    curve = fit.curve or [{"epoch": 0, "loss": 0, **judge(fit.model)}]
    record = {"validation": validation, "best_epoch": fit.best_epoch, "settings": settings.model_dump(mode="json")}

    if settings.refit:
        view, epochs = split.view("refit"), fit.best_epoch
        del fit
        fit = fit_model(kind, config, _inputs(view, vectors_folder), settings, epochs)

    trained = Trained(run.model, fit.model, view.item_ids, view.popularity, split.rules, record)
    save_run(trained, vars(ranking), curve, out, curves)


def _inputs(view: View, vectors_folder: Path | None) -> Inputs:
    if vectors_folder is None:
        return Inputs(view)
    from nextitem.core.vectors import read_vectors

    return Inputs(view, read_vectors(vectors_folder, view))
