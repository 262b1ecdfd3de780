"""The `--set` option."""

from collections.abc import Iterable, Sequence
from typing import Any

from ruamel.yaml import YAML, YAMLError

from nextitem.base.errors import InputError, unknown
from nextitem.base.settings import merge


def parse_assignments(assignments: Iterable[str], blocks: Sequence[str]) -> dict[str, dict[str, Any]]:
    """`block.key=value`, with the value read as YAML."""
    given: dict[str, dict[str, Any]] = {block: {} for block in blocks}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        block, dot, key = name.strip().partition(".")
        if not (equals and dot):
            raise InputError(f"--set {assignment}: write it as block.key=value, such as train.epochs=10.")
        if block not in given:
            raise unknown("block of settings", block, blocks)
        as_typed = block == "columns" and not _is_yaml(text)  # names, marks and patterns, such as 007 or |
        try:
            value = text if as_typed or not text.strip() else YAML(typ="safe").load(text)
        except YAMLError:
            raise InputError(f"--set {assignment}: the value is not valid YAML.") from None
        *parents, last = _path(key) if block == "columns" else [key]
        place = given[block]
        for parent in parents:
            place[parent] = merge(f"{block}.{parent}", place.get(parent))
            place = place[parent]
        place[last] = value
    return given


def _is_yaml(text: str) -> bool:
    """A pattern such as `[A-Z]*` starts as a list does, but ends otherwise."""
    return text[:1] + text[-1:] in ("[]", "{}")


def _path(key: str) -> list[str]:
    """`keep.Country` and `per_file.items.csv.encoding` reach into a setting. Their names may hold dots."""
    setting, dot, rest = key.partition(".")
    if setting == "per_file" and "." in rest:
        return [setting, *rest.rsplit(".", 1)]
    return [setting, rest] if dot else [key]
