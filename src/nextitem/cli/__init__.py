"""The `nextitem` command. Each subcommand imports what it needs, so that --help is quick."""

from typing import Annotated

import typer

import nextitem
from nextitem.base.console import command
from nextitem.base.startup import speed_up
from nextitem.cli import projects, releases, serving, upkeep
from nextitem.cli.options import new_app

app = new_app("From interaction logs to evaluated next-item recommenders.")
for function in projects.init, projects.upgrade, projects.fit, projects.tune, serving.recommend, serving.explain:
    app.command()(function)
app.command()(upkeep.evaluate)
app.command()(upkeep.update)
app.command()(serving.serve)
app.command()(releases.releases)
app.command()(releases.rollback)
app.command()(releases.publish)
app.add_typer(projects.add, name="add")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nextitem {nextitem.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    speed_up()
    with command():
        app(prog_name="nextitem")
