"""A loaded model that answers the bodies of requests, several at a time."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

from nextitem.base.errors import InputError
from nextitem.data.arrays import Ragged
from nextitem.data.model_files import release_of
from nextitem.data.swap import read_whole
from nextitem.serving.http.schemas import ExplainBody, RecommendBody
from nextitem.serving.recommender import Recommender

Answer = dict[str, Any]

_DETAILS = ("actions", "ratings", "times")
_SHARED_RULES = ("allowed", "exclude_seen", "exclude_actions", "where", "same_category", "max_per_category")
_SHORT_LIST = 64
_BATCH_QUERIES = 64  # more would save little, and keep the first request waiting
_BATCH_SCORES = 2**24


def batch_key(body: RecommendBody) -> Hashable:
    """Requests with the same key can be scored together. Their ids, `k` and `exclude` may differ."""
    rules = repr([getattr(body, name) for name in _SHARED_RULES])
    return rules, body.k <= _SHORT_LIST, *(getattr(body, name) is None for name in _DETAILS)


@dataclass(frozen=True)
class ServedModel:
    recommender: Recommender
    release: str

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Gives one whole version, which has answered some requests."""
        served = read_whole(folder, lambda version: cls(Recommender(version), release_of(version)))
        served._warm_up()
        return served

    def with_stock(self, ids: list[str]) -> Self:
        return replace(self, recommender=self.recommender.with_stock(ids))

    @property
    def batch_size(self) -> int:
        return max(1, min(_BATCH_QUERIES, _BATCH_SCORES // len(self.recommender.items)))

    def recommend(self, bodies: Sequence[RecommendBody]) -> list[Answer]:
        """All of the bodies have one `batch_key`."""
        recommender = self.recommender
        first = bodies[0]
        details = [None if getattr(first, name) is None else [getattr(b, name) for b in bodies] for name in _DETAILS]
        histories = recommender.histories([body.items for body in bodies], [body.user for body in bodies], *details)
        queries = recommender.queries(histories, **_fields(first, _SHARED_RULES))
        if any(body.exclude for body in bodies):
            numbers = [map(recommender.numbers.find, body.exclude or ()) for body in bodies]
            own = Ragged.of([[number for number in row if number >= 0] for row in numbers])
            queries = replace(queries, excluded=queries.excluded.followed_by(own) if queries.excluded else own)
        lists = recommender.lists(queries, max(body.k for body in bodies))

        answers = []
        for body, found in zip(bodies, lists, strict=True):
            if body.exclude and not found:  # it is an error if the rules leave no item for any history
                recommender.recommend(exclude=body.exclude, allowed=body.allowed, where=body.where)
            entries = [{"item": item, "score": score, "source": source} for item, score, source in found[: body.k]]
            answers.append(self._answer(body, entries))
        return answers

    def explain(self, body: ExplainBody) -> Answer:
        return self._answer(body, self.recommender.explain(**_fields(body, tuple(ExplainBody.model_fields))))

    def _answer(self, body: RecommendBody, entries: list[dict[str, Any]]) -> Answer:
        find = self.recommender.numbers.find
        unknown = [item for item in chain(body.items, body.exclude or (), body.allowed or ()) if find(item) < 0]
        if body.user is not None and self.recommender.number_users([body.user])[0] < 0:
            unknown.append(body.user)
        return {"items": entries, "unknown": list(dict.fromkeys(unknown)), "release": self.release}

    def _warm_up(self) -> None:
        """Load the kernels and fill the caches before a customer waits for that. A model that cannot score fails."""
        recommender = self.recommender
        items = [recommender.items[recommender.trained.popularity.argmax()]]
        for count in 1, 2:
            self.recommend([RecommendBody(items=items)] * count + [RecommendBody()])
        if recommender.users:
            self.recommend([RecommendBody(items=items, user=recommender.users[0])])
        with suppress(InputError):  # its items have no categories
            self.recommend([RecommendBody(items=items, same_category=True, max_per_category=1)])


def _fields(body: RecommendBody, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(body, name) for name in names}
