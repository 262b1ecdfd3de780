"""The report's statistics, slices and formats."""

import csv
import re
import shutil
from base64 import b64decode
from html import unescape
from html.parser import HTMLParser
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from helpers import edit, histories_of, invoke, read_json, run_stages
from PIL import Image
from scipy import stats

from nextitem.base.storage import read_arrays
from nextitem.data.split import TEST, Split
from nextitem.evaluation.cases import describe_cases
from nextitem.evaluation.examples import choose_examples
from nextitem.report.statistics import Resampler, holm
from nextitem.report.thumbnails import thumbnail

HOSTILE = r"=1+1<script>alert(1)</script>\input{x}|[a](b)%$&"


def test_intervals_cover_the_truth_though_a_users_cases_agree():
    random, owners = np.random.default_rng(0), np.arange(150).repeat(20)
    resampler, covered = Resampler(owners), 0
    for _ in range(200):
        low, high = resampler.interval(resampler.sums((random.random(150) < 0.3)[owners].astype(float)))
        covered += low <= 0.3 <= high
    assert 180 <= covered <= 198


def test_the_paired_test_agrees_with_scipys():
    random = np.random.default_rng(1)
    first, resampler = random.random(60), Resampler(np.arange(60))
    second = first + random.normal(0.03, 0.2, 60)
    theirs = stats.permutation_test((first - second,), np.mean, permutation_type="samples", rng=0).pvalue
    assert resampler.p_values([resampler.sums(second)], resampler.sums(first)) == [pytest.approx(theirs, abs=0.02)]
    assert resampler.p_values([resampler.sums(first)], resampler.sums(first)) == [1]


def test_holms_correction():
    np.testing.assert_allclose(holm(np.array([0.04, 0.01, 0.03, 0.5])), [0.09, 0.04, 0.09, 0.5])


def test_the_facts_of_each_case_equal_their_literal_definitions(shop):
    split = Split.load(shop / "split")
    facts, cases = describe_cases(split), split.cases(TEST, len(split.item_ids))
    pairs = list(zip(histories_of(cases), cases.targets.values.tolist(), strict=True))
    assert facts["is_repeat"].tolist() == [target in history for history, target in pairs]
    assert facts["is_last"].tolist() == [target == history[-1] for history, target in pairs]
    counts = np.bincount(split.log.items[split.in_refit], minlength=len(split.item_ids))
    assert ((facts["popularity"] == 3) == (counts[cases.targets.values] == 0)).all()
    assert np.bincount(facts["popularity"])[:3] / len(pairs) == pytest.approx([1 / 3] * 3, abs=0.08)


@pytest.fixture(scope="module")
def project(tmp_path_factory, shop):
    work = tmp_path_factory.mktemp("report")
    events = pl.read_csv(shop / "raw" / "events.csv", infer_schema=False)
    robot = pl.when(pl.int_range(pl.len()) < 2000).then(pl.lit(HOSTILE)).otherwise("user")
    action = pl.col("action").replace("cart", HOSTILE)
    shutil.copytree(shop / "raw" / "images", work / "log" / "images")
    events.with_columns(action, user=robot).write_csv(work / "log" / "events.csv")
    # A third of the items have no title.
    items = events.select(pl.col("item").unique().sort())
    title = pl.when(pl.int_range(pl.len()) % 3 > 0).then(pl.lit(f'">{HOSTILE} ') + pl.col("item"))
    items.with_columns(title=title).write_csv(work / "log" / "items.csv")
    invoke(
        work,
        "init",
        "project",
        "--from",
        "log",
        "--model=pop",
        "--model=vstan",
        "--model=glance",
        "--set=train.epochs=2",
    )
    names = ", ".join(f"'{HOSTILE}{n}': log-{model}-epochs-2" for n, model in enumerate(["glance", "pop"]))
    tables = f"tables: {{a: {{{names}}}}}, sweeps: {{'{HOSTILE}': {{{names}}}}}"
    study = f"title: '{HOSTILE}', departures: ['{HOSTILE}'], {tables}"
    edit(work / "project/params.yaml", "studies: {}", f"studies: {{mine: {{{study}}}}}")
    edit(work / "project/params.yaml", "report: {}", "report: {against: [log-pop-epochs-2]}")
    run_stages(work / "project")
    return work / "project"


def test_marks_are_against_the_chosen_run_and_an_unfinished_one_is_flagged(project):
    rows = {
        line.split()[1]: line
        for line in (project / "metrics/leaderboard.md").read_text().splitlines()
        if line[:6] == "| log-"
    }
    recall = read_json(project / "metrics/runs/log-vstan-epochs-2.json")["recall@20"]
    assert f"{100 * recall:.2f}↑" in rows["log-vstan-epochs-2"]
    assert not {"↑", "↓"} & set(rows["log-pop-epochs-2"])
    assert "log-glance-epochs-2†" in rows


def test_the_page_is_self_contained_and_users_text_stays_text(project):
    tags, attributes, texts = set(), set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, pairs):
            tags.add(tag)
            attributes.update(name for name, value in pairs if not (value or "").startswith(("#", "data:image/jpeg;")))

        def handle_data(self, data):
            texts.append(data)

    Reader().feed(page := (project / "report/index.html").read_text())
    assert not tags & {"script", "link", "iframe"}
    assert not attributes & {"src", "href"}
    assert any("come from just" in text and "<script>" not in text for text in texts)
    assert f"{HOSTILE}0" in "".join(texts)
    assert len([ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", page)]) == 5


def test_users_text_stays_text_in_the_tables(project):
    with (project / "metrics/leaderboard.csv").open() as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert f"'{HOSTILE}0" in cells
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)
    latex = (project / "metrics/leaderboard.tex").read_text()
    assert r"\textbackslash{}input\{x\}\textbar{}{[}a](b)\%\$\&" in latex
    assert r"\input" not in latex
    assert not re.search(r"(?<!\\)(<script|\[a)", (project / "metrics/leaderboard.md").read_text())


def cards_of(page):
    """For each row of cards its label, and each card's name and whether it is marked as a hit."""
    rows = re.findall(r'<div class="cards \w+">\s*<p><b>(.*?)</b>(.*?)</ol>', page, re.DOTALL)
    card = re.compile(r'<li( class="hit")?.*?<bdi class="name">(.*?)</bdi>', re.DOTALL)
    return [(label, [(unescape(name), bool(hit)) for hit, name in card.findall(row)]) for label, row in rows]


def test_the_page_shows_test_cases_with_each_leaders_list_and_its_hits(project):
    split = Split.load(project / "data/log/split")
    cases = split.cases(TEST, len(split.item_ids))
    facts = describe_cases(split)
    names = [title or item for title, item in zip(split.titles, split.item_ids, strict=True)]
    page = (project / "report/index.html").read_text()
    rows = cards_of(page)
    assert len(rows) == 4 * 5
    assert "<img" in page

    hits = 0
    for number, query in enumerate(choose_examples(facts["owners"], facts["lengths"])):
        (_, history), (_, targets), *lists = rows[5 * number : 5 * number + 5]
        assert [name for name, _ in history] == [names[item] for item in histories_of(cases)[query][-10:]]
        assert targets == [(names[cases.targets.values[query]], False)]
        for run, cards in lists:
            rank = read_arrays(project / "ranks" / f"{run}.safetensors")["ranks"][0, query]
            assert cards == [(name, place == rank) for place, (name, _) in enumerate(cards, 1)]
            assert [name for name, hit in cards if hit] in ([], [targets[0][0]])
            hits += 1 <= rank <= 10
    assert hits
    shown = {name for _, cards in rows for name, _ in cards}
    assert shown & set(split.item_ids)
    assert any(HOSTILE in name for name in shown)


def test_examples_name_nobody_and_stay_out_of_the_committed_metrics(project):
    stored = read_json(project / "ranks/log-pop-epochs-2.json")["examples"]
    entries = [entry for case in stored for part in ("history", "targets", "list") for entry in case[part]]
    assert {key for case in stored for key in case} == {"history", "history_length", "targets", "target_count", "list"}
    assert {key for entry in entries for key in entry} == {"item", "title", "image", "action", "hit"}
    committed = "".join(path.read_text() for path in (project / "metrics").rglob("*.*"))
    assert not any(f'"{entry["item"]}"' in committed or entry["image"] in committed for entry in entries)


def test_the_page_gives_the_periods_and_each_actions_recall(project):
    page = (project / "report/index.html").read_text()
    times = pl.read_parquet(project / "data/log/tables/events.parquet")["time"]
    assert f"train period, UTC</dt><dd><span>{times.min():%Y-%m-%d %H:%M}" in page

    metrics = read_json(project / "metrics/runs/log-vstan-epochs-2.json")
    figures = metrics["by_action"]
    assert set(figures) == {"view", HOSTILE, "purchase"}
    found = sum(each["cases"] * each["recall@20"] for each in figures.values())
    assert found / metrics["cases"] == pytest.approx(metrics["recall@20"], abs=1e-5)
    row = re.search(r'class="actions".*?>log-vstan-epochs-2</th>(.*?)</tr>', page, re.DOTALL)[1]
    assert re.findall(r">([\d.]+)</td>", row) == [f"{100 * each['recall@20']:.1f}" for each in figures.values()]


def test_a_thumbnail_is_small_and_comes_only_from_a_picture_in_the_datasets_folder(tmp_path):
    folder = tmp_path / "dataset"
    folder.mkdir()
    for path in folder / "poster.jpg", tmp_path / "outside.jpg":
        Image.new("RGB", (600, 900), "red").save(path, comment="private")
    Image.new("1", (6000, 6000)).save(folder / "huge.png")
    (folder / "broken.jpg").write_text("no picture")

    content = b64decode(thumbnail(folder / "events.csv", "poster.jpg").partition(",")[2])
    assert Image.open(BytesIO(content)).size == (75, 112)
    assert b"private" not in content
    for place in "../outside.jpg", str(tmp_path / "outside.jpg"), "huge.png", "broken.jpg", "missing.jpg":
        assert thumbnail(folder, place) is None
