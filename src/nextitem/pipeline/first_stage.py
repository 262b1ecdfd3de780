"""The check stage, which starts every `dvc repro`. It shows DVC the installed code, and checks params.yaml.

DVC cannot watch a package outside the project. This stage therefore writes a fingerprint of each stage, format and
model into data/code, and the other stages depend on those. Where nothing has changed, it imports nothing heavy.
"""

import json
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from nextitem.base.console import command
from nextitem.base.fingerprints import PACKAGE, fingerprint
from nextitem.base.startup import speed_up

CODE = Path("data", "code")
_STAMPS = Path("data", "checked.json")


def main() -> None:
    speed_up()
    with command():
        files = [*_source_files(PACKAGE), *_source_files(Path("plugins")), *_source_files(CODE)]
        stamps = {"code": _stamp(files), "params": sha256(Path("params.yaml").read_bytes()).hexdigest()}
        earlier = {}
        with suppress(OSError, ValueError):
            earlier = json.loads(_STAMPS.read_text())
        if stamps == earlier:
            return
        from nextitem.base.storage import write_json
        from nextitem.pipeline.check import check
        from nextitem.pipeline.params import Params

        check(Params.of_project(), warn=True)
        if stamps["code"] != earlier.get("code"):
            _write_fingerprints()
        files = [file for file in files if not file.is_relative_to(CODE)] + _source_files(CODE)
        write_json(_STAMPS, stamps | {"code": _stamp(files)})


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
