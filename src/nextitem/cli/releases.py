"""The subcommands for the releases of an export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextitem.base.errors import InputError, some

if TYPE_CHECKING:
    from nextitem.export.releases import Releases

Export = Annotated[
    Path | None, typer.Argument(help="An export's name or its folder, exports/<name>. Default: the project's only one.")
]


def releases(export: Export = None) -> None:
    """List an export's releases."""
    from nextitem.export.release_report import table_of

    kept = _open(export)
    print(table_of(kept.records(), kept.live()))


def rollback(export: Export = None) -> None:
    """Withdraw an export's live release, and go back to the one before it."""
    _open(export).roll_back()


def publish(
    export: Export = None,
    number: Annotated[int | None, typer.Option("--release", help="Its number. Default: the newest.")] = None,
) -> None:
    """Put a release live, even one that was held back or withdrawn."""
    _open(export).publish(number)


def _open(export: Path | None) -> "Releases":
    from nextitem.export.releases import Releases

    folders = sorted(Path("exports").glob("*")) if export is None else [Path("exports", export), export]
    found = [folder for folder in folders if Releases(folder).records()]
    if export is None and len(found) > 1:
        raise InputError(f"Name one of the exports {some(folder.name for folder in found)}.")
    if not found:
        raise InputError(
            f"There are no releases in {export or 'exports/'}. Give the folder exports/<name> of a project, "
            "in which `dvc repro` makes them."
        )
    return Releases(found[0])
