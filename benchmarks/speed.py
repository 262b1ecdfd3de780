"""Every model through each way in, and every stage under DVC, on a synthetic shop and on one ten times its size."""

import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from benchmarks.measure import NEXTITEM, fit, header, measure, ours, row
from nextitem.models import model_names

SIZES = [{"sessions": 20_000 * times, "items": 3000 * times, "users": 5000 * times} for times in (1, 10)]
ONE_EPOCH = ("train.epochs=1", "train.refit=false")
_FEW_CASES = ("split.test=0.01", "split.valid=0.01")  # ranking costs cases x items, which would hide all else


def _shops(work: Path) -> list[Path]:
    for number, sizes in enumerate(SIZES):
        ours("generate", work / f"shop{number}", "table", json.dumps(sizes | {"seed": 7, "pictures": False}))
    return [work / f"shop{number}" for number in range(len(SIZES))]


def _pairs(columns: list[list[float]], digits: list[int]) -> list[str]:
    return [" / ".join(f"{value:.{n}f}" for value in values) for *values, n in zip(*columns, digits, strict=True)]


def models(names: list[str], work: Path) -> None:
    shops = _shops(work)
    header(
        "Small / large",
        "`fit`, s",
        "Its memory, GB",
        "Python, one query, ms",
        "Command, one query, s",
        "Command, file, s",
    )
    for name in names or model_names():
        columns = []
        for shop, sizes in zip(shops, SIZES, strict=True):
            queries = work / "queries.txt"
            queries.write_text("".join(f"p{n % 97} p{n % 89} p{n % 83}\n" for n in range(sizes["sessions"] // 20)))
            trained = fit(shop, "table", name, work / "model", *ONE_EPOCH, *_FEW_CASES)
            one = measure(NEXTITEM, "recommend", work / "model", "p1", "p2")
            file = measure(NEXTITEM, "recommend", work / "model", "--input", queries, "--output", work / "top.csv")
            latency = ours("latency", work / "model", queries).result["median"]
            columns.append([trained.seconds, trained.gigabytes, 1000 * latency, one.seconds, file.seconds])
        row(f"`{name}`", *_pairs(columns, [0, 1, 1, 1, 1]))


def stages(work: Path) -> None:
    """A stage's time runs up to the start of the next, so it holds DVC's own work."""
    times = []
    for shop in _shops(work):
        project = work / f"project-{shop.name}"
        chosen = [f"--model={name}" for name in ("cascade", "sr-i2v", "tmrn")]
        measure(
            NEXTITEM,
            "init",
            project,
            "--from",
            shop,
            *chosen,
            *(f"--set={value}" for value in (ONE_EPOCH[0], *_FEW_CASES)),
        )
        measure(
            NEXTITEM,
            "add",
            "runs",
            shop.name,
            "glance",
            "--set=model.features=text",
            "--set=train.epochs=1",
            cwd=project,
        )
        times.append(_repro(project, shop.name) | {"nothing to do": measure(*_DVC, cwd=project).seconds})
    header("Small / large", "Seconds")
    for stage in times[0]:
        row(stage, *_pairs([[each[stage]] for each in times], [1]))
    row("`nextitem --help`", f"{min(measure(NEXTITEM, '--help').seconds for _ in range(5)):.2f}")


_DVC = sys.executable, "-m", "dvc", "repro"


def _repro(project: Path, dataset: str) -> dict[str, float]:
    environment = os.environ | {"PATH": f"{NEXTITEM.parent}{os.pathsep}{os.environ['PATH']}", "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(_DVC, cwd=project, env=environment, stdout=subprocess.PIPE, text=True) as process:
        starts = {line.split("'")[1]: perf_counter() for line in process.stdout if line.startswith("Running stage")}
    assert not process.returncode
    ends = [*list(starts.values())[1:], perf_counter()]
    return {name.replace(dataset, "shop"): end - start for (name, start), end in zip(starts.items(), ends, strict=True)}
