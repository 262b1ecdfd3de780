"""Delimited text, streamed in batches.

Arrow does the parsing because it refuses a row with too few fields, which polars pads with nulls. It knows no line
numbers, so those are found by reading the file again, only when there is a fault to report.
"""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from nextitem.base.errors import InputError
from nextitem.datasets.parsing.limits import LINE_CHARACTERS
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.text import TextFile

WHOLE_LINES = "\x1f"  # a delimiter that never occurs
_BLOCK_BYTES = 8 << 20

_QUOTING_HINT = (
    'If quotes are plain text in this file, set columns.quoting=none, and if \\" stands for a quote, '
    "columns.quoting=backslash."
)

# `usual` is `double`, but refuses a quoted cell that seems to have swallowed rows.
Quoting = Literal["usual", "double", "backslash", "none"]

csv.field_size_limit(max(csv.field_size_limit(), LINE_CHARACTERS + 1))


def dialect(delimiter: str, quoting: Quoting) -> dict[str, Any]:
    """The arguments of Python's CSV reader."""
    quote = None if quoting == "none" else '"'
    return {"delimiter": delimiter, "quotechar": quote, "escapechar": "\\" if quoting == "backslash" else None}


@dataclass(frozen=True)
class Delimited:
    file: TextFile
    columns: Sequence[str]
    delimiter: str = ","
    skip_lines: int = 0
    quoting: Quoting = "none"

    def read(self) -> Sheet:
        try:
            return Sheet(self.convert(lambda sheet: sheet.frame), [self._locate])
        except InputError:
            # A file that is broken as usual CSV, and sound with \" for a quote, has just that one reading.
            if self.quoting == "usual" and any('\\"' in line for line in self.file.lines()):
                with suppress(InputError):
                    escaped = replace(self, quoting="backslash")
                    escaped._check()
                    return escaped.read()
            raise

    def convert(self, convert: Callable[[Sheet], pl.DataFrame]) -> pl.DataFrame:
        """Convert each batch as it arrives, so that the file's text is never in memory all at once."""
        frames, rows, checked = [], 0, False
        for frame in self._frames():
            if not checked and (checked := self._is_doubtful(frame)):
                self._check()
            frames.append(convert(Sheet.of(frame, self._locate, rows)))
            rows += len(frame)
        empty = pl.DataFrame(schema=dict.fromkeys(self.columns, pl.String))
        return pl.concat(frames) if frames else convert(Sheet.of(empty, self._locate))

    def _is_doubtful(self, frame: pl.DataFrame) -> bool:
        """Arrow accepts stray quotes and overlong lines. These are their traces, which call for a strict reading."""
        longest = frame.select(pl.all().str.len_bytes().max()).sum_horizontal().item()
        if longest + frame.width > LINE_CHARACTERS:
            return True
        traces = pl.any_horizontal(pl.all().str.contains(r'[\r\n]|\\.*"').any())
        return self.quoting != "none" and self.file.has_quotes and frame.select(traces).item()

    def _frames(self) -> Iterator[pl.DataFrame]:
        if next(islice(self.file.lines(), self.skip_lines, None), None) is None:
            return
        done = 0
        # Arrow lets go of a Python callback on a thread of its own, which aborts a process that is exiting by then.
        # So it gets one only when the rows of another length have proved to be blank.
        for skip_blanks in False, True:
            try:
                rows = 0
                for frame in self._batches(skip_blanks):
                    if rows + len(frame) > done:
                        yield frame[done - rows :]
                    rows += len(frame)
                    done = max(done, rows)
                return
            except (pa.ArrowInvalid, UnicodeError, OSError) as error:
                if skip_blanks or any(self._is_ragged(record) for _, record in self._records(strict=False)):
                    self._check()
                    raise InputError(f"{self.file.name} cannot be read: {error}") from None

    def _batches(self, skip_blanks: bool) -> Iterator[pl.DataFrame]:
        with pa.OSFile(str(self.file.unpacked)) as stream, ThreadPoolExecutor(1) as ahead:
            batches = iter(self._reader(stream, skip_blanks))
            coming = ahead.submit(next, batches, None)
            while (batch := coming.result()) is not None:
                coming = ahead.submit(next, batches, None)
                yield pl.DataFrame(batch)

    def _reader(self, stream: pa.NativeFile, skip_blanks: bool) -> arrow_csv.CSVStreamingReader:
        reading = arrow_csv.ReadOptions(
            column_names=list(self.columns),
            skip_rows=self.skip_lines,
            encoding=self.file.encoding,
            block_size=_BLOCK_BYTES,
            use_threads=False,
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self.delimiter,
            quote_char=False if self.quoting == "none" else '"',
            escape_char="\\" if self.quoting == "backslash" else False,
            newlines_in_values=self.quoting != "none",
        )
        if skip_blanks:
            parsing.invalid_row_handler = lambda row: "error" if row.text.strip(f' \t"{self.delimiter}') else "skip"
        as_text = dict.fromkeys(self.columns, pa.string())
        converting = arrow_csv.ConvertOptions(column_types=as_text, null_values=[""], strings_can_be_null=True)
        return arrow_csv.open_csv(stream, reading, parsing, converting)

    def _records(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each record, with the line on which it starts."""
        lines = islice(self.file.lines(), self.skip_lines, None)
        reader = csv.reader(lines, strict=strict, **dialect(self.delimiter, self.quoting))
        line = self.skip_lines + 1
        try:
            for record in reader:
                yield line, record
                line = self.skip_lines + reader.line_num + 1
        except csv.Error:
            message = f"{self.file.name}, line {line}: a quote opens here and is not closed properly. {_QUOTING_HINT}"
            raise InputError(message) from None

    def _is_ragged(self, record: list[str]) -> bool:
        return len(record) != len(self.columns) and bool("".join(record).strip())

    def _check(self) -> None:
        for line, record in self._records(strict=True):
            if self._is_ragged(record):
                cause = "is cut off" if len(record) < len(self.columns) else f"has a stray {self.delimiter!r}"
                raise InputError(
                    f"{self.file.name}, line {line}: {len(record)} fields where {len(self.columns)} are expected. "
                    f"The line {cause}, or is not part of the table." + f" {_QUOTING_HINT}" * ('"' in "".join(record))
                )
            if self.quoting in ("usual", "backslash") and (rows := self._swallowed_rows(record)):
                raise InputError(
                    f"{self.file.name}, line {line}: a quote opens here and swallows {rows:,} lines that look like "
                    "rows. Set columns.quoting=none if quotes are plain text in this file, or columns.quoting=double "
                    "if those lines are one cell."
                )

    def _swallowed_rows(self, record: list[str]) -> int:
        """Two stray quotes make one cell of all that lies between them, and the result is still valid CSV."""
        if not any("\n" in cell or "\r" in cell for cell in record):
            return 0
        first, *later = (line.split(self.delimiter) for line in re.split(r"[\r\n]+", self.delimiter.join(record)))

        def is_row(cells: list[str]) -> bool:
            starts_alike = bool(re.search(r"\d", cells[0])) == bool(re.search(r"\d", first[0]))
            return len(cells) == len(self.columns) and (starts_alike or len(cells) > 3)

        return len(later) if len(first) >= len(self.columns) and 2 * sum(map(is_row, later)) > len(later) else 0

    def _locate(self, row: int) -> str:
        lines = (line for line, record in self._records(strict=False) if len(record) == len(self.columns))
        return f"{self.file.name}, line {next(islice(lines, row, None))}"
