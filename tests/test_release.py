"""What release 0.1.0 made still works: its models, its stages' outputs and its projects."""

import inspect
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import polars as pl
import pytest
from helpers import ROOT, edit, environment, invoke, read_json, run
from test_http import Worker

import nextitem
from nextitem.base.errors import InputError
from nextitem.data.split import Split
from nextitem.datasets.tables import Facts
from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
from nextitem.pipeline.upgrade import upgrade
from nextitem.prepare.sessionize import sessionize
from nextitem.prepare.sessions import Sessions
from nextitem.prepare.split import split_stage

pytestmark = pytest.mark.slow

RELEASE = "6ab7643"
KINDS = (  # noqa: SIM905
    "bpr-mf cascade cke decay-knn ease fpmc glance gru4rec item-knn kgat mkgat mmgcn mmks narm nfm pdnn pop s-pop "
    "sasrec seq-mf sr-gnn sr-i2v stamp tmrn vmkgat vstan"
).split()


def ask(model):
    """The release runs this function too.

    No history has just two items. They would tie exactly in a model that averages them, and rounding would decide.
    """
    sessions = [["17001.0"], ["17002.0", "17009.0", "17005.0"], [17003.0, 17004.0, 17006.0]]
    users = ["12001.0", "12002.0", "12005.0"]
    return [
        *model.recommend_many(sessions, 10),
        *model.recommend_many(users=users, k=10),
        model.recommend(sessions[1], 10, users[0], actions=["view", "cart", "view"]),
        model.similar("17001.0", 10),
    ]


# These functions run in one process on the release's code, so they import what they need themselves.


def write_log(folder):
    """With ids as pandas writes floats. The release kept their `.0`, which today's readers drop."""
    import re

    from nextitem.datasets.synthetic.shop import ShopSettings
    from nextitem.datasets.synthetic.write import write_shop

    write_shop(folder, "table", ShopSettings(sessions=500, items=60, users=40, pictures=False))
    for file in folder.glob("*.csv"):
        text = re.sub(r"\bp(\d+)\b", lambda found: f"{17000 + int(found[1])}.0", file.read_text())
        file.write_text(re.sub(r"\bu(\d+)\b", lambda found: f"{12000 + int(found[1])}.0", text))


def write_bert(folder):
    """An untrained one, so that nothing is downloaded."""
    from string import ascii_lowercase, digits

    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    pieces = [prefix + letter for prefix in ("", "##") for letter in ascii_lowercase + digits]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *pieces]
    BertTokenizer(vocab={token: number for number, token in enumerate(tokens)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder)


def train_all():
    import json
    from pathlib import Path

    from nextitem.project.fit import fit

    import nextitem
    from nextitem.models import model_class, model_names

    write_log(Path("log"))
    write_bert("bert")
    special = {"cascade": ["model.min_cases=50", "model.trees=10"], "vmkgat": ["vilbert.model=bert"]}
    lists = {}
    for name in model_names():
        settings = ["train.epochs=1", "train.refit=false", "train.device=cpu", *special.get(name, ())]
        if "text" in model_class(name).optional:
            settings += ["text.method=sif", "text.dim=8"]
        fit(Path("log"), "table", name, Path("models", name), settings)
        lists[name] = ask(nextitem.load(Path("models", name)))
    Path("lists.json").write_text(json.dumps(lists))


def make_project():
    """With the example of the release's docs and a copy of its GRU4Rec as the user's own models."""
    import re
    from pathlib import Path

    from nextitem.cli import app

    app(["init", "project", "--from", "log", "--model", "pop"], standalone_mode=False)
    models = Path("project/src/nextitem/models")
    example = re.search(r"```python\n(.*?)```", Path("docs/architecture.md").read_text("utf-8"), re.DOTALL)[1]
    (models / "revisit.py").write_text(example)
    (models / "my-gru.py").write_text((models / "gru4rec.py").read_text())


def in_release(folder, *functions):
    code = "".join(map(inspect.getsource, (ask, write_log, write_bert, train_all, make_project)))
    code += "from nextitem.core.process import speed_up; speed_up()\n"
    code += "".join(f"{function.__name__}()\n" for function in functions)
    variables = environment() | {"PYTHONPATH": str(folder / "src")}
    result = subprocess.run([sys.executable, "-c", code], cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The release's files, and beside them what it has made: models/, lists.json and a project that has not run."""
    paths = "src", "stages", "dvc.yaml", "params.yaml", "docs/architecture.md"
    archive = subprocess.run(["git", "archive", RELEASE, *paths], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy of the repository lacks the commit {RELEASE}. `git fetch --unshallow` gets it.")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    in_release(folder, train_all, make_project)
    return folder


@pytest.fixture(autouse=True)
def forget_plugins(monkeypatch):
    """A plugin stays known for as long as the process lasts, and other tests list all models."""
    monkeypatch.setattr("nextitem.base.plugins._named", [])


@pytest.fixture
def project(release, tmp_path):
    return shutil.copytree(release / "project", tmp_path / "project", ignore=shutil.ignore_patterns("__pycache__"))


@pytest.fixture(scope="module")
def used_project(release, tmp_path_factory):
    """A project that the release has run."""
    project = shutil.copytree(release / "project", tmp_path_factory.mktemp("used") / "project")
    params = project / "params.yaml"
    edit(params, "\nmodels:\n", "\nmodels:\n  revisit: {}\n  my-gru: {dim: 8, train: {epochs: 1, refit: false}}\n")
    own = "log-my-gru: {dataset: log, model: my-gru, uses: split}\n  log-revisit: {dataset: log, model: revisit,"
    edit(params, "log-pop: {dataset: log, model: pop,", own)
    edit(params, "log: {dataset: log, k: 20", "log: {dataset: log, runs: [log-revisit], k: 20")
    run("dvc", "repro", cwd=project)
    return project


def contents(folder, *names):
    files = (file for name in names or [""] for file in (folder / name, *(folder / name).rglob("*")))
    kept = (file for file in files if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in kept}


def assert_same_lists(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert [(item, source) for item, _, source in ours] == [(item, source) for item, _, source in theirs]
        assert [entry[1] for entry in ours] == pytest.approx([entry[1] for entry in theirs], rel=1e-5, abs=1e-6)


@pytest.mark.filterwarnings("error::nextitem.UnknownItemWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_gives_the_same_lists(release, kind, tmp_path):
    expected = read_json(release / "lists.json")
    assert sorted(expected) == KINDS
    assert {source for entries in expected[kind] for _, _, source in entries} == {kind}
    model = nextitem.load(release / "models" / kind)
    assert_same_lists(ask(model), expected[kind])
    assert model.recommend([17001], user=12001) == model.recommend(["17001.0"], user="12001.0")
    assert model.metrics == read_json(release / "models" / kind / "metrics.json")

    model.save(tmp_path)
    assert_same_lists(ask(nextitem.load(tmp_path)), expected[kind])


@pytest.mark.parametrize("kind", ["cascade", "bpr-mf", "vstan"])
def test_a_saved_model_is_evaluated_on_the_events_that_it_has_not_seen(release, kind):
    found = nextitem.evaluate(release / "models" / kind, release / "log")
    assert found["version"] is None
    assert found["events_left_out"] > 3 * found["events"]
    expected = read_json(release / "models" / kind / "metrics.json")
    assert found["metrics"]["recall@20"] > 0.8 * expected["recall@20"]
    assert found["metrics"]["unseen_targets"] < 0.2


@pytest.mark.parametrize("kind", ["cascade", "bpr-mf", "vstan"])
def test_a_saved_model_is_served(release, kind):
    worker = Worker(release / "models" / kind)
    answer = worker.post("/recommend", {"items": [17001], "user": 12001}).json()
    expected = nextitem.load(release / "models" / kind).recommend([17001], user=12001)
    assert [tuple(entry.values()) for entry in answer["items"]] == expected
    assert answer["unknown"] == []
    assert worker.get("/health").json()["status"] == "ok"


def test_an_update_asks_for_one_more_fit(release):
    before = contents(release / "models" / "cascade")
    with pytest.raises(InputError, match=r"earlier nextitem.* Fit it once more"):
        nextitem.update(release / "models" / "cascade", release / "log")
    assert contents(release / "models" / "cascade") == before


def test_the_tables_sessions_and_split_open(release, used_project, tmp_path):
    data = used_project / "data" / "log"
    events = Facts.load(data / "tables").events
    assert len(Sessions.load(data / "sessions").log) == events

    # Each stage goes on from what the release's stage before it has left.
    sessionize(data / "tables", {}, tmp_path / "sessions")
    assert len(Sessions.load(tmp_path / "sessions").log) == events
    split_stage(data / "tables", data / "sessions", {}, tmp_path / "split", tmp_path / "data.json")
    assert sorted(Split.load(tmp_path / "split").item_ids) == sorted(Split.load(data / "split").item_ids)
    metrics = evaluate(data / "split", release / "models" / "pop", EvaluateSettings(), tmp_path / "m", tmp_path / "r")
    assert metrics["recall@20"] == read_json(release / "models" / "pop" / "metrics.json")["recall@20"]


def test_a_project_runs_before_and_after_the_upgrade(used_project, tmp_path):
    project = shutil.copytree(used_project, tmp_path / "project")
    saved = shutil.copytree(project / "exports" / "log" / "model", tmp_path / "saved")
    lists = pl.read_csv(project / "exports" / "log" / "lists" / "users.csv", infer_schema=False)
    kept = contents(project, "params.yaml", "data", "models", "exports")

    notes = run("nextitem", "upgrade", cwd=project).stderr
    assert "not public" not in notes
    assert contents(project, "params.yaml", "data", "models", "exports") == kept
    assert not (project / "src").exists()
    assert sorted(contents(project, "plugins")) == ["plugins/my-gru.py", "plugins/revisit.py"]

    ask_saved = "nextitem", "recommend", saved, "--user", "12001"
    assert re.search(r"'revisit'.*--plugin", run(*ask_saved, cwd=project, ok=False).stderr)
    answer = run(*ask_saved, "--plugin", project / "plugins" / "revisit.py").stdout
    assert pl.read_csv(io.StringIO(answer), infer_schema=False)["item"].equals(lists.filter(query="12001.0")["item"])

    neural = nextitem.load(project / "models" / "log-my-gru", plugins=[project / "plugins"])
    assert neural.recommend(["17001.0"])[0].source == "my-gru"

    run("dvc", "repro", cwd=project)
    renewed = pl.read_csv(project / "exports" / "log" / "lists" / "users.csv", infer_schema=False)
    assert sorted(renewed["query"]) == sorted(lists["query"].str.strip_suffix(".0"))
    assert all(name in (project / "report" / "index.html").read_text("utf-8") for name in ("revisit", "my-gru"))


@pytest.fixture(params=["release", "today"])
def any_project(request, tmp_path):
    """A project, and one of nextitem's files in it."""
    if request.param == "release":
        return request.getfixturevalue("project"), "src/nextitem/core/errors.py"
    invoke(tmp_path, "init", "project", "--empty")
    return tmp_path / "project", "stages/train.py"


def test_an_edit_stops_the_upgrade_until_it_is_set_aside(any_project):
    project, name = any_project
    edited = (project / name).read_bytes() + b"MINE = 1\n"
    (project / name).write_bytes(edited)
    before = contents(project)
    with pytest.raises(InputError, match=f"them:\n  {name}\nNothing was changed"):
        invoke(project, "upgrade")
    assert contents(project) == before

    invoke(project, "upgrade", "--set-edits-aside")
    assert [path for path, content in contents(project).items() if content == edited] == [f"edits-1/{name}"]


def test_a_second_upgrade_changes_nothing(any_project, caplog):
    project, _ = any_project
    invoke(project, "upgrade")
    before = contents(project), (project / "dvc.yaml").stat().st_mtime_ns
    invoke(project, "upgrade")
    assert (contents(project), (project / "dvc.yaml").stat().st_mtime_ns) == before
    assert "WARNING" not in caplog.text


def test_the_users_own_requirements_stay(any_project, caplog):
    project, _ = any_project
    (project / "requirements.txt").write_text("mine==1\n")
    for _ in range(2):
        invoke(project, "upgrade")
    assert (project / "requirements.txt").read_text() == "mine==1\n"
    assert caplog.text.count("requirements.txt has lines of your own") == 2


def test_other_ways_to_import_are_mended_or_named(project):
    models = project / "src" / "nextitem" / "models"
    (models / "_shared.py").write_text("from nextitem.core.arrays import Ragged  # kept\n")
    (models / "mine.py").write_text("import nextitem.core.errors\n")
    before = contents(project)
    with pytest.raises(InputError, match=r"mine\.py, line 1"):
        upgrade(project)
    assert contents(project) == before

    (models / "mine.py").write_text("from nextitem.models._shared import Ragged\nfrom .parts.base import Model as M\n")
    upgrade(project)
    assert (project / "plugins/_shared.py").read_text() == "from nextitem.data.arrays import Ragged  # kept\n"
    assert (project / "plugins/mine.py").read_text() == (
        "from ._shared import Ragged\nfrom nextitem.plugin import Model as M\n"
    )


def test_an_upgrade_that_is_killed_at_any_step_can_be_run_again(project, tmp_path, monkeypatch):
    (project / "src" / "nextitem" / "core" / "errors.py").write_text("MINE = 1\n")
    states = []

    def copying_first(change):
        """A kill before this change would leave the project as it is copied here, with its scratch folder."""

        def changed(path, *arguments, **options):
            target = Path(arguments[0] if arguments else path)
            if path.exists() and not all(".nextitem-" in str(each) for each in (path, target)):
                states.append(shutil.copytree(project, tmp_path / str(len(states)), copy_function=os.link))
            return change(path, *arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        for name in "replace", "unlink", "rmdir":
            patch.setattr(Path, name, copying_first(getattr(Path, name)))
        upgrade(project, set_edits_aside=True)
    assert len(states) > 25

    for state in states:
        upgrade(state, set_edits_aside=True)
        shutil.rmtree(state / "edits-2", ignore_errors=True)  # the edit may have been set aside twice
        assert contents(state) == contents(project), state.name
        assert not (state / "src").exists()
