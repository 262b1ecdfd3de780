"""Two real processes under torchrun."""

import sys

import numpy as np
import pytest
import torch
from helpers import edit, invoke, read_json, repro, run, run_stages

from nextitem.base.storage import digest
from nextitem.data.vectors import read_vectors
from nextitem.training.optimizer import padded_unique

LAUNCH = "torchrun --nnodes 1 --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
REPLICAS = """
import sys
from pathlib import Path

from nextitem.base import processes
from nextitem.features.vilbert import VilbertSettings, encode_pairs
from nextitem.training.settings import Run
from nextitem.training.train import train

shop, out = map(Path, sys.argv[1:])
with processes.together():
    for model in "glance", "mmks", "mkgat":
        own = out / model / str(processes.rank())
        train(Run(model, {}, {"epochs": 1, "negatives": 50}), shop / "split", [shop / "graph"], own, own)
    pairs = VilbertSettings(epochs=1, visual_dim=32)
    encode_pairs(shop / "tables", shop / "regions", pairs, out / "vilbert" / str(processes.rank()))
"""


def test_the_replicas_stay_identical(contents, tmp_path):
    (tmp_path / "replicas.py").write_text(REPLICAS)
    run(*LAUNCH.split(), tmp_path / "replicas.py", contents, tmp_path / "out")
    for name in "glance", "mmks", "mkgat", "vilbert":
        assert digest(tmp_path / "out" / name / "0") == digest(tmp_path / "out" / name / "1")
    shared, alone = (
        read_vectors(folder / "items.parquet")[0] for folder in (tmp_path / "out/vilbert/0", contents / "vilbert")
    )
    assert (shared @ alone.T).argmax(1).tolist() == list(range(len(alone)))


@pytest.mark.slow
def test_one_line_of_params_shares_the_work_and_keeps_the_results(tmp_path, monkeypatch):
    sizes = ["--set=download.sessions=2000", "--set=download.items=40"]
    invoke(tmp_path, "init", ".", "--empty")
    invoke(
        tmp_path,
        "add",
        "dataset",
        "demo",
        *sizes,
        "--model=gru4rec",
        "--set=train.seeds=3",
        "--set=train.epochs=3",
        "--set=train.refit=false",
        "--set=model.features=image",
    )
    run_stages(tmp_path)
    (metrics,), pictures = (
        (tmp_path / "metrics/runs").iterdir(),
        tmp_path / "data/demo/features/demo-image/items.parquet",
    )
    alone, vectors = read_json(metrics), read_vectors(pictures)[0]

    edit(tmp_path / "params.yaml", "launch: python", f"launch: {LAUNCH}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    repro(tmp_path, "--single-item", "check", "image@demo-image", f"train@{metrics.stem}", f"evaluate@{metrics.stem}")
    shared = read_json(metrics)
    np.testing.assert_allclose(read_vectors(pictures)[0], vectors, atol=1e-4)
    assert shared != alone
    for name in "recall@10", "mrr@20":
        assert shared[name] == pytest.approx(alone[name], abs=max(0.01, 3 * alone["sd"][name]))
    run(sys.executable, "-m", "stages.evaluate", metrics.stem, cwd=tmp_path)
    assert read_json(metrics) == shared


def test_the_gpus_way_to_find_distinct_rows_needs_no_values():
    rows = torch.tensor([7, 2, 7, 0, 2, 9])
    distinct, places = padded_unique(rows)
    assert (distinct.tolist(), distinct[places].tolist()) == ([0, 2, 7, 9, 0, 0], rows.tolist())
    assert padded_unique(rows.to("meta"))[0].shape == rows.shape
