"""RecTools' side: SASRec epochs on a file of (user, item, position)."""

import json
import sys
from time import perf_counter

import pandas as pd
from pytorch_lightning import Callback, Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel


class Stopwatch(Callback):
    """Times the epoch alone, without RecTools' set-up."""

    def on_train_epoch_start(self, *_: object) -> None:
        self.started = perf_counter()

    def on_train_epoch_end(self, *_: object) -> None:
        Stopwatch.seconds = perf_counter() - self.started


def epoch(path: str, dim: str, blocks: str, heads: str, length: str) -> dict[str, float]:
    events = pd.read_csv(path, names=["user_id", "item_id", "datetime"], header=0)
    events = events.assign(weight=1.0, datetime=pd.to_datetime(events["datetime"], unit="s"))
    watch = Stopwatch()
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    model = SASRecModel(
        n_factors=int(dim),
        n_blocks=int(blocks),
        n_heads=int(heads),
        session_max_len=int(length),
        loss="softmax",
        get_trainer_func=lambda: Trainer(max_epochs=1, accelerator="cpu", callbacks=[watch], **quiet),
    )
    model.fit(Dataset.construct(events))
    return {
        "seconds": Stopwatch.seconds,  # RecTools trains with a copy of the instance
        "cases": int((events["user_id"].value_counts() - 1).clip(upper=int(length)).sum()),
    }


if __name__ == "__main__":
    print(json.dumps(epoch(*sys.argv[1:])))
