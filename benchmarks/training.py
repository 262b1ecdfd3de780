"""A training epoch, beside RecBole's or RecTools': the same data, sizes and threads."""

import json
from pathlib import Path

import numpy as np

from benchmarks.measure import header, ours, peer, row
from nextitem.data.split import Split

DIM, LENGTH, TIMED_BATCHES = 100, 20, 30
SASREC = {"dim": 64, "blocks": 2, "heads": 2, "max_length": 200}
RECBOLE_NAMES = {"gru4rec": "GRU4Rec", "narm": "NARM", "stamp": "STAMP", "sr-gnn": "SRGNN", "sasrec": "SASRec"}


def compare(sessions: Path | None, models: list[str], work: Path) -> None:
    label = sessions.name if sessions else "synthetic sessions"
    sessions = sessions.absolute() if sessions else _synthetic(work)
    ours("prepare", sessions, "sessions", work / "ours")
    _write_prefixes(sessions, work / "dataset" / "prefixes")
    sizes = json.dumps({"dim": DIM, "max_length": LENGTH})
    header(f"On {label}", "nextitem", f"A RecBole epoch, from {TIMED_BATCHES} batches", "Ratio")
    for model in models:
        theirs = peer("recbole", work, "epoch", RECBOLE_NAMES[model], DIM, LENGTH, TIMED_BATCHES).result
        works = {"epoch": {}, "epoch, full softmax": {"negatives": "all"}} if model == "gru4rec" else {"epoch": {}}
        for name, settings in works.items():
            result = ours("epoch", work / "ours", model, sizes, json.dumps(settings)).result
            assert result["cases"] == theirs["cases"], "both sides must train on the same cases"
            _ratio(f"`{model}` {name}", result["seconds"], theirs["seconds"])


def compare_with_rectools(path: Path, work: Path) -> None:
    """RecTools reads only each user's latest events, so its epoch has fewer cases than ours."""
    ours("prepare", path.absolute(), "table", work / "ours")
    log = Split.load(work / "ours" / "split").view("refit").log
    np.savetxt(work / "events.csv", np.c_[log.sequences, log.items, np.arange(len(log))], "%d", ",", header="u,i,t")
    theirs = peer("rectools", work, "events.csv", *SASREC.values()).result
    header(f"On {path.name}", "nextitem", f"A RecTools epoch of {theirs['cases']:,} cases", "Ratio")
    for name, settings in {"epoch": {}, "epoch, full softmax": {"negatives": "all"}}.items():
        result = ours(
            "epoch", work / "ours", "sasrec", json.dumps(SASREC | {"widening": 1}), json.dumps(settings)
        ).result
        _ratio(f"`sasrec` {name}, {result['cases']:,} cases", result["seconds"], theirs["seconds"])


def among_ours(path: Path, format_name: str, models: list[str], work: Path) -> None:
    ours("prepare", path.absolute(), format_name, work)
    header(f"On {path.name}", "An epoch")
    for model in models:
        row(f"`{model}`", f"{ours('epoch', work, model, '{}', '{}').result['seconds']:.1f} s")


def _ratio(name: str, our_seconds: float, their_seconds: float) -> None:
    row(name, f"{our_seconds:.1f} s", f"{their_seconds:.0f} s", f"{their_seconds / our_seconds:.1f}")


def _synthetic(work: Path) -> Path:
    import polars as pl

    from nextitem.datasets.synthetic.shop import ShopSettings, generate

    events = generate(ShopSettings(sessions=200_000, items=43_000, mean_length=4.85)).events
    lines = events.group_by("session", maintain_order=True).agg(pl.col("item").cast(pl.String).str.join(" "))["item"]
    for name, part in ("train", lines[:185_000]), ("test", lines[185_000:]):
        (work / f"{name}.txt").write_text("\n".join(part) + "\n")
    return work


def _write_prefixes(sessions: Path, folder: Path) -> None:
    """RecBole takes a session benchmark as a row for each prefix."""
    folder.mkdir(parents=True)
    for name in "train", "test":
        with (folder / f"prefixes.{name}.inter").open("w") as file:
            file.write("session_id:token\titem_id_list:token_seq\titem_id:token\n")
            for number, line in enumerate((sessions / f"{name}.txt").read_text().splitlines()):
                items = line.split()
                for end in range(1, len(items)):
                    file.write(f"{name}{number}\t{' '.join(items[max(0, end - LENGTH) : end])}\t{items[end]}\n")
