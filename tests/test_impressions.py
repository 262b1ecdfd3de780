"""MIND's own task. All the data is synthetic."""

import numpy as np
import polars as pl
import pytest
from helpers import fit, histories_of, prepare, queries_of
from sklearn.metrics import ndcg_score, roc_auc_score

from nextitem.base.errors import InputError
from nextitem.data.split import TEST, VALID
from nextitem.datasets.synthetic.shop import ShopSettings
from nextitem.datasets.synthetic.write import write_shop
from nextitem.prepare.vocabulary import number_catalogue
from nextitem.ranking.metrics import measure
from nextitem.ranking.ranker import Ranker


@pytest.mark.parametrize("ties", [False, True])
def test_metrics_agree_with_scikit_learn(ties):
    random = np.random.default_rng(0)
    scores = (random.integers(3, size=(300, 50)) if ties else random.normal(size=(300, 50))).astype(np.float32)
    shown = [random.permutation(50)[: random.integers(4, 40)] for _ in scores]
    labels = [random.permutation(len(row)) < random.integers(1, 4) for row in shown]
    clicks = [row[label].tolist() for row, label in zip(shown, labels, strict=True)]
    queries = queries_of([[0]] * 300, clicks, candidates=shown)
    ranker = Ranker(lambda block, out: np.copyto(out, scores[block.sequences].T), np.ones(50), False)
    ours = measure(ranker.rank(queries, 10), queries.targets, [5, 10], 50)

    pairs = [(label, row[items]) for label, row, items in zip(labels, scores, shown, strict=True)]
    assert ours["auc"] == pytest.approx(np.mean([roc_auc_score(*pair) for pair in pairs]))
    ranks = [np.flatnonzero(label[np.argsort(-values, kind="stable")]) + 1 for label, values in pairs]
    assert ours["mrr"] == pytest.approx(np.mean([np.mean(1 / row) for row in ranks]))
    for k in () if ties else (5, 10):
        assert ours[f"ndcg@{k}"] == pytest.approx(np.mean([ndcg_score([y], [s], k=k) for y, s in pairs]))


def test_dev_tests_and_a_history_holds_only_what_came_before_its_impression(tmp_path):
    files = {
        "train": [
            *(f"{n}\tU{n}\t11/9/2019 1:00:0{n} PM\tN1 N2\tN3-1 N4-0" for n in range(1, 10)),
            "10\tU1\t11/10/2019 1:00:00 PM\tN1 N2\tN4-0 N5-1",
        ],
        "dev": [
            "1\tU1\t11/15/2019 9:00:00 AM\tN1 N2\tN10-0 N8-1 N6-1 N7-0",
            "2\tU99\t11/15/2019 8:00:00 AM\t\tN6-0 N7-1",
            "3\tU2\t11/15/2019 7:00:00 AM\tN1 N2\tN6-1",
            "4\tU3\t11/15/2019 7:00:00 AM\tN1 N2\tN6-0 N7-0",
        ],
        "test": ["1\tU1\t11/16/2019 9:00:00 AM\tN1 N2\tN11 N12"],
    }
    for name, rows in files.items():
        (tmp_path / "raw" / name).mkdir(parents=True)
        (tmp_path / "raw" / name / "behaviors.tsv").write_text("\n".join(rows) + "\n")
    split, summary = prepare(tmp_path / "raw", tmp_path, "mind", split={"protocol": "impressions"})

    def named(part):
        cases, ids = split.cases(part, len(split.item_ids)), np.array(split.item_ids)
        lists = (np.split(ids[each.values], each.offsets[1:-1]) for each in (cases.targets, cases.candidates))
        return [
            (" ".join(ids[history]), set(clicks), set(shown))
            for history, clicks, shown in zip(histories_of(cases), *lists, strict=True)
        ]

    assert named(VALID) == [("N1 N2 N3", {"N5"}, {"N4", "N5"})]
    assert named(TEST) == [("N1 N2 N3 N5", {"N6", "N8"}, {"N6", "N7", "N8", "N10"}), ("", {"N7"}, {"N6", "N7"})]
    assert summary["test_cases"] == 2
    assert summary["dropped"]["split"] == {"an impression with nothing to tell apart": 1}
    assert split.item_ids.index("N6") >= split.view("refit").items


@pytest.mark.parametrize("model", ["glance", "cascade", "mmks", "pop"])
@pytest.mark.slow
def test_news_with_no_training_click_is_ranked_by_its_topic(tmp_path, model):
    write_shop(tmp_path / "raw", "mind", ShopSettings(sessions=2000, items=150, users=200, editions=10, taste=0.7))
    metrics = fit(tmp_path / "raw", "mind", model, tmp_path / "model", ["split.protocol=impressions", "train.epochs=3"])
    assert metrics["unseen_targets"] == 1
    assert metrics["auc"] == 0.5 if model == "pop" else metrics["auc"] > 0.7


def test_among_items_without_training_events_the_tested_ones_have_no_lower_numbers():
    ids, catalogue = (pl.Series([str(n) for n in range(count)]) for count in (600, 1100))
    numbers, _, _ = number_catalogue(ids, [np.arange(600) < 100], pl.select(item=catalogue, is_described=True))
    assert numbers[100:].mean() == pytest.approx(600, abs=40)


def test_files_without_impressions_are_refused(shop, tmp_path):
    with pytest.raises(InputError, match="log none"):
        prepare(shop / "raw", tmp_path, split={"protocol": "impressions"})
