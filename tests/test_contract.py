"""What every model must do. A new file in models/ is picked up by itself. `--device cuda` trains on a GPU."""

import shutil
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from helpers import histories_of, prepare, queries_of, read_json, scores_of, train_with_sources
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import nextitem
from nextitem.base.hardware import repeatable
from nextitem.base.storage import read_arrays, write_arrays, write_json
from nextitem.data.arrays import offsets_of, ranges
from nextitem.data.feature import ITEM_VECTORS, Feature
from nextitem.data.model_files import EXCLUSIONS, MANIFEST
from nextitem.data.queries import Queries
from nextitem.data.split import TEST, VALID, Split
from nextitem.data.vectors import write_vectors
from nextitem.datasets.ingest import ingest
from nextitem.datasets.settings import ColumnSettings
from nextitem.embeddings.embed import embed
from nextitem.embeddings.settings import Item2VecSettings, LineSettings, Node2VecSettings
from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
from nextitem.features.vilbert import VilbertSettings, encode_pairs
from nextitem.knowledge.build import GraphSettings, build_graph
from nextitem.models import model_class, model_names
from nextitem.models.base import Profile, Range
from nextitem.models.neural import NeuralModel
from nextitem.models.saved import Trained
from nextitem.ranking.metrics import measure
from nextitem.ranking.ranker import Ranker
from nextitem.training.features import RunFeatures
from nextitem.training.fitting import fit_model
from nextitem.training.job import Job
from nextitem.training.loop import Trainer
from nextitem.training.runs import train_run
from nextitem.training.settings import Run

QUICK = {"epochs": 3}
# These do not learn which items follow which, and that is the shop's strongest signal.
SEE_NO_ORDER = ("pop", "s-pop", "bestsellers", "buy-again", "recently-viewed", "tifu-knn", "content-knn")
NEURAL = [name for name in model_names() if issubclass(model_class(name), NeuralModel)]


@dataclass
class Subject:
    name: str
    folder: Path
    trained: Trained
    metrics: dict


@pytest.fixture(scope="module")
def split(shop, contents):
    embed(shop / "split", None, Item2VecSettings(dim=32), shop / "vectors")
    embed(shop / "split", shop / "graph", LineSettings(), shop / "taxonomy")
    return Split.load(shop / "split")


def features_for(name, shop, content=False):
    kind = model_class(name)
    names = {*kind.requires, *kind.optional, *["graph", "text"] * (content and kind.takes_content)}
    return [shop / each for each in sorted(names - {"sources", "image"})]


def set_up(name, shop, split, device, content=False, **settings):
    """The arguments of a trainer."""
    config, settings = Run(name, {}, QUICK | {"device": device} | settings).resolve(Profile.of(split.view("train")))
    inputs = RunFeatures(name, split, features_for(name, shop, content), settings).inputs("train")
    return model_class(name), config, inputs, settings


def train_into(folder, name, shop, device, split_folder=None):
    schedule = {"epochs": 12} if name == "cke" else QUICK  # on a sparse log, its ids learn slowly by design
    run = Run(name, {"min_cases": 100} if name == "cascade" else {}, schedule | {"device": device})
    train_with_sources(run, split_folder or shop / "split", {name: features_for(name, shop)}, folder, folder.parent)
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module", params=model_names())
def subject(request, shop, split, device, tmp_path_factory):
    work = tmp_path_factory.mktemp("contract")
    train_into(work / "model", request.param, shop, device)
    metrics = evaluate(shop / "split", work / "model", EvaluateSettings(), work / "metrics.json", work / "ranks")
    return Subject(request.param, work / "model", Trained.load(work / "model"), metrics)


@pytest.fixture
def cases(split, subject):
    return split.cases(TEST, len(subject.trained.item_ids))


def test_learns_the_planted_signal(subject, cases):
    popularity = subject.trained.popularity
    by_popularity = np.isin(cases.targets.values, np.argsort(-popularity)[:20]).mean()
    if subject.name in SEE_NO_ORDER:
        assert subject.metrics["recall@20"] > 1.5 * 20 / len(popularity)
    else:
        assert subject.metrics["recall@20"] > 1.2 * by_popularity


@pytest.mark.parametrize("name", NEURAL)
def test_every_parameter_is_trained_those_for_content_too(name, shop, split, device):
    trainer = Trainer(*set_up(name, shop, split, device, content=True, weight_decay=0))
    assert any(".content." in key or ".dense." in key for key, _ in trainer.model.named_parameters())
    before = {key: weight.detach().clone() for key, weight in trainer.model.named_parameters()}
    list(trainer.epochs(1))
    after = trainer.model.named_parameters()
    assert [key for key, weight in after if weight.numel() and torch.equal(weight, before[key])] == []


class Waits(TorchDispatchMode):
    """Notes each operation that would copy from the host and wait for that. A read from `meta` fails by itself."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tensors = [each for each in tree_leaves([args, kwargs, result]) if torch.is_tensor(each) and each.ndim]
        if len({each.device for each in tensors}) > 1 and not (kwargs or {}).get("non_blocking"):
            self.found.add(str(operation))
        return result


@pytest.mark.parametrize("name", NEURAL)
def test_a_training_step_never_waits_for_the_device(name, shop, split, monkeypatch):
    """`meta` stands in for a GPU: its tensors have shapes, but no values for the host to read."""
    monkeypatch.setattr("nextitem.training.loop.choose_device", lambda _: torch.device("meta"))
    trainer = Trainer(*set_up(name, shop, split, "cpu", content=True, precision="float32"))
    batches = trainer.begin(0)
    with Waits() as waits:
        assert trainer.step(next(batches)).is_meta
    assert waits.found == set()


@pytest.mark.parametrize("name", NEURAL)
def test_a_training_step_never_waits_for_a_real_gpu(name, shop, split, device):
    """`meta` cannot show the waits inside CUDA's own kernels."""
    if device != "cuda":
        pytest.skip("needs --device cuda")
    trainer = Trainer(*set_up(name, shop, split, device, content=True))
    batch = next(trainer.begin(0))
    torch.cuda.set_sync_debug_mode("error")
    try:
        with repeatable(trainer.model.device):
            assert trainer.step(batch).is_cuda
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_switches_for_a_gpu_are_put_back():
    def switches():
        return (
            torch.are_deterministic_algorithms_enabled(),
            torch.utils.deterministic.fill_uninitialized_memory,
            torch.backends.cudnn.rnn.fp32_precision,
        )

    before = switches()
    with repeatable(torch.device("cpu")):
        assert switches() == before
    with pytest.raises(KeyboardInterrupt), repeatable(torch.device("cuda")):
        assert switches() == (True, False, "ieee")
        raise KeyboardInterrupt
    assert switches() == before


def test_scores_ignore_later_items(subject, cases):
    prefixes = cases.log.select(ranges(cases.starts, cases.lengths), offsets_of(cases.lengths))
    cut_off = replace(Queries.whole(replace(prefixes, users=cases.users)), customers=cases.customers)
    model = subject.trained.model
    np.testing.assert_allclose(scores_of(model, cases), scores_of(model, cut_off), rtol=1e-4, atol=1e-4)


def test_scores_ignore_batch_neighbours(subject, cases):
    model, together = subject.trained.model, scores_of(subject.trained.model, cases)
    for row in range(0, len(cases), 37):
        np.testing.assert_allclose(
            scores_of(model, cases.take(np.array([row])))[0], together[row], rtol=1e-4, atol=1e-4
        )


def test_a_very_long_history_gives_finite_scores(subject):
    history = np.random.default_rng(0).integers(100, size=5000).tolist()
    assert np.isfinite(scores_of(subject.trained.model, queries_of([history, [3]]))).all()


@pytest.mark.parametrize("name", [name for name in model_names() if "sources" not in model_class(name).requires])
def test_saving_and_loading_keep_the_scores(name, shop, split, device, tmp_path):
    arguments = set_up(name, shop, split, device, content=True)
    view = arguments[2].view
    if name in NEURAL:  # as it stands in training, with its content apart from its tables
        trainer = Trainer(*arguments)
        list(trainer.epochs(1))
        model = trainer.model
    else:
        model = fit_model(*arguments, epochs=1).model
    Trained(name, model, view.item_ids, view.popularity, split.rules, {}).save(tmp_path)
    cases = split.cases(VALID, view.items)
    loaded = Trained.load(tmp_path).model
    expected = scores_of(model, cases)
    if name in NEURAL and device != "cpu":  # a saved model answers on the CPU, which rounds otherwise
        np.testing.assert_allclose(scores_of(loaded, cases), expected, rtol=1e-4, atol=1e-4)
        loaded.to(device).eval()
    np.testing.assert_array_equal(scores_of(loaded, cases), expected)


def test_one_seed_gives_the_same_bytes_whatever_the_test_events(subject, shop, split, device, tmp_path):
    items = split.log.items.copy()
    items[split.part == TEST] = np.random.default_rng(0).permutation(items[split.part == TEST])
    replace(split, log=replace(split.log, items=items)).save(tmp_path / "split")
    again = train_into(tmp_path / "model", subject.name, shop, device, tmp_path / "split")
    first = {path.name: path.read_bytes() for path in subject.folder.iterdir()}
    for files in first, again:  # what users met in test is kept for `exclude_seen`, and no model reads it
        checksum = sha256(files.pop(EXCLUSIONS)).hexdigest()
        files[MANIFEST] = files[MANIFEST].replace(checksum.encode(), b"")
    assert again == first


@pytest.mark.filterwarnings("ignore:This .* model does not score by")
def test_recommend_reproduces_the_metrics(subject, split, cases, tmp_path):
    shutil.copytree(subject.folder, tmp_path / "elsewhere")
    sessions = [[split.item_ids[item] for item in history] for history in histories_of(cases)]
    names = np.array(split.rules.actions)[cases.log.actions]
    spans = [slice(start, end) for start, end in zip(cases.starts, cases.ends, strict=True)]
    details = {"actions": [names[span] for span in spans], "times": [cases.log.times[span] / 1e6 for span in spans]}
    lists = nextitem.load(tmp_path / "elsewhere").recommend_many(sessions, k=20, **details)
    # A list of items has no customer behind it, so the figures to match are those without earlier sessions.
    expected = measure(subject.trained.ranker.rank(replace(cases, customers=None), 20), cases.targets, [20], 1)
    with_customers = measure(subject.trained.ranker.rank(cases, 20), cases.targets, [20], 1)
    targets = [split.item_ids[item] for item in cases.targets.values]
    found = [[entry.item for entry in entries] for entries in lists]
    reciprocal = [
        1 / (row.index(target) + 1) if target in row else 0 for row, target in zip(found, targets, strict=True)
    ]
    assert np.mean(np.array(reciprocal) > 0) == pytest.approx(expected["recall@20"], abs=1e-6)
    assert np.mean(reciprocal) == pytest.approx(expected["mrr@20"], abs=1e-5)
    assert with_customers["mrr@20"] == pytest.approx(subject.metrics["mrr@20"], abs=1e-5)


def test_validation_ranks_and_candidates_are_kept(subject, split):
    kept, cases = read_arrays(subject.folder / "validation.safetensors"), split.cases(VALID, split.view("train").items)
    listed = (kept["ranks"] >= 1) & (kept["ranks"] <= 20)
    if "sources" not in subject.trained.model.requires:
        np.testing.assert_array_equal(listed, (kept["items"][:, :20] == cases.targets.values[:, None]).any(axis=1))
    recorded = read_json(subject.folder / "model.json")["training"]["validation"]["recall@20"]
    assert listed.mean() == pytest.approx(recorded, abs=1e-6)


@pytest.mark.parametrize("name", model_names())
def test_the_search_space_holds_valid_settings(name):
    kind = model_class(name)
    assert kind.citation
    for key, values in kind.search_space.items():
        for value in values[:2] if isinstance(values, Range) else values:
            assert getattr(kind.config_class().parse("model", {key: value}), key) == value


# Content that gives the answer away

TASTES = (  # noqa: SIM905
    "guitar apple tennis river winter church coffee horse camera doctor ocean castle pizza rocket garden"
).split()


@pytest.fixture(scope="module")
def tastes(tmp_path_factory):
    """Each user has one of 15 tastes, and an item has under three events to learn from: too few to tell which it suits.

    Each kind of content says so outright. Embeddings come in pairs, of which one has learned from a shuffled graph.
    """
    work = tmp_path_factory.mktemp("tastes")
    random = np.random.default_rng(0)
    ids = [f"i{number}" for number in range(450)]
    taste = np.arange(450) % len(TASTES)
    names = np.array(TASTES)[taste]
    chosen = np.array([user % len(TASTES) + len(TASTES) * random.choice(30, 5, replace=False) for user in range(300)])
    chosen = np.c_[random.integers(450, size=300), chosen]  # each user strays once
    events = {"user": np.arange(300).repeat(6), "item": np.array(ids)[chosen.ravel()], "position": np.arange(1800)}
    items = {"item": ids, "title": names, "category": names, "brand": random.choice(TASTES, 450)}
    (work / "raw").mkdir()
    pl.DataFrame(events).write_csv(work / "raw/events.csv")
    pl.DataFrame(items).write_csv(work / "raw/items.csv")
    prepare(work / "raw", work, split={"protocol": "leave-one-out"})

    build_graph(work / "tables", work / "split", GraphSettings(), work / "graph")
    vectors = (random.normal(size=(len(TASTES), 16))[taste] + 0.1 * random.normal(size=(450, 16))).astype(np.float32)
    for kind in "text", "image":
        write_vectors(work / kind / ITEM_VECTORS, ids, vectors)
        Feature(work / kind, kind, [kind], []).save()
    embedded = pl.DataFrame({"item": ids, "embedding": vectors.tolist()})
    (work / "raw/items.csv").unlink()
    embedded.write_parquet(work / "raw/items.parquet")
    ingest(work / "raw", "table", ColumnSettings(), work / "given-tables")
    build_graph(work / "given-tables", work / "split", GraphSettings(), work / "given")  # a graph without a triple
    for suffix, shuffle in ("", ()), ("-shuffled", "graph"):
        walks = Node2VecSettings(dim=32, shuffle=shuffle)
        embed(work / "split", work / "graph", walks, work / f"vectors{suffix}")
        embed(work / "split", work / "graph", LineSettings(shuffle=shuffle), work / f"taxonomy{suffix}")

    regions = {"features": vectors[:, None].repeat(6, 1).astype(np.float16), "boxes": np.ones((450, 6, 4), np.float32)}
    write_arrays(work / "regions/regions.safetensors", regions | {"labels": np.zeros((450, 6), np.int64)})
    write_json(work / "regions/items.json", ids)
    encode_pairs(work / "tables", work / "regions", VilbertSettings(epochs=1, visual_dim=16), work / "vilbert")
    return work


def kinds_read_by(name):
    model = model_class(name)
    if not model.takes_content:
        return ["graph"] if "vectors" in model.requires else []
    # Without a switch for pictures, a model cannot tell their vectors from those of a text.
    kinds = ["graph", "text", *["image"] * ("image" in model.config_class().model_fields)]
    return kinds + ["given"] * ("graph" in model.requires)


def planted_run(name, kind, is_shuffled):
    """The settings and features with which only this kind of content, if any, is true. All else is shuffled."""
    model = model_class(name)
    features = set(model.requires - {"sources"})
    shuffle = {"graph"} if features else set()
    values = {"dim": 32} if name in NEURAL else {}
    if kind == "given":
        features ^= {"graph", "given"}
    if "vilbert" in features:  # it has read texts and pictures together, so the model's switches choose between them
        values |= {"text": kind == "text", "image": kind == "image"}
        shuffle |= {"text", "image"} if is_shuffled else set()
    elif kind and not (kind in ("graph", "given") and features):
        features.add(kind)
        shuffle.add(kind)
    if name == "mmgcn" and kind in (None, "graph"):  # it cannot run without a modality
        features.add("text")
        shuffle.add("text")
    if not is_shuffled:
        shuffle.discard("graph" if kind == "given" else kind)
    if "graph" in shuffle:
        features = {f"{each}-shuffled" if each in ("vectors", "taxonomy") else each for each in features}
    return Run(name, values, {"shuffle": sorted(shuffle)}), sorted(features)


def briefly_fitted(run, split, folders, device):
    epochs = 20 if run.model == "nfm" else 6  # its products of small vectors start slowly
    run = run.changed({"train.epochs": epochs, "train.batch_size": 150, "train.device": device})
    config, settings = run.resolve(Profile.of(split.view("train")))
    inputs = RunFeatures(run.model, split, folders, settings).inputs("train")
    return fit_model(model_class(run.model), config, inputs, settings, epochs).model, inputs


@pytest.fixture(scope="module")
def recall_with(tastes, device, tmp_path_factory):
    split = Split.load(tastes / "split")
    cases = split.cases(TEST, split.view("train").items)
    known = {}

    def recall(run, features):
        folders = [tastes / feature for feature in features]
        if run.model == "cascade":
            work = tmp_path_factory.mktemp("cascade")
            train_run(Job(Run("ease", {}, {"refit": False}), tastes / "split"), work / "ease", work)
            run = run.changed({"sources": "ease", "min_cases": 100, "trees": 10, "train.monitor": "recall@20"})
            train_run(Job(run, tastes / "split", folders, [work / "ease"]), work / "model", work)
            ranker = Trained.load(work / "model").ranker
        else:
            model, inputs = briefly_fitted(run, split, folders, device)
            ranker = Ranker(model.score, inputs.view.popularity, True, inputs.blank)
        return measure(ranker.rank(cases, 20), cases.targets, [20], 1)["recall@20"]

    def recall_of(name, kind=None, is_shuffled=False):
        run, features = planted_run(name, kind, is_shuffled)
        key = repr((run, features))  # several tests share a run
        if key not in known:
            known[key] = recall(run, features)
        return known[key]

    return recall_of


@pytest.mark.parametrize(("name", "kind"), [(name, kind) for name in model_names() for kind in kinds_read_by(name)])
@pytest.mark.slow
def test_content_that_gives_the_answer_away_gets_through(name, kind, recall_with):
    given = recall_with(name, kind)
    shuffled = recall_with(name, kind, is_shuffled=True)
    without = shuffled if name == "content-knn" else recall_with(name)  # that one has nothing else to go by
    assert given > without + 0.05
    assert shuffled - without < (given - without) / 3


@pytest.mark.slow
def test_attention_prefers_the_relation_that_tells_to_the_one_that_does_not(tastes, device):
    run = Run("mkgat", {"dim": 32, "direct_content": False}, {})
    model, _ = briefly_fitted(run, Split.load(tastes / "split"), [tastes / "graph"], device)
    relations, shares = (model.state()[f"links.{part}"] for part in ("relations", "shares"))
    names = np.array(model.names["relations"])[relations]
    assert shares[names == "taxonomy"].mean() > 1.2 * shares[names == "brand"].mean()  # each item has one of each
