"""What every model must do. A new file in models/ is picked up by itself. `--device cuda` trains on a GPU."""

import shutil
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import histories_of, queries_of, read_json, scores_of, train_with_sources
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import nextitem
from nextitem.base.hardware import repeatable
from nextitem.base.storage import read_arrays
from nextitem.data.arrays import offsets_of, ranges
from nextitem.data.model_files import EXCLUSIONS, MANIFEST
from nextitem.data.queries import Queries
from nextitem.data.split import TEST, VALID, Split
from nextitem.embeddings.embed import embed
from nextitem.embeddings.settings import Item2VecSettings, LineSettings
from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
from nextitem.models import model_class, model_names
from nextitem.models.base import Profile, Range
from nextitem.models.neural import NeuralModel
from nextitem.models.saved import Trained
from nextitem.ranking.metrics import measure
from nextitem.training.features import RunFeatures
from nextitem.training.fitting import fit_model
from nextitem.training.loop import Trainer
from nextitem.training.settings import Run

QUICK = {"epochs": 3}
# The only signals that these can see are popularity and repeats.
SEE_NO_ORDER = ("pop", "s-pop", "bestsellers", "buy-again", "recently-viewed", "tifu-knn")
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
    run = Run(name, {"min_cases": 100} if name == "cascade" else {}, QUICK | {"device": device})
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
