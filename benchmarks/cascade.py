"""What each part of `cascade` adds. The last row is the model that `nextitem fit` gives."""

from collections import defaultdict
from pathlib import Path

from benchmarks.accuracy import METRICS, figures
from benchmarks.measure import header, ours, row
from nextitem.data.split import Split
from nextitem.evaluation.evaluate import EvaluateSettings, evaluate
from nextitem.knowledge.build import GraphSettings, build_graph, has_graph
from nextitem.models.base import Profile
from nextitem.training.ensembles import train_ensemble
from nextitem.training.settings import Run
from nextitem.training.train import train


def report(path: Path, format_name: str, seeds: range, work: Path) -> None:
    ours("prepare", path.absolute(), format_name, work)
    split, graph, results = work / "split", [], defaultdict(list)
    if has_graph(work / "tables"):
        build_graph(work / "tables", split, GraphSettings(), work / "graph")
        graph = [work / "graph"]

    def note(name: str, folder: Path) -> None:
        results[name].append(evaluate(split, folder, EvaluateSettings(), work / "metrics.json", work / "ranks"))

    for seed in seeds:
        run = Run("cascade", {}, {"seed": seed})
        sources = run.resolve(Profile.of(Split.load(split).view("train")))[0].sources
        for name in sources:
            train(Run(name, {}, run.train_values), split, [], work / name, work)
            note(f"`{name}` alone", work / name)
        steps = {f"`{sources[0]}`, re-ranked": (sources[:1], []), f"+ `{sources[1]}`": (sources, [])}
        for label, (names, features) in (steps | ({"+ item attributes": (sources, graph)} if graph else {})).items():
            train_ensemble(run, split, features, [work / name for name in names], work / "cascade", work)
            note(label, work / "cascade")
    header(f"On {path.name}, {len(seeds)} seeds", *METRICS)
    for label, metrics in results.items():
        row(label, *figures(metrics))
