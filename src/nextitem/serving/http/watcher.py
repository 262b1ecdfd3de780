"""Follow a model's folder and a stock list, and keep the last version of each that could be loaded."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Any

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.data.model_files import EXCLUSIONS, MANIFEST, PARTS, release_of
from nextitem.serving.http.metrics import Metrics
from nextitem.serving.http.served_model import ServedModel

_POLL_SECONDS = 0.5


class _Source[Value]:
    """Something that is read from files, and read again when any of them changes."""

    def __init__(self, files: list[Path], read: Callable[[], Value]) -> None:
        self._files = files
        self._read = read
        self._seen = self._stamps()
        self.value = read()
        self.is_stale = False

    def refresh(self) -> bool:
        """Whether there is a new value. A version that cannot be read raises once, and `value` stays."""
        stamps = self._stamps()  # before reading, so that a change during it is noticed next time
        if stamps == self._seen:
            return False
        self._seen = stamps
        old = self.value
        try:
            self.value = self._read()
        except Exception:
            self.is_stale = True
            raise
        self.is_stale = False
        return self.value is not old

    def _stamps(self) -> dict[Path, tuple[int, ...]]:
        stamps: dict[Path, tuple[int, ...]] = {}
        for file in self._files:
            with suppress(OSError):
                status = file.stat()
                stamps[file] = status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns
        return stamps


class Watcher:
    """`model` is what to serve. It is replaced by one assignment, so a batch sees a single version.

    Args:
        folder: A saved model.
        stock_list: A file with the ids that lists may have.
        metrics: Where the reloads are counted.
    """

    def __init__(self, folder: Path, stock_list: Path | None, metrics: Metrics) -> None:
        self._folder = folder
        self._metrics = metrics
        self._loaded: ServedModel | None = None
        self._model = _Source([folder / name for name in (MANIFEST, *PARTS, EXCLUSIONS)], self._load_model)
        self._stock = None if stock_list is None else _Source([stock_list], lambda: self._read_stock(stock_list))
        self.model = self._combined()

    @property
    def is_stale(self) -> bool:
        """Whether the files hold something newer that could not be loaded."""
        return self._is_mismatched or any(source.is_stale for source in self._sources)

    def follow(self, stop: Event) -> None:
        """Runs in a thread of its own, so that requests are answered while a model loads."""
        while not stop.wait(_POLL_SECONDS):
            self.refresh()

    def refresh(self) -> None:
        for source in self._sources:
            try:
                if source.refresh():
                    self._take_up()
            except Exception as error:  # whatever is wrong with the new files, the old model still serves
                notes.warning("Still serving release %s. %s", self.model.release, error)
                self._metrics.reloads.labels("failed").inc()

    def _take_up(self) -> None:
        self.model = self._combined()
        stock = f", with {len(self._stock.value):,} items in stock" if self._stock else ""
        notes.info("Now serving release %s%s.", self.model.release, stock)
        self._metrics.reloads.labels("loaded").inc()

    def _combined(self) -> ServedModel:
        try:
            model = self._model.value.with_stock(self._stock.value) if self._stock else self._model.value
        except InputError:
            self._is_mismatched = True
            raise
        self._is_mismatched = False
        return model

    @property
    def _sources(self) -> list[_Source[Any]]:
        return [self._model, self._stock] if self._stock else [self._model]

    def _load_model(self) -> ServedModel:
        """A swap or a backup can touch the files of the release that is being served. That needs no second load."""
        if self._loaded is None or release_of(self._folder) != self._loaded.release:
            self._loaded = ServedModel.load(self._folder)
        return self._loaded

    def _read_stock(self, path: Path) -> list[str]:
        from nextitem.serving.id_files import read_allowed  # here, since a server without one needs no polars

        model = self._model.value
        ids = read_allowed(path, model.recommender.rules.reading.get("item"))
        model.with_stock(ids)  # an empty list, or one of other ids, fails here and leaves the last one in force
        return ids
