"""What a log's actions, clock and earlier sessions each add to `cascade`, beside the simple rules."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

from benchmarks.accuracy import METRICS, figures
from benchmarks.measure import header, row
from nextitem.base.storage import read_manifest
from nextitem.data.split import Split
from nextitem.models.cascade.features import BLOCKS
from nextitem.models.cascade.model import Cascade  # noqa: F401 (it adds the shop's blocks)
from nextitem.pipeline import fit
from nextitem.pipeline.assignments import parse_assignments

_RULES = ("bestsellers", "recently-viewed", "buy-again", "s-pop")
_CLOCK_BLOCKS = ("sales", "following", "clock", "purchases")


@contextmanager
def _without_clock() -> Iterator[None]:
    with patch.dict(BLOCKS, {name: BLOCKS[name] for name in BLOCKS if name not in _CLOCK_BLOCKS}, clear=True):
        yield


def report(path: Path, seeds: range, settings: list[str], work: Path) -> None:
    def measure(model: str, *more: str) -> dict[str, float]:
        given = parse_assignments([*settings, *more], fit.BLOCKS)
        with patch.object(fit, "_trains_on_all_events", return_value=False):  # it would change no figure
            return fit.fit(path, "table", model, work / "model", given)

    by_rule = {name: measure(name) for name in _RULES}
    header(f"On {path.name}, {by_rule[_RULES[0]]['cases']:,} cases, {len(seeds)} seeds", *METRICS)
    for name, metrics in by_rule.items():
        row(f"`{name}`", *figures([metrics]))

    variants = {
        "`cascade`": (nullcontext, []),
        "with shuffled actions": (nullcontext, ["train.shuffle=actions"]),
        "without the clock": (_without_clock, []),
        "without earlier sessions": (lambda: patch.object(Split, "customers", return_value=None), []),
    }
    if len(read_manifest(work / "model" / "model.json")["rules"]["actions"]) < 2:
        del variants["with shuffled actions"]
    for label, (context, more) in variants.items():
        with context():
            row(label, *figures([measure("cascade", f"train.seed={seed}", *more) for seed in seeds]))
