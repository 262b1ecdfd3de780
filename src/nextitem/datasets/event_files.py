"""Which files of a user's folder hold events. No table is passed over without a word."""

from pathlib import PurePath

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some
from nextitem.datasets.parsing.header_line import looks_like_a_table
from nextitem.datasets.parsing.headers import EVENT_ROLES
from nextitem.datasets.parsing.source import Source, matches
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.parsing.user_file import SUFFIXES
from nextitem.datasets.side_files import PICTURES, SIDE_FILES
from nextitem.datasets.tables import SYNTHETIC_MARK

_DOCUMENTS = "md rst pdf doc docx odt pptx html htm svg py ipynb r sh sql yaml yml toml ini cfg lock dvc crc md5 sha256"
_NO_DATA = (
    *(f"*.{suffix}" for suffix in _DOCUMENTS.split()),
    *(f"*{suffix}" for suffix in PICTURES),
    *("readme*", "licen[cs]e*", "thumbs.db", SYNTHETIC_MARK),
)
_OTHER_TABLES = ("avro", "orc", "feather", "arrow", "xml", "db", "sqlite", "duckdb", "pkl", "pickle", "numbers", "rar")
LEAVE_OUT = "If it holds no events, move it away, or pick the files that do with columns.files."


def event_files(source: Source) -> list[TextFile]:
    everything = source.all("*")
    if len(source.named_directly) == 1:
        return [file for file in everything if file.path in source.named_directly]
    files = [file for file in everything if may_be_data(file.name) and not matches(file.name, SIDE_FILES)]
    if patterns := source.settings.files:
        source.applied.add("files")
        picked = [file for file in files if any(map(PurePath(file.name).match, patterns))]
        if others := [file.name for file in files if file not in picked]:
            notes.info("Not read, because of columns.files: %s.", some(others))
        files = picked
    tables = [file for file in files if _is_table(file)]
    if others := [file.name for file in files if file not in tables]:
        notes.warning("Not read, because they hold no table: %s.", some(others))
    if not tables:
        raise InputError(f"{source.path} has no event files ({', '.join(patterns) or 'such as events.csv'}).")
    return tables


def may_be_data(name: str) -> bool:
    return not matches(name, _NO_DATA)


def _is_table(file: TextFile) -> bool:
    if file.suffix in _OTHER_TABLES:
        raise InputError(f"{file.name} is in a format that cannot be read. Save it as CSV or Parquet. {LEAVE_OUT}")
    if matches(file.name, ["part-*"]) and not file.path.stat().st_size:  # Spark writes a file for an empty partition
        return False
    if (file.suffix in SUFFIXES and file.suffix != "txt") or matches(file.name, ["events*"]):
        return True
    try:
        return looks_like_a_table(file, EVENT_ROLES)
    except InputError as error:
        raise InputError(f"{error} {LEAVE_OUT}") from None
