"""Delimited text, streamed in batches.

Arrow does the parsing because it refuses a row with too few fields, which polars pads with nulls. It knows no line
numbers, so those are found by reading the file again, only when there is a fault to report.
"""

import csv
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from nextitem.core.errors import InputError
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.text import TextFile

WHOLE_LINES = "\x1f"  # a delimiter that never occurs
_BLOCK_BYTES = 8 << 20

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Delimited:
    file: TextFile
    columns: Sequence[str]
    delimiter: str = ","
    skip_lines: int = 0
    quoted: bool = False

    def read(self) -> Sheet:
        return Sheet(self.convert(lambda sheet: sheet.frame), [self._locate])

    def convert(self, convert: Callable[[Sheet], pl.DataFrame]) -> pl.DataFrame:
        """Convert each batch as it arrives, so that the file's text is never in memory all at once."""
        frames, rows, spans_lines = [], 0, False
        for frame in self._frames():
            if self.quoted and not spans_lines:
                spans_lines = frame.select(pl.any_horizontal(pl.all().str.contains(r"[\r\n]").any())).item()
                if spans_lines:  # a quote that never closes swallows the rows after it
                    self._check()
            frames.append(convert(Sheet.of(frame, self._locate, rows)))
            rows += len(frame)
        empty = pl.DataFrame(schema=dict.fromkeys(self.columns, pl.String))
        return pl.concat(frames) if frames else convert(Sheet.of(empty, self._locate))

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
        with self.file.open() as stream, ThreadPoolExecutor(1) as ahead:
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
            quote_char='"' if self.quoted else False,
            newlines_in_values=self.quoted,
        )
        if skip_blanks:
            parsing.invalid_row_handler = lambda row: "error" if row.text.strip(f' \t"{self.delimiter}') else "skip"
        converting = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(self.columns, pa.string()), null_values=[""], strings_can_be_null=True
        )
        return arrow_csv.open_csv(stream, reading, parsing, converting)

    def _records(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Each record, with the line on which it starts."""
        lines = islice(self.file.lines(), self.skip_lines, None)
        reader = csv.reader(lines, delimiter=self.delimiter, quotechar='"' if self.quoted else None, strict=strict)
        line = self.skip_lines + 1
        try:
            for record in reader:
                yield line, record
                line = self.skip_lines + reader.line_num + 1
        except csv.Error:
            raise InputError(f"{self.file.name}, line {line}: a quote opens here and is not closed properly.") from None

    def _is_ragged(self, record: list[str]) -> bool:
        return len(record) != len(self.columns) and bool("".join(record).strip())

    def _check(self) -> None:
        for line, record in self._records(strict=True):
            if self._is_ragged(record):
                cause = "is cut off" if len(record) < len(self.columns) else f"has a stray {self.delimiter!r}"
                raise InputError(
                    f"{self.file.name}, line {line}: {len(record)} fields where {len(self.columns)} are expected. "
                    f"The line {cause}, or is not part of the table."
                )

    def _locate(self, row: int) -> str:
        lines = (line for line, record in self._records(strict=False) if len(record) == len(self.columns))
        return f"{self.file.name}, line {next(islice(lines, row, None))}"
