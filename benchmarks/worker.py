"""Our side of each measurement, in a process of its own. Prints its figures as JSON."""

import json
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
    from nextitem.core.split import Split
    from nextitem.models import model_class
    from nextitem.models.parts.base import Profile
    from nextitem.models.parts.inputs import Inputs
    from nextitem.training.loop import Trainer
    from nextitem.training.settings import Run

    view = Split.load(Path(folder, "split")).view("refit")
    config, settings = Run(model, json.loads(model_values), json.loads(train_values)).resolve(Profile.of(view))
    trainer = Trainer(model_class(model), config, Inputs(view), settings)
    started = perf_counter()
    list(trainer.epochs(1))
    return {"seconds": perf_counter() - started, "cases": len(view.cases)}


if __name__ == "__main__":
    task = {"generate": generate, "prepare": prepare, "epoch": epoch}[sys.argv[1]]
    print(json.dumps(task(*sys.argv[2:])))
