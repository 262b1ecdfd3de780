"""The models. Each is the file `<name>.py` here, so that dvc.yaml can depend on it by the model's name."""

from importlib import import_module
from pathlib import Path
from typing import Any

from nextitem.core.errors import InputError, unknown
from nextitem.core.settings import Need
from nextitem.models.parts.base import Model


def model_names() -> list[str]:
    return sorted(path.stem for path in Path(__file__).parent.glob("[!_.]*.py"))


def model_class(name: str) -> type[Model]:
    if name not in model_names():
        raise unknown("model", name, model_names())
    module = import_module(f"{__name__}.{name}")
    classes = [value for value in vars(module).values() if isinstance(value, type) and issubclass(value, Model)]
    if len(own := [value for value in classes if value.__module__ == module.__name__]) != 1:
        raise InputError(f"{module.__file__} must define one subclass of Model, and has {len(own)}.")
    return own[0]


def graph_loss_needs(config: Any, *more: str) -> list[Need]:
    """The needs of the models that have the graph's loss. `more` names further settings that only this loss reads."""
    fields = ("kg_training", "kg_batch", "kg_pretraining_steps", "translation", *more)
    return [
        Need(("kg_pretraining_steps",), "`kg_training: pretrained`", config.kg_training == "pretrained"),
        Need(fields, "a `kg_weight` above 0", config.kg_weight > 0),
    ]
