"""The report's statistics, slices and formats."""

import csv
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from helpers import edit, histories_of, invoke, read_json, run_stages
from scipy import stats

from nextitem.data.split import TEST, Split
from nextitem.evaluation.cases import describe_cases
from nextitem.report.statistics import Resampler, holm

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
    events.with_columns(user=robot).write_csv(work / "log.csv")
    invoke(
        work,
        "init",
        "project",
        "--from",
        "log.csv",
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
            attributes.update(name for name, value in pairs if not (value or "").startswith("#"))

        def handle_data(self, data):
            texts.append(data)

    Reader().feed(page := (project / "report/index.html").read_text())
    assert not tags & {"script", "link", "img", "iframe"}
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
