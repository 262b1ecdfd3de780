"""The top-N task, and queries by user. The data is synthetic: each user favours one category."""

import csv

import numpy as np
import pytest
from helpers import fit, prepare, read_json, run

import nextitem
from nextitem.base.errors import InputError
from nextitem.data.split import TEST, Split
from nextitem.datasets.synthetic.shop import ShopSettings
from nextitem.datasets.synthetic.write import write_shop
from nextitem.serving.recommender import UnknownItemWarning

TOP_N = ["sessionize.by=user", "split.protocol=random-per-user"]
FASTER = ["train.batch_size=256", "train.learning_rate=0.005"]  # the paper's would take a few small steps here


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    work = tmp_path_factory.mktemp("tastes")
    write_shop(work / "raw", "table", ShopSettings(sessions=800, items=200, users=200, taste=0.6, pictures=False))
    prepare(work / "raw", work, sessions={"by": "user"}, split={"protocol": "random-per-user"})
    return work / "raw"


@pytest.fixture(scope="module")
def pop(raw):
    return fit(raw, "table", "pop", raw.parent / "pop", TOP_N)


@pytest.mark.parametrize(
    "name", ["item-knn", "ease", "bpr-mf", "nfm", "cke", "kgat", "mmgcn", "mkgat", "vmkgat", "glance"]
)
@pytest.mark.slow
def test_a_model_beats_popularity_and_its_lists_by_user_reproduce_its_recall(raw, pop, name, tmp_path):
    metrics = fit(raw, "table", name, tmp_path, [*TOP_N, "train.epochs=6"])
    assert metrics["recall@20"] > 1.5 * pop["recall@20"]

    split = Split.load(raw.parent / "split")
    cases = split.cases(TEST, len(split.item_ids))
    lists = nextitem.load(tmp_path).recommend_many(users=[split.user_ids[user] for user in cases.users])
    targets = np.split(np.array(split.item_ids)[cases.targets.values], cases.targets.offsets[1:-1])
    recalls = [
        np.isin(wanted, [entry.item for entry in row]).mean() for wanted, row in zip(targets, lists, strict=True)
    ]
    assert np.mean(recalls) == pytest.approx(metrics["recall@20"], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mkgat", ["model.paper=true", "model.aggregator=concat", *FASTER]),
        ("mkgat", ["model.depth=4", "model.kg_training=pretrained", "model.kg_pretraining_steps=20"]),
        ("mkgat", ["model.depth=1", "model.kg_training=joint", "model.text=false"]),
        ("kgat", ["model.paper=true", "model.features=text", *FASTER]),
        ("mmks", ["model.paper=true"]),
    ],
)
@pytest.mark.slow
def test_the_papers_settings_and_ablations_learn(raw, pop, name, settings, tmp_path):
    metrics = fit(raw, "table", name, tmp_path, [*TOP_N, "train.epochs=5", "train.refit=false", *settings])
    assert metrics["recall@20"] > 1.2 * pop["recall@20"]


@pytest.mark.slow
def test_queries_by_user(raw, tmp_path):
    fit(raw, "table", "bpr-mf", tmp_path, [*TOP_N, "train.epochs=3"])
    model = nextitem.load(tmp_path)
    own = model.recommend(user="u3", k=5)
    assert own != model.recommend(user="u4", k=5)
    printed = csv.DictReader(run("nextitem", "recommend", tmp_path, "--user", "u3", "-k", "5").stdout.splitlines())
    assert [row["item"] for row in printed] == [entry.item for entry in own]
    assert read_json(tmp_path / "data.json")["exclude_seen"]
    assert model.recommend([own[0].item], user="u3", k=4) == own[1:]

    (tmp_path / "queries.csv").write_text(f"user,item,time\nu3,{own[0].item},2024-05-01\n")
    printed = run("nextitem", "recommend", tmp_path, "--input", tmp_path / "queries.csv", "-k", "200").stdout
    scores = {row["item"]: float(row["score"]) for row in csv.DictReader(printed.splitlines())}
    assert scores[own[1].item] == pytest.approx(own[1].score)

    with pytest.warns(UnknownItemWarning) as caught:
        assert model.recommend(user="nobody")[0].source == "popularity"
    assert "'nobody'" in str(caught[0].message)


def test_a_model_without_users_says_so(tmp_path):
    (tmp_path / "events.csv").write_text(
        "session,item,position\n" + "".join(f"{n // 5},{n % 7},{n}\n" for n in range(50))
    )
    fit(tmp_path / "events.csv", "table", "pop", tmp_path / "model")
    with pytest.raises(InputError, match="without user ids"):
        nextitem.load(tmp_path / "model").recommend(user="1")
