"""The figures that Prometheus reads."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from nextitem.base.settings import SECOND
from nextitem.serving.http.served_model import Answer, ServedModel
from nextitem.serving.recommender import FALLBACK

_SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # where this is set on import, the library counts in files there
_SECONDS = (0.001, 0.002, 0.004, 0.007, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)


class Metrics:
    """With several workers, each reports the counts of all."""

    def __init__(self) -> None:
        own = self._registry = CollectorRegistry()
        ProcessCollector(registry=own)
        self._requests = Counter("nextitem_requests", "Requests, by their outcome.", ["path", "status"], registry=own)
        self._seconds = Histogram(
            "nextitem_request_seconds",
            "From reading a request to its answer.",
            ["path"],
            registry=own,
            buckets=_SECONDS,
        )
        self._fallbacks = Counter("nextitem_fallbacks", "Lists that popularity gave.", registry=own)
        self._with_unknown = Counter("nextitem_unknown_id_requests", "Requests with an unknown id.", registry=own)
        self.batch_sizes = Histogram(
            "nextitem_batch_size", "Requests that were scored together.", registry=own, buckets=(1, 2, 4, 8, 16, 32, 64)
        )
        self.reloads = Counter("nextitem_reloads", "New models and stock lists.", ["outcome"], registry=own)
        for outcome in "loaded", "failed":
            self.reloads.labels(outcome)  # an alert on a rise needs the zero before it

    def count_request(self, path: str, status: int, seconds: float) -> None:
        self._requests.labels(path, status).inc()
        if status == 200:  # quick refusals would make an overloaded server look fast
            self._seconds.labels(path).observe(seconds)

    def count_answer(self, answer: Answer) -> None:
        if answer["unknown"]:
            self._with_unknown.inc()
        if answer["items"] and answer["items"][0].get("source") == FALLBACK:
            self._fallbacks.inc()

    def text(self, model: ServedModel, is_stale: bool) -> bytes:
        counts = self._registry
        if _SHARED_FOLDER in os.environ:
            counts = CollectorRegistry()
            MultiProcessCollector(counts)
        return generate_latest(counts) + generate_latest(_State(model, is_stale))


@dataclass(frozen=True)
class _State:
    """Of the worker that answers. Labels that were counted in files would outlive their release."""

    model: ServedModel
    is_stale: bool

    def collect(self) -> Iterator[Metric]:
        recommender = self.model.recommender
        labels = {"release": self.model.release, "model": recommender.name}
        yield InfoMetricFamily("nextitem_release", "The model that is being served.", labels)
        yield GaugeMetricFamily("nextitem_stale", "1 if a new model or stock list could not be loaded.", self.is_stale)
        if (last_time := recommender.trained.last_time) is not None:
            meaning = "The newest event that the model has learned from."
            yield GaugeMetricFamily("nextitem_last_event_timestamp_seconds", meaning, last_time / SECOND)
