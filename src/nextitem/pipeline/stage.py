"""What the declaration of a stage holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from nextitem.base.settings import Values
from nextitem.pipeline.params import Params

Function = Callable[["Call"], None]


class Output(NamedTuple):
    path: str
    kind: str = "outs"  # or `metrics` or `plots`, as in dvc.yaml
    flags: Mapping[str, Any] = {}


def in_git(path: str) -> Output:
    return Output(path, flags={"cache": False})


@dataclass(frozen=True, eq=False)
class Stage:
    """In paths and keys, `{name}` is the entry's name, `{dataset}` its dataset, and any other field one of its keys."""

    name: str
    block: str | None  # the stage runs once for each entry of this block of params.yaml
    params: Sequence[str]
    deps: Sequence[str]
    outs: Sequence[Output]
    function: Function
    shared: bool = False  # `launch` starts it, and its processes share the work
    keys: Sequence[str] = ()  # what an entry needs besides `dataset`
    # For the stages that build features.
    settings: str = ""  # the name of their settings class, or of a function that parses them
    column: str | None = None  # of the items, which the feature is made from
    builds_on: str | None = None  # the kind of feature that the entry's `uses` may name

    def parse(self, where: str, values: Values) -> Any:
        """The class is imported only now, since those of the encoders take seconds."""
        found = resolve_name(f"nextitem.{self.settings}")
        return getattr(found, "parse", found)(where, values)


@dataclass(frozen=True)
class Call:
    """A stage that is about to run for one entry."""

    stage: Stage
    params: Params
    name: str
    dataset: str
    outs: list[Path]  # in the order of their declaration

    @property
    def out(self) -> Path:
        return self.outs[0]

    @property
    def data(self) -> Path:
        return self.params.folders.data(self.dataset)


def stage(block: str | None, outs: Sequence[str | Output], **declared: Any) -> Callable[[Function], Stage]:
    """Declare the stage that a function runs. It takes the function's name, with `-` for `_`."""
    outputs = [Output(each) if isinstance(each, str) else each for each in outs]
    return lambda function: Stage(
        function.__name__.replace("_", "-"), block, outs=outputs, function=function, **declared
    )


def files(folder: str, *names: str) -> list[str]:
    return [f"data/{{dataset}}/{folder}/{name}" for name in names]


# The split goes file by file, since DVC refuses one path twice and `uses` may be the split.
SPLIT_FILES = files("split", "events.safetensors", "items.json", "users.json", "rules.json")
USES = "data/{dataset}/{uses}"
