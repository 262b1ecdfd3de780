"""A reader finds one whole version at every moment, and writers keep out of each other's way."""

import itertools
import logging
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import ROOT, commit, environment, fit, invoke, run, run_stages
from ruamel.yaml import YAML

import nextitem
from nextitem.base.errors import InputError
from nextitem.data.model_files import EXCLUSIONS, MANIFEST, PARTS

CHANGES = {"os.rename", "os.link", "os.symlink", "os.remove", "os.mkdir", "os.rmdir", "shutil.copyfile"}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "events.csv"
    rows = [
        f"u{user},p{(user + n) % 30},{1_700_000_000 + 3600 * user + 60 * n}" for user in range(60) for n in range(5)
    ]
    path.write_text("\n".join(["user,item,time", *rows]) + "\n")
    return path


@pytest.fixture(scope="module")
def models(log, tmp_path_factory):
    """Two fits that have no file in common but the ids."""
    folder = tmp_path_factory.mktemp("models")
    for name in "pop", "s-pop":
        fit(log, "table", name, folder / name)
    return folder / "pop", folder / "s-pop"


def contents(folder):
    """What a reader that knows nothing of nextitem finds."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = (path for path in files if not any(part.startswith(".") for part in path.parts))
    return {str(path): (folder / path).read_bytes() for path in visible}


def leftovers(folder):
    return [path for path in folder.rglob("*") if path.is_symlink() or path.name.startswith(".")]


def is_killed_at(step, action):
    """Run the action in a process that is killed just before its change to the disk of this number."""
    if not (child := os.fork()):
        steps = itertools.count()
        sys.addaudithook(lambda event, _: event in CHANGES and next(steps) == step and os.kill(os.getpid(), 9))
        try:
            action()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


@contextmanager
def during_training(action):
    """Call the action once, in the middle of the next fit."""
    pending = [action]

    def watch(record):
        if pending and record.getMessage().startswith("validation:"):
            pending.pop()()
        return True

    notes = logging.getLogger("nextitem")
    level = notes.level
    notes.setLevel(logging.INFO)
    notes.addFilter(watch)
    try:
        yield
    finally:
        notes.removeFilter(watch)
        notes.setLevel(level)
    assert not pending


def export_of(model, folder, list_name):
    shutil.copytree(model, folder / "model", ignore=lambda _, names: set(names) - {MANIFEST, *PARTS, EXCLUSIONS})
    (folder / "lists").mkdir()
    (folder / "lists" / "items.csv").write_text(model.name)
    (folder / "lists" / list_name).write_text(model.name)
    (folder / "choice.json").write_text(model.name)
    return folder


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.slow
def test_a_kill_at_each_step_of_publishing_leaves_one_whole_export(models, tmp_path, monkeypatch, has_links):
    from nextitem.export.publish import publish

    monkeypatch.setattr(os, "fsync", lambda _: None)  # a kill loses nothing that is in the page cache
    monkeypatch.setattr("nextitem.data.swap._GRACE_SECONDS", 0)
    if not has_links:
        monkeypatch.setattr("nextitem.data.swap._can_link", lambda _: False)
    old = export_of(models[0], tmp_path / "old", "sessions.csv")
    new = export_of(models[1], tmp_path / "new", "users.csv")
    versions = {"pop": contents(old), "s-pop": contents(new)}
    out = tmp_path / "out"
    served = []
    for step in itertools.count():
        shutil.copytree(old, out)
        if not is_killed_at(step, lambda: publish(new, out)):
            break
        name = nextitem.load(out / "model").name
        served.append(name)
        if has_links:
            assert contents(out) == versions[name]
        run("cp", "-r", out / "model", tmp_path / "copy")
        assert nextitem.load(tmp_path / "copy").name == name

        publish(new, out)
        assert contents(out) == versions["s-pop"]
        assert leftovers(out) == []
        shutil.rmtree(out)
        shutil.rmtree(tmp_path / "copy")
    assert [name for name, _ in itertools.groupby(served)] == ["pop", "s-pop"]


@pytest.mark.slow
def test_fit_leaves_a_model_at_each_rename_and_a_rerun_goes_on_from_any(log, models, tmp_path, monkeypatch):
    out = shutil.copytree(models[0], tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    states = []
    replace = Path.replace

    def keep_state(source, target):
        """A copy of the folder is what a kill at this moment would leave."""
        replace(source, target)
        if out in (source.absolute().parent, *target.absolute().parents[:2]):
            states.append(shutil.copytree(out, tmp_path / f"state {len(states)}", symlinks=True))

    with monkeypatch.context() as patch:
        patch.chdir(out)
        patch.setattr(Path, "replace", keep_state)
        fit(log, "table", "s-pop", Path())
    versions = [contents(model) | {"notes.txt": b"mine"} for model in models]
    assert {versions.index(contents(state)) for state in states} == {0, 1}
    for state in states[::5]:
        fit(log, "table", "s-pop", state)
        assert contents(state) == versions[1]
        assert leftovers(state) == []


def test_a_swap_that_fails_keeps_the_old_model(log, models, tmp_path, monkeypatch):
    out = shutil.copytree(models[0], tmp_path / "out")
    replace = Path.replace

    def fail_once(source, target):
        if target == out / "users.json":
            monkeypatch.undo()
            raise OSError("No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_once)
    with pytest.raises(OSError, match="No space"):
        fit(log, "table", "s-pop", out)
    assert contents(out) == contents(models[0])
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize("reader", ["digest", "read_arrays", "read_json"])
def test_a_load_that_a_swap_overtakes_gives_the_new_model(log, models, tmp_path, monkeypatch, reader):
    saved = sys.modules[nextitem.load(models[0]).trained.__module__]
    out = shutil.copytree(models[0], tmp_path / "out")
    read = getattr(saved, reader)

    def swap_first(path):
        monkeypatch.undo()
        fit(log, "table", "s-pop", out)
        return read(path)

    monkeypatch.setattr(saved, reader, swap_first)
    assert nextitem.load(out).name == "s-pop"


def test_fits_into_different_folders_of_one_name_are_independent(log, tmp_path):
    first, second = (tmp_path / "runs" / name / "model" for name in "ab")
    with during_training(lambda: fit(log, "table", "s-pop", second)):
        fit(log, "table", "pop", first)
    assert [nextitem.load(out).name for out in (first, second)] == ["pop", "s-pop"]
    assert leftovers(tmp_path) == []


def test_a_second_fit_into_the_same_folder_is_refused_under_any_name(log, tmp_path):
    (tmp_path / "alias").symlink_to(tmp_path)

    def second():
        with pytest.raises(InputError, match="Another process is writing"):
            fit(log, "table", "s-pop", tmp_path / "alias" / "model")

    with during_training(second):
        fit(log, "table", "pop", tmp_path / "model")
    assert nextitem.load(tmp_path / "model").name == "pop"


@pytest.mark.slow
def test_dvc_publishes_a_finished_run_and_never_an_experiment(log, tmp_path):
    invoke(tmp_path, "init", ".", "--from", log, "--model", "pop")
    run_stages(tmp_path)
    # The stages before these are done, and under DVC would only cost time.
    graph = YAML().load(tmp_path / "dvc.yaml")
    graph["stages"] = {
        name: stage for name, stage in graph["stages"].items() if name in ("check", "stock", "export", "publish")
    }
    YAML().dump(graph, tmp_path / "dvc.yaml")
    commit(tmp_path)
    out = tmp_path / "exports/events"
    before = contents(out)

    script = tmp_path / "stages/export.py"
    code = script.read_text()
    script.write_text("import os; os.kill(os.getpid(), 9)")
    run("dvc", "repro", cwd=tmp_path, ok=False)
    assert contents(out) == before
    script.write_text(code)

    run("dvc", "exp", "run", "-S", "exports.events.k=2", cwd=tmp_path)
    assert contents(out) == before
    run("dvc", "repro", cwd=tmp_path)  # the experiment's settings are now the project's own
    assert contents(out)["lists/users.csv"].count(b"\n") == 1 + 60 * 2


@pytest.mark.slow
def test_a_model_loads_where_numba_has_no_folder_for_its_cache(models, tmp_path):
    # Permissions would not stop root, so a file stands wherever a folder for the cache could be made.
    package = shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [path for path in package.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    variables = environment() | {"PYTHONPATH": str(package), "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    variables.pop("NUMBA_CACHE_DIR", None)
    kernels = [path for path in package.rglob("*.py") if "@njit" in path.read_text()]
    modules = [".".join(path.relative_to(package).with_suffix("").parts) for path in kernels]
    code = (
        f"import importlib, nextitem; [importlib.import_module(name) for name in {modules}];"
        f"print(nextitem.__file__, nextitem.load({str(models[0])!r}).recommend(['p1'], k=1)[0].source)"
    )
    result = subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True, text=True)
    assert result.stdout.split() == [str(package / "nextitem/__init__.py"), "pop"], result.stderr
