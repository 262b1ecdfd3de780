"""One reader for each raw format. Each module has a `FORMAT`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextitem.base.errors import InputError, unknown

if TYPE_CHECKING:  # the download stage needs the formats' names and pages, and must not depend on their readers
    from nextitem.datasets.parsing.source import Source
    from nextitem.datasets.tables import Tables


@dataclass(frozen=True)
class Format:
    read: Callable[[Source], Tables]
    required: tuple[str, ...]  # file patterns; `|` separates alternatives
    optional: tuple[str, ...] = ()
    page: str = ""  # where the publisher offers the files
    own_log: bool = False  # users write it, and no paper prescribes how to read it
    offers: tuple[str, ...] = ()  # of graph, text and actions, what the files are sure to give; for `nextitem add`
    sessionize: dict[str, Any] = field(default_factory=dict)  # default settings: the paper's protocol
    split: dict[str, Any] = field(default_factory=dict)

    @property
    def files(self) -> list[str]:
        return [pattern for group in self.required + self.optional for pattern in group.split("|")]

    def require_files(self, source: Source) -> None:
        if not source.names or not all(source.all(*group.split("|")) for group in self.required):
            raise self.missing(source.path)

    def missing(self, path: Path) -> InputError:
        if not self.required:
            return InputError(f"{path} does not exist, or holds no table.")
        names = ", ".join(self.required).replace("|", " or ")
        optional = f" (optional: {', '.join(self.optional)})".replace("|", " or ") if self.optional else ""
        get = f"Get them from {self.page} and put" if self.page else "Put"
        return InputError(
            f"Files are missing: this format needs {names}{optional}. "
            f"{get} them, unpacked or in their archive, in {path.absolute()}"
        )


def format_files() -> dict[str, Path]:
    return {path.stem: path for path in Path(__file__).parent.glob("[!_.]*.py")}


def find_format(name: str) -> Format:
    if name not in format_files():
        raise unknown("format", name, format_files())
    return import_module(f"{__name__}.{name}").FORMAT
