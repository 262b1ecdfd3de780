"""The demo shop with one signal planted at a time. Synthetic: it shows that each input reaches the model."""

from pathlib import Path
from statistics import mean

from benchmarks.measure import header, row
from nextitem.datasets.synthetic.shop import ShopSettings
from nextitem.datasets.synthetic.write import write_shop
from nextitem.pipeline.assignments import parse_assignments
from nextitem.pipeline.fit import BLOCKS, fit

SILENT = dict.fromkeys(["order", "action", "taxonomy", "attribute", "text", "image", "repeat"], 0)
FEATURES = {"taxonomy": "graph", "attribute": "graph", "text": "text", "image": "image"}
# Few sessions train, since enough of them teach the ids all that the content knows. Many test, for precision.
SETTINGS = ("split.test=0.8", "split.valid=0.05", "train.refit=false", "train.epochs=10")


def report(seeds: range, work: Path) -> None:
    def recall(model: str, k: int, *settings: str) -> float:
        given = [*SETTINGS, f"evaluate.k={k}", *settings]
        runs = (
            fit(folder, "table", model, work / "model", parse_assignments([*given, f"train.seed={seed}"], BLOCKS))
            for seed in seeds
        )
        return 100 * mean(run[f"recall@{k}"] for run in runs)

    def show(name: str, without: float, given: float, shuffled: float) -> None:
        row(name, f"{without:.1f}", *(f"{value:.1f} ({value / without - 1:+.0%})" for value in (given, shuffled)))

    header(f"Synthetic, {len(seeds)} seeds", "Without", "With", "Shuffled")
    for signal, feature in FEATURES.items():
        folder, uses = _shop(work, 1000, **{signal: 1}), f"model.features={feature}"
        ways = [], [uses], [uses, f"train.shuffle={feature}"]
        show(f"{signal}, `glance`, recall@20", *(recall("glance", 20, *way) for way in ways))
        switch = "triples" if feature == "graph" else feature
        ways = [f"model.{switch}=false"], [], [f"train.shuffle={feature}"]
        show(f"{signal}, `mmks`, recall@20", *(recall("mmks", 20, *way) for way in ways))
    # These two each point at one item, which a longer list would hold either way.
    folder = _shop(work, 20_000, order=3, action=9)
    ways = [], ["model.actions=true"], ["model.actions=true", "train.shuffle=actions"]
    without, given, shuffled = (recall("gru4rec", 1, *way) for way in ways)
    show("action, `gru4rec`, recall@1", without, given, shuffled)
    ways = ["model.actions=false"], [], ["train.shuffle=actions"]
    show("action, `mmks`, recall@1", *(recall("mmks", 1, *way) for way in ways))
    row("order, `gru4rec`, recall@1", "", f"{without:.1f}", f"{recall('gru4rec', 1, 'train.shuffle=order'):.1f}")


def _shop(work: Path, sessions: int, **signals: float) -> Path:
    folder = work / "-".join(signals)
    write_shop(folder, "table", ShopSettings(sessions=sessions, pictures="image" in signals, **SILENT | signals))
    return folder
