"""Every model through each way in, and every stage under DVC, on a synthetic shop and on one ten times its size."""

import json
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.measure import NEXTITEM, environment, fit, header, measure, ours, row
from nextitem.models import model_names

SIZES = [{"sessions": 20_000 * times, "items": 3000 * times, "users": 5000 * times} for times in (1, 10)]
ONE_EPOCH = ("train.epochs=1", "train.refit=false")
_FEW_CASES = ("split.test=0.01", "split.valid=0.01")  # ranking costs cases x items, which would hide all else
_REPRO = sys.executable, "-m", "dvc", "repro"


def _shops(work: Path) -> list[Path]:
    for number, sizes in enumerate(SIZES):
        ours("generate", work / f"shop{number}", "table", json.dumps(sizes | {"seed": 7, "pictures": False}))
    return [work / f"shop{number}" for number in range(len(SIZES))]


def _pairs(columns: list[list[float]], digits: list[int]) -> list[str]:
    return [" / ".join(f"{value:.{n}f}" for value in values) for *values, n in zip(*columns, digits, strict=True)]


def models(names: list[str], work: Path) -> None:
    shops = _shops(work)
    ways = "`dvc repro`, s", "`fit`, s", "Its memory, GB", "Python, one query, ms", "Command, one query, s", "File, s"
    header("Small / large", *ways)
    for name in names or model_names():
        columns = [_each_way(name, shop, sizes["sessions"] // 20) for shop, sizes in zip(shops, SIZES, strict=True)]
        row(f"`{name}`", *_pairs(columns, [0, 0, 1, 1, 1, 1]))


def _each_way(name: str, shop: Path, count: int) -> list[float]:
    with TemporaryDirectory() as scratch:
        project, model, queries, lists = (Path(scratch, each) for each in ("project", "model", "in.txt", "out.csv"))
        queries.write_text("".join(f"p{n % 97} p{n % 89} p{n % 83}\n" for n in range(count)))
        trained = fit(shop, "table", name, model, *ONE_EPOCH, *_FEW_CASES)
        one = measure(NEXTITEM, "recommend", model, "p1", "p2")
        file = measure(NEXTITEM, "recommend", model, "--input", queries, "--output", lists)
        latency = ours("latency", model, queries).result["median"]
        _init(project, shop, [name], *ONE_EPOCH)
        piped = measure(*_REPRO, "report", cwd=project)
    return [piped.seconds, trained.seconds, trained.gigabytes, 1000 * latency, one.seconds, file.seconds]


def _init(project: Path, shop: Path, names: list[str], *settings: str) -> None:
    options = [f"--model={name}" for name in names] + [f"--set={value}" for value in (*settings, *_FEW_CASES)]
    measure(NEXTITEM, "init", project, "--from", shop, *options)


def stages(work: Path) -> None:
    """A stage's time runs up to the start of the next, so it holds DVC's own work."""
    times = []
    for shop in _shops(work):
        _init(project := work / f"project-{shop.name}", shop, ["cascade", "sr-i2v", "tmrn"], ONE_EPOCH[0])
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
        times.append(_repro(project, shop.name) | {"nothing to do": measure(*_REPRO, cwd=project).seconds})
    pictured = []
    for factor in 1, 10:
        sizes = {"sessions": 2000 * factor, "items": 100 * factor, "seed": 7}
        ours("generate", shop := work / f"pictures{factor}", "table", json.dumps(sizes))
        settings = [f"{stage}.cache={work / shop.name}-cache" for stage in ("text", "image", "regions")]
        settings += ["model.features=text,image,vilbert", "text.method=sentence-transformers"]
        _init(project := work / f"project-{shop.name}", shop, ["glance"], *settings)
        found = _repro(project, shop.name, "text", "image", "regions", "vilbert")
        pictured.append({stage: seconds for stage, seconds in found.items() if stage not in times[0]})
    header("Small / large", "Seconds")
    for sizes in times, pictured:
        for stage in sizes[0]:
            row(f"`{stage}`", *_pairs([[each[stage]] for each in sizes], [1]))
    row("`nextitem --help`", f"{min(measure(NEXTITEM, '--help').seconds for _ in range(5)):.2f}")


def _repro(project: Path, dataset: str, *targets: str) -> dict[str, float]:
    variables = environment() | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        [*_REPRO, *targets], cwd=project, env=variables, stdout=subprocess.PIPE, text=True
    ) as process:
        starts = {line.split("'")[1]: perf_counter() for line in process.stdout if line.startswith("Running stage")}
    if process.returncode:
        sys.exit(f"dvc repro failed in {project}.")
    ends = [*list(starts.values())[1:], perf_counter()]
    names = (re.sub(rf"@{dataset}$|{dataset}-|-epochs-1", "", name) for name in starts)
    return {name: end - start for name, start, end in zip(names, starts.values(), ends, strict=True)}
