"""From the folders of a run's features to its model's inputs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nextitem.base.console import notes
from nextitem.base.errors import InputError
from nextitem.base.storage import read_arrays, read_json
from nextitem.data.arrays import NO_ITEMS, Ragged, distinct_pairs, offsets_of, ranges, unit_rows
from nextitem.data.controls import shuffled_events, shuffled_graph
from nextitem.data.feature import CATEGORY_VECTORS, ITEM_VECTORS, PATHS, WORDS, Feature
from nextitem.data.graph import Graph
from nextitem.data.split import Split, View, ViewName
from nextitem.models import model_class
from nextitem.models.inputs import CONTENT_DIM, Content, Inputs, Pairs, Taxonomy
from nextitem.training.settings import TrainSettings

_MOST_ENTITIES, _KINDS, _SAMPLE = 24, 6, 20_000
_FINER_DIM = 384
_HOW_TO_GET = {
    "vectors": "item vectors: give its run `uses: features/<name>`, with an `embed` entry of any method but line",
    "taxonomy": "the taxonomy's vectors: give its run `uses: features/<name>`, with an `embed` entry of method line",
    "graph": "a knowledge graph: give its run `uses: features`, with an entry under `graph` for its dataset",
    "vilbert": "ViLBERT: give its run `uses: features`, with an entry under `vilbert` for its dataset",
}


class RunFeatures:
    """An embedding or a ViLBERT that a model requires goes to it as it is. Every other feature becomes content."""

    def __init__(self, model: str, split: Split, folders: Sequence[Path], settings: TrainSettings) -> None:
        kind, features = model_class(model), [Feature.load(folder, split) for folder in folders]
        features = [feature for feature in features if feature.kind != "regions"]  # they reach a run through vilbert
        _check_shuffle(settings.shuffle, features, split)
        self._split, self._settings = shuffled_events(split, settings.shuffle, settings.seed), settings
        chosen = assign(model, [(_offers(feature), feature.folder.name) for feature in features])
        self._required = {need: features[place] for need, place in chosen.items()}
        features = [feature for feature in features if feature not in self._required.values()]
        for need, feature in self._required.items():
            if need in map(_offers, features):
                notes.info("%s starts from %s, the first that suits it.", model, feature.folder.name)
        for name in kind.optional:
            if all(feature.kind != name for feature in features):
                notes.info("%s can use the %s feature, and this run has none.", model, name)
        self._content = features

    def inputs(self, name: ViewName, embedded_on: ViewName | None = None) -> Inputs:
        view, side = self._split.view(name, self._settings.cold_items), embedded_on or name
        vectors = taxonomy = entities = graph = pairs = words = None
        if feature := self._required.get("vectors"):
            vectors = _rows(*_read(feature.folder / side / ITEM_VECTORS, view.item_ids))
        if feature := self._required.get("taxonomy"):
            paths = read_arrays(feature.folder / side / PATHS)["paths"][: view.items]
            from nextitem.data.vectors import read_names

            categories = feature.folder / side / CATEGORY_VECTORS
            names = [name.partition(":")[2] for name in read_names(categories)]
            taxonomy = Taxonomy(paths, _read(categories)[0], names)
        if feature := self._required.get("vilbert"):
            from nextitem.features.two_streams import BELOW, SHAPE, WEIGHTS  # imports torch

            below, weights = (read_arrays(feature.folder / name) for name in (BELOW, WEIGHTS))
            rows = self._vectors(feature, feature.folder, view)[1]
            pairs = Pairs(rows, below, weights, read_json(feature.folder / SHAPE))
        compact, kinds, stages = [], NO_ITEMS, []
        finer = []
        relations: tuple[str, ...] = ()
        for feature in self._content:
            if feature.kind == "graph":
                graph = shuffled_graph(Graph.load(feature.folder), self._settings.shuffle, self._settings.seed)
                has_vectors = (feature.folder / ITEM_VECTORS).exists()
                if len(graph.triples) or not has_vectors:
                    entities, kinds, relations = _shared_entities(graph, view.items)
                if not has_vectors:
                    continue
            folder = feature.folder / side if feature.kind == "embed" else feature.folder
            found, rows = self._vectors(feature, folder, view)
            compact.append(_rows(_compact(found), rows))
            finer.append(partial(self._finer, feature, folder, view))
            stages.append("given vectors" if feature.kind == "graph" else feature.kind)
            if (folder / WORDS).exists():
                words = Ragged(**read_arrays(folder / WORDS)).take_or_empty(rows)
        content = Content(tuple(compact), entities, kinds, tuple(stages), relations, words, tuple(finer))
        return Inputs(view, vectors, taxonomy, content, graph, pairs)

    def _finer(self, feature: Feature, folder: Path, view: View) -> np.ndarray:
        found, rows = self._vectors(feature, folder, view)
        return _rows(_compact(found, min(_FINER_DIM, found.shape[1])), rows)

    def _vectors(self, feature: Feature, folder: Path, view: View) -> tuple[np.ndarray, np.ndarray]:
        found, rows = _read(folder / ITEM_VECTORS, view.item_ids)
        if feature.kind != "embed" and feature.signals[0] in self._settings.shuffle:
            rows = np.append(np.random.default_rng(self._settings.seed).permutation(len(found)), -1)[rows]
        return found, rows


def assign(model: str, offers: Sequence[tuple[str, str]]) -> dict[str, int]:
    """From each feature's offer and name, the place of those that go to the model as they are."""
    kind, kinds = model_class(model), [offer for offer, _ in offers]
    for need in sorted(kind.requires & _HOW_TO_GET.keys() - set(kinds)):
        raise InputError(f"{model} needs {_HOW_TO_GET[need]}.")
    if kinds.count("graph") > 1:
        raise InputError("A run takes one graph. Name the one that you mean in its `features`.")
    chosen = {need: kinds.index(need) for need in sorted(kind.requires & _HOW_TO_GET.keys() - {"graph"})}
    for place, (offer, name) in enumerate(offers):
        if not (kind.takes_content or place in chosen.values() or offer in kind.requires & {"graph"}):
            raise InputError(f"{model} cannot use the feature {name}.")
    return chosen


def _offers(feature: Feature) -> str:
    if feature.kind != "embed":
        return feature.kind
    return "taxonomy" if (feature.folder / "train" / PATHS).exists() else "vectors"


def _check_shuffle(signals: Sequence[str], features: Sequence[Feature], split: Split) -> None:
    """A control that shuffles nothing, or only half of a signal, would mislead."""
    for signal in signals:
        carriers = [feature for feature in features if signal in feature.signals]
        if not (carriers or signal == "order" or (signal == "actions" and split.rules.actions)):
            raise InputError(f"train.shuffle names {signal}, but this run reads no {signal}.")
        for feature in carriers:
            if feature.kind == "vilbert" and not set(feature.signals) <= set(signals):
                raise InputError("ViLBERT has read text and pictures together, so train.shuffle must name both.")
            if feature.kind == "embed" and signal not in feature.shuffled:
                raise InputError(
                    f"train.shuffle names {signal}, but the embedding {feature.folder.name} learned from the true "
                    f"{signal}. Use an `embed` entry with `shuffle: {signal}`."
                )


def _read(path: Path, names: Sequence[str] = ()) -> tuple[np.ndarray, np.ndarray]:
    from nextitem.data.vectors import read_vectors  # a run without features need not import Arrow

    return read_vectors(path, names)


def _rows(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.where(rows[:, None] >= 0, vectors[rows], np.float32(0))


def _compact(vectors: np.ndarray, width: int = CONTENT_DIM) -> np.ndarray:
    """The directions' first principal components. A dense layer on all 2,048 of a picture would triple a step."""
    from scipy.linalg import eigh

    vectors, dim = unit_rows(vectors), vectors.shape[1]
    vectors -= vectors.mean(0)
    if dim > width:
        sample = vectors[:: -(-len(vectors) // _SAMPLE)]
        vectors = vectors @ eigh(sample.T @ sample, subset_by_index=(dim - width, dim - 1))[1]
    return np.pad(unit_rows(vectors), ((0, 0), (0, width - vectors.shape[1])))


def _shared_entities(graph: Graph, items: int) -> tuple[Ragged | None, np.ndarray, tuple[str, ...]]:
    """Each item's neighbours and categories that another item has too, the most common first; and their kinds."""
    neighbours = graph.neighbours().take(np.arange(graph.items))
    placed, levels = np.nonzero(graph.paths >= 0)
    linked = neighbours.values[neighbours.values < graph.items]  # two linked items share each other
    owners, entities = distinct_pairs(
        np.concatenate([neighbours.owners, placed, linked]),
        np.concatenate([neighbours.values, graph.paths[placed, levels], linked]),
    )
    sharers = np.bincount(entities)[entities]
    kept = np.flatnonzero((sharers > 1) & (sharers < graph.items))
    if not len(kept):
        notes.warning("No entity of the graph tells some items from the others, so the graph adds nothing.")
        return None, NO_ITEMS, ()
    kept = kept[np.lexsort((-sharers[kept], owners[kept]))]
    shared, numbers = np.unique(entities[kept], return_inverse=True)
    counts = np.bincount(owners[kept], minlength=graph.items)
    firsts, counts = offsets_of(counts)[:items], np.minimum(counts[:items], _MOST_ENTITIES)

    relations = np.zeros(len(graph.entities), np.int32)
    for end in 0, 2:
        relations[graph.triples[:, end]] = graph.triples[:, 1]
    by_use = np.argsort(-np.bincount(relations[entities[kept]]), kind="stable")
    kinds = np.minimum(np.argsort(by_use)[relations[shared]], _KINDS - 1)
    names = [graph.relations[relation] for relation in by_use[: len(np.unique(relations[shared]))]]
    names[_KINDS - 1 :] = [" or ".join(names[_KINDS - 1 :][:3]) + " and others" * (len(names) > _KINDS + 2)]
    return Ragged(offsets_of(counts), numbers[ranges(firsts, counts)]), kinds, tuple(names[: kinds.max() + 1])
