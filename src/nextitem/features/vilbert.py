"""The vilbert stage: pretrain, then keep each item's states below the layers that a recommender will tune."""

from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from nextitem.base import processes
from nextitem.base.console import notes
from nextitem.base.hardware import choose_device
from nextitem.base.settings import DeviceSettings, Need, Rate
from nextitem.base.storage import Arrays, staged_folder, write_arrays, write_json
from nextitem.data.arrays import unit_rows
from nextitem.data.feature import ITEM_VECTORS, Feature
from nextitem.data.vectors import write_vectors
from nextitem.features.bert import Bert
from nextitem.features.catalogue import read_column
from nextitem.features.pretraining import Items, ViLBERT, matching_auc, pretrain
from nextitem.features.regions import read_regions
from nextitem.features.two_streams import BELOW, SHAPE, TUNED_LAYERS, WEIGHTS, through

_PAIRS_TO_READ = 30_000
_MOST_HELD_OUT = 2000


class VilbertSettings(DeviceSettings):
    model: str = "google/bert_uncased_L-2_H-128_A-2"  # a name on Hugging Face, or a folder
    max_tokens: int = Field(64, ge=3)
    blocks: int = Field(2, ge=2)  # of co-attention, each below one of the text model's last layers
    visual_dim: PositiveInt = 128
    visual_heads: PositiveInt = 2
    epochs: PositiveInt | None = None  # by default more for fewer pairs, from 1 to 6
    batch_size: int = Field(64, ge=4)
    learning_rate: PositiveFloat = 0.001
    bert_learning_rate: NonNegativeFloat = 0.0003
    held_out: Rate = 0.1  # the share of the pairs that only measure the matching
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _heads_share_dim(self) -> Self:
        if self.visual_dim % self.visual_heads:
            raise ValueError("visual_dim must be a multiple of visual_heads")
        return self

    def check_inputs(self, block: str, has_regions: bool) -> None:
        pretraining = ("epochs", "batch_size", "learning_rate", "bert_learning_rate", "held_out")
        self.refuse_unused(block, [Need(pretraining, "pictures, without which nothing is pretrained", has_regions)])


def encode_pairs(tables: Path, regions_folder: Path | None, settings: VilbertSettings, out: Path) -> None:
    pictured, regions = read_regions(regions_folder) if regions_folder else ([], _NO_REGIONS)
    places = pl.DataFrame({"item": pictured}, {"item": pl.String}).with_row_index("place")
    catalogue = read_column(tables, "text").join(places, "item", "left", maintain_order="left")
    catalogue = catalogue.filter(pl.col("text").is_not_null() | pl.col("place").is_not_null())
    has = {
        "has_text": catalogue["text"].is_not_null().to_numpy(),
        "has_image": catalogue["place"].is_not_null().to_numpy(),
    }
    paired = has["has_text"] & has["has_image"]

    torch.manual_seed(settings.seed)
    device = choose_device(settings)
    bert = Bert(settings.model, settings.blocks, device)
    tokens, is_word = bert.tokens(catalogue["text"].fill_null("").to_list(), settings.max_tokens)
    if (unknown := (tokens == bert.tokenizer.unk_token_id).sum() / is_word.sum()) > 0.1:
        notes.warning("%s does not know %.0f%% of the tokens. Set a multilingual model.", settings.model, 100 * unknown)
    rows = catalogue["place"].fill_null(0).to_numpy()
    items = Items(tokens, is_word, *(torch.from_numpy(regions[name][rows]) for name in ("features", "boxes", "labels")))
    shape = bert.shape(settings.visual_dim, settings.visual_heads)
    mean = torch.from_numpy(regions["features"].mean((0, 1), np.float32))
    model = ViLBERT(bert, shape, settings.blocks, mean, max(1, int(items.labels.max()) + 1)).to(device).eval()

    record = _learn(model, items, np.flatnonzero(paired), settings)
    below, outputs = _encode(model, items, paired)
    for vectors, present in zip(outputs, has.values(), strict=True):
        vectors[:] = unit_rows(vectors - vectors[present].sum(0) / max(1, present.sum())) * present[:, None]
    weights = torch.nn.ModuleList(list(model.layers)[-TUNED_LAYERS:]).state_dict()
    with staged_folder(out) as draft:
        write_vectors(draft / ITEM_VECTORS, catalogue["item"].to_list(), np.hstack(outputs))
        write_arrays(draft / BELOW, below | has)
        write_arrays(draft / WEIGHTS, {name: weight.cpu().numpy() for name, weight in weights.items()})
        write_json(draft / SHAPE, shape._asdict())
        write_json(draft / "matching.json", record)
        Feature(draft, "vilbert", ["text", "image"] if pictured else ["text"], []).save()


_NO_REGIONS: Arrays = {
    "features": np.zeros((1, 1, 1), np.float16),
    "boxes": np.zeros((1, 1, 4), np.float32),
    "labels": np.full((1, 1), -1),
}


def _learn(model: ViLBERT, items: Items, pairs: np.ndarray, settings: VilbertSettings) -> dict[str, float]:
    pairs = np.random.default_rng(settings.seed).permutation(pairs)
    held_out, learned = np.split(pairs, [min(_MOST_HELD_OUT, int(len(pairs) * settings.held_out))])
    record: dict[str, float] = {"pretraining_pairs": len(learned), "held_out_pairs": len(held_out)}
    if len(learned) < 2:
        notes.warning("No items pair a picture with a text, so nothing is pretrained: the text model stands alone.")
        return record
    pretrain(model, items, learned, settings.epochs or min(6, max(1, _PAIRS_TO_READ // len(learned))), settings)
    if len(held_out) > 1:
        record["auc"] = round(matching_auc(model, items, held_out), 6)
        notes.info("On %d pairs left out of pretraining, matching has an AUC of %.3f.", len(held_out), record["auc"])
    return record


@torch.no_grad()
def _encode(model: ViLBERT, items: Items, paired: np.ndarray) -> tuple[Arrays, list[np.ndarray]]:
    """The states below the last layers, and the outputs for CLS and IMG."""
    device, width, parts = model.mean.device, items.tokens.shape[1], []
    chunks = np.array_split(np.arange(len(paired)), -(-len(paired) // 64))
    for rows in chunks[processes.rank() :: processes.count()]:
        pairs = torch.from_numpy(paired[rows]).to(device) if paired.any() else None
        states = model.embed(items.take(rows, rows, device), pairs)
        states = through(model.layers[:-TUNED_LAYERS], states)
        last = through(model.layers[-TUNED_LAYERS:], states, only_first=True)
        padded = torch.nn.functional.pad(states.words, (0, 0, 0, width - states.words.shape[1]))
        parts.append([part.cpu().numpy() for part in (padded.half(), states.regions.half(), last.words, last.regions)])
    shares = processes.gather(parts)
    in_order = (shares[number % processes.count()][number // processes.count()] for number in range(len(chunks)))
    words, regions, texts, pictures = map(np.concatenate, zip(*in_order, strict=True))
    return {"words": words, "regions": regions, "is_word": items.is_word.numpy()}, [texts[:, 0], pictures[:, 0]]
