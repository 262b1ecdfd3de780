"""Pretrain ViLBERT on a catalogue's own pairs of picture and text."""

from math import isfinite
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, dropout, normalize

from nextitem.base import processes
from nextitem.base.console import notes
from nextitem.base.errors import diverged
from nextitem.base.replicas import average_gradients
from nextitem.features.bert import Bert
from nextitem.features.two_streams import SelfAttention, Shape, States, stack, through

_MASKED = 0.15
_FEATURE_DROPOUT = 0.4
_MATCH_DIM, _MATCH_SCALE = 64, 6.0
_MASKING_WEIGHT = 0.1  # matching is what the recommender needs, and the masked tasks would drown it


class Items(NamedTuple):
    tokens: Tensor  # [n, T]
    is_word: Tensor
    features: Tensor  # [n, 1 + R, F]
    boxes: Tensor  # [n, 1 + R, 4]
    labels: Tensor  # [n, 1 + R]: the detector's class, or -1

    def take(self, texts: np.ndarray, pictures: np.ndarray, device: torch.device) -> "Items":
        width = int(self.is_word[texts].sum(1).max())
        parts = *(part[texts, :width] for part in self[:2]), *(part[pictures] for part in self[2:])
        return Items(*(part.to(device) for part in parts))


class ViLBERT(nn.Module):
    mean: Tensor

    def __init__(self, bert: Bert, shape: Shape, blocks: int, mean_features: Tensor, classes: int) -> None:
        super().__init__()
        self.bert = bert
        self.register_buffer("mean", mean_features)
        self.from_features, self.from_place = (
            nn.Linear(len(self.mean), shape.visual_dim),
            nn.Linear(5, shape.visual_dim),
        )
        nn.init.normal_(self.from_features.weight, std=0.3)
        self.layers: Any = stack(shape, 2 * blocks)
        bert.copy_upper([layer.text for layer in self.layers if isinstance(layer, SelfAttention)])
        self.picture, self.text = nn.Linear(shape.visual_dim, _MATCH_DIM), nn.Linear(shape.text_dim, _MATCH_DIM)
        self.match = nn.Linear(_MATCH_DIM, 1)
        nn.init.constant_(self.match.weight, _MATCH_SCALE)
        self.to_word, self.to_class = nn.Linear(shape.text_dim, shape.text_dim), nn.Linear(shape.visual_dim, classes)

    def embed(self, items: Items, paired: Tensor | None, hidden_regions: Tensor | None = None) -> States:
        features = normalize(items.features.float() - self.mean, dim=-1) * len(self.mean) ** 0.25
        if hidden_regions is not None:
            features = features * ~hidden_regions[..., None]
        area = (items.boxes[..., 2:] - items.boxes[..., :2]).prod(-1, keepdim=True)
        regions = self.from_features(dropout(features, _FEATURE_DROPOUT, self.training))
        regions = regions + self.from_place(torch.cat([items.boxes, area], -1))
        regions = nn.functional.layer_norm(regions, regions.shape[-1:])
        return States(self.bert.lower(items.tokens, items.is_word), regions, items.is_word, paired)

    def _sides(self, states: States) -> tuple[Tensor, Tensor]:
        return normalize(self.picture(states.regions[:, 0])), normalize(self.text(states.words[:, 0]))

    def matching(self, states: States) -> Tensor:
        """The logit that picture and text belong together, from the last layer's states."""
        return self.match(torch.mul(*self._sides(states)))[:, 0]

    def alone_loss(self, items: Items) -> Tensor:
        """Without co-attention, one pass sets each picture against all texts of the batch.

        A few thousand pairs teach too little through one wrong text each.
        """
        states = self.embed(items, None)
        pictures, texts = self._sides(through(self.layers, states, only_first=True))
        logits = pictures * self.match.weight @ texts.T
        own = torch.arange(len(logits), device=logits.device)
        return (cross_entropy(logits, own) + cross_entropy(logits.T, own)) / 2

    def joint_loss(self, items: Items, right: Tensor) -> Tensor:
        """Matching on all pairs, and the masked words and regions of the right ones."""
        hidden_words = items.is_word & (torch.rand(items.tokens.shape, device=right.device) < _MASKED)
        hidden_words[:, 0] = False
        hidden_regions = (items.labels >= 0) & (torch.rand(items.labels.shape, device=right.device) < _MASKED)
        masked = items._replace(tokens=items.tokens.masked_fill(hidden_words, self.bert.tokenizer.mask_token_id))
        states = through(self.layers, self.embed(masked, torch.ones_like(right), hidden_regions))

        vocabulary, places = items.tokens.unique(return_inverse=True)  # a word is sought among the batch's own
        words, regions = hidden_words & right[:, None], hidden_regions & right[:, None]
        guesses = (
            (self.to_word(states.words[words]) @ self.bert.word_vectors[vocabulary].T, places[words]),
            (self.to_class(states.regions[regions]), items.labels[regions]),
        )
        masking = sum(cross_entropy(logits, truth, reduction="sum") / max(1, len(truth)) for logits, truth in guesses)
        return binary_cross_entropy_with_logits(self.matching(states), right.float()) + _MASKING_WEIGHT * masking


def pretrain(model: ViLBERT, items: Items, rows: np.ndarray, epochs: int, settings: Any) -> None:
    random, device = np.random.default_rng(settings.seed), model.mean.device
    steps = -(-len(rows) // settings.batch_size)
    pretrained = {weight: None for layer in model.layers[1::2] for weight in layer.text.parameters()}
    new = [weight for weight in model.parameters() if weight not in pretrained]
    groups = [{"params": new}, {"params": list(pretrained)}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    model.train()
    for epoch in range(epochs):
        total = 0.0
        for step, batch in enumerate(np.array_split(random.permutation(rows), steps), epoch * steps):
            factor = min((step + 1) / 20, 1 - step / (epochs * steps))
            for group, rate in zip(groups, (settings.learning_rate, settings.bert_learning_rate), strict=True):
                group["lr"] = rate * factor
            right = np.arange(len(batch)) % 2 == 0
            pictures = np.where(right, batch, np.roll(batch, 1))
            batch, pictures, right = map(processes.share_of, (batch, pictures, right))
            loss = model.alone_loss(items.take(batch, batch, device))
            loss = loss + model.joint_loss(items.take(batch, pictures, device), torch.from_numpy(right).to(device))
            loss.backward()
            average_gradients(model.parameters())
            optimizer.step()
            optimizer.zero_grad()
            if not isfinite(total := total + fmean(processes.gather(loss.item())) / steps):
                raise diverged(
                    f"ViLBERT's loss in epoch {epoch + 1}", "vilbert.learning_rate", "vilbert.bert_learning_rate"
                )
        notes.info("vilbert epoch %d/%d: loss %.4f", epoch + 1, epochs, total)
    model.eval()


@torch.no_grad()
def matching_auc(model: ViLBERT, items: Items, rows: np.ndarray, wrong_each: int = 4) -> float:
    """The chance that a right pair of these items gets a higher logit than a wrong one."""
    device, logits = model.mean.device, []
    for shift in range(min(len(rows), 1 + wrong_each)):
        for chunk in np.array_split(np.c_[rows, np.roll(rows, shift)], -(-len(rows) // 64)):
            paired = torch.ones(len(chunk), dtype=torch.bool, device=device)
            states = model.embed(items.take(chunk[:, 0], chunk[:, 1], device), paired)
            logits.append(model.matching(through(model.layers, states, only_first=True)))
    right, wrong = torch.cat(logits).tensor_split([len(rows)])
    return float((right[:, None] - wrong).sign().mean() + 1) / 2
