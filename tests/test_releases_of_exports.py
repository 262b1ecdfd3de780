"""The weekly job reviews each release, holds a bad one back, keeps the last few, and goes back."""

import itertools
import os
import shutil
from contextlib import chdir

import numpy as np
import polars as pl
import pytest
from helpers import edit, invoke, read_json, run
from ruamel.yaml import YAML
from test_availability import contents, is_killed_at, leftovers

import nextitem
from nextitem.base.errors import InputError
from nextitem.data.model_files import WEIGHTS, release_of
from nextitem.export import list_changes as changes
from nextitem.export.releases import KEPT, Releases
from nextitem.pipeline.params import Params
from nextitem.pipeline.runner import STAGES, run_stage

DAY = 86_400
ITEMS = 120


def week(number, sessions=200):
    """Sessions that walk along a ring of the items."""
    random = np.random.default_rng(number)
    start = 1_700_000_000 + 7 * DAY * number
    rows = [
        (f"u{session % 90}", f"s{number}-{session}", f"p{item % ITEMS}", time)
        for session, first in enumerate(random.integers(ITEMS, size=sessions))
        for time, item in enumerate(
            first + random.integers(1, 3, size=4).cumsum(), start + 7 * DAY * session // sessions
        )
    ]
    return pl.DataFrame(rows, ["user", "session", "item", "time"], orient="row")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A project with one release, from three weeks."""
    work = tmp_path_factory.mktemp("releases")
    pl.concat(map(week, range(3))).write_csv(work / "log.csv")
    invoke(work, "init", "shop", "--from", "log.csv", "--model", "pop", "--model", "item-knn")
    weekly_job(work / "shop")
    return work / "shop"


@pytest.fixture(scope="module")
def second(first, tmp_path_factory):
    """The same with a fourth week, and a second release."""
    project = shutil.copytree(first, tmp_path_factory.mktemp("second") / "shop")
    week(3).write_csv(project / "raw/log/week.csv")
    weekly_job(project)
    return project


@pytest.fixture
def project(second, tmp_path):
    return shutil.copytree(second, tmp_path / "shop")


def weekly_job(project, *stages):
    """Without the HTML report, which takes longer than all the rest."""
    with chdir(project):
        params = Params.of_project()
        for stage in STAGES.values():
            if stage.block and (stage.name in stages or not stages):
                for name in params.block(stage.block):
                    run_stage(params, stage, name)


def live_files(project):
    return {name: data for name, data in contents(project / "exports/log").items() if not name.startswith("re")}


def statuses(project):
    lines = invoke(project, "releases").splitlines()[2:]
    return {int(cells[1]): cells[2].strip() for cells in (line.split("|") for line in lines)}


def test_the_report_shows_the_last_release_on_the_new_week_and_the_change_of_the_lists(first, second):
    record = read_json(second / "exports/log/releases/2/release.json")
    expected = nextitem.evaluate(first / "exports/log/model", second / "raw/log/week.csv")
    assert record["new_period"]["metrics"].items() <= expected["metrics"].items()
    assert record["new_period"]["cases"] == 200 * 3
    assert record["release"] == release_of(second / "exports/log/model")

    old, new = (pl.read_csv(each / "exports/log/lists/users.csv") for each in (first, second))
    pairs = [set(lists.select("query", "item").rows()) for lists in (old, new)]
    share = len(pairs[1] - pairs[0]) / len(new)
    assert 0 < share == pytest.approx(record["lists"]["users"]["new_entries"], abs=1e-4)
    report = (second / "exports/log/report.md").read_text()
    assert f"{share:.1%}" in report
    assert f"{expected['metrics']['ndcg@20']:.4f}" in report
    assert f"{expected['baselines']['pop']['ndcg@20']:.4f}" in report


def test_lists_are_compared_among_the_queries_of_both_in_either_format(tmp_path):
    def table(**lists):
        rows = [(query, rank, item) for query, items in lists.items() for rank, item in enumerate(items, 1)]
        return pl.DataFrame(rows, ["query", "rank", "item"], orient="row")

    for name in "old", "new":
        (tmp_path / name).mkdir()
    table(u="ab", v="cd", gone="ab").write_csv(tmp_path / "old/users.csv")
    table(u="ba", v="ce", come="fg").write_parquet(tmp_path / "new/users.parquet")
    found = changes.list_changes(tmp_path / "old", tmp_path / "new")["users"]
    assert (found["new_entries"], found["new_first_items"]) == (0.25, 0.5)
    assert (found["lists"], found["items"], found["items_before"]) == (3, 6, 4)


def test_one_command_goes_back_and_the_next_run_leaves_it_so(first, second, project):
    invoke(project, "rollback")
    assert live_files(project) == live_files(first)
    weekly_job(project, "publish")
    assert live_files(project) == live_files(first)
    assert statuses(project) == {2: "withdrawn", 1: "live"}
    with pytest.raises(InputError, match="no earlier release"):
        invoke(project, "rollback", "log")

    week(4).write_csv(project / "raw/log/later.csv")
    weekly_job(project)
    invoke(project.parent, "rollback", project / "exports/log")
    assert statuses(project) == {3: "withdrawn", 2: "withdrawn", 1: "live"}
    invoke(project, "publish", "--release", 2)
    assert live_files(project) == live_files(second)


BROKEN = {
    "few rows": (week(4, sessions=10), "40 events"),
    "one item": (week(4).with_columns(item=pl.lit("p1")), "1 different items"),
    "one user": (week(4).with_columns(user=pl.lit("guest")), "1 different users"),
    "other ids": (week(4).with_columns(pl.col("item") + "-x"), "0 events on items that were known"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_week_is_held_back_though_the_whole_log_has_grown(second, project, fault):
    events, reason = BROKEN[fault]
    events.write_csv(project / "raw/log/broken.csv")
    with pytest.raises(InputError, match=f"(?s)Release 3 is held back.*{reason}"):
        weekly_job(project)
    assert live_files(project) == live_files(second)
    assert reason in (project / "exports/log/report.md").read_text()


def test_a_quiet_week_after_a_closure_is_published(project):
    week(9, sessions=70).write_csv(project / "raw/log/quiet.csv")
    weekly_job(project)
    assert statuses(project)[3] == "live"


def test_a_log_that_was_cut_short_stays_held_back_until_it_is_published_by_hand(second, project):
    (project / "raw/log/week.csv").unlink()
    week(0).write_csv(project / "raw/log/log.csv")
    for stages in (), ["publish"]:
        with pytest.raises(InputError, match=r"(?s)has 800 events, and the live one has 3,200.*ends at 2023-11-21"):
            weekly_job(project, *stages)
    assert statuses(project) == {3: "held back", 2: "live", 1: "published"}
    assert live_files(project) == live_files(second)

    invoke(project, "publish")
    weekly_job(project, "publish")
    assert nextitem.load(project / "exports/log/model").trained.popularity.sum() == 800


def test_a_winner_that_loses_to_a_baseline_is_held_back_and_once_accepted_only_warned_of(second, project, caplog):
    def come_back(events):
        """Customers look at their first item again, which popularity cannot know."""
        return pl.concat([events, events.unique("session", keep="first").with_columns(pl.col("time") + 9)])

    (project / "raw/log/week.csv").unlink()
    pl.concat(come_back(week(number)) for number in range(4)).write_csv(project / "raw/log/log.csv")
    edit(project / "params.yaml", "log: {dataset: log, k", "log: {dataset: log, runs: [log-pop], k")
    with pytest.raises(InputError, match="log-pop loses to the baseline recently-viewed"):
        weekly_job(project)
    assert live_files(project) == live_files(second)
    choice = read_json(project / "data/log/exports/log/choice.json")
    assert choice["baselines"]["pop"] == choice["runs"]["log-pop"]

    invoke(project, "publish")
    come_back(week(4)).write_csv(project / "raw/log/later.csv")
    weekly_job(project)
    assert statuses(project)[4] == "live"
    assert "loses to the baseline" in caplog.text


def test_a_first_release_is_held_back_only_if_popularity_beats_it(project):
    shutil.rmtree(project / "exports")
    choice = project / "data/log/exports/log/choice.json"
    edit(choice, '"loses_to": []', '"loses_to": ["pop"]')
    with pytest.raises(InputError, match="loses to the baseline pop"):
        weekly_job(project, "publish")
    assert live_files(project) == {}
    edit(choice, '["pop"]', '["bestsellers"]')
    weekly_job(project, "publish")
    assert statuses(project) == {2: "live"}


def test_only_the_last_few_are_kept_and_settings_can_go_back_to_earlier_ones(project):
    for old, new in itertools.pairwise([20, 2, 3, 4, 5, 4]):
        edit(project / "params.yaml", f"log: {{dataset: log, k: {old}", f"log: {{dataset: log, k: {new}")
        weekly_job(project, "export", "publish")
    assert list(statuses(project)) == list(range(7, 7 - KEPT, -1))
    assert len(pl.read_csv(project / "exports/log/lists/users.csv")) == 90 * 4
    assert leftovers(project / "exports") == []


def test_an_export_from_before_there_were_releases_can_be_gone_back_to(first, project):
    shutil.rmtree(project / "exports")
    shutil.copytree(first / "exports", project / "exports", ignore=shutil.ignore_patterns("releases", "report.md"))
    weekly_job(project, "publish")
    assert "How release 1 did on the new period" in (project / "exports/log/report.md").read_text()
    invoke(project, "rollback")
    assert live_files(project) == live_files(first)


def test_a_damaged_copy_is_not_put_live_and_damaged_live_files_are_restored(second, project):
    (project / "exports/log/releases/1/model" / WEIGHTS).write_bytes(b"")
    with pytest.raises(InputError, match="is damaged"):
        invoke(project, "rollback")
    for name in "lists/users.csv", f"model/{WEIGHTS}":
        (project / "exports/log" / name).unlink()
        weekly_job(project, "publish")
        assert live_files(project) == live_files(second)
        assert statuses(project) == {2: "live", 1: "published"}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
def test_a_kill_at_any_step_of_going_back_leaves_a_whole_release(first, second, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr("nextitem.data.swap._GRACE_SECONDS", 0)
    versions = [live_files(first), live_files(second)]
    out = tmp_path / "exports/log"
    seen = set()
    for step in itertools.count(0, 5):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(second / "exports/log", out)
        if not is_killed_at(step, Releases(out).roll_back):
            break
        number = versions.index(live_files(tmp_path)) + 1
        assert statuses(tmp_path)[number] == "live"
        seen.add(number)
    assert seen == {1, 2}


@pytest.mark.slow
def test_dvc_fails_with_the_reason(second, project):
    week(4, sessions=10).write_csv(project / "raw/log/broken.csv")
    with pytest.raises(InputError):
        weekly_job(project)
    graph = YAML().load(project / "dvc.yaml")
    graph["stages"] = {name: graph["stages"][name] for name in ("check", "publish")}
    YAML().dump(graph, project / "dvc.yaml")
    assert "Release 3 is held back" in run("dvc", "repro", cwd=project, ok=False).stderr
    assert live_files(project) == live_files(second)
