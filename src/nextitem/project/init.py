"""`nextitem init`: a DVC project that owns a copy of the code."""

import shutil
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from nextitem.core.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_IGNORED = "__pycache__/\n/.venv/\n/data/\n/dvc_plots/\n/models/\n/raw/\n"
_SAMPLE_FORMATS = ("yoochoose", "diginetica", "kkbox", "jdata", "movielens", "mind")


def init_project(folder: Path, samples: bool = False) -> None:
    if folder.exists() and any(path.name not in (".git", ".venv") for path in folder.iterdir()):
        raise InputError(f"{folder} is not empty. Give a new or empty folder.")
    if not shutil.which("git"):
        raise InputError("A DVC project needs git, which is not installed.")
    # A wheel carries the project's files inside the package; in a checkout they lie at the root.
    template = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parents[1]
    leave_out = shutil.ignore_patterns("__pycache__", "template")
    shutil.copytree(_PACKAGE, folder / "src" / "nextitem", ignore=leave_out)
    shutil.copytree(template / "stages", folder / "stages", ignore=leave_out)
    for name in "dvc.yaml", "params.yaml":
        shutil.copyfile(template / name, folder / name)
    if samples:
        _use_samples(folder / "params.yaml")
    (folder / ".gitignore").write_text(_IGNORED)

    _run(["git", "init", "--quiet"], folder)
    # `dvc init` would report its own use before analytics could be turned off, and writes no more than these files.
    (folder / ".dvc").mkdir()
    (folder / ".dvc" / "config").write_text("[core]\n    analytics = false\n    check_update = false\n")
    (folder / ".dvc" / ".gitignore").write_text("/config.local\n/tmp\n/cache\n")
    (folder / ".dvcignore").write_text("__pycache__/\n")


def _run(command: list[str], folder: Path) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode:
        raise InputError(f"`{' '.join(command)}` failed in {folder}: {result.stderr.strip()}")


def _use_samples(path: Path) -> None:
    """Replace the datasets and runs with generated files in each publisher's layout, under the papers' protocols."""
    yaml = YAML()
    yaml.width = sys.maxsize
    params = yaml.load(path)
    datasets, runs = [], []
    for layout in _SAMPLE_FORMATS:
        name = f"synthetic-{layout}"
        files = f"path: data/{name}/download/files, format: {layout}, download: {{source: generated, sessions: 20000}}"
        datasets.append(f"{name}: {{{files}, columns: {{}}, sessionize: {{}}, split: {{}}}}")
        runs.append(f"{name}-pop: {{dataset: {name}, model: pop, uses: split}}")
    params.update(
        datasets=yaml.load("\n".join(datasets)),
        graph={},
        text={},
        image={},
        regions={},
        vilbert={},
        embed={},
        cascades={},
        runs=yaml.load("\n".join(runs)),
    )
    yaml.dump(params, path)
