"""`nextitem serve` gives the lists of Python, refuses what it should, and follows its folder."""

import asyncio
import gc
import re
import shutil
import socket
import subprocess
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import numpy as np
import pytest
from helpers import environment, invoke, run
from prometheus_client.parser import text_string_to_metric_families
from test_rules import CATALOGUE, EVENTS, START

import nextitem
from nextitem.data.model_files import MANIFEST, release_of
from nextitem.serving.http import limits
from nextitem.serving.http.access import check_address
from nextitem.serving.http.app import create_app
from nextitem.serving.http.metrics import Metrics
from nextitem.serving.http.served_model import ServedModel
from nextitem.serving.http.watcher import Watcher
from nextitem.serving.model_folder import save_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TOKEN = "a-secret-of-some-length"
REQUESTS = [
    {"items": ["p1", "p2"]},
    {"items": ["p70"], "k": 5},
    {"items": ["p9", "never sold"], "k": 100},
    {"items": ["never sold"]},
    {},
    {"user": "u3"},
    {"user": "nobody", "items": ["p30"]},
    {"user": "u4", "items": ["p7"], "exclude_seen": True},
    {"items": ["p7", "p8"], "exclude_seen": True},
    {"items": ["p1", "p2"], "exclude": ["p3", "p4"]},
    {"items": ["p1", "p2"], "exclude": ["p5", "never sold"]},
    {"items": ["p1"], "allowed": ["p2", "p90", "p91"], "exclude": ["p90"]},
    {"items": ["p1", "p2"], "actions": ["order", None]},
    {"user": "u5", "exclude_actions": ["order"]},
    {"items": ["p5", "p6"], "actions": ["order", "view"], "exclude_actions": ["order"]},
    {"items": ["p5", "p6"], "times": [START + 400_000, "2023-11-20T10:00"], "user": "u6"},
    {"items": ["p5", "p6"], "times": [START, START + 0.5]},
    {"items": ["p5", "p6"], "ratings": [5, None]},
    {"items": ["p40"], "where": {"brand": "Brand1"}},
    {"items": ["p40"], "where": {"brand": ["Brand0", "Brand2"], "category": "Women"}},
    {"items": ["p59"], "same_category": True},
    {"items": ["p59"], "max_per_category": 3, "k": 2},
    {"items": ["p79"], "max_per_category": 3},
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    for name in "item-knn", "s-pop":
        nextitem.fit(EVENTS, CATALOGUE, name, folder / name, {"split": {"exclude_seen": False}})
    settings = {"model": {"sources": ["vstan", "buy-again"], "min_cases": 20, "trees": 5}}
    assert nextitem.fit(EVENTS, CATALOGUE, "cascade", folder / "cascade", settings).trained.model.has_ranker
    return folder


class Worker:
    """The application, asked without a socket."""

    def __init__(self, folder, stock_list=None, token=None):
        metrics = Metrics()
        self.watcher = Watcher(folder, stock_list, metrics)
        self.app = create_app(self.watcher, metrics, token, "1")

    def together(self, *requests):
        """Each request is a method, a path and the options of httpx."""

        async def send():
            transport = httpx2.ASGITransport(self.app, raise_app_exceptions=False)
            async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
                return await asyncio.gather(*(client.request(verb, path, **more) for verb, path, more in requests))

        return asyncio.run(send())

    def ask_all(self, bodies, path="/recommend"):
        return self.together(*(("POST", path, {"json": body}) for body in bodies))

    def post(self, path, body=None, **options):
        return self.together(("POST", path, {"json": body} | options))[0]

    def get(self, path, **options):
        return self.together(("GET", path, options))[0]

    def metric(self, name, **labels):
        return metric(self.get("/metrics").text, name, **labels)


def metric(text, name, **labels):
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def assert_same(answer, expected):
    assert [(entry["item"], entry["source"]) for entry in answer["items"]] == [(e.item, e.source) for e in expected]
    assert [entry["score"] for entry in answer["items"]] == pytest.approx([e.score for e in expected], rel=1e-5)


@pytest.fixture
def worker(models):
    return Worker(models / "item-knn")


@pytest.fixture
def folder(models, tmp_path):
    return shutil.copytree(models / "item-knn", tmp_path / "model")


@pytest.mark.parametrize("name", ["item-knn", "cascade"])
def test_requests_that_share_batches_get_the_lists_that_each_gets_from_python(models, name):
    model = nextitem.load(models / name)
    worker = Worker(models / name)
    for body, response in zip(REQUESTS, worker.ask_all(REQUESTS), strict=True):
        assert response.status_code == 200, response.text
        assert_same(response.json(), model.recommend(**body))
        assert response.json()["unknown"] == re.findall("never sold|nobody", str(body))
        assert response.json()["release"] == release_of(models / name)
    assert worker.metric("nextitem_batch_size_sum") == len(REQUESTS)
    assert worker.metric("nextitem_batch_size_count") <= len(REQUESTS) - 8
    assert worker.metric("nextitem_requests_total", path="/recommend", status="200") == len(REQUESTS)
    assert worker.metric("nextitem_fallbacks_total") == 2
    assert worker.metric("nextitem_unknown_id_requests_total") == 4


def test_similar_and_explain_give_what_python_gives(models):
    model = nextitem.load(models / "cascade")
    worker = Worker(models / "cascade")
    body = {"item": "p17", "k": 4, "where": {"brand": "Brand1"}, "exclude": ["p19"]}
    assert_same(worker.post("/similar", body).json(), model.similar(**body))
    for body in {"items": ["p1", "p2"], "exclude": ["p3"]}, {"user": "u3", "target": "p8"}:
        assert worker.post("/explain", body).json()["items"] == model.explain(**body)


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/recommend", '{"items": ["p1"', "Invalid JSON"),
        ("/recommend", "[" * 5000, "Invalid JSON"),
        ("/recommend", b'{"items": ["\xff"]}', "Invalid JSON"),
        ("/recommend", '["p1"]', "The body"),
        ("/recommend", '{"items": ["p1"], "ratings": [NaN]}', "ratings.0"),
        ("/recommend", {"items": "p1"}, "items: "),
        ("/recommend", {"items": ["p1", None]}, "items.1"),
        ("/recommend", {"item": ["p1"]}, "Did you mean 'items'"),
        ("/recommend", {"k": 0}, "k: "),
        ("/recommend", {"k": True}, "k: "),
        ("/recommend", {"k": limits.LIST_LENGTH + 1}, "1000"),
        ("/recommend", {"items": ["p1"] * (limits.HISTORY + 1)}, "at most 1000"),
        ("/recommend", {"items": ["p" * (limits.TEXT + 1)]}, "at most 1000 characters"),
        ("/recommend", {"items": ["p1"], "actions": ["view", "view"]}, "as many actions as items"),
        ("/recommend", {"items": ["p1"], "actions": ["wiew"]}, "Did you mean 'view'"),
        ("/recommend", {"items": ["p1"], "times": ["soon"]}, "ISO text"),
        ("/recommend", {"items": ["p1"], "times": [START * 1000]}, "not milliseconds"),
        ("/recommend", {"where": {"colour": "red"}}, "Unknown attribute 'colour'"),
        ("/recommend", {"where": {"brand": []}}, "where.brand"),
        ("/recommend", {"allowed": []}, "none of the allowed items"),
        ("/recommend", {"allowed": ["p1"], "exclude": ["p1"]}, "passes all of the rules"),
        ("/similar", {}, "item: Field required"),
        ("/explain", {"items": ["p1"], "k": limits.EXPLAINED + 1}, "k: "),
        ("/explain", {"items": ["p1"], "target": "nothing"}, "does not know the item 'nothing'"),
    ],
)
def test_a_bad_request_is_told_its_fault_and_harms_no_other(worker, path, body, cause):
    good = "POST", "/recommend", {"json": {"items": ["p1"], "actions": ["view"]}}
    bad = "POST", path, {"json": body} if isinstance(body, dict) else {"content": body}
    responses = worker.together(good, good, bad, good)
    assert [response.status_code for response in responses] == [200, 200, 422, 200]
    assert cause in responses[2].json()["detail"]


def test_a_long_body_is_refused_with_or_without_its_length(worker):
    async def endless():
        while True:
            yield b" " * 2**16

    for content in b" " * (limits.BODY_BYTES + 1), endless():
        response = worker.post("/recommend", content=content)
        assert response.status_code == 413
        assert "1,048,576 bytes" in response.json()["detail"]


def test_a_fault_of_the_code_reaches_one_request(worker, monkeypatch):
    recommend = ServedModel.recommend
    monkeypatch.setattr(
        ServedModel, "recommend", lambda self, bodies: [1 / (b.k - 7) for b in bodies] and recommend(self, bodies)
    )
    assert [response.status_code for response in worker.ask_all([{"k": 6}, {"k": 7}, {"k": 8}])] == [200, 500, 200]
    assert worker.metric("nextitem_requests_total", status="500") == 1


def test_a_full_queue_refuses_the_rest_and_then_recovers(worker):
    responses = worker.ask_all([{"items": ["p1"]}] * (limits.QUEUE + 10))
    assert [response.status_code for response in responses] == [200] * limits.QUEUE + [503] * 10
    assert responses[-1].headers["Retry-After"] == "1"
    assert worker.post("/recommend", {}).status_code == 200


def test_slow_requests_neither_wait_for_ever_nor_hold_up_the_others(worker, monkeypatch):
    monkeypatch.setattr(limits, "WAIT_SECONDS", 0.2)
    explain = ServedModel.explain
    monkeypatch.setattr(ServedModel, "explain", lambda *arguments: time.sleep(0.21) or explain(*arguments))
    assert [each.status_code for each in worker.ask_all([{"items": ["p1"]}] * 3, "/explain")] == [200, 503, 503]


def test_a_token_guards_all_but_health_and_the_documentation(models):
    worker = Worker(models / "item-knn", token=TOKEN)
    for value, status in ("", 401), ("Bearer wrong", 401), (TOKEN, 401), (f"Bearer {TOKEN}", 200):
        headers = {"Authorization": value, "Host": "shop.example"}
        for path, body in ("/recommend", {}), ("/similar", {"item": "p1"}), ("/explain", {"user": "u1"}):
            assert worker.post(path, body, headers=headers).status_code == status
        assert worker.get("/metrics", headers=headers).status_code == status
    assert worker.get("/health").json()["status"] == "ok"
    assert "/openapi.json" in worker.get("/docs").text
    assert worker.get("/openapi.json").json()["paths"]["/recommend"]["post"]["security"]


def test_without_a_token_only_loopback_is_served(worker):
    for host, status in ("localhost:8000", 200), ("127.0.0.2", 200), ("[::1]:80", 200), ("shop.example", 403):
        assert worker.post("/recommend", {}, headers={"Host": host}).status_code == status
    for host in "0.0.0.0", "::", "", "192.0.2.1", "localhost.example":
        with pytest.raises(nextitem.InputError, match="needs a token"):
            check_address(host, None)
        check_address(host, TOKEN)
    with pytest.raises(nextitem.InputError, match="at least 16"):
        check_address("127.0.0.1", "short")


def test_openapi_describes_every_rule_and_every_answer(worker):
    from nextitem.serving.business_rules import BusinessRules
    from nextitem.serving.http.schemas import ExplainAnswer, ListAnswer

    document = worker.get("/openapi.json").json()
    assert set(document["paths"]) == {"/recommend", "/similar", "/explain", "/health", "/metrics"}
    assert set(BusinessRules.__annotations__) < set(document["components"]["schemas"]["RecommendBody"]["properties"])
    for path, schema in ("/recommend", ListAnswer), ("/explain", ExplainAnswer):
        answer = worker.post(path, {"items": ["p1"]}).json()
        assert schema.model_validate(answer).model_dump() == answer


def test_a_new_release_is_taken_up_and_the_old_one_is_freed(models, folder):
    worker = Worker(folder)
    old = weakref.ref(worker.watcher.model.recommender.trained)
    nextitem.load(models / "s-pop").save(folder)
    gc.disable()  # the server's first model is out of the collector's reach
    try:
        worker.watcher.refresh()
    finally:
        gc.enable()
    assert old() is None
    answer = worker.post("/recommend", {"items": ["p1"]}).json()
    assert (answer["items"][0]["source"], answer["release"]) == ("s-pop", release_of(folder))
    assert worker.metric("nextitem_release_info", release=release_of(folder)) == 1


def copy_half(new, folder):
    shutil.copyfile(new / MANIFEST, folder / MANIFEST)


def score_nan(new, folder):
    trained = nextitem.load(folder).trained
    name = next(name for name in trained.model.stored if getattr(trained.model, name).dtype.kind == "f")
    setattr(trained.model, name, getattr(trained.model, name) * np.nan)
    save_model(trained, {}, folder)


@pytest.mark.parametrize("damage", [copy_half, score_nan, lambda new, folder: shutil.rmtree(folder)])
def test_a_damaged_release_is_kept_out_until_it_is_whole(models, folder, damage, caplog):
    worker = Worker(folder)
    before = worker.post("/recommend", {"items": ["p1"]}).json()
    damage(models / "s-pop", folder)
    worker.watcher.refresh()
    worker.watcher.refresh()
    assert worker.post("/recommend", {"items": ["p1"]}).json() == before
    assert worker.get("/health").json()["status"] == "stale"
    assert worker.metric("nextitem_stale") == worker.metric("nextitem_reloads_total", outcome="failed") == 1
    assert caplog.text.count("Still serving") == 1

    shutil.copytree(models / "s-pop", folder, dirs_exist_ok=True)
    worker.watcher.refresh()
    assert worker.get("/health").json().items() >= {("status", "ok"), ("model", "s-pop")}


def test_a_stock_list_holds_for_every_request_and_is_followed(models, folder, tmp_path):
    def listed(**more):
        return {entry["item"] for entry in worker.post("/recommend", {"items": ["p1"]} | more).json()["items"]}

    stock = tmp_path / "stock.csv"
    stock.write_text("item\np2\np3\nunheard of\n")
    worker = Worker(folder, stock)
    assert listed() == {"p2", "p3"}
    assert listed(where={"brand": "Brand0"}) == {"p3"}
    assert listed(allowed=["p4"]) == {"p4"}
    for text, expected, status in (
        ("item\np5\n", {"p5"}, "ok"),
        ("item\n", {"p5"}, "stale"),
        ("p6\np7\n", {"p6", "p7"}, "ok"),
    ):
        stock.write_text(text)
        worker.watcher.refresh()
        assert (listed(), worker.get("/health").json()["status"]) == (expected, status)

    stock.write_text("item\n")
    nextitem.load(models / "s-pop").save(folder)
    worker.watcher.refresh()
    assert worker.get("/health").json().items() >= {("status", "stale"), ("model", "s-pop")}
    assert listed() == {"p6", "p7"}


def test_a_port_that_is_taken_is_named(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(nextitem.InputError, match="Cannot listen"):
        invoke(folder, "serve", ".", "--port", taken.getsockname()[1])


@contextmanager
def served(*arguments):
    command = ["nextitem", "serve", "--port=0", *map(str, arguments)]
    variables = environment() | {"NEXTITEM_TOKEN": TOKEN}
    with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127.0.0.1:\d+", process.stderr.readline())[0]
            with httpx2.Client(
                base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False
            ) as client:
                yield client
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_the_command_serves_through_a_release_without_losing_a_request(models, folder, workers):
    lists = {release_of(folder): nextitem.load(folder).recommend(["p1"])}
    with served(folder, "--workers", workers) as client:

        def ask_until_new(_):
            for count in range(1, 3000):
                answer = client.post("/recommend", json={"items": ["p1"]}).json()
                answers.append(answer)
                if answer["items"][0]["source"] == "s-pop":
                    return count
                time.sleep(0.02)
            raise AssertionError("The new release was not taken up.")

        answers = []
        with ThreadPoolExecutor(4) as pool:
            counts = pool.map(ask_until_new, range(4))
            nextitem.load(models / "s-pop").save(folder)
        lists[release_of(folder)] = nextitem.load(folder).recommend(["p1"])
        assert metric(client.get("/metrics").text, "nextitem_requests_total") == sum(counts)
        for answer in answers:
            assert_same(answer, lists[answer["release"]])
        assert client.post("/recommend", json={}, headers={"Authorization": ""}).status_code == 401


@pytest.mark.slow
def test_workers_that_find_no_model_end_the_command_with_its_reason(tmp_path):
    result = run("nextitem", "serve", tmp_path, "--port=0", "--workers=2", ok=False, timeout=120)
    assert "holds no model" in result.stderr
