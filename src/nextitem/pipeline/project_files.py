"""The files that nextitem writes into a project, from the declarations of the stages."""

import json
import re
from collections.abc import Iterable
from hashlib import sha256
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from nextitem.base.storage import write_text
from nextitem.pipeline.runner import STAGES
from nextitem.pipeline.stage import Stage
from nextitem.pipeline.watched import CODE, STATE

CHECKSUMS = "stages/checksums.json"  # of these files as they were written, so that `upgrade` can tell edits
_FIRST_STAGE = f"""# The graph, as `nextitem upgrade` writes it. Users edit params.yaml, not this file.
stages:
  # Checks params.yaml, and writes the fingerprints of the installed code on which the other stages depend.
  check:
    cmd: python -m stages.check
    always_changed: true
    outs:
      - {CODE.as_posix()}: {{cache: false, persist: true}}
      - {STATE.as_posix()}: {{cache: false, persist: true}}
"""


def pipeline_files() -> dict[str, str]:
    """dvc.yaml and the scripts in stages/, by their paths."""
    files = {
        "dvc.yaml": _FIRST_STAGE + "".join(map(_dvc_entry, STAGES.values())),
        "stages/__init__.py": '"""One script for each DVC stage. Their work is done by the installed nextitem."""\n',
        "stages/check.py": _script("Check params.yaml, and show DVC the installed code.", "first_stage", "main()"),
    }
    for stage in STAGES.values():
        files[f"stages/{stage.function.__name__}.py"] = _script(
            stage.function.__doc__, "runner", f'main("{stage.name}")'
        )
    return files


def write_project_files(root: Path, with_requirements: bool = True) -> None:
    files = pipeline_files() | ({"requirements.txt": _requirements()} if with_requirements else {})
    for name, text in files.items():
        write_text(root / name, text)
    write_text(root / CHECKSUMS, json.dumps({name: checksum(root / name) for name in files}, indent=2) + "\n")


def checksum(file: Path) -> str:
    """Git may have changed the line endings."""
    return sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:12]


def _script(summary: str | None, module: str, call: str) -> str:
    return f'"""{summary}"""\n\nfrom nextitem.pipeline.{module} import main\n\n{call}\n'


def _dvc_entry(stage: Stage) -> str:
    def filled(template: str) -> str:
        keys = ("name", "dataset") if stage.block == "datasets" else ("name",)
        return re.sub(r"\{(\w+)\}", lambda field: "${key}" if field[1] in keys else f"${{item.{field[1]}}}", template)

    def section(name: str, entries: Iterable[str]) -> list[str]:
        items = [f"  - {entry}" for entry in entries]
        return [f"{name}:", *items] if items else []

    command = f"{'${launch}' if stage.shared else 'python'} -m stages.{stage.function.__name__}"
    lines = [f"cmd: {command}" + ' "${key}"' * bool(stage.block)]
    lines += section("params", map(filled, stage.params))
    lines += section("deps", [*map(filled, stage.deps), (CODE / f"{stage.name}.txt").as_posix()])
    for kind in "outs", "metrics", "plots":
        lines += section(kind, (filled(out.path) + _flags(out.flags) for out in stage.outs if out.kind == kind))
    if stage.block:
        lines = [f"foreach: ${{{stage.block}}}", "do:", *(f"  {line}" for line in lines)]
    return f"\n  # {stage.function.__doc__}\n  {stage.name}:\n" + "".join(f"    {line}\n" for line in lines)


def _flags(flags: Any) -> str:
    return ": {" + ", ".join(f"{key}: {str(value).lower()}" for key, value in flags.items()) + "}" if flags else ""


def _requirements() -> str:
    """nextitem from where it was installed, and its dependencies at the versions that are installed."""
    installed = distribution("nextitem")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if repository := origin.get("vcs_info"):
        own = f"nextitem @ {repository['vcs']}+{origin['url']}@{repository['commit_id']}"
    else:
        own = f"nextitem @ {origin['url']}" if origin else f"nextitem=={installed.version}"
    names = [re.split(r"[^\w.-]", line)[0] for line in installed.requires or () if ";" not in line]
    # A local label such as +cpu exists only on the index that it came from.
    pins = [f"{name}=={version(name).partition('+')[0]}" for name in names]
    return "\n".join(
        [f"# nextitem {installed.version} and its dependencies, as `nextitem upgrade` pins them.", own, *pins, ""]
    )
