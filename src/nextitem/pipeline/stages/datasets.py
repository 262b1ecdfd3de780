"""From a dataset's files to its split."""

from pathlib import Path

from nextitem.pipeline.stage import Call, files, in_git, stage


def _keys(*names: str) -> list[str]:
    return [f"datasets.{{name}}.{name}" for name in names]


@stage("datasets", params=_keys("download", "format", "path"), deps=[], outs=["data/{dataset}/download"])
def download(call: Call) -> None:
    """Fetch or generate the dataset's files, or check that they are there."""
    from nextitem.datasets.download import download

    entry = call.params.dataset(call.name)
    download(entry.download, entry.format, Path(entry.path), call.out)


@stage(
    "datasets",
    params=_keys("format", "columns"),
    deps=["data/{dataset}/download/source.json", "{path}", "data/code/formats/{format}.txt"],
    outs=["data/{dataset}/tables"],
)
def ingest(call: Call) -> None:
    """Read the files into tables of events, items and triples."""
    from nextitem.datasets.ingest import ingest
    from nextitem.datasets.settings import ColumnSettings

    entry = call.params.dataset(call.name)
    columns = ColumnSettings.parse("columns", entry.columns)
    ingest(Path(entry.path), entry.format, columns, call.out, call.params.folders.items_file)


@stage(
    "datasets",
    params=_keys("sessionize"),
    deps=files("tables", "events.parquet", "facts.json"),
    outs=["data/{dataset}/sessions"],
)
def sessionize(call: Call) -> None:
    """Group the events into sequences, and order them."""
    from nextitem.prepare.sessionize import sessionize

    sessionize(call.data / "tables", call.params.dataset(call.name).sessionize, call.out)


@stage(
    "datasets",
    params=_keys("split"),
    deps=["data/{dataset}/sessions", "data/{dataset}/tables"],
    outs=["data/{dataset}/split", in_git("metrics/datasets/{dataset}.json")],
)
def split(call: Call) -> None:
    """Cut the sequences into train, validation and test."""
    from nextitem.prepare.split import split_stage

    split_stage(call.data / "tables", call.data / "sessions", call.params.dataset(call.name).split, *call.outs)
