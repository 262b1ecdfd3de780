"""The built package, away from the checkout. Its dependencies are borrowed from the tests' own environment."""

import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from helpers import ROOT, commit, environment, read_json, run


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_makes_a_project_and_fits(tmp_path, shop, origin):
    source, prefix = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "params.yaml", ".gitignore":
        shutil.copyfile(ROOT / name, source / name)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
        package = next(tmp_path.glob("*.whl"))
    else:
        run("git", "init", cwd=source)
        commit(source)
        package = f"git+{source.as_uri()}"
    venv.create(prefix, symlinks=True)
    run(*pip, "--python", prefix / "bin/python", "install", "--no-deps", package)
    shutil.rmtree(source)
    # A folder named in a .pth file is not searched for its own, so the checkout's editable install stays out.
    (next(prefix.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    def installed(*command, cwd=tmp_path):
        variables = environment() | {"PYTHONPATH": "", "PATH": f"{prefix / 'bin'}:{environment()['PATH']}"}
        return subprocess.run(command, cwd=cwd, env=variables, check=True, stdout=subprocess.PIPE, text=True).stdout

    assert installed("python", "-c", "import nextitem; print(nextitem.__file__)").startswith(str(prefix))
    installed("nextitem", "fit", shop / "raw", "--model", "pop", "--out", "model")
    installed("nextitem", "init", "project", "--from", shop / "raw", "--model", "pop")
    installed("dvc", "repro", "report", cwd=tmp_path / "project")
    assert read_json(tmp_path / "project/metrics/runs/raw-pop.json") == read_json(tmp_path / "model/metrics.json")
    assert "raw-pop" in (tmp_path / "project/report/index.html").read_text()
