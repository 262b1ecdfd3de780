from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

import typer

from benchmarks import accuracy, attention, limits, loading, scale, serving, speed, training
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
    if context.invoked_subcommand != "gpu":
        print(describe_machine())
    if context.invoked_subcommand is None:
        with TemporaryDirectory() as work:
            if models:
                training.compare(sessions, models.split(","), Path(work))
            if rows:
                loading.compare(rows, Path(work))


@app.command("rectools")
def rectools_command(path: Path) -> None:
    """A sasrec epoch beside RecTools', on a table of long histories."""
    with TemporaryDirectory() as work:
        training.compare_with_rectools(path, Path(work))


@app.command("epochs")
def epochs_command(path: Path, models: list[str], format: str = "sessions") -> None:
    """An epoch of each of our models, with its defaults."""
    with TemporaryDirectory() as work:
        training.among_ours(path, format, models, Path(work))


@app.command("top-n")
def top_n_command(path: Path) -> None:
    """bpr-mf and cke beside RecBole's, on a dataset with a graph in RecBole's format."""
    from benchmarks import top_n

    with TemporaryDirectory() as work:
        top_n.compare(path, Path(work))


@app.command("attention")
def attention_command(entities: int = 20_000, edges: int = 1_000_000) -> None:
    """KG attention beside its literal form."""
    attention.compare(entities, edges)


@app.command("accuracy")
def accuracy_command(
    path: Path,
    models: list[str],
    format: str = "sessions",
    seeds: int = 3,
    settings: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    """`nextitem fit`: mean test figures, time and memory."""
    accuracy.report(path, format, models, range(seeds), settings or [])


@app.command("next-purchases")
def next_purchases_command(
    path: Path,
    models: list[str],
    cuts: Annotated[list[str] | None, typer.Option("--cut")] = None,
    settings: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    """On UCI Online Retail's CSV: each model's lists against what customers bought in the next 28 days."""
    from benchmarks import next_purchases

    with TemporaryDirectory() as work:
        next_purchases.report(path, models, cuts or list(next_purchases.CUTS), settings or [], Path(work))


@app.command("shop-signals")
def shop_signals_command(
    path: Path, seeds: int = 3, settings: Annotated[list[str] | None, typer.Option("--set")] = None
) -> None:
    """What a log's actions, clock and earlier sessions each add to cascade."""
    from benchmarks import shop_signals

    with TemporaryDirectory() as work:
        shop_signals.report(path, range(seeds), settings or [], Path(work))


@app.command("updating")
def updating_command(
    path: Path,
    time: Annotated[str, typer.Option(help="The column of the events' times.")] = "time",
    model: str = "cascade",
    end: Annotated[float, typer.Option(min=0.5, max=1, help="The share of the log to use.")] = 1,
    seeds: int = 1,
    settings: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    """`update`, once and 14 times in a row, beside a stale model and a full `fit`."""
    from benchmarks import updating

    with TemporaryDirectory() as work:
        updating.report(path, time, model, end, range(seeds), settings or [], Path(work))


@app.command("cascade")
def cascade_command(path: Path, format: str = "sessions", seeds: int = 3, first_seed: int = 0) -> None:
    """What each part of cascade adds."""
    from benchmarks import cascade

    with TemporaryDirectory() as work:
        cascade.report(path, format, range(first_seed, first_seed + seeds), Path(work))


@app.command("signals")
def signals_command(seeds: int = 3) -> None:
    """What each signal of the synthetic shop adds, and what its shuffle leaves of that."""
    from benchmarks import signals

    with TemporaryDirectory() as work:
        signals.report(range(seeds), Path(work))


@app.command("serving")
def serving_command(sessions_file: Path, models: list[Path]) -> None:
    """The speed of `recommend`, on every prefix of a file with a session per line."""
    with TemporaryDirectory() as work:
        serving.report(sessions_file, models, Path(work))


@app.command("http")
def http_command(
    sessions_file: Path,
    models: list[Path],
    parts: Annotated[str, typer.Option(help="The parts to run.")] = "speed,releases,memory,overload",
    workers: Annotated[list[int] | None, typer.Option(help="May repeat. Default: 1 and 2.")] = None,
    seconds: Annotated[int, typer.Option(help="The length of each timed load.")] = 10,
) -> None:
    """`nextitem serve` beside a plain FastAPI handler, and under releases, a long load and overload. Needs wrk."""
    from benchmarks.http import parts as http

    chosen = parts.split(",")
    if unknown := set(chosen) - set(http.PARTS):
        raise typer.BadParameter(f"{', '.join(sorted(unknown))} is not among {', '.join(http.PARTS)}.")
    with TemporaryDirectory() as work:
        if not http.report(sessions_file, models, chosen, workers or [1, 2], seconds, Path(work)):
            raise typer.Exit(1)


@app.command("walks")
def walks_command(path: Path, format: str = "table") -> None:
    """Walks on a dataset's graph, beside fastnode2vec and PecanPy."""
    from benchmarks import walks

    with TemporaryDirectory() as work:
        walks.compare(path, format, Path(work))


@app.command("encoders")
def encoders_command(
    path: Path, format: str = "table", text_model: str = "sentence-transformers/all-MiniLM-L6-v2", sample: int = 256
) -> None:
    """The picture and text encoders, beside the plain use of their libraries."""
    from benchmarks import encoders

    with TemporaryDirectory() as work:
        encoders.compare(path, format, text_model, sample, Path(work))


@app.command("gpu")
def gpu_command(
    path: Annotated[Path | None, typer.Argument(help="The dataset to train on. Default: a synthetic shop.")] = None,
    format: str = "sessions",
    parts: Annotated[str, typer.Option(help="The parts to run.")] = "contract,epochs,accuracy,encoders",
    models: Annotated[str, typer.Option(help="The models to time. Default: each neural one that the data suits.")] = "",
    fits: Annotated[str, typer.Option(help="The models whose accuracy is compared.")] = "glance",
    seeds: int = 3,
    items: Annotated[int, typer.Option(help="The size of the synthetic catalogue that is encoded.")] = 1024,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="An encoder's setting, such as image.weights=FILE.")
    ] = None,
) -> None:
    """The contract suite on CUDA; then epochs, accuracy and the encoders on CUDA beside the CPU."""
    from benchmarks import gpu

    chosen = parts.split(",")
    if unknown := set(chosen) - set(gpu.PARTS):
        raise typer.BadParameter(f"{', '.join(sorted(unknown))} is not among {', '.join(gpu.PARTS)}.")
    gpu.begin()
    passed = gpu.contract() if "contract" in chosen else True
    with TemporaryDirectory() as work:
        dataset = gpu.Dataset(path, format, Path(work))
        if "epochs" in chosen:
            gpu.epochs(dataset, models.split(",") if models else [], Path(work))
        if "accuracy" in chosen:
            gpu.accuracy(dataset, fits.split(","), range(seeds), Path(work))
        if "encoders" in chosen:
            gpu.encoders(items, settings or [], Path(work))
    if not passed:
        raise typer.Exit(1)


@app.command("models")
def models_command(names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Each model through `dvc repro`, `fit`, `recommend` and Python, on a small and a large synthetic shop."""
    with TemporaryDirectory() as work:
        speed.models(names or [], Path(work))


@app.command("stages")
def stages_command() -> None:
    """Each stage under `dvc repro`, on the same two shops, and the encoders on two small ones with pictures."""
    with TemporaryDirectory() as work:
        speed.stages(Path(work))


@app.command("limits")
def limits_command(
    extreme: Literal["events", "items", "session"], models: Annotated[list[str] | None, typer.Argument()] = None
) -> None:
    """Yoochoose's full size, a million items, or one session of 100,000 events."""
    with TemporaryDirectory() as work:
        getattr(limits, extreme)(models or ["glance"], Path(work))


@app.command("scale")
def scale_command(formats: Annotated[list[str] | None, typer.Argument()] = None, share: float = 1) -> None:
    """Raw files to split, on generated files of the real sizes, or a share of them."""
    scale.report(formats or list(scale.FULL_SIZE), share)


app()
