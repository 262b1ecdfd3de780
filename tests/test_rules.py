"""Business rules give the same lists in Python, the commands and exports. Queries may have times."""

import io
import json
import warnings
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from helpers import edit, invoke, queries_of, read_params, repro, run_stages
from ruamel.yaml import YAML

import nextitem
from nextitem.models.saved import Trained
from nextitem.ranking.categories import Categories, CategoryQueries
from nextitem.ranking.ranker import Ranker

ITEMS = 160  # more than a cascade has candidates
START = 1_700_000_000
CATALOGUE = pl.DataFrame(
    {
        "item": [f"p{n}" for n in range(ITEMS)],
        "category": [f"{'Men' if n < 80 else 'Women'} > Kind {n // 20 % 4}" if n < 150 else None for n in range(ITEMS)],
        "brand": [f"Brand{n % 3}" for n in range(ITEMS)],
    }
)
CATEGORY = dict(CATALOGUE.select("item", "category").rows())


def make_events():
    """Each of 50 users has twelve sessions, which mostly walk along a ring of the items."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{session % 50}", f"s{session}", f"p{(start + offset) % ITEMS}", START + 600 * session + step)
        for session, start in enumerate(random.integers(ITEMS, size=600))
        for step, offset in enumerate(random.integers(1, 3, size=5).cumsum())
    ]
    events = pl.DataFrame(rows, ["user", "session", "item", "time"], orient="row")
    return events.with_columns(action=pl.Series(random.choice(["view", "view", "order", "refund"], len(events))))


EVENTS = make_events()
pytestmark = pytest.mark.filterwarnings("ignore:This .* model does not score by", "ignore:.* no latest item")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Under this protocol, each user's last events are held out."""
    out = tmp_path_factory.mktemp("rules") / "model"
    nextitem.fit(EVENTS, CATALOGUE, "item-knn", out, {"split": {"protocol": "leave-one-out", "exclude_seen": False}})
    return out


@pytest.fixture(scope="module")
def model(folder):
    return nextitem.load(folder)


def ids(found):
    return [entry.item for entry in found]


def met(user, *actions):
    return set(EVENTS.filter(pl.col("action").is_in(actions), user=user)["item"])


def capped(items, most, category_of=CATEGORY.get):
    counts = Counter()
    for item in items:
        counts[category_of(item)] += 1
        if category_of(item) is None or counts[category_of(item)] <= most:
            yield item


@pytest.mark.parametrize(
    ("rules", "passes"),
    [
        ({"exclude": ["p4", "p5"]}, lambda n: n not in (4, 5)),
        ({"where": {"Brand": "brand1"}}, lambda n: n % 3 == 1),
        ({"where": {"brand": ["Brand0", "Brand2"], "category": "Women"}}, lambda n: n % 3 != 1 and 80 <= n < 150),
        ({"where": {"category": "Kind 1"}}, lambda n: n // 20 in (1, 5)),
        ({"where": {"category": "Women > Kind 1"}}, lambda n: n // 20 == 5),
        ({"same_category": True, "allowed": [f"p{n}" for n in range(10, 90)]}, lambda n: 10 <= n < 20),
    ],
)
def test_a_list_is_the_models_order_of_the_items_that_qualify(model, rules, passes):
    everything = ids(model.recommend(["p90", "p3"], ITEMS))
    assert (
        ids(model.recommend(["p90", "p3"], 15, **rules)) == [item for item in everything if passes(int(item[1:]))][:15]
    )


@pytest.mark.parametrize("most", [1, 2, 5])
def test_each_category_keeps_its_best_items_even_among_ties(most):
    random = np.random.default_rng(most)
    scores = random.choice([-np.inf, 0, 1, 2, 3], (60, 19)).astype(np.float32)
    categories = random.integers(-1, 6, size=60).astype(np.int32)
    ranker = Ranker(lambda _, out: np.copyto(out, scores), np.ones(60), False)
    plain = queries_of([[0]] * 19)
    ruled = CategoryQueries(
        **vars(plain), categories=Categories(categories), same_category=False, max_per_category=most
    )
    for whole, found in zip(ranker.rank(plain, 60).items, ranker.rank(ruled, 12).items, strict=True):
        expected = capped(whole[whole >= 0], most, lambda item: categories[item] if categories[item] >= 0 else None)
        assert found[found >= 0].tolist() == list(expected)[:12]


@pytest.mark.parametrize("actions", [["order"], ["refund"], ["Order", "refund"]], ids=str)
def test_actions_count_in_every_session_whether_read_or_held_out(model, actions):
    lists = model.recommend_many(users=model.users, k=ITEMS, exclude_actions=actions)
    for user, found in zip(model.users, lists, strict=True):
        assert set(ids(found)) == set(CATEGORY) - met(user, *map(str.lower, actions))


def test_the_querys_own_actions_count(model):
    found = model.recommend(
        ["p1", "p2", "p3"], ITEMS, actions=["order", "refund", None], exclude_actions="order,refund"
    )
    assert set(CATEGORY) - set(ids(found)) == {"p1", "p2"}


@pytest.mark.filterwarnings("ignore::nextitem.UnknownItemWarning")
def test_a_table_adds_its_users_other_sessions_even_to_a_query_of_unread_events(model):
    rows = [("u1", "a", "p1", 1, "order"), ("u1", "b", "p2", 2, "refund"), ("new", "c", "p3", 3, "order")]
    events = pl.DataFrame(rows, EVENTS.schema, orient="row")
    lists = model.recommend(events, ITEMS, exclude_actions=["order", "refund"])
    absent = {query: set(CATEGORY) - set(items) for query, items in lists.group_by("query").agg("item").rows()}
    of_user = met("u1", "order", "refund") | {"p1", "p2"}
    assert absent == {"a": of_user, "b": of_user, "c": {"p3"}}


def test_similar_items_keep_to_the_category_where_there_is_one(model):
    assert set(ids(model.similar("p19", 30, same_category=True))) == {f"p{n}" for n in range(19)}
    with pytest.warns(UserWarning, match="no latest item with a category"):
        assert model.similar("p155", same_category=True) == model.similar("p155")


def test_a_value_that_only_a_test_event_gives_holds():
    last = pl.int_range(pl.len()) == pl.len() - 1
    events = EVENTS.with_columns(brand=pl.when(last).then(pl.lit("late")))
    settings = {"split": {"protocol": "leave-one-out", "exclude_seen": False}}
    model = nextitem.fit(events, model="pop", settings=settings)
    assert ids(model.recommend(["p1"], where={"brand": "late"})) == [events["item"][-1]]
    with pytest.raises(nextitem.InputError, match="no categories"):
        model.recommend(["p1"], max_per_category=2)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": {"colour": "red"}}, "Unknown attribute 'colour'.* brand, category"),
        ({"where": {"brand": "Brand7"}}, "Unknown brand 'Brand7'.* 'Brand0', 'Brand1', 'Brand2'"),
        ({"where": {"brand": []}}, "rules.where"),
        ({"exclude_actions": ["buy"]}, "Unknown action 'buy'.* order, refund, view"),
        ({"max_per_category": 0}, "max_per_category"),
        ({"exlude": ["p1"]}, "Did you mean 'exclude'"),
        ({"allowed": ["p0"], "where": {"brand": "Brand1"}}, "No item"),
    ],
)
def test_a_wrong_rule_is_refused(model, rules, message):
    with pytest.raises(nextitem.InputError, match=message):
        model.recommend(["p1"], **rules)


def test_a_model_without_labels_or_actions_takes_the_other_rules(folder, tmp_path):
    replace(Trained.load(folder), met=None, labels=None).save(tmp_path)
    old = nextitem.load(tmp_path)
    found = old.recommend(["p1", "p2"], ITEMS, actions=["order", "view"], exclude=["p3"], exclude_actions=["order"])
    assert set(CATEGORY) - set(ids(found)) == {"p1", "p3"}
    for rules in {"exclude_actions": ["order"]}, {"where": {"brand": "Brand1"}}, {"max_per_category": 1}:
        with pytest.raises(nextitem.InputError, match="Fit it once more"):
            old.recommend(user="u1", **rules)


RULES = {
    "exclude": ["p6", "p9"],
    "exclude_actions": ["order"],
    "where": {"brand": ["Brand0", "Brand1"]},
    "max_per_category": 2,
}
STOCK = [f"p{n}" for n in range(3, 140)]


@pytest.mark.parametrize("layout", ["u7\nu3\n", "email,Customer ID\na,u7\nb,u3\nc,u7\n"])
def test_the_commands_give_pythons_lists(model, folder, tmp_path, layout):
    (tmp_path / "users.csv").write_text(layout)
    (tmp_path / "stock.txt").write_text("\n".join(STOCK))
    options = ["-k9", "--allowed=stock.txt", "--exclude=p6,p9", "--exclude-actions=order", "--max-per-category=2"]
    options += ["--where=brand=Brand0", "--where=brand=Brand1"]
    first, second = map(ids, model.recommend_many(users=["u7", "u3"], k=9, allowed=STOCK, **RULES))
    lists = pl.read_csv(io.StringIO(invoke(tmp_path, "recommend", folder, "--users=users.csv", *options)))
    assert lists.group_by("query", maintain_order=True).agg("item").rows() == [("u7", first), ("u3", second)]
    explained = json.loads(invoke(tmp_path, "explain", folder, "--user=u7", "--json", *options))
    assert [each["item"] for each in explained] == first
    assert model.explain(user="u7", target=first[-1], allowed=STOCK, **RULES)[0]["rank"] == 9


@pytest.mark.slow
def test_a_cascades_lists_stay_full():
    model = nextitem.fit(EVENTS, CATALOGUE, settings={"model": {"min_cases": 50, "sources": ["pop", "item-knn"]}})
    assert model.trained.model.has_ranker
    everything = ids(model.recommend(["p3"], ITEMS))
    assert ids(model.recommend(["p3"], 17, max_per_category=1)) == list(capped(everything, 1))[:17]
    assert set(ids(model.similar("p19", 19, same_category=True))) == {f"p{n}" for n in range(19)}
    assert len(model.recommend(["p3"], 70, where={"category": "Women"})) == 70
    assert model.recommend(["p3"], same_category=True, where={"category": "Women"}) == []


@pytest.mark.slow
def test_an_export_obeys_the_rules_and_follows_its_stock_list(tmp_path):
    (tmp_path / "log").mkdir()
    EVENTS.write_csv(tmp_path / "log" / "events.csv")
    CATALOGUE.write_csv(tmp_path / "log" / "items.csv")
    invoke(tmp_path, "init", "shop", "--from", "log", "--model", "item-knn")
    project = tmp_path / "shop"
    params = read_params(project)
    params["exports"]["log"] |= RULES | {"allowed": "stock.txt", "k": 9}
    YAML().dump(params, project / "params.yaml")
    with pytest.raises(nextitem.InputError, match=r"stock\.txt is not a file"):
        run_stages(project)
    (project / "stock.txt").write_text("\n".join(STOCK) + "\n")
    run_stages(project)

    def listed(name, query):
        return pl.read_csv(project / "exports/log/lists" / f"{name}.csv").filter(query=query)["item"].to_list()

    model = nextitem.load(project / "exports/log/model")
    assert listed("users", "u7") == ids(model.recommend(user="u7", k=9, allowed=STOCK, **RULES))
    assert listed("items", "p4") == ids(model.similar("p4", 9, allowed=STOCK, **RULES))

    # The stages before these are done, and under DVC would only cost time.
    graph = YAML().load(project / "dvc.yaml")
    graph["stages"] = {name: graph["stages"][name] for name in ("check", "stock", "export", "publish")}
    YAML().dump(graph, project / "dvc.yaml")
    repro(project)
    assert "export@log" not in repro(project)
    sold_out = listed("users", "u7")[0]
    edit(project / "stock.txt", f"{sold_out}\n", "")
    assert "export@log" in repro(project)
    assert sold_out not in listed("users", "u7")


def test_times_come_in_any_spelling_and_change_the_scores(tmp_path):
    model = nextitem.fit(EVENTS, model="buy-again", out=tmp_path / "model", settings={"split": {"exclude_seen": False}})
    seconds = [START + 400_000, START + 9_000_000]
    moments = [datetime.fromtimestamp(time, UTC) for time in seconds]
    texts = [moment.replace(tzinfo=None).isoformat() for moment in moments]
    expected = model.recommend(["p1", "p1"], user="u1", times=seconds)
    assert expected != model.recommend(["p1", "p1"], user="u1")
    for times in moments, texts:
        assert model.recommend(["p1", "p1"], user="u1", times=times) == expected
    printed = invoke(tmp_path, "recommend", "model", "p1", "p1", "--user=u1", "--times", ",".join(texts))
    assert pl.read_csv(io.StringIO(printed))["score"].to_list() == pytest.approx([entry.score for entry in expected])


@pytest.mark.parametrize(
    ("times", "message"),
    [([2, 1], "backwards"), ([1], "as many times"), (["noon", 2], "ISO text"), ([START * 1000] * 2, "milliseconds")],
)
def test_wrong_times_are_refused(model, times, message):
    with pytest.raises(nextitem.InputError, match=message):
        model.recommend(["p1", "p2"], times=times)


def test_a_model_says_once_what_it_does_not_score_by(model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.recommend(["p1"])
        model.recommend(["p1"], actions=["order"], exclude_actions=["order"])
        model.recommend(["p1"], times=[START])
        model.recommend(EVENTS.filter(action="view"))
    said = [str(each.message).removeprefix("This item-knn model does not score by ") for each in caught]
    assert said == ["times.", "actions or times."]
    assert {each.filename for each in caught} == {__file__}
