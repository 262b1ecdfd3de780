"""An export's releases: the live one, the last few before it, and one that has been held back.

Each is a whole copy in `releases/<number>`, with a record. No file says which one is live: that is the one whose
contents readers have. So a kill between any two steps leaves nothing that disagrees.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some
from nextitem.base.locks import locked
from nextitem.base.storage import digest, read_manifest, scratch_for, write_manifest, write_text
from nextitem.data.model_files import MANIFEST
from nextitem.data.swap import finish_swap, read_whole, visible_files
from nextitem.export.publish import MODEL, PARTS, publish
from nextitem.export.release_report import findings, page

if TYPE_CHECKING:
    import polars as pl

Record = dict[str, Any]  # `number`, `status`, `made`, `sha256`, and what the review found

KEPT = 5
PUBLISHED = "published"
HELD = "held back"
WITHDRAWN = "withdrawn"
_RECORD = "release.json"


class Releases:
    """The releases of one export.

    Args:
        out: The export's folder, `exports/<name>`.
    """

    def __init__(self, out: Path) -> None:
        self.out = out
        self._shelf = out / "releases"
        self._last_build = self._shelf / "last-build.json"

    def records(self) -> list[Record]:
        """Those of the kept releases, oldest first."""
        files = (file for file in self._shelf.glob(f"*/{_RECORD}") if file.parent.name.isdigit())
        return sorted(map(read_manifest, files), key=lambda record: record["number"])

    def live(self) -> Record | None:
        """The record of what readers have now. None if that is nothing, or no kept release."""
        contents = read_whole(self.out / MODEL, lambda _: _checksum(self.out))
        return next((record for record in reversed(self.records()) if record["sha256"] == contents), None)

    def offer_build(self, built: Path, events_file: Path) -> None:
        """Offer what the pipeline has built, once. Otherwise each `dvc repro` would undo a rollback or an update.

        Args:
            built: A folder with a choice, a model and lists.
            events_file: The table that its model has learned from. A clone may lack it.

        Raises:
            InputError: The build is held back. That is raised again until there is another, or it is published.
        """
        import polars as pl

        with self._writing():
            contents = _checksum(built)
            last = read_manifest(self._last_build)["sha256"] if self._last_build.exists() else None
            if contents == last and (live := self._recorded_live()):
                state = "is up to date" if live["sha256"] == contents else f"stays at release {live['number']}"
                notes.info("%s %s: the pipeline has built nothing new.", self.out, state)
            elif contents == last and (published := self._published()):
                self._put_live(published[-1])  # the live files were damaged or deleted
            else:
                self.consider(built, pl.scan_parquet(events_file, glob=False) if events_file.exists() else None)
                write_manifest(self._last_build, {"sha256": contents})

    def offer(self, built: Path, events: pl.LazyFrame | None) -> None:
        """Review a new export, keep it, and publish it unless there is a reason to hold it back.

        Args:
            built: A folder with a choice, a model and lists.
            events: The table that its model has learned from.

        Raises:
            InputError: It is held back. The message gives the reasons.
        """
        with self._writing():
            self.consider(built, events)

    def consider(self, built: Path, events: pl.LazyFrame | None) -> None:
        """As `offer`, for a caller that holds the lock on the export's folder."""
        from nextitem.export.review import review  # here, since going back needs neither polars nor a model

        for name in PARTS:
            if not (built / name).exists():
                raise InputError(f"{built / name} is missing. Run `dvc repro` or `dvc pull`.")
        finish_swap([self.out / name for name in PARTS], self.out / MODEL)
        contents = _checksum(built)
        live = self._recorded_live()
        if live and live["sha256"] == contents:
            self._tidy_up()
            notes.info("%s is up to date.", self.out)
            return

        previous = live or next(reversed(self._published()), None)  # damage to the live files spares no review
        kept_copy = self._folder(previous) if previous else None
        found = review(built, self.out if live else kept_copy, events)
        found |= {"previous": previous and previous["number"], "status": HELD if found["reasons"] else PUBLISHED}
        record = self._keep(built, contents, found)
        for line in findings(record):
            notes.info("%s", line)
        for warning in record["warnings"]:
            notes.warning("%s", warning)
        if record["status"] == PUBLISHED:
            self._put_live(record)
            return
        self._tidy_up()
        raise InputError(
            f"Release {record['number']} is held back, and {self.out} stays as it is.\n"
            + "".join(f"- {reason}\n" for reason in record["reasons"])
            + f"See {self.out / 'report.md'}. If this is as it should be: nextitem publish {self.out}"
        )

    def publish(self, number: int | None = None) -> None:
        """Put a kept release live, whatever its review found.

        Args:
            number: By default, the newest.
        """
        with self._writing():
            records = {record["number"]: record for record in self.records()}
            number = max(records, default=0) if number is None else number
            if number not in records:
                raise InputError(f"{self.out} has no release {number}. It keeps {some(records) or 'none'}.")
            self._recorded_live()
            self._put_live(records[number])

    def roll_back(self) -> None:
        """Withdraw the live release, and go back to the last one before it that was published and not withdrawn."""
        with self._writing():
            live = self._recorded_live()
            earlier = [each for each in self._published() if live is None or each["number"] < live["number"]]
            if not earlier:
                raise InputError(f"{self.out} keeps no earlier release. `nextitem releases` lists those that it has.")
            self._put_live(earlier[-1], withdrawn=live)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with locked(self.out):
            finish_swap([self.out / name for name in PARTS], self.out / MODEL)
            yield

    @property
    def _has_export(self) -> bool:
        return (self.out / MODEL / MANIFEST).exists() and all((self.out / name).exists() for name in PARTS)

    def _folder(self, record: Record) -> Path:
        return self._shelf / str(record["number"])

    def _keep(self, export: Path, contents: str, found: Record) -> Record:
        """A second try at the same contents, after they were held back or the job was killed, keeps its number."""
        number = 1
        if records := self.records():
            number = records[-1]["number"] + (records[-1]["sha256"] != contents)
        made = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        record = {"number": number, "made": made, "sha256": contents} | found
        with scratch_for(self._shelf / "draft") as scratch:
            draft = scratch / "new"
            for file in _files(export):
                (draft / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(export / file, draft / file)
            write_manifest(draft / _RECORD, record)
            if self._folder(record).exists():
                self._folder(record).replace(scratch / "old")
            draft.replace(self._folder(record))
        return record

    def _published(self) -> list[Record]:
        return [record for record in self.records() if record["status"] == PUBLISHED]

    def _recorded_live(self) -> Record | None:
        """As `live`, but a model from an earlier nextitem, or one that was put there by hand, is kept first."""
        if (live := self.live()) or not self._has_export:
            return live
        from nextitem.export.review import describe
        from nextitem.models.saved import Trained

        try:
            found = describe(self.out, Trained.load(self.out / MODEL))
        except (InputError, OSError):  # nobody would go back to it
            return None
        if any(record["release"] == found["release"] for record in self.records()):  # its lists are damaged
            return None
        return self._keep(self.out, _checksum(self.out), found | {"status": PUBLISHED})

    def _put_live(self, record: Record, withdrawn: Record | None = None) -> None:
        folder = self._folder(record)
        if _checksum(folder) != record["sha256"]:
            raise InputError(f"{folder} is damaged, so {self.out} stays as it is. `nextitem publish` takes another.")
        publish(folder, self.out)
        for each, status in (record, PUBLISHED), (withdrawn, WITHDRAWN):
            if each:
                write_manifest(self._folder(each) / _RECORD, each | {"status": status})
        self._tidy_up()
        notes.info("Published release %d in %s. See %s.", record["number"], self.out, self.out / "report.md")

    def _tidy_up(self) -> None:
        """Remove old releases, and write the report. Releases that were held back never push out a good one."""
        records = self.records()
        live = self.live()
        kept = [*[record for record in records if record["status"] != HELD][-KEPT:], *records[-1:], live]
        for record in records:
            if record not in kept:
                with scratch_for(self._shelf / "draft") as scratch:  # so that a kill leaves no half of it
                    self._folder(record).replace(scratch / "old")
        write_text(self.out / "report.md", page(self.out.name, self.records(), live))


def _files(export: Path) -> list[Path]:
    return sorted(file.relative_to(export) for name in PARTS for file in visible_files(export / name))


def _checksum(export: Path) -> str:
    """Of the names and contents of an export's files."""
    return sha256(str([(file.as_posix(), digest(export / file)) for file in _files(export)]).encode()).hexdigest()
