from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks import accuracy, loading, scale, training
from benchmarks.measure import describe_machine

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def peers(
    context: typer.Context,
    sessions: Annotated[Path | None, typer.Option(help="A dataset in the sessions format. Default: synthetic.")] = None,
    models: Annotated[str, typer.Option(help="The models to time, separated by commas.")] = "gru4rec",
    rows: Annotated[int, typer.Option(help="The size of the log to load; 0 skips loading.")] = 3_000_000,
) -> None:
    """With no command: install the peers, time them and us in turn, and print the ratios."""
    print(describe_machine())
    if context.invoked_subcommand is None:
        with TemporaryDirectory() as work:
            if models:
                training.compare(sessions, models.split(","), Path(work))
            if rows:
                loading.compare(rows, Path(work))


@app.command("accuracy")
def accuracy_command(path: Path, models: list[str], format: str = "sessions", seeds: int = 3) -> None:
    """`nextitem fit` with default settings: mean test figures, time and memory."""
    accuracy.report(path, format, models, seeds)


@app.command("scale")
def scale_command(formats: Annotated[list[str] | None, typer.Argument()] = None, share: float = 1) -> None:
    """Raw files to split, on generated files of the real sizes, or a share of them."""
    scale.report(formats or list(scale.FULL_SIZE), share)


app()
