"""The files of users' own code that have been named. Nothing is imported from a file that has not."""

import sys
from collections.abc import Iterable
from hashlib import sha256
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from os import PathLike, fsencode
from pathlib import Path
from types import ModuleType

from nextitem.base.errors import InputError

_named: list[Path] = []  # like Python's own table of modules, it grows for as long as the process lasts


def use_plugins(paths: Iterable[str | PathLike[str]]) -> None:
    """Name these files, or the files of these folders. Each is imported only when its model is used."""
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"The plugin {path} does not exist.")
        for file in sorted(path.resolve().glob("[!_.]*.py")) if path.is_dir() else [path.resolve()]:
            _named[:] = [*(other for other in _named if other != file), file]


def plugin_files() -> list[Path]:
    """The most recently named comes last."""
    return [file for file in _named if file.exists()]


def import_plugin(file: Path) -> ModuleType:
    """Its folder is imported as a package, so that plugins can share code through relative imports."""
    package = f"nextitem_plugins_{sha256(fsencode(file.parent)).hexdigest()[:8]}"
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(file.parent)]
        sys.modules[package] = module_from_spec(spec)
    return import_module(f"{package}.{file.stem}")
