"""Our side of each measurement, in a process of its own. Prints its figures as JSON."""

import json
import shutil
import sys
from pathlib import Path
from time import perf_counter


def generate(folder: str, layout: str, settings: str) -> dict[str, float]:
    from nextitem.datasets.synthetic.shop import ShopSettings
    from nextitem.datasets.synthetic.write import write_shop

    write_shop(Path(folder), layout, ShopSettings(**json.loads(settings)))
    return {}


def prepare(path: str, format_name: str, folder: str, split: str = "{}") -> dict[str, float]:
    from nextitem.datasets.ingest import ingest
    from nextitem.datasets.settings import ColumnSettings
    from nextitem.prepare.sessionize import sessionize
    from nextitem.prepare.split import split_stage

    out, started = Path(folder), perf_counter()
    ingest(Path(path), format_name, ColumnSettings(), out / "tables")
    ingested = perf_counter()
    sessionize(out / "tables", {}, out / "sessions")
    sessionized = perf_counter()
    split_stage(out / "tables", out / "sessions", json.loads(split), out / "split", out / "data.json")
    seconds = {
        "ingest": ingested - started,
        "sessionize": sessionized - ingested,
        "split": perf_counter() - sessionized,
    }
    return seconds | {"events": json.loads((out / "data.json").read_text())["events"]}


def epoch(folder: str, model: str, model_values: str, train_values: str) -> dict[str, float]:
    """One whole epoch over train plus validation."""
    from nextitem.data.split import Split
    from nextitem.models import model_class
    from nextitem.models.base import Profile
    from nextitem.training.features import RunFeatures
    from nextitem.training.loop import Trainer
    from nextitem.training.settings import Run

    split, run = Split.load(Path(folder, "split")), Run(model, json.loads(model_values), json.loads(train_values))
    view = split.view("refit")
    config, settings = run.resolve(Profile.of(view))
    inputs = RunFeatures(model, split, features_for(run, Path(folder)), settings).inputs("refit")
    trainer = Trainer(model_class(model), config, inputs, settings)
    started = perf_counter()
    list(trainer.epochs(1))
    return {"seconds": perf_counter() - started, "cases": len(view.cases)}


def top_n(folder: str, model: str) -> dict[str, float]:
    import nextitem.training.loop  # noqa: F401 (imports are timed on neither side)
    from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
    from nextitem.training.settings import Run
    from nextitem.training.train import train

    work, run = Path(folder), Run(model, {}, {"refit": False})
    features = features_for(run, work)
    started = perf_counter()
    train(run, work / "split", features, work / model, work)
    seconds = perf_counter() - started
    return evaluate(work / "split", work / model, EvaluateSettings(), work / "metrics", work / "ranks") | {
        "seconds": seconds
    }


def latency(folder: str, sessions_file: str) -> dict[str, float]:
    import numpy as np

    import nextitem

    recommender, lines, seconds = nextitem.load(folder), Path(sessions_file).read_text().splitlines(), []
    for line in lines[:: max(1, len(lines) // 200)]:
        started = perf_counter()
        recommender.recommend(line.split())
        seconds.append(perf_counter() - started)
    return {"median": np.median(seconds), "p99": np.quantile(seconds, 0.99)}


def features_for(run, work: Path) -> list[Path]:
    """Those that `fit` would build."""
    from nextitem.pipeline.editing import Editor
    from nextitem.pipeline.entries import add_run
    from nextitem.pipeline.params import Folders
    from nextitem.pipeline.probe import Probe
    from nextitem.pipeline.runner import run_stage, stages_before

    editor, root = Editor("{}"), work / "project"
    editor.params.folders = Folders(root)
    blocks = dict.fromkeys(["download", "columns", "sessionize", "split"], None)
    editor.put("datasets", "log", {"path": str(work), "format": "table", **blocks})
    shutil.copytree(work / "split", editor.params.folders.data("log") / "split", dirs_exist_ok=True)
    name = add_run(editor, "log", Probe.of(work / "split"), run.model, {"model": run.model_values})
    for stage, entry in stages_before(editor.params, name):
        run_stage(editor.params, stage, entry)
    return editor.params.run(name).features


if __name__ == "__main__":
    from nextitem.base.startup import speed_up

    speed_up()
    task = {"generate": generate, "prepare": prepare, "epoch": epoch, "top_n": top_n, "latency": latency}[sys.argv[1]]
    print(json.dumps(task(*sys.argv[2:])))
