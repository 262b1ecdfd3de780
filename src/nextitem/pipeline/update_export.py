"""An export that renews itself by an update: the same winner, new lists, and a release like any other."""

import shutil
from pathlib import Path
from typing import Any

from nextitem.base.errors import InputError
from nextitem.base.locks import locked
from nextitem.base.plugins import use_plugins
from nextitem.base.settings import Values
from nextitem.base.storage import scratch_for
from nextitem.data.swap import finish_swap
from nextitem.export.publish import CHOICE, LISTS, MODEL, PARTS, model_in
from nextitem.export.releases import Releases
from nextitem.export.settings import ExportSettings
from nextitem.models.saved import Trained
from nextitem.pipeline.export_lists import read_stock, write_export_lists
from nextitem.pipeline.params import PARAMS, PLUGINS, Params
from nextitem.pipeline.update import updated


def export_at(folder: Path) -> Path | None:
    """The export that a folder is, or is the model of. Its model must never change apart from its lists."""
    if model_in(folder) != folder:
        return folder
    real = folder.resolve()
    return real.parent if real.name == MODEL and (real.parent / CHOICE).exists() else None


def update_export(out: Path, path: Path | None, columns: Values | None, items: Path | None) -> dict[str, Any]:
    """`out` is `exports/<name>`. Gives what was added, or raises an error if the release is held back."""
    name = out.resolve().name
    root = out.resolve().parent.parent
    if out.resolve().parent.name != "exports" or not (root / PARAMS).is_file():
        raise InputError(
            f"{out} is an export outside its project, whose params.yaml says how to write its lists. "
            f"Update exports/<name> in the project, or copy {out / MODEL} elsewhere and update that."
        )
    use_plugins([root / PLUGINS] if (root / PLUGINS).is_dir() else [])
    params = Params.parse(root / PARAMS)
    settings = ExportSettings.parse(f"exports.{name}", params.entry("exports", name))
    stock = read_stock(params, settings, root)
    with locked(out), scratch_for(out / "update") as scratch:
        finish_swap([out / part for part in PARTS], out / MODEL)
        new = updated(Trained.load(out / MODEL), out / MODEL, path, columns, items)
        if new.sessions is None:
            return new.summary
        built = scratch / "export"
        new.trained.save(built / MODEL)
        new.sessions.save(scratch / "sessions")
        write_export_lists(built / MODEL, scratch / "sessions", settings, stock, built / LISTS)
        shutil.copyfile(out / CHOICE, built / CHOICE)
        Releases(out).consider(built, new.events.lazy())
    return new.summary
