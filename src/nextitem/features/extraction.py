"""Run a network over the items' pictures, reading ahead and keeping what it has done."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from nextitem.core import world
from nextitem.core.console import notes, progress
from nextitem.core.errors import InputError, some
from nextitem.features.cache import VectorCache, digest, open_cache
from nextitem.features.fetch import FetchSettings, fetch, is_url
from nextitem.features.pictures import PictureError, decode
from nextitem.features.resnet import PictureEncoder

_BATCH = {"cpu": 4, "cuda": 128}
Given = TypeVar("Given")
Result = TypeVar("Result")


def extract(
    items: pl.DataFrame, dataset_path: Path, encoder: PictureEncoder, settings: FetchSettings
) -> tuple[list[str], np.ndarray, dict[str, list[str]]]:
    """The items that have a readable picture, their vectors, and the other items by the reason."""
    folder = dataset_path if dataset_path.is_dir() else dataset_path.parent
    places = items["image"].drop_nulls().unique(maintain_order=True).to_list()
    with open_cache(settings.cache_folder, encoder, f"{encoder.recipe}, {encoder.dtype}") as cache:
        own = encode_places(places[world.rank :: world.size], folder, encoder, cache, settings)
    results = {place: result for share in world.gather(own) for place, result in share.items()}

    vectors, missing = {}, defaultdict(list)
    for item, place in items.iter_rows():
        result = results.get(place, "none is given")
        if isinstance(result, str):
            missing[result].append(item)
        else:
            vectors[item] = result
    reasons = [f"{len(names):,} items have no picture: {reason}: {some(names)}." for reason, names in missing.items()]
    if not vectors:
        raise InputError(" ".join(["No picture could be read.", *reasons]))
    for reason in reasons:
        notes.warning("%s", reason)
    return list(vectors), np.array(list(vectors.values())), missing


def encode_places(
    places: list[str], folder: Path, encoder: PictureEncoder, cache: VectorCache, settings: FetchSettings
) -> dict[str, np.ndarray | str]:
    """For each path or URL its vector, or why it has none. Reading and decoding run ahead of the network."""
    results: dict[str, np.ndarray | str] = {}

    def read(place: str) -> tuple[str, bytes, bytes]:
        path = fetch(place, settings) if is_url(place) else folder / place
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113 (Path's raises on too long a name)
            raise PictureError("no readable file")
        content = path.read_bytes()
        return place, digest(content), content

    def new_contents() -> Iterator[tuple[str, bytes, bytes]]:
        for place, read_one in _ahead(read, places, settings.connections):
            if isinstance(read_one, str):
                results[place] = read_one
            elif (vector := cache.get(read_one[1])) is not None:
                results[place] = vector
            else:
                yield read_one

    batch: list[tuple[str, bytes, np.ndarray]] = []
    encoded, size = 0, _BATCH[encoder.device.type]

    def flush() -> int:
        names, keys, pixels = zip(*batch, strict=True)
        # Always a whole batch: a vector then does not depend on what else was new.
        vectors = encoder(np.stack([*pixels, *[pixels[0]] * (size - len(pixels))]))[: len(pixels)]
        cache.put(keys, vectors)
        results.update(zip(names, vectors, strict=True))
        batch.clear()
        return len(names)

    with progress() as bar:
        task = bar.add_task("pictures", total=len(places))
        for (place, key, _), pixels in _ahead(lambda new: encoder.pixels(decode(new[2])), new_contents(), size // 4):
            if isinstance(pixels, str):
                results[place] = pixels
            else:
                batch.append((place, key, pixels))
            if len(batch) == size:
                encoded += flush()
                bar.update(task, completed=len(results))
        encoded += flush() if batch else 0
    cached = sum(not isinstance(result, str) for result in results.values()) - encoded
    notes.info("Encoded %s new pictures; %s were cached.", f"{encoded:,}", f"{cached:,}")
    return results


def _ahead(
    work: Callable[[Given], Result], inputs: Iterable[Given], threads: int
) -> Iterator[tuple[Given, Result | str]]:
    """Each input with its result, or the reason for having none. In order, and only a few ahead of the caller."""

    def attempt(given: Given) -> tuple[Given, Result | str]:
        try:
            return given, work(given)
        except PictureError as error:
            return given, str(error)

    pending: deque[Future[tuple[Given, Result | str]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for given in inputs:
            pending.append(pool.submit(attempt, given))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
