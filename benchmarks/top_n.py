"""`bpr-mf` and `cke` beside RecBole's, on one split of a dataset in RecBole's format. Neither side refits."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measure import header, ours, peer, row
from nextitem.data.split import Split

RECBOLE_NAMES = {"bpr-mf": "BPR", "cke": "CKE"}


def compare(path: Path, work: Path) -> None:
    ours("prepare", path.absolute(), "recbole", work, '{"protocol": "random-per-user"}')
    split, folder = Split.load(work / "split"), work / "dataset" / "top"
    folder.mkdir(parents=True)
    users, items = (
        np.array(split.user_ids)[split.log.spread(split.log.users)],
        np.array(split.item_ids)[split.log.items],
    )
    events = pl.DataFrame({"user_id:token": users, "item_id:token": items})
    for part, name in enumerate(["train", "valid", "test"]):
        events.filter(split.part == part).write_csv(folder / f"top.{name}.inter", separator="\t")
    for suffix in "kg", "link":
        shutil.copyfile(next(path.glob(f"*.{suffix}")), folder / f"top.{suffix}")

    header(f"On {path.name}", "Recall@20", "NDCG@20", "Training and validation")
    for model, their_name in RECBOLE_NAMES.items():
        for name, run in (
            (f"RecBole's {their_name}", peer("recbole", work, "top-n", their_name)),
            (f"`{model}`", ours("top_n", work, model)),
        ):
            row(
                name,
                *(f"{100 * run.result[key]:.2f}" for key in ("recall@20", "ndcg@20")),
                f"{run.result['seconds']:.1f} s",
            )
