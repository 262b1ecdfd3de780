"""Run a network over the items' pictures, reading ahead and keeping what it has done."""

import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from PIL.Image import DecompressionBombWarning

from nextitem.base import processes
from nextitem.base.console import notes, progress
from nextitem.base.errors import InputError, some
from nextitem.features.cache import VectorCache, digest, open_cache
from nextitem.features.fetch import FetchSettings, UnavailableError, UnreachableError, fetch, host_of, is_url
from nextitem.features.pictures import PictureError, decode, read_local
from nextitem.features.resnet import PictureEncoder

_BATCH = {"cpu": 4, "cuda": 128}


class Failure(NamedTuple):
    """Why a place gave no vector. The error itself would keep the picture's bytes alive through its traceback."""

    reason: str
    kind: type[PictureError] = PictureError


def extract(
    items: pl.DataFrame, dataset_path: Path, encoder: PictureEncoder, settings: FetchSettings
) -> tuple[list[str], np.ndarray, dict[str, list[str]]]:
    """The items that have a readable picture, their vectors, and the other items by the reason."""
    folder = dataset_path if dataset_path.is_dir() else dataset_path.parent
    places = items["image"].drop_nulls().unique(maintain_order=True).to_list()
    with open_cache(settings.cache_folder, encoder, f"{encoder.recipe}, {encoder.dtype}") as cache:
        own = encode_places(places[processes.rank() :: processes.count()], folder, encoder, cache, settings)
    results = {place: result for share in processes.gather(own) for place, result in share.items()}

    if not settings.skip_unavailable:
        _refuse_passing_failures(items, results)

    vectors = {}
    missing = defaultdict(list)
    for item, place in items.iter_rows():
        result = results.get(place, Failure("none is given"))
        if isinstance(result, Failure):
            missing[result.reason].append(item)
        else:
            vectors[item] = result
    reasons = [f"{len(names):,} items have no picture: {reason}: {some(names)}." for reason, names in missing.items()]
    if not vectors:
        raise InputError(" ".join(["No picture could be read.", *reasons]))
    for reason in reasons:
        notes.warning("%s", reason)
    return list(vectors), np.array(list(vectors.values())), missing


def _refuse_passing_failures(items: pl.DataFrame, results: dict[str, np.ndarray | Failure]) -> None:
    """DVC would keep an output with these gaps, and never ask for the pictures again."""
    live_hosts = {host_of(place) for place, result in results.items() if not isinstance(result, Failure)}
    unavailable = defaultdict(list)
    for item, place in items.iter_rows():
        result = results.get(place)
        if not isinstance(result, Failure) or not issubclass(result.kind, UnavailableError):
            continue
        # Old catalogues name hosts that no longer exist. One that has given other pictures is only down.
        if result.kind is not UnreachableError or host_of(place) in live_hosts:
            unavailable[result.reason].append(item)
    if unavailable:
        reasons = "; ".join(f"{reason}: {some(names)}" for reason, names in unavailable.items())
        raise InputError(
            f"The pictures of {sum(map(len, unavailable.values())):,} items are unavailable for now: {reasons}. "
            "Run this again later: the other pictures are kept. "
            "To go on without these, set `skip_unavailable: true` for this stage."
        )


def encode_places(
    places: list[str], folder: Path, encoder: PictureEncoder, cache: VectorCache, settings: FetchSettings
) -> dict[str, np.ndarray | Failure]:
    """For each path or URL its vector, or why it has none. Reading and decoding run ahead of the network."""
    results: dict[str, np.ndarray | Failure] = {}
    refusals: Counter[str] = Counter()

    def read(place: str) -> tuple[str, bytes, bytes]:
        content = fetch(place, settings, refusals).read_bytes() if is_url(place) else read_local(folder, place)
        return place, digest(content), content

    def new_contents() -> Iterator[tuple[str, bytes, bytes]]:
        for place, read_one in _ahead(read, places, settings.connections):
            if isinstance(read_one, Failure):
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

    # Pillow's warning would only repeat the reason that `decode` gives.
    with progress() as bar, warnings.catch_warnings(action="ignore", category=DecompressionBombWarning):
        task = bar.add_task("pictures", total=len(places))
        for (place, key, _), pixels in _ahead(lambda new: encoder.pixels(decode(new[2])), new_contents(), size // 4):
            if isinstance(pixels, Failure):
                results[place] = pixels
            else:
                batch.append((place, key, pixels))
            if len(batch) == size:
                encoded += flush()
                bar.update(task, completed=len(results))
        encoded += flush() if batch else 0
    cached = sum(not isinstance(result, Failure) for result in results.values()) - encoded
    notes.info("Encoded %s new pictures; %s were cached.", f"{encoded:,}", f"{cached:,}")
    return results


def _ahead[Given, Result](
    work: Callable[[Given], Result], inputs: Iterable[Given], threads: int
) -> Iterator[tuple[Given, Result | Failure]]:
    """Each input with its result, or the reason for having none. In order, and only a few ahead of the caller."""

    def attempt(given: Given) -> tuple[Given, Result | Failure]:
        try:
            return given, work(given)
        except PictureError as error:
            return given, Failure(str(error), type(error))

    pending: deque[Future[tuple[Given, Result | Failure]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for given in inputs:
            pending.append(pool.submit(attempt, given))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)  # after an interrupt, the queued downloads could wait for minutes
