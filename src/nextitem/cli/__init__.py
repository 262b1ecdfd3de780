"""The `nextitem` command. Each subcommand imports what it needs, so that --help is quick."""

import os
import subprocess
import sys
from pathlib import Path

from nextitem.cli import projects, serving
from nextitem.cli.options import new_app
from nextitem.core.console import command
from nextitem.core.process import speed_up

app = new_app("From interaction logs to evaluated next-item recommenders.")
for function in projects.init, projects.fit, projects.tune, serving.recommend, serving.explain:
    app.command()(function)
app.add_typer(projects.add, name="add")


def main() -> None:
    if _is_in_another_project():
        arguments = [sys.executable, "-m", "stages.cli", *sys.argv[1:]]
        if os.name == "posix":
            os.execv(sys.executable, arguments)
        sys.exit(subprocess.call(arguments))
    speed_up()
    with command():
        app(prog_name="nextitem")


def _is_in_another_project() -> bool:
    """A project's own copy of the code has the user's models and edits. A model's folder is never a project."""
    is_project = all(Path(name).is_file() for name in ("dvc.yaml", "stages/cli.py", "src/nextitem/cli/__init__.py"))
    is_ours = is_project and Path("src/nextitem/cli/__init__.py").samefile(__file__)
    return is_project and not is_ours and not Path("model.json").exists() and sys.argv[1:2] != ["init"]
