"""Text through any sentence-transformers model."""

from itertools import chain
from typing import Any, Literal

import numpy as np
import polars as pl
import torch

from nextitem.base import processes
from nextitem.base.console import notes, progress
from nextitem.base.errors import InputError
from nextitem.base.hardware import choose_device, choose_dtype
from nextitem.base.settings import HardwareSettings
from nextitem.features.cache import CacheSettings, digest, open_cache

_BATCH_TOKENS = {"cpu": 1024, "cuda": 32_768}  # on a CPU, what keeps a layer's activations in cache
_CHUNK = 2048  # texts between saves


class SentenceSettings(CacheSettings, HardwareSettings):
    method: Literal["sentence-transformers"] = "sentence-transformers"
    model: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"  # a name on Hugging Face, or a folder


def load_encoder(settings: SentenceSettings) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    device = choose_device(settings)
    try:
        encoder = SentenceTransformer(settings.model, device=str(device))
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not load the text model {settings.model}: {str(error).strip().splitlines()[0]} "
            "If it cannot be downloaded here, give a folder that holds it as text.model."
        ) from None
    return encoder.to(choose_dtype(settings, device))


def encode_sentences(texts: pl.Series, encoder: Any, settings: SentenceSettings) -> np.ndarray:
    distinct = texts.unique(maintain_order=True).to_list()
    keys = {text: digest(text.encode()) for text in distinct}
    recipe = f"{encoder} {encoder.max_seq_length} {encoder.prompts} {encoder.default_prompt_name} {encoder.dtype}"
    with open_cache(settings.cache_folder, encoder, recipe) as cache, progress() as bar:
        found = {text: cache.get(key) for text, key in keys.items()}
        missing = processes.gather([text for text in distinct if found[text] is None])
        new = sorted(dict.fromkeys(chain(*missing)), key=len)
        notes.info("Encoding %s new texts; %s were cached.", f"{len(new):,}", f"{len(distinct) - len(new):,}")
        new = new[processes.rank() :: processes.count()]
        task = bar.add_task("text", total=len(new))
        for first in range(0, len(new), _CHUNK):
            chunk = new[first : first + _CHUNK]
            vectors = _encode(encoder, chunk)
            cache.put([keys[text] for text in chunk], vectors)
            found.update(zip(chunk, vectors, strict=True))
            bar.advance(task, len(chunk))
    for share in processes.gather({text: found[text] for text in new}):
        found |= share
    return np.array([found[text] for text in texts])


@torch.inference_mode()
def _encode(encoder: Any, texts: list[str]) -> np.ndarray:
    """In batches of about equal numbers of tokens, with next to no padding."""
    prompt = encoder.prompts.get(encoder.default_prompt_name)
    inputs = encoder.preprocess(texts, prompt=prompt)
    if "attention_mask" not in inputs or not inputs["attention_mask"][:, 0].all():  # not padded on the right
        return encoder.encode(texts, show_progress_bar=False).astype(np.float32)
    lengths, order = inputs["attention_mask"].sum(1).sort(descending=True, stable=True)
    parts, first = [], 0
    while first < len(order):
        width = int(lengths[first])
        rows = order[first : first + max(1, _BATCH_TOKENS[encoder.device.type] // width)]
        batch = {
            name: value[rows, :width].to(encoder.device) if torch.is_tensor(value) and value.ndim == 2 else value
            for name, value in inputs.items()
        }
        parts.append(encoder.eval()(batch)["sentence_embedding"].float().cpu())
        first += len(rows)
    return torch.cat(parts)[order.argsort()].numpy()
