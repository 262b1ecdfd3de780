"""Change params.yaml and keep its comments. Nothing is written unless the result passes the check."""

import sys
from collections.abc import Mapping
from io import StringIO
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentedMap, CommentedSeq

from nextitem.base.storage import write_text
from nextitem.pipeline.check import check
from nextitem.pipeline.params import PARAMS, SHARING_NAMES, Params


class Editor:
    def __init__(self, text: str) -> None:
        self._yaml = YAML()
        self._yaml.width = sys.maxsize
        self._yaml.preserve_quotes = True
        self.params = Params.parse(text)
        self._document = self._yaml.load(text)
        self.added: dict[str, list[str]] = {}

    @classmethod
    def of(cls, root: Path) -> "Editor":
        return cls((root / PARAMS).read_text(encoding="utf-8-sig"))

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

    def save(self, root: Path) -> None:
        self._yaml.dump(self._document, text := StringIO())
        check(Params.parse(text.getvalue()))
        write_text(root / PARAMS, text.getvalue())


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
