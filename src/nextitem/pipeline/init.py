"""`nextitem init`: a new DVC project."""

import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from nextitem.base.errors import InputError
from nextitem.base.storage import scratch_for
from nextitem.pipeline.params import PLUGINS
from nextitem.pipeline.project_files import write_project_files
from nextitem.pipeline.template import template, without_entries

_IGNORED = """__pycache__/
.nextitem-*
/.venv/
/data/
/dvc_plots/
/exports/
/models/
/ranks/
/raw/
/report/
/tuning/
"""
_SAMPLE_FORMATS = ("yoochoose", "diginetica", "kkbox", "jdata", "movielens", "mind")


def init_project(folder: Path, empty: bool = False, fill: Callable[[Path], None] | None = None) -> None:
    """`fill` adds to the project while it is still a draft, so that a mistake leaves nothing behind."""
    if folder.exists() and any(path.name not in (".git", ".venv") for path in folder.iterdir()):
        raise InputError(f"{folder} is not empty. Give a new or empty folder.")
    if not shutil.which("git"):
        raise InputError("A DVC project needs git, which is not installed.")
    with scratch_for(folder.resolve(), folder if folder.exists() else None) as draft:
        write_project_files(draft)
        (draft / PLUGINS).mkdir()
        (draft / PLUGINS / ".gitkeep").touch()
        params = template()
        (draft / "params.yaml").write_text(without_entries(params) if empty else params, encoding="utf-8")
        (draft / ".gitignore").write_text(_IGNORED)
        # `dvc init` would report its own use before analytics could be turned off, and writes no more than these files.
        (draft / ".dvc").mkdir()
        (draft / ".dvc" / "config").write_text("[core]\n    analytics = false\n    check_update = false\n")
        (draft / ".dvc" / ".gitignore").write_text("/config.local\n/tmp\n/cache\n")
        (draft / ".dvcignore").write_text("__pycache__/\n.nextitem-*\n")
        if fill:
            fill(draft)
        folder.mkdir(exist_ok=True)
        for path in draft.iterdir():
            path.replace(folder / path.name)
    result = subprocess.run(["git", "init", "--quiet"], cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode:
        raise InputError(f"`git init` failed in {folder}: {result.stderr.strip()}")


def add_samples(root: Path) -> None:
    """Generated files in each publisher's layout, under the papers' protocols."""
    from nextitem.pipeline.editing import Editor

    editor = Editor.of(root)
    for layout in _SAMPLE_FORMATS:
        name = f"synthetic-{layout}"
        files = {"path": f"data/{name}/download/files", "format": layout}
        download = {"source": "generated", "sessions": 20_000}
        editor.put("datasets", name, files | {"download": download, "columns": {}, "sessionize": {}, "split": {}})
        editor.put("runs", f"{name}-pop", {"dataset": name, "model": "pop", "uses": "split"})
    editor.save(root)
