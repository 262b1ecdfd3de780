"""`nextitem update`: add newer events and new items to a saved model."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import polars as pl

from nextitem.base.errors import InputError, some
from nextitem.base.locks import locked
from nextitem.base.settings import Values
from nextitem.base.storage import read_manifest, scratch_for
from nextitem.data.archive import RECIPE, TABLES, Archive
from nextitem.data.dates import date_text
from nextitem.data.model_files import ARCHIVE, EXCLUSIONS, MANIFEST, PARTS
from nextitem.data.swap import finish_swap, swap_together
from nextitem.datasets.side_files import SIDE_FILES
from nextitem.models.saved import Trained
from nextitem.pipeline.archiving import cannot_go_on
from nextitem.pipeline.later_features import later_features
from nextitem.pipeline.later_ranker import learn_from_newer
from nextitem.prepare.more_tables import Added, add_files
from nextitem.prepare.newer import newer_settings, opened, quiet
from nextitem.prepare.sessions import Sessions
from nextitem.prepare.whole_split import whole_split
from nextitem.serving.model_folder import OUTPUTS
from nextitem.training.renewal import Renewal

_CHANGED = (MANIFEST, *PARTS, EXCLUSIONS, ARCHIVE)


class Updated(NamedTuple):
    trained: Trained
    summary: dict[str, Any]
    events: pl.DataFrame  # all of them
    sessions: Sessions | None  # None if the files have changed nothing


def update(folder: Path, path: Path | None, columns: Values | None, items: Path | None) -> dict[str, Any]:
    """Gives what was added. The folder changes in one step, and only when all has succeeded."""
    if not folder.is_dir():
        raise InputError(f"{folder} holds no model: give the --out folder of `nextitem fit`, or exports/<name>.")
    with locked(folder):
        finish_swap([folder / name for name in OUTPUTS], folder)
        new = updated(Trained.load(folder), folder, path, columns, items)
        if new.sessions:
            with scratch_for(folder.resolve(), folder) as draft:
                new.trained.save(draft)
                swap_together({folder / name: draft / name for name in _CHANGED}, folder, spent=True)
    return new.summary


def updated(old: Trained, folder: Path, path: Path | None, columns: Values | None, items: Path | None) -> Updated:
    """The model with newer files added.

    Args:
        old: The model. It is used up, since an ensemble changes in place.
        folder: Where it lies, for messages.
        path: Events, an items file, or a folder with both.
        columns: The settings that differ from those of the fit.
        items: An items file of any name, in place of one at `path`.
    """
    if old.archive is None:
        raise InputError(_why_not(old, folder))
    files = path or items
    assert files
    with TemporaryDirectory(prefix="nextitem-") as scratch:
        work = Path(scratch, "archive")
        try:
            old.archive.unpack(work)
        except InputError as error:
            raise InputError(f"{error} An update needs it. Put it back, or fit the model once more.") from None
        recipe = read_manifest(work / RECIPE)
        with opened(files, recipe["format"], newer_settings(old.rules.reading, old.end, columns)) as source:
            if path:
                source.add_beside(SIDE_FILES)
            if items:
                source.use_as(items, "items")
            added = add_files(work / TABLES, source, recipe["format"])
        if not added.is_changed:
            return Updated(old, _summary(old, old, added), added.events, None)

        with quiet():  # the stages would tell again what they told in the fit
            sessions, split, is_new = whole_split(
                work / TABLES, added, recipe["sessionize"], recipe["split"], old.rules
            )
            features = later_features(recipe["features"], work, Path(scratch), split, added, files)
            has_cold_items = not added.new_items.is_in(added.events["item"].implode()).all()
            learn_from_newer(old, added.events.slice(added.saved_events))
            trained = Renewal(old, split, is_new, features, has_cold_items).of(recipe["run"])
        kept = {file.relative_to(work).as_posix(): file for file in work.rglob("*") if file.is_file()}
        trained = replace(trained, updates=old.updates + 1, archive=Archive.of(kept))
    return Updated(trained, _summary(old, trained, added), added.events, sessions)


def _why_not(old: Trained, folder: Path) -> str:
    if fixed := cannot_go_on([old.name, *getattr(old.model.config, "sources", ())]):
        return (
            f"The model in {folder} cannot be updated: {some(fixed)} is saved without the layers or features that it "
            "was trained with. Fit it again on all events, or fit one that can be updated, such as cascade."
        )
    if old.version is None:
        return (
            f"The model in {folder} was saved by an earlier nextitem, without the events that an update needs. "
            "Fit it once more, and it can be updated from then on."
        )
    return (
        f"The model in {folder} has no {ARCHIVE}, which an update needs. A project's runs have none, and nor do models "
        "with an `embed` or `vilbert` feature. Update an export, or fit it once more with `nextitem fit`."
    )


def _summary(old: Trained, new: Trained, added: Added) -> dict[str, Any]:
    ranked = _ranked(new)
    return {
        "changed": added.is_changed,
        "events": len(added.events) - added.saved_events,
        "repeated_events": added.repeated_events,
        "users": len(set(new.user_ids) - set(old.user_ids)),
        "items": len(ranked - _ranked(old)),
        "waiting_items": len(set(added.new_items) - ranked),
        "retired_items": len(new.retired),
        "until": date_text(new.end),
        "updates": new.updates,
    }


def _ranked(trained: Trained) -> set[str]:
    return set(trained.item_ids) - {trained.item_ids[item] for item in trained.blank}
