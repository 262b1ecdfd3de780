"""The train stage: fit on train, judge on validation, refit on both, and save."""

from pathlib import Path

from nextitem.core.console import notes
from nextitem.core.errors import InputError
from nextitem.core.split import VALID, Split, View
from nextitem.core.storage import staged_folder, write_arrays, write_text
from nextitem.evaluation.metrics import measure
from nextitem.evaluation.ranking import Ranker
from nextitem.models import model_class
from nextitem.models.parts.base import Inputs, Model, Profile
from nextitem.models.parts.saved import Trained
from nextitem.training.fitting import fit_model
from nextitem.training.settings import Run

VALIDATION = "validation.safetensors"
_CANDIDATES = 64  # kept for each validation case


def train(run: Run, split_folder: Path, vectors_folder: Path | None, out: Path, curve_file: Path) -> None:
    kind = model_class(run.model)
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
    ranking = ranker(fit.model).rank(cases, max(k, _CANDIDATES))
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

    with staged_folder(out) as draft:
        Trained(run.model, fit.model, view.item_ids, view.popularity, split.rules, record).save(draft)
        write_arrays(draft / VALIDATION, vars(ranking))
    rows = [",".join(curve[0]), *(",".join(f"{value:.6g}" for value in point.values()) for point in curve)]
    write_text(curve_file, "\n".join(rows) + "\n")


def _inputs(view: View, vectors_folder: Path | None) -> Inputs:
    if vectors_folder is None:
        return Inputs(view)
    from nextitem.core.vectors import read_vectors

    return Inputs(view, read_vectors(vectors_folder, view))
