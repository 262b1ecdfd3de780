"""No setting is accepted and then ignored.

The tests go through the fields of each settings class, so a new field fails until it has a value in a table here.
"""

import json
import shutil
import sys
import threading
from contextlib import chdir
from functools import cache, partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import polars as pl
import pytest
import torch
from helpers import ROOT, fit, invoke, prepare, read_params, run_stages, scores_of
from PIL import Image

from nextitem.base.errors import InputError
from nextitem.base.settings import UnusedSettingError
from nextitem.base.storage import write_arrays, write_json
from nextitem.data.split import VALID, Split
from nextitem.datasets import download
from nextitem.datasets.synthetic.shop import ShopSettings
from nextitem.datasets.synthetic.write import LAYOUTS, write_shop
from nextitem.embeddings import settings as embeddings
from nextitem.embeddings.embed import embed
from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
from nextitem.export.settings import ExportSettings
from nextitem.features.image import ImageSettings, encode_images
from nextitem.features.regions import RegionSettings, find_regions
from nextitem.features.resnet import PictureEncoder
from nextitem.features.sentences import SentenceSettings
from nextitem.features.sif import SifSettings
from nextitem.features.text import encode_text, parse_text
from nextitem.features.vilbert import VilbertSettings, encode_pairs
from nextitem.knowledge.build import GraphSettings, build_graph
from nextitem.models import model_class, model_names
from nextitem.models.base import Profile
from nextitem.models.saved import Trained
from nextitem.pipeline.check import check
from nextitem.pipeline.params import Folders, Params
from nextitem.pipeline.runner import STAGES, run_stage
from nextitem.pipeline.studies import study_names
from nextitem.report.settings import ReportSettings
from nextitem.training.effects import ignored_by, unused
from nextitem.training.features import RunFeatures
from nextitem.training.fitting import fit_model
from nextitem.training.job import Job
from nextitem.training.runs import train_run
from nextitem.training.settings import Run, TrainSettings


def assert_each_counts(kind, others, observe, base=None, refused=()):
    """Each field of `kind` changes what `observe` gives for a dict of settings, or is `refused`.

    `others` has a second value for each field. A dict there also holds the settings that the field needs.
    """
    assert not kind.model_fields.keys() - others.keys(), "give each new field a second value"
    seen = cache(lambda text: observe(json.loads(text)))
    ignored = []
    for name in kind.model_fields:
        change = others[name] if isinstance(others[name], dict) else {name: others[name]}
        before = (base or {}) | {key: value for key, value in change.items() if key != name}
        if name in refused:
            with pytest.raises(InputError, match=name):
                observe(before | change)
        elif seen(json.dumps(before)) == seen(json.dumps(before | change)):
            ignored.append(name)
    assert ignored == []
    first = json.dumps(base or {})
    assert observe(base or {}) == seen(first), "a result that varies by itself would hide an ignored setting"


def files_in(folder, skip=()):
    """Manifests repeat the settings, so a test skips them."""
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name not in skip)
    return {str(path.relative_to(folder)): sha256(path.read_bytes()).hexdigest() for path in paths}


def fields_read(settings, stage):
    """The fields that `stage` reads of the settings."""
    read = set()

    class Watched(type(settings)):
        def __getattribute__(self, name):
            read.add(name)
            return super().__getattribute__(name)

    watched = Watched(**dict(settings))
    read.clear()
    stage(watched)
    return read & type(settings).model_fields.keys()


@pytest.fixture
def new_folder(tmp_path):
    return lambda: Path(mkdtemp(dir=tmp_path)) / "out"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A tiny shop with ratings, its features, and some items without events."""
    work = tmp_path_factory.mktemp("tiny")
    write_shop(work / "raw", "table", ShopSettings(sessions=120, items=100, users=30, mean_length=7, pictures=False))
    events = pl.read_csv(work / "raw/events.csv")
    events.with_columns(rating=4 + pl.int_range(pl.len()) % 2).write_csv(work / "raw/events.csv")
    prepare(work / "raw", work, split={"valid": 0.4})
    build_graph(work / "tables", work / "split", GraphSettings(), work / "graph")
    encode_text(work / "tables", SifSettings(dim=8, epochs=1), work / "text")
    # The text's vectors stand in for those of the pictures.
    shutil.copytree(work / "text", work / "image")
    for path in (work / "image").glob("*.json"):
        path.write_text(path.read_text().replace('"text"', '"image"'))
    embed(work / "split", None, embeddings.Item2VecSettings(dim=8, epochs=1), work / "vectors")
    embed(work / "split", work / "graph", embeddings.LineSettings(dim=8, epochs=2), work / "taxonomy")
    return work


@pytest.fixture(scope="module")
def vilbert_reads(tiny):
    """Pretrains ViLBERT on random regions, into the tiny shop's folder."""
    items = Split.load(tiny / "split").item_ids
    shape = len(items), 6
    arrays = {
        "features": np.random.default_rng(0).normal(size=(*shape, 8)).astype(np.float16),
        "boxes": np.ones((*shape, 4), np.float32),
        "labels": np.zeros(shape, np.int64),
    }
    write_arrays(tiny / "regions/regions.safetensors", arrays)
    write_json(tiny / "regions/items.json", items)
    settings = VilbertSettings(epochs=1, visual_dim=8, max_tokens=4)
    return fields_read(settings, lambda each: encode_pairs(tiny / "tables", tiny / "regions", each, tiny / "vilbert"))


# The stages before training


def test_download(monkeypatch, new_folder):
    def observe(values):
        fetch = MagicMock()
        monkeypatch.setattr(download, "fetch_zip", fetch)
        monkeypatch.setattr(download, "_from_wheel", lambda _: None)
        out = new_folder()
        download.download(values, "movielens", out / "files", out)
        return [(call.args[0], call.args[2]) for call in fetch.call_args_list]

    others = {"source": "ml-100k-kg", "release": "ml-1m", "mirror": "https://mirror.invalid", "sha256": "a" * 64}
    assert_each_counts(download.DownloadSettings, others, observe, {"source": "movielens"})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_generated_download(layout, new_folder):
    def observe(values):
        out = new_folder()
        download.download({"source": "generated"} | values, layout, out / "files", out)
        return files_in(out)

    others = {"sessions": 31, "items": 21, "users": 7, "mean_length": 4, "days": 1, "seed": 1, "pictures": False}
    others |= {"editions": 2, "taste": 0.5}
    others |= dict.fromkeys(["order", "action", "taxonomy", "attribute", "text", "image", "repeat", "noise"], 9)
    refused = {"table": [], "yoochoose": ["pictures", "users"]}.get(layout, ["pictures"])
    assert_each_counts(ShopSettings, others, observe, {"sessions": 30, "items": 20}, refused)


def test_graph(tiny, new_folder):
    def observe(values):
        out = new_folder()
        build_graph(tiny / "tables", tiny / "split", GraphSettings.parse("graph", values), out)
        return files_in(out)

    assert_each_counts(GraphSettings, {"relations": "brand", "min_triples": 50, "collaborative": True}, observe)


def test_sif(tiny, new_folder):
    def observe(values):
        out = new_folder()
        encode_text(tiny / "tables", parse_text("text", values), out)
        return files_in(out)

    others = {"method": "lsa", "dim": 4, "a": 1, "window": 1, "min_count": 1, "epochs": 3, "seed": 1}
    assert_each_counts(SifSettings, others, observe, {"dim": 8, "epochs": 2}, refused=["method"])


@pytest.mark.parametrize("method", embeddings._METHODS)
@pytest.mark.slow
def test_embed(method, tiny, new_folder):
    def observe(values):
        settings = embeddings.parse_embed("embed", values)
        out = new_folder()
        embed(tiny / "split", tiny / "graph" if "graph" in settings.signals else None, settings, out)
        return files_in(out / "train")

    kind = embeddings._METHODS[method]
    default = kind()
    others = {"method": "transe" if method == "line" else "line", "dim": 4, "epochs": 2, "learning_rate": 0.1}
    others |= {"seed": 1, "shuffle": kind.signals[0], "window": 1, "architecture": "cbow", "subsample": 0.001}
    others |= {"walks": 1, "length": 5, "p": 9, "q": 9}
    others["objective"] = "negative" if getattr(default, "objective", "") == "hierarchical" else "hierarchical"
    others["negatives"] = {"negatives": 2} | ({} if method == "line" else {"objective": "negative"})
    assert_each_counts(kind, others, observe, {"method": method, "dim": 8, "epochs": 1})


@pytest.mark.slow
def test_vilbert_reads_each_setting(vilbert_reads):
    assert vilbert_reads == VilbertSettings.model_fields.keys()


class Network(PictureEncoder):
    """Stands in for each pretrained network."""

    max_seq_length = prompts = default_prompt_name = None

    def __init__(self):
        super().__init__(torch.device("cpu"), torch.float32)

    def forward(self, pixels):
        return np.ones((len(pixels), 6 * 8), np.float32)


@pytest.mark.parametrize(("kind", "stage"), [(ImageSettings, encode_images), (RegionSettings, find_regions)])
def test_the_picture_stages_read_each_setting(kind, stage, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("nextitem.features.image.ResNet", lambda *_: Network())
    monkeypatch.setitem(sys.modules, "nextitem.features.detectors", SimpleNamespace(load_detector=lambda *_: Network()))
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.png"
        pl.DataFrame({"item": ["a"], "image": [url]}).write_parquet(tmp_path / "items.parquet")
        settings = kind(cache=tmp_path / "cache", private_hosts=True)
        read = fields_read(settings, lambda each: stage(tmp_path, tmp_path, each, tmp_path / "out"))
    assert read == kind.model_fields.keys()


def test_the_sentence_encoder_reads_each_setting(tiny, tmp_path, monkeypatch):
    library = SimpleNamespace(SentenceTransformer=lambda *_, **__: Network())
    monkeypatch.setitem(sys.modules, "sentence_transformers", library)
    monkeypatch.setattr("nextitem.features.sentences._encode", lambda _, texts: np.ones((len(texts), 2), np.float32))
    settings = parse_text("text", {"method": "sentence-transformers", "cache": tmp_path})
    read = fields_read(settings, lambda each: encode_text(tiny / "tables", each, tmp_path / "out"))
    assert read | {"method"} == SentenceSettings.model_fields.keys()  # the method has chosen the class


# Models and the trainer

MODEL_VALUES = {
    **{"dim": 4, "max_length": 2, "dropout": 0.6, "scale": 3, "repeat_bonus": [1, 1], "paper": True, "hidden": 5},
    **{"heads": 1, "head_dim": 2, "blocks": 1, "widening": 1, "distance_bias": False, "users": True, "recent": 1},
    **{"neighbours": 2, "shrinkage": 0, "reach": 1, "decay": 0.2, "l2": 1, "alpha": 1, "sample": 1, "idf_power": 0},
    **dict.fromkeys(["query_scale", "shared_scale", "age_scale", "after_scale", "before_scale"], 9),
    **{"short_length": 2, "long_length": 0, "long_dim": 4, "long_layers": 1, "exact": True, "frozen": True},
    **{"min_rating": 5, "liked_actions": "cart", "hops": 1, "memory": 1, "taxonomy": False},
    **{"text": False, "image": False, "triples": False, "depth": 2, "aggregator": "concat", "kg_depth": 2},
    **{"kg_weight": 0.5, "kg_training": "pretrained", "kg_batch": 16, "translation": "transe"},
    "kg_neighbours": {"kg_neighbours": 1, "kg_depth": 1},
    "kg_pretraining_steps": {"kg_pretraining_steps": 1, "kg_training": "pretrained"},
    **{"gamma": 0.45, "walks": 1, "walk_length": 2, "walk_entities": 1, "walk_dim": 2},
    **{"actions": False, "encoder": "gru", "gate": "without-local", "tuned_items": 2, "tuning_pace": 0},
    **{"direct_content": False, "hide_targets": False, "readout": "concat", "local": "item", "collaborative": True},
    "similar_items": {"similar_items": 1, "direct_content": True},
    **{"half_life": 0.5, "own_weight": 0.2, "groups": 1, "basket_decay": 0.5, "group_decay": 0.2, "popularity": 1},
}
OWN_VALUES = {
    "gru4rec": {"actions": True},
    "tifu-knn": {"basket_decay": {"basket_decay": 0.5, "groups": 1}},
    "mkgat": {"translation": "transr"},
    "kgat": {"readout": "sum"},
    "mmks": {"translation": {"translation": "transr", "kg_weight": 1}, "direct_content": True},
    "pdnn": {name: {name: MODEL_VALUES[name], "short_length": 2} for name in ("min_rating", "liked_actions", "exact")},
}
TWO_STEPS = {"epochs": 1, "batch_size": 300, "device": "cpu"}


def scorer(name, tiny):
    """Gives a function from settings to the scores after one short epoch."""
    kind = model_class(name)
    split = Split.load(tiny / "split")
    stages = {*kind.requires, *kind.optional}
    if "text" in kind.config_class().model_fields and "vilbert" not in stages:
        stages |= {"text", "image"}
    inputs = RunFeatures(name, split, [tiny / stage for stage in sorted(stages)], TrainSettings()).inputs("train")
    cases = split.cases(VALID, inputs.view.items)
    cases = cases.take(np.flatnonzero(cases.lengths))

    def observe(values):
        run = Run(name, {}, TWO_STEPS).changed(values)
        assert not unused(run)
        config, settings = run.resolve(Profile.of(inputs.view))
        if getattr(config, "kg_pretraining_steps", 0) > 2:
            config = config.model_copy(update={"kg_pretraining_steps": 2})
        model = fit_model(kind, config, inputs, settings, 1).model
        return sha256(scores_of(model, cases).tobytes()).hexdigest()

    return observe


@pytest.mark.parametrize("name", [name for name in model_names() if name != "cascade"])
@pytest.mark.slow
def test_a_model(name, tiny, request):
    if "vilbert" in model_class(name).requires:
        request.getfixturevalue("vilbert_reads")
    kind = model_class(name).config_class()
    base = {"dim": 8} if "dim" in kind.model_fields else {}
    refused = ["translation"] if name == "kgat" else []
    assert_each_counts(kind, MODEL_VALUES | OWN_VALUES.get(name, {}), scorer(name, tiny), base, refused)


def test_cascade(tiny, new_folder, monkeypatch):
    """The tiny shop has too few cases for a tree to split, so the ranker's arguments stand for its trees."""
    boosted = MagicMock(side_effect=StopIteration)
    monkeypatch.setattr("lightgbm.train", boosted)

    @cache
    def source(name):
        out = new_folder()
        train_run(Job(Run(name, {}, {}), tiny / "split"), out, new_folder())
        return out

    def observe(values):
        run = Run("cascade", values, {})
        if unused(run):
            raise InputError(str(unused(run)))
        try:
            train_run(Job(run, tiny / "split", [], [*map(source, values["sources"])]), new_folder(), new_folder())
        except StopIteration:
            options, examples, trees = boosted.call_args.args
            return options["learning_rate"], examples.data.tobytes(), trees
        return None

    others = {"sources": ["pop"], "depth": 8, "other_depth": 0, "trees": 2, "learning_rate": 0.5, "min_cases": 999}
    others |= {"max_cases": 100, "source_configs": [{"dim": 8}], "exclude_seen": True, "blocks": "item"}
    base = {"sources": ["pop", "s-pop"], "min_cases": 10, "depth": 16}
    kind = model_class("cascade").config_class()
    assert_each_counts(kind, others, observe, base, ["source_configs", "exclude_seen", "blocks"])


TRAIN_VALUES = {
    **{"seed": 1, "seeds": 2, "trials": 4, "refit": True, "monitor": "mrr@5", "validation_cases": 20, "epochs": 3},
    **{"batch_size": 100, "loss": "bce", "negatives": 8, "shared_negatives": False, "sampling_power": 2},
    **{"optimizer": "adagrad", "learning_rate": 0.1, "item_learning_rate": 0.5, "weight_decay": 0.5, "l2": 0.1},
    **{"warmup_steps": 9, "rate_decay": False, "recency": 1, "cold_items": True, "shuffle": "order"},
    "precision": "bfloat16",
    "patience": {"patience": 1, "epochs": 9, "item_learning_rate": 9, "learning_rate": 0.5},
    "bpr_max_penalty": {"bpr_max_penalty": 1, "loss": "bpr-max"},
    "device": "cuda",
}


@pytest.mark.slow
def test_train(tiny, new_folder, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)

    def observe(values):
        out = new_folder()
        job = Job(Run("glance", {"dim": 8}, values), tiny / "split", [tiny / "text"])
        train_run(job, out / "model", out / "curves")
        return files_in(out, skip=["model.json"])

    base = {"epochs": 1, "batch_size": 200, "negatives": 16, "refit": False, "precision": "float32"}
    assert_each_counts(TrainSettings, TRAIN_VALUES, observe, base, refused=["device"])


@pytest.mark.parametrize("name", [name for name in model_names() if name != "cascade"])
@pytest.mark.slow
def test_the_trainers_settings_are_called_ignored_where_they_change_nothing(name, tiny, request):
    kind = model_class(name)
    if "vilbert" in kind.requires:
        request.getfixturevalue("vilbert_reads")
    observe = scorer(name, tiny)
    for paper in [{}, {"paper": True}] if kind.paper else [{}]:
        base = paper | ({"dim": 8} if "dim" in kind.config_class().model_fields else {})
        ignored = ignored_by(Run(name, base, {}), len({*kind.requires, *kind.optional}))
        before = observe(base)
        for key in "learning_rate", "item_learning_rate", "negatives":
            is_same = observe(base | {f"train.{key}": TRAIN_VALUES[key]}) == before
            assert is_same == (key in ignored), key


# The stages after training


@pytest.fixture(scope="module")
def project(tiny, tmp_path_factory):
    """Two datasets with trained runs."""
    folder = tmp_path_factory.mktemp("project")
    blocks = read_params(ROOT)
    blocks |= {name: {} for name in ("graph", "text", "image", "regions", "vilbert", "embed", "cascades")}
    dataset = {"path": str(tiny / "raw"), "format": "table", "download": {}, "columns": {}, "sessionize": {}}
    blocks["datasets"] = {"a": dataset | {"split": {}}, "b": dataset | {"split": {"valid": 0.3}}}
    blocks["runs"] = {
        f"{name}-{model}": {"dataset": name, "model": model, "uses": "split"}
        for name, model in [("a", "pop"), ("a", "s-pop"), ("b", "pop")]
    }
    (folder / "params.yaml").write_text(json.dumps(blocks))
    (folder / "dvc.yaml").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nextitem.report.report.as_html", lambda _: "")  # the charts take seconds
        run_stages(folder)
    return folder


def params_of(project, **blocks):
    return Params(json.loads((project / "params.yaml").read_text()) | blocks, Folders(project))


def test_evaluate(project, new_folder):
    def observe(values):
        settings = EvaluateSettings.parse("evaluate", values)
        return evaluate(project / "data/a/split", project / "models/a-pop", settings, new_folder(), new_folder())

    assert_each_counts(EvaluateSettings, {"k": 3}, observe)


def test_report(project, new_folder, monkeypatch):
    monkeypatch.setattr("nextitem.report.report.as_html", lambda _: "")

    def observe(values):
        out = new_folder()
        run_stage(params_of(project, report=values), STAGES["report"], place=lambda path: out / path.name)
        return files_in(out)

    assert_each_counts(ReportSettings, {"metric": "mrr@5", "against": "a-pop"}, observe)


@pytest.mark.slow
def test_exports(project, tiny, tmp_path):
    folder = shutil.copytree(project, tmp_path / "project")

    def observe(values):
        params = params_of(folder, exports={"mine": values})
        with chdir(folder):
            outs = [run_stage(params, STAGES[stage], "mine") for stage in ("choose", "refit", "stock", "export")]
        return files_in(outs[-1][0].parent)

    others = {"dataset": "b", "runs": "a-pop", "metric": "mrr@1", "k": 3, "exclude_seen": True, "format": "parquet"}
    items = pl.read_csv(tiny / "raw/items.csv")
    items.select("item").head(30).write_csv(folder / "stock.csv")
    others |= {"allowed": "stock.csv", "exclude": items["item"].head(50).to_list(), "exclude_actions": "view"}
    others |= {"where": {"where": {"brand": items["brand"][0]}}, "same_category": True, "max_per_category": 1}
    assert_each_counts(ExportSettings, others, observe, {"dataset": "a"})


# Settings that need others


@pytest.mark.parametrize(
    ("model", "settings", "need"),
    [
        ("sr-i2v", "embed.negatives=9", "objective: negative"),
        ("sr-i2v", "model.alpha=3 model.max_length=1", "max_length"),
        ("glance", "train.bpr_max_penalty=1", "loss: bpr-max"),
        ("cascade", "train.bpr_max_penalty=1", "loss: bpr-max"),
        ("glance", "train.sampling_power=1 train.negatives=all", "negatives"),
        ("cascade", "model.source_configs=[{dim:8}]", "sources' own runs"),
        ("cascade", "model.exclude_seen=true", "split.exclude_seen"),
        ("cascade", "model.other_depth=8 model.sources=pop", "second source"),
        ("cascade", "graph.collaborative=true", "node2vec"),
        ("decay-knn", "model.decay=0.1 model.max_length=1", "max_length"),
        ("ease", "model.decay=0.1 model.max_length=1", "max_length"),
        ("vstan", "model.query_scale=9 model.max_length=1", "max_length"),
        ("seq-mf", "model.recent=9 model.max_length=1", "max_length"),
        ("pdnn", "model.min_rating=2 model.long_length=0", "long_length"),
        ("tmrn", "model.memory=5 model.hops=0", "hops"),
        ("sasrec", "model.heads=4 model.max_length=1", "max_length"),
        ("tmrn", "graph.min_triples=2", "more than the categories"),
        ("cke", "model.kg_pretraining_steps=5", "kg_training: pretrained"),
        ("kgat", "model.kg_batch=16 model.kg_weight=0", "kg_weight"),
        ("mkgat", "model.kg_depth=2 model.kg_weight=0", "kg_weight"),
        ("mkgat", "model.features=text model.text=false", "text: true"),
        ("mmks", "model.gamma=0.3 model.walk_entities=0", "walk_entities"),
        ("mmks", "model.walks=3 model.triples=false", "triples"),
        ("mmks", "model.hidden=8 model.actions=false", "actions"),
        ("mmks", "model.aggregator=concat model.kg_depth=0", "kg_depth"),
        ("mmks", "image.weights=mine.pth", "input for the image stage"),
        ("vmkgat", "model.kg_neighbours=4", "kg_depth"),
        ("vmkgat", "model.tuned_items=4 model.tuning_pace=0", "tuning_pace"),
        ("vmkgat", "vilbert.epochs=2", "pictures"),
    ],
)
def test_fit_names_a_setting_without_effect_and_what_it_needs(model, settings, need, tiny, tmp_path):
    key = settings.partition("=")[0]
    with pytest.raises(InputError, match=f"{key} .*would have no effect. It needs .*{need}"):
        fit(tiny / "raw", "table", model, tmp_path / "model", settings.split())


@pytest.mark.parametrize("values", [{"release": "ml-1m"}, {"source": "ml-100k-kg", "sha256": "a" * 64}])
def test_only_movielens_has_releases(values):
    with pytest.raises(UnusedSettingError, match="source: movielens"):
        download.parse_download(values)


def test_a_default_is_never_refused():
    assert download.parse_download({"release": "ml-10m"})[0].source == "local"
    assert embeddings.parse_embed("embed", {"negatives": 5}).objective == "hierarchical"
    assert not unused(Run("cascade", {"exclude_seen": False}, {}))
    assert not unused(Run("ease", {"max_length": 1, "decay": 0.7}, {}))
    assert not unused(Run("mmks", {"paper": True, "walk_entities": 0, "walk_dim": 100, "actions": False}, {}))


def test_a_saved_model_loads_whatever_its_settings(tiny, tmp_path):
    run = Run("decay-knn", {"max_length": 1, "decay": 0.1}, {"bpr_max_penalty": 1})
    train_run(Job(run, tiny / "split"), tmp_path / "model", tmp_path / "curves")
    assert Trained.load(tmp_path / "model").model.config.decay == 0.1


def runs_of(model, *entries):
    return {f"run{n}": {"dataset": "a", "model": model, "uses": "split"} | each for n, each in enumerate(entries)}


def test_a_shared_block_must_count_for_one_of_its_runs(project):
    penalty = {"bpr_max_penalty": 1}
    for blocks, key in (
        ({"train": penalty}, "train.bpr_max_penalty"),
        ({"models": {"glance": {"train": penalty}}}, "models.glance.train.bpr_max_penalty"),
    ):
        check(params_of(project, **blocks, runs=runs_of("glance", {}, {"train": {"loss": "bpr-max"}})))
        with pytest.raises(UnusedSettingError, match=f"^{key} would"):
            check(params_of(project, **blocks, runs=runs_of("glance", {}, {})))
    with pytest.raises(UnusedSettingError, match=r"^runs\.run0\.train\.bpr_max_penalty"):
        check(params_of(project, runs=runs_of("glance", {"train": penalty}, {"train": {"loss": "bpr-max"}})))
    check(params_of(project, train=penalty))  # no run has a loss


def test_a_projects_cascade_has_the_sources_of_its_entry(project):
    entry = {"dataset": "a", "sources": ["a-pop"], "uses": "split"}
    check(params_of(project, cascades={"c": entry | {"tuned": {"other_depth": 64}}}))
    with pytest.raises(UnusedSettingError, match=r"cascades\.c\.other_depth"):
        check(params_of(project, cascades={"c": entry | {"other_depth": 64}}))
    models = {"pop": {}, "s-pop": {}, "cascade": {"sources": ["pop"]}}
    with pytest.raises(UnusedSettingError, match=r"models\.cascade\.sources"):
        check(params_of(project, cascades={"c": entry}, models=models))


@pytest.mark.slow
def test_a_study_gives_a_setting_to_the_rows_that_can_use_it(project, tmp_path):
    (tmp_path / "params.yaml").write_text(json.dumps(params_of(project).blocks, indent=1))
    (tmp_path / "dvc.yaml").touch()
    with pytest.raises(UnusedSettingError, match=r"train\.bpr_max_penalty would have no effect"):
        invoke(tmp_path, "add", "study", "mmks", "--dataset=a", "--set=train.bpr_max_penalty=1")
    invoke(tmp_path, "add", "study", "mmks", "--dataset=a", "--set=model.kg_pretraining_steps=9")
    invoke(tmp_path, "add", "study", "sr-i2v", "--dataset=a", "--set=embed.negatives=9")
    invoke(tmp_path, "add", "study", "tmrn", "--dataset=a", "--set=model.hops=0")
    params = read_params(tmp_path)
    assert any("model.memory has no effect" in line for line in params["studies"]["tmrn-a"]["departures"])
    assert [run["kg_training"] for run in params["runs"].values() if "kg_pretraining_steps" in run] == ["pretrained"]
    assert [entry["objective"] for entry in params["embed"].values() if "negatives" in entry] == ["negative"] * 2


@pytest.mark.parametrize("paper", [[], ["--paper"]])
@pytest.mark.slow
def test_no_row_of_a_study_is_refused(paper, project, tmp_path):
    (tmp_path / "params.yaml").write_text(json.dumps(params_of(project).blocks, indent=1))
    (tmp_path / "dvc.yaml").touch()
    for name in study_names():
        invoke(tmp_path, "add", "study", name, "--dataset=a", *paper)
    studies = read_params(tmp_path)["studies"].values()
    assert len(studies) == len(study_names())
    assert [line for study in studies for line in study["departures"] if "no effect" in line] == []


# Settings that a model, or its data, has no use for


@pytest.mark.parametrize(
    ("model", "settings", "lines"),
    [
        ("pop", "train.epochs=3 train.seeds=2 train.refit=false", ["train.epochs, train.seeds have no effect on pop"]),
        ("fpmc", "train.epochs=1 train.learning_rate=0.1", ["train.learning_rate has no effect on fpmc"]),
        ("cascade", "train.epochs=1 model.sources=fpmc,pop", []),
        ("cascade", "train.epochs=1 model.sources=pop", ["train.epochs has no effect on cascade"]),
        ("fpmc", "train.epochs=1 train.cold_items=true", ["train.cold_items has no effect on fpmc"]),
        ("fpmc", "train.epochs=1 train.cold_items=true model.features=graph", []),
        ("cascade", "train.cold_items=true model.sources=pop", ["train.cold_items has no effect on pop"]),
        ("vstan", "model.age_scale=2 split.protocol=random-per-user", ["model.age_scale has no effect on vstan"]),
    ],
)
def test_fit_says_what_has_no_effect(model, settings, lines, tiny, tmp_path, caplog):
    fit(tiny / "raw", "table", model, tmp_path / "model", settings.split())
    assert [line.split(". ")[0].rstrip(".") for line in caplog.messages if "no effect" in line] == lines


def test_the_check_says_so_except_of_the_top_level_block(project, caplog):
    check(params_of(project, train={"epochs": 3}, runs=runs_of("pop", {}, {"train": {"loss": "bpr"}})), warn=True)
    assert [line for line in caplog.messages if "no effect" in line] == ["train.loss has no effect on run1."]
