"""RecBole's side. Runs in RecBole's environment, in a folder that holds dataset/."""

import json
import os
import sys
from itertools import islice
from time import perf_counter

from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.utils import get_dataloader
from recbole.utils import get_model, get_trainer, init_seed

COMMON = {"data_path": "dataset", "train_neg_sample_args": None, "use_gpu": False, "show_progress": False}


def epoch(model_name: str, dim: str, length: str, timed: str) -> dict[str, float]:
    settings = {
        "USER_ID_FIELD": "session_id",
        "load_col": None,
        "benchmark_filename": ["train", "test"],
        "alias_of_item_id": ["item_id_list"],
        "MAX_ITEM_LIST_LENGTH": int(length),
        "embedding_size": int(dim),
        "hidden_size": int(dim),
        "train_batch_size": 1024,
        "loss_type": "CE",
    }
    config = Config(model_name, "prefixes", config_dict=COMMON | settings)
    train, _ = create_dataset(config).build()
    loader = get_dataloader(config, "train")(config, train, None, shuffle=True)
    trainer = get_trainer(config["MODEL_TYPE"], model_name)(config, get_model(model_name)(config, train))
    batches = iter(loader)
    trainer._train_epoch(islice(batches, 2), 0)
    started = perf_counter()
    trainer._train_epoch(islice(batches, int(timed)), 0)
    return {"seconds": (perf_counter() - started) / int(timed) * len(loader), "cases": len(train)}


def top_n(model_name: str) -> dict[str, float]:
    """RecBole's own defaults and early stopping. The time is that up to its best epoch."""
    columns = {
        "inter": ["user_id", "item_id"],
        "kg": ["head_id", "relation_id", "tail_id"],
        "link": ["item_id", "entity_id"],
    }
    settings = {
        "data_path": "dataset",
        "use_gpu": False,
        "load_col": columns,
        "benchmark_filename": ["train", "valid", "test"],
        "metrics": ["Recall", "NDCG"],
        "topk": [20],
        "valid_metric": "NDCG@20",
        "eval_batch_size": 2**21,  # its default ranks two users at a time
    }
    config = Config(model_name, "top", config_dict=settings)
    init_seed(config["seed"], True)
    train, valid, test = data_preparation(config, create_dataset(config))
    trainer = get_trainer(config["MODEL_TYPE"], model_name)(config, get_model(model_name)(config, train._dataset))
    started, curve = perf_counter(), []
    trainer.fit(train, valid, callback_fn=lambda _, score: curve.append((score, perf_counter() - started)))
    return dict(trainer.evaluate(test)) | {"seconds": max(curve)[1]}


def load() -> dict[str, float]:
    columns = {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}, "MAX_ITEM_LIST_LENGTH": 20}
    config = Config("GRU4Rec", "log", config_dict=COMMON | columns)
    started = perf_counter()
    data_preparation(config, create_dataset(config))
    return {"seconds": perf_counter() - started}


if __name__ == "__main__":
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # for the checkpoint that it has just written itself
    task, *arguments = sys.argv[1:]
    del sys.argv[1:]  # RecBole would read them as its own settings
    print(json.dumps({"epoch": epoch, "load": load, "top-n": top_n}[task](*arguments)))
