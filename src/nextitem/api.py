"""The public functions. Each imports what it needs, so that `import nextitem` is quick."""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextitem.base.errors import InputError, unknown

if TYPE_CHECKING:
    from nextitem.serving.frames import Frame
    from nextitem.serving.recommender import Recommender

Place = str | PathLike[str]
_RARELY = 1000


@contextmanager
def _without_full_collections() -> Iterator[None]:
    """They walk all of torch's and numba's objects, again and again while those are imported."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, max(old, _RARELY))
    try:
        yield
    finally:
        if old < _RARELY:  # otherwise it is the program's own choice, or another thread will put it back
            gc.set_threshold(young, middle, old)


@_without_full_collections()
def fit(
    events: Place | Frame,
    items: Place | Frame | None = None,
    model: str = "cascade",
    out: Place | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    format: str = "table",
    plugins: Place | Iterable[Place] = (),
) -> Recommender:
    """Read a log, train one model and evaluate it, as the command `nextitem fit` does.

    Args:
        events: A polars or pandas DataFrame, or the path of a file, a folder, an archive or a glob. It needs an
            item, a session or user, and a time or position. Columns are recognised by their usual names.
        items: A DataFrame or a file with a row for each item. It replaces any items table beside the events.
        model: The name of one of nextitem's models, or of a plugin's.
        out: The folder for the model and its metrics. Without it nothing stays on disk, and `Recommender.save`
            can write the model later.
        settings: The settings by block, as in params.yaml: `columns`, `sessionize`, `split`, `model`, `train`,
            `evaluate`, and one for each kind of feature.
        format: The layout of the files, such as "movielens". A DataFrame is always a "table".
        plugins: Files or folders with models of your own.

    Returns:
        The model, with its figures on the test set in `metrics`.

    Raises:
        InputError: The data or the settings have a fault. `out` is then left as it was.

    Example:
        >>> model = nextitem.fit(events, settings={"sessionize": {"gap": "30m"}})
        >>> model.metrics["recall@20"]
    """
    from tempfile import TemporaryDirectory

    from nextitem.base.settings import merge
    from nextitem.pipeline.fit import BLOCKS
    from nextitem.pipeline.fit import fit as fit_into
    from nextitem.serving.frames import as_file

    given = {block: merge(block, _plain(values)) for block, values in merge("settings", settings).items()}
    for block in sorted(given.keys() - set(BLOCKS)):
        raise unknown("block of settings", block, BLOCKS)
    _check_format(format, events)
    _use(plugins)
    with ExitStack() as stack:
        events_path = stack.enter_context(as_file(events, "events"))
        items_path = None if items is None else stack.enter_context(as_file(items, "items"))
        folder = (
            Path(stack.enter_context(TemporaryDirectory(prefix="nextitem-")), "model") if out is None else Path(out)
        )
        fit_into(events_path, format, model, folder, given, items_path)
        fitted = load(folder)
        if out is None and fitted.trained.archive:  # so that `save` gives a model that can be updated
            fitted.trained = replace(fitted.trained, archive=fitted.trained.archive.in_memory())
        return fitted


@_without_full_collections()
def load(folder: Place, plugins: Place | Iterable[Place] = ()) -> Recommender:
    """Open a saved model. No code is run from its folder.

    If the folder is being replaced, the result is the whole of either the old model or the new one.

    Args:
        folder: The `out` of `fit`, the folder of `Recommender.save`, `models/<run>`, or `exports/<name>` or its model.
        plugins: Files or folders with models of your own, where the saved model is of such a kind.

    Raises:
        InputError: The folder holds no model or a damaged one, or the model needs a plugin that was not named.

    Example:
        >>> model = nextitem.load("models/shop-revisit", plugins=["plugins/revisit.py"])
    """
    from nextitem.data.swap import read_whole
    from nextitem.export.publish import model_in
    from nextitem.serving.recommender import Recommender

    _use(plugins)
    return read_whole(model_in(Path(folder)), Recommender)


@_without_full_collections()
def evaluate(
    folder: Place,
    events: Place | Frame,
    k: int = 20,
    columns: Mapping[str, Any] | None = None,
    *,
    format: str | None = None,
    plugins: Place | Iterable[Place] = (),
) -> dict[str, Any]:
    """Score a saved model on newer events, beside the simple baselines, as the command `nextitem evaluate` does.

    Args:
        folder: A saved model, as for `load`. It is not changed.
        events: A DataFrame or a path, as for `fit`. It is read with the settings of the fit. Events that the model
            has seen serve as history, and are no targets.
        k: The length of each list. The figures are also given at 5 and 10, where those are shorter.
        columns: The `columns` settings that differ from those of the fit.
        format: The layout of the files, if it is not "table".
        plugins: Files or folders with models of your own.

    Returns:
        The model's figures in `metrics`, each baseline's in `baselines`, the number of `cases`, and the dates of the
        events that were `learned` and `tested`.

    Raises:
        InputError: The data or the settings have a fault, or no event is new to the model.

    Example:
        >>> nextitem.evaluate("model", "this-week.csv")["metrics"]["recall@20"]
    """
    from nextitem.data.swap import read_whole
    from nextitem.evaluation.newer import evaluate_on
    from nextitem.export.publish import model_in
    from nextitem.models.saved import Trained
    from nextitem.prepare.newer import newer_settings, read_events
    from nextitem.serving.frames import as_file

    if k < 1:
        raise InputError(f"k must be at least 1, not {k}.")
    _check_format(format, events)
    _use(plugins)
    trained = read_whole(model_in(Path(folder)), Trained.load)
    settings = newer_settings(trained.rules.reading, trained.end, _plain(columns))
    with as_file(events, "events") as path:
        table = read_events(path, format or "table", settings)
    return evaluate_on(trained, table, sorted({k, *(shorter for shorter in (5, 10) if shorter < k)}))


@_without_full_collections()
def update(
    folder: Place,
    events: Place | Frame | None = None,
    items: Place | Frame | None = None,
    columns: Mapping[str, Any] | None = None,
    *,
    plugins: Place | Iterable[Place] = (),
) -> dict[str, Any]:
    """Add newer events and new items to a saved model, in place, as the command `nextitem update` does.

    Args:
        folder: The `out` of `fit`, the folder of `Recommender.save`, or a project's `exports/<name>`, which gets a
            new release. `load` it afterwards to get the new model.
        events: A DataFrame or a path, as for `fit`. It is read with the settings of the fit. Events that the model
            has already are left out.
        items: A DataFrame or a file with a row for each new or changed item, or for all items.
        columns: The `columns` settings that differ from those of the fit.
        plugins: Files or folders with models of your own.

    Returns:
        Whether the model has `changed`, and how many `events`, `users` and `items` it has gained.

    Raises:
        InputError: The data or the settings have a fault, the model cannot be updated, or the release is held
            back. The model then stays as it was.

    Example:
        >>> nextitem.update("model", "today.csv")["events"]
    """
    from nextitem.pipeline.update import update as update_folder
    from nextitem.pipeline.update_export import export_at, update_export
    from nextitem.serving.frames import as_file

    if events is None and items is None:
        raise InputError("Give events, items or both.")
    _use(plugins)
    with ExitStack() as stack:
        events_path = None if events is None else stack.enter_context(as_file(events, "events"))
        items_path = None if items is None else stack.enter_context(as_file(items, "items"))
        if export := export_at(Path(folder)):
            return update_export(export, events_path, _plain(columns), items_path)
        return update_folder(Path(folder), events_path, _plain(columns), items_path)


def _check_format(name: str | None, events: Place | Frame) -> None:
    if name not in (None, "table") and not isinstance(events, str | PathLike):
        raise InputError(f"A DataFrame is read as a table. The format {name!r} needs the path of its files.")


def _use(plugins: Place | Iterable[Place]) -> None:
    from nextitem.base.plugins import use_plugins

    use_plugins([plugins] if isinstance(plugins, str | PathLike) else plugins)


def _plain(value: Any) -> Any:
    """A copy in the types that params.yaml could hold. A search over settings often gives numpy's numbers."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, PathLike):
        return str(value)
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(each) for each in value]
    return value.item() if hasattr(value, "item") else value
