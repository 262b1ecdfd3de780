"""Each paper's study at toy size, on synthetic data."""

import polars as pl
import pytest
from helpers import invoke, read_json, read_params, run_stages

from nextitem.pipeline.studies import study_names

TOY = ["--set", "download.sessions=150", "--set", "download.items=24", "--set", "download.users=60", "--model", "pop"]
SMALL = {"vmkgat": ["regions.size=64", "vilbert.epochs=1", "vilbert.visual_dim=16"], "pdnn": ["embed.walks=2"]}


@pytest.fixture
def project(tmp_path):
    invoke(tmp_path, "init", ".", "--empty")
    return tmp_path


@pytest.mark.parametrize("name", study_names())
@pytest.mark.slow
def test_a_study_runs_on_another_dataset(project, name):
    invoke(project, "add", "dataset", "demo", *TOY)
    settings = (f"--set={setting}" for setting in ["train.epochs=2", "train.refit=false", *SMALL.get(name, [])])
    invoke(project, "add", "study", name, "--dataset", "demo", *settings, *["--paper"] * (name == "tmrn"))
    run_stages(project)
    study, table = read_params(project)["studies"].popitem()[1], pl.read_csv(project / "metrics/leaderboard.csv")
    assert not any("Left out" in line for line in study["departures"])
    page, latex = (project / "report/index.html").read_text(), (project / "metrics/leaderboard.tex").read_text()
    tables = study["tables"] | study["sweeps"]
    assert page.count("The data is demo") == latex.count("The data is demo") == len(tables)
    for title, rows in tables.items():
        assert len(set(rows.values())) == len(rows)
        own = table.filter(pl.col("table") == f"{study['title']}: {title}")
        assert own["recall@20"].to_list() == [
            read_json(project / f"metrics/runs/{run}.json")["recall@20"] for run in rows.values()
        ]
    if name == "tmrn":
        system = read_json(project / "models" / study["tables"]["Baselines"]["TMRN"] / "model.json")
        assert system["training"]["settings"]["loss"] == "bpr"


@pytest.mark.parametrize("name", study_names())
def test_a_study_brings_its_papers_datasets_and_equal_budgets(project, name, caplog):
    invoke(project, "add", "study", name, "--trials", 7)
    params = read_params(project)
    assert len(params["studies"]) == len(params["datasets"]) > 0
    assert {entry["train"]["trials"] for entry in params["runs"].values()} == {7}
    assert name == "pdnn" or "raw/" in caplog.text  # it says where the files go; MovieLens downloads by itself
