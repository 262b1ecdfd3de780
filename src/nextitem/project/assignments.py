"""The `--set` option."""

from collections.abc import Iterable, Sequence
from typing import Any

from ruamel.yaml import YAML, YAMLError

from nextitem.core.errors import InputError, unknown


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
        as_typed = block == "columns" and not text.startswith("[")  # names, marks and patterns, such as 007 or |
        try:
            given[block][key] = text if as_typed or not text.strip() else YAML(typ="safe").load(text)
        except YAMLError:
            raise InputError(f"--set {assignment}: the value is not valid YAML.") from None
    return given
