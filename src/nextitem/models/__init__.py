"""Find models by their names: the package's own, and those of the plugins that have been named."""

import re
from functools import cache
from importlib import import_module
from pathlib import Path

from nextitem.base.errors import InputError, unknown
from nextitem.base.plugins import import_plugin, plugin_files
from nextitem.models.base import Model

_FOLDER = Path(__file__).parent
_NAME = re.compile(r"""^class .*:\n(?:(?:    .*)?\n)*?    name = ["']([\w-]+)["']""", re.MULTILINE)


def model_files() -> dict[str, Path]:
    """The file of each model. A plugin's model that declares no name goes by that of its file."""
    plugins = {_declared_name(file) or file.stem: file for file in plugin_files()}
    for name in plugins.keys() & _own_models().keys():
        raise InputError(f"{plugins[name]}: nextitem has a model {name} already. Give yours another name.")
    return _own_models() | plugins


def model_names() -> list[str]:
    return sorted(model_files())


def model_class(name: str) -> type[Model]:
    file = model_files().get(name)
    if file is None:
        raise unknown("model", name, model_names())
    own_module = f"{__name__}.{file.parent.name}.{file.stem}"
    module = import_module(own_module) if name in _own_models() else import_plugin(file)
    classes = [value for value in vars(module).values() if isinstance(value, type) and issubclass(value, Model)]
    own = [value for value in classes if value.__module__ == module.__name__]
    if len(own) != 1:
        raise InputError(f"{file} must define one subclass of Model, and has {len(own)}.")
    return own[0]


@cache
def _own_models() -> dict[str, Path]:
    return {name: file for file in _FOLDER.glob("*/*.py") if (name := _declared_name(file))}


def _declared_name(file: Path) -> str | None:
    """Read from the text, because importing every model would take seconds."""
    found = _NAME.search(file.read_text(encoding="utf-8"))
    return found[1] if found else None
