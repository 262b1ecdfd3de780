"""What the subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting; may repeat.")]
Folder = Annotated[Path, typer.Argument(help="The --out folder of fit, models/<run> or exports/<name>.")]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", help="A file or folder with a model of your own; may repeat.")
]


def new_app(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
