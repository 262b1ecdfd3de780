"""From a user's own file to a report and exported lists, and on from there, under real DVC."""

import json
import re
import shutil
import subprocess

import polars as pl
import pytest
from helpers import ROOT, commit, edit, environment, read_json, read_params, repro, run

import nextitem

pytestmark = pytest.mark.slow

MINE = re.search(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def weeks(shop):
    events = pl.read_csv(shop / "raw" / "events.csv", infer_schema=False)
    return events.head(-600), events.tail(600)


@pytest.fixture(scope="module")
def finished(tmp_path_factory, weeks):
    work = tmp_path_factory.mktemp("workflow")
    weeks[0].write_csv(work / "events.csv")
    run("nextitem", "init", "shop", "--from", "events.csv", "--model", "pop", "--model", "vstan", cwd=work)
    repro(work / "shop")
    commit(work / "shop")
    return work / "shop"


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "shop")


def lists(project, name):
    return pl.read_csv(project / "exports/events/lists" / f"{name}.csv", infer_schema=False)


def test_two_commands_give_a_report_and_a_list_for_every_user_and_item(project, weeks):
    assert "events-vstan</b> leads" in (project / "report" / "index.html").read_text()
    assert read_json(project / "exports/events/choice.json")["run"] == "events-vstan"
    users, items = lists(project, "users"), lists(project, "items")
    assert set(users["query"]) == set(weeks[0]["user"].drop_nulls())
    assert set(items["query"]) == set(weeks[0]["item"])
    assert set(users["query"].value_counts()["count"]) == set(items["query"].value_counts()["count"]) == {20}
    assert (items["query"] != items["item"]).all()
    model = nextitem.load(project / "exports/events/model")
    assert model.trained.popularity.sum() == len(weeks[0])
    assert [entry.item for entry in model.recommend(user=users["query"][0])] == users["item"].head(20).to_list()


def test_experiments_run_at_once_or_from_a_queue(project):
    run(
        "dvc",
        "exp",
        "run",
        "--queue",
        "-n",
        "queued",
        "-C",
        "raw",
        "-S",
        "+models.vstan.neighbours=3",
        "evaluate@events-vstan",
        cwd=project,
    )
    run("dvc", "exp", "run", "--run-all", cwd=project)
    run("dvc", "exp", "run", "-n", "direct", "-S", "+models.vstan.neighbours=30", "evaluate@events-vstan", cwd=project)
    shown = pl.read_csv(run("dvc", "exp", "show", "--csv", cwd=project).stdout.encode(), infer_schema=False)
    recalls = dict(shown.select("Experiment", "metrics/headline/events-vstan.json:recall@20").iter_rows())
    assert float(recalls["queued"]) < float(recalls["direct"])
    commit(project)
    changes = json.loads(run("dvc", "metrics", "diff", "HEAD~1", "HEAD", "--json", cwd=project).stdout)
    assert changes["metrics/headline/events-vstan.json"]["recall@20"]["new"] == float(recalls["direct"])
    plots = json.loads(run("dvc", "plots", "diff", "HEAD~1", "HEAD", "--json", cwd=project).stdout)
    assert not plots.get("errors")
    assert set(plots["data"]["metrics/curves/events-vstan/validation.csv"][0]["revisions"]) == {"HEAD~1", "HEAD"}


def test_a_mistake_stops_the_pipeline_before_any_other_stage(project):
    edit(project / "params.yaml", "{dataset: events, model: vstan,", "{dataset: evnts, model: vstan,")
    result = run("dvc", "repro", cwd=project, ok=False)
    edit(project / "params.yaml", "evnts", "events")
    assert "Did you mean 'events'" in result.stderr
    assert result.stdout.count("Running stage") == 1


def test_a_model_of_ones_own_is_added_tuned_by_two_processes_and_served(project):
    (project / "plugins/mine.py").write_text(MINE.replace("float = 1", "float = -1").replace("revisit", "mine"))
    run("nextitem", "add", "runs", "events", "mine", cwd=project)
    before = (project / "params.yaml").read_text()
    run("nextitem", "add", "study", "sr-i2v", "--dataset", "events", "--model", "mine", cwd=project)
    assert read_params(project)["studies"]["sr-i2v-events"]["tables"]["Baselines"]["mine"] == "events-mine"
    (project / "params.yaml").write_text(before)
    tune = ["nextitem", "tune", "events-mine", "--trials", "6"]
    workers = [subprocess.Popen(tune, cwd=project, stdout=subprocess.DEVNULL, env=environment()) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    result = run("nextitem", "tune", "events-mine", "--trials", "6", "--write", cwd=project)
    assert "Trial " not in result.stderr
    assert read_params(project)["runs"]["events-mine"]["tuned"] == json.loads(result.stdout)
    assert "# The one file to edit" in (project / "params.yaml").read_text()
    repro(project, "train@events-mine")
    assert (
        read_json(project / "models/events-mine/model.json")["config"]["bonus"]
        == json.loads(result.stdout)["bonus"]
        > -1
    )
    item = lists(project, "items")["query"][0]
    asking = "nextitem", "recommend", "models/events-mine", item
    assert "--plugin plugins/mine.py" in run(*asking, cwd=project, ok=False).stderr
    assert ",mine\n" in run(*asking, "--plugin", "plugins/mine.py", cwd=project).stdout
    edit(project / "plugins/mine.py", "recent(20)", "recent(10)")
    assert repro(project, "train@events-mine", "train@events-pop") == {"train@events-mine"}


def test_a_new_weeks_file_renews_the_lists(project, weeks):
    newcomer = weeks[1].tail(3).with_columns(user=pl.lit("newcomer"), session=pl.lit("last"), item=pl.lit("novelty"))
    pl.concat([weeks[1], newcomer]).write_csv(project / "raw" / "events" / "week 2.csv")
    assert {"refit@events", "export@events", "report"} <= repro(project)
    assert "newcomer" in lists(project, "users")["query"]
    assert "novelty" in lists(project, "items")["query"]


def test_a_fresh_clone_pulls_working_models(project, tmp_path):
    run("dvc", "remote", "add", "--default", "shelf", tmp_path / "remote", cwd=project)
    commit(project)
    run("dvc", "push", cwd=project)
    run("git", "clone", project, clone := tmp_path / "clone")
    run("dvc", "pull", cwd=clone)
    run("dvc", "repro", "--single-item", "check", "publish", cwd=clone)
    item = lists(project, "items")["query"][0]
    for folder in "models/events-vstan", "exports/events/model":
        here, there = (run("nextitem", "recommend", folder, item, cwd=root).stdout for root in (project, clone))
        assert here == there
    shutil.copytree(project / "raw", clone / "raw")
    assert repro(clone) == set()
