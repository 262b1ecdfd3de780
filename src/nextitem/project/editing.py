"""Change params.yaml and keep its comments. Nothing is written unless the result passes the check."""

import sys
from collections.abc import Mapping
from io import StringIO
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq

from nextitem.core.errors import InputError
from nextitem.core.storage import write_text
from nextitem.project.check import check
from nextitem.project.params import PARAMS, SHARING_NAMES, Params


def project_params() -> Path:
    if not (PARAMS.is_file() and Path("dvc.yaml").is_file()):
        raise InputError(
            "This folder is not a project. Go to the one with params.yaml, or make one with `nextitem init`."
        )
    return PARAMS


class Editor:
    def __init__(self, path: Path) -> None:
        self._path, self._yaml = path, YAML()
        self._yaml.width, self._yaml.preserve_quotes = sys.maxsize, True
        text = path.read_text(encoding="utf-8-sig")
        self.params, self._document = Params(text), self._yaml.load(text)
        self.added: dict[str, list[str]] = {}

    def add(self, block: str, name: str, entry: Mapping[str, Any], depth: int = 0) -> str:
        """Gives the name of an equal entry if there is one; or else this name, with a number if it is taken."""
        for present, other in self.params.block(block).items():
            if other == entry:
                return present
        blocks = next((group for group in SHARING_NAMES if block in group), [block])
        taken = {present.casefold() for each in blocks for present in self.params.block(each)}
        name = next(free for n in count(1) if (free := name if n == 1 else f"{name}-{n}").casefold() not in taken)
        self.put(block, name, entry, depth)
        return name

    def put(self, block: str, name: str, entry: Mapping[str, Any], depth: int = 0) -> None:
        """On one line, or on several down to `depth`. At the top: the comments at a block's end belong to the next."""
        if self._document.get(block) is None:
            self._document[block] = CommentedMap()
        entries, new = self._document[block], self.added.setdefault(block, [])
        if not entries:
            entries.fa.set_block_style()
        entries.insert(len(new), name, _styled(entry, depth))
        self.params.blocks[block] = self.params.block(block) | {name: entry}
        new.append(name)

    def set_key(self, block: str, name: str, key: str, value: Any) -> None:
        entry = self._document[block][name]
        if key in entry or entry.fa.flow_style():
            entry[key] = _styled(value, 0)
        else:
            entry.insert(0, key, _styled(value, 0))

    def save(self) -> None:
        self._yaml.dump(self._document, text := StringIO())
        check(Params(text.getvalue()))
        write_text(self._path, text.getvalue())


def _styled(value: Any, depth: int) -> Any:
    node: Any
    if isinstance(value, Mapping):
        node = CommentedMap((key, _styled(each, depth - 1)) for key, each in value.items())
    elif isinstance(value, list | tuple):
        node = CommentedSeq(_styled(each, depth - 1) for each in value)
    else:
        return value
    if depth <= 0:
        node.fa.set_flow_style()
    return node
