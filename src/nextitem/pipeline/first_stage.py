"""The check stage, which starts every `dvc repro`. It shows DVC the installed code, and checks params.yaml.

DVC cannot watch a package outside the project. This stage therefore writes a fingerprint of each stage, format and
model into data/code, and the other stages depend on those. It does the same in data/state for the stock lists, and for
whether this run is an experiment. Where nothing has changed, it imports nothing heavy.
"""

import json
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from nextitem.base.console import command
from nextitem.base.fingerprints import PACKAGE, fingerprint
from nextitem.base.startup import speed_up
from nextitem.pipeline.watched import CODE, EXPERIMENT, STATE, STOCK, is_experiment

_STAMPS = Path("data", "checked.json")


def main() -> None:
    speed_up()
    with command():
        stamps = {"code": _stamp(_code_files()), "params": sha256(Path("params.yaml").read_bytes()).hexdigest()}
        earlier: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            earlier = json.loads(_STAMPS.read_text())
        stock_lists = earlier.pop("stock", None)
        if stamps != earlier or stock_lists is None:
            stock_lists = _check(stamps, earlier)
        _write_state(stock_lists)


def _check(stamps: dict[str, str], earlier: dict[str, Any]) -> list[str]:
    """Gives the paths of the exports' stock lists."""
    from nextitem.base.storage import write_json
    from nextitem.pipeline.check import check
    from nextitem.pipeline.params import Params

    params = Params.of_project()
    check(params, warn=True)
    if stamps["code"] != earlier.get("code"):
        _write_fingerprints()
    entries = (params.entry("exports", name) for name in params.block("exports"))
    stock_lists = [str(entry["allowed"]) for entry in entries if entry.get("allowed")]
    write_json(_STAMPS, stamps | {"code": _stamp(_code_files()), "stock": stock_lists})
    return stock_lists


def _write_state(stock_lists: list[str]) -> None:
    """A file that keeps its contents is left alone, so that DVC need not hash it again."""
    checksums = [sha256(path.read_bytes()).hexdigest() for path in map(Path, stock_lists) if path.is_file()]
    STATE.mkdir(exist_ok=True)
    for path, text in (EXPERIMENT, str(is_experiment())), (STOCK, " ".join(checksums)):
        if not path.exists() or path.read_text() != text:
            path.write_text(text)


def _code_files() -> list[Path]:
    return [*_source_files(PACKAGE), *_source_files(Path("plugins")), *_source_files(CODE)]


def _source_files(folder: Path) -> list[Path]:
    walked = ((Path(parent), names) for parent, _, names in os.walk(folder) if "__pycache__" not in parent)
    return sorted(parent / name for parent, names in walked for name in names)


def _stamp(files: list[Path]) -> str:
    return sha256(
        str([(file, (status := file.stat()).st_mtime_ns, status.st_size) for file in files]).encode()
    ).hexdigest()


def _write_fingerprints() -> None:
    from nextitem.base.storage import write_text
    from nextitem.datasets.formats import format_files
    from nextitem.models import model_files
    from nextitem.pipeline.runner import STAGES

    found = {
        name: fingerprint(Path(stage.function.__code__.co_filename), stage.function.__name__)
        for name, stage in STAGES.items()
    }
    for folder, files in ("formats", format_files()), ("models", model_files()):
        found |= {f"{folder}/{name}": fingerprint(file) for name, file in files.items()}
    for name, value in found.items():
        write_text(CODE / f"{name}.txt", value + "\n")
