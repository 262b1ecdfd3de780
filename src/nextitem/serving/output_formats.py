"""The formats of a file of lists."""

from pathlib import Path

from nextitem.base.errors import InputError

_FORMATS = {".csv": "csv", ".txt": "csv", ".csv.gz": "csv.gz", ".parquet": "parquet", ".pq": "parquet"}


def output_format(path: Path) -> str:
    """The format that the name promises. A name without an extension promises none, and gets CSV."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give a file for the lists.")
    if not path.suffix:
        return "csv"
    for ending, name in _FORMATS.items():
        if path.name.lower().endswith(ending):
            return name
    raise InputError(f"Lists cannot be written as {path.name}. End the name in .csv, .csv.gz or .parquet.")
