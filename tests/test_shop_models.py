"""The shop's baselines, and what a cascade reads of actions, times and earlier sessions. All the data is synthetic."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers import fit, read_json

import nextitem
from nextitem.data.customers import DAY
from nextitem.data.log import Log
from nextitem.data.queries import Queries
from nextitem.data.split import TEST, Split
from nextitem.models import model_class
from nextitem.models.inputs import Inputs


def learned(name, shop, **values):
    kind = model_class(name)
    inputs = Inputs(Split.load(shop / "split").view("train"))
    model = kind(kind.config_class().parse("model", values), inputs.sizes)
    model.learn(inputs)
    return model


def scores_after(model, items, days):
    log = Log(np.array([0, len(items)]), np.array(items, np.int32), times=np.array(days) * DAY)
    out = np.empty((model.sizes.items, 1), np.float32)
    model.score(Queries.whole(log), out)
    return out[:, 0]


def test_buy_again_counts_days_and_recently_viewed_goes_by_the_last_visit(shop):
    history = [7, 8, 8, 8, 7, 9], [1, 2, 2, 2, 3, 4]
    bestsellers = np.argsort(-scores_after(learned("bestsellers", shop), *history), kind="stable")
    rest = [item for item in bestsellers if item not in (7, 8, 9)]
    bought, viewed = (
        np.argsort(-scores_after(learned(name, shop), *history), kind="stable").tolist()
        for name in ("buy-again", "recently-viewed")
    )
    assert (bought[0], set(bought[1:3]), bought[3:13]) == (7, {8, 9}, rest[:10])
    assert viewed[:13] == [9, 7, 8, *rest[:10]]


def test_tifu_knn_decays_by_basket_and_by_group(shop):
    model = learned("tifu-knn", shop, own_weight=1, groups=2, basket_decay=0.9, group_decay=0.5)
    scores = scores_after(model, [1, 2, 3, 3, 4], [1, 2, 3, 3, 4])
    np.testing.assert_allclose(scores[1:5], np.array([0.5 * 0.9, 0.5, 0.9, 1]) / 4, atol=1e-6)


@pytest.fixture(scope="module")
def carts(tmp_path_factory):
    """Each session views five items, puts one of them in the cart, and orders that one."""
    random = np.random.default_rng(0)
    rows = []
    for session in range(1500):
        items = random.choice(60, 5, replace=False)
        chosen = random.integers(5)
        actions = ["cart" if place == chosen else "view" for place in range(5)]
        events = zip([*items, items[chosen]], [*actions, "order"], strict=True)
        rows += [(session, f"p{item}", action, 1.7e9 + 600 * session + n) for n, (item, action) in enumerate(events)]
    path = tmp_path_factory.mktemp("carts") / "events.csv"
    pl.DataFrame(rows, ["session", "item", "action", "time"], orient="row").write_csv(path)
    return path


ORDERS = ["sessionize.target_actions=order", "split.valid=0.4", "evaluate.k=1"]


@pytest.mark.slow
def test_a_cascade_reads_the_actions_and_its_shuffle_does_not(carts, tmp_path):
    settings = [*ORDERS, "model.sources=recently-viewed"]
    assert fit(carts, "table", "cascade", tmp_path / "model", settings)["recall@1"] > 0.95
    model = nextitem.load(tmp_path / "model")
    for actions, item in (["cart", "view", "view"], "p1"), (["view", "cart", "view"], "p2"):
        assert model.recommend(["p1", "p2", "p3"], k=1, actions=actions)[0].item == item
    shuffled = fit(carts, "table", "cascade", tmp_path / "shuffled", [*settings, "train.shuffle=actions"])
    assert shuffled["recall@1"] < 0.4


@pytest.mark.slow
def test_validation_leaves_out_a_source_that_adds_nothing(carts, tmp_path):
    fit(carts, "table", "cascade", tmp_path, [*ORDERS, "model.sources=pop,s-pop,recently-viewed"])
    assert sorted(read_json(tmp_path / "model.json")["config"]["sources"]) == ["recently-viewed", "s-pop"]


@pytest.mark.slow
def test_on_repeat_orders_a_customer_gets_their_own_items_and_an_item_gets_its_companions(tmp_path):
    """Each customer keeps to one of 20 ranges of 4 items, and one order in two has the same bestseller."""
    random = np.random.default_rng(0)
    rows = []
    for day in range(8):
        for customer in range(100):
            items = [f"p{customer % 20}-{item}" for item in random.choice(4, 3, replace=False)]
            items += ["bestseller"] * random.integers(2)
            rows += [(customer, item, 1_700_000_000 + 86_400 * day + customer) for item in items]
    orders = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    model = nextitem.fit(orders)
    own = {f"p7-{item}" for item in range(4)}
    assert {entry.item for entry in model.recommend(user=7, k=5)} == {*own, "bestseller"}
    assert {entry.item for entry in model.similar("p7-0", k=3)} == own - {"p7-0"}
    assert {each["kind"].rpartition(" ")[2] for each in model.explain(["p7-0"], k=1)[0]["evidence"]} == {"ease"}


def test_a_customers_record_ends_before_the_target(shop):
    split = Split.load(shop / "split")
    cases = split.cases(TEST, len(split.item_ids))
    record = cases.customer_record(10_000)
    assert len(record) > len(replace(cases, customers=None).customer_record(10_000))
    assert (record.times <= record.spread(cases.log.times[cases.ends - 1])).all()
