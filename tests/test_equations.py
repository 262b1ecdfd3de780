"""Each fast model against a slow, literal version of its equations, one prefix at a time."""

import numpy as np
import pytest
import torch
from helpers import histories_of, queries_of, scores_of
from torch.nn.functional import normalize

from nextitem.core.split import Split
from nextitem.models import model_class
from nextitem.models.parts.base import Inputs, Sizes
from nextitem.models.parts.batch import Batch

LENGTH = 6


def gru(layer, inputs):
    """torch's own GRU on our layer's weights."""
    state, states = inputs.new_zeros(1, layer.from_state.in_features), []
    weights = layer.from_input.weight, layer.from_state.weight, layer.from_input.bias, layer.from_state.bias
    for step in inputs:
        states.append(state := torch.gru_cell(step[None], state, *weights))
    return torch.cat(states)


def gru4rec(model, history):
    table = normalize(model.items.weight)
    return model.config.scale * table @ normalize(gru(model.gru, table[history])[-1], dim=0)


def glance(model, history):
    table, heads = normalize(model.items.weight), model.config.heads
    x, mixed = table[history], 0
    to_query, to_key = model.query_key.weight.view(2, heads, model.config.head_dim, -1)
    for head in range(heads):
        query = to_query[head] @ x[-1]
        logits = [query @ (to_key[head] @ x[j]) + model.distance_bias[head, len(x) - 1 - j] for j in range(len(x))]
        mixed = mixed + torch.stack(logits).softmax(0) @ x / heads
    return model.config.scale * table @ normalize(mixed + model.residual(mixed), dim=0)


NEURAL = {"gru4rec": gru4rec, "glance": glance}


@pytest.fixture(scope="module")
def view(shop):
    return Split.load(shop / "split").view("train")


def build(name, view, **settings):
    kind = model_class(name)
    return kind(kind.config_class().parse("model", settings), Sizes.of(view))


@pytest.mark.parametrize("name", NEURAL)
def test_neural_scores_and_gradients(name, view):
    torch.manual_seed(0)
    model = build(name, view, dim=12, max_length=LENGTH).double().eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    cases = view.cases.take(np.arange(80))
    assert cases.lengths.max() > LENGTH

    encoded = model.encode(Batch.latest(cases, LENGTH, torch.device("cpu")))
    fast = encoded @ model.item_vectors(torch.arange(view.items)).T
    slow = torch.stack([NEURAL[name](model, history[-LENGTH:]) for history in histories_of(cases)])
    torch.testing.assert_close(fast, slow)

    direction, weights = torch.randn_like(fast), list(model.parameters())
    for ours, theirs in zip(*(torch.autograd.grad(scores, weights, direction) for scores in (fast, slow)), strict=True):
        torch.testing.assert_close(ours.to_dense(), theirs.to_dense())


def test_sr_i2v(view):
    vectors = np.random.default_rng(0).normal(size=(view.items, 8)).astype(np.float32)
    model = build("sr-i2v", view, alpha=1.7)
    model.learn(Inputs(view, vectors))
    history = [4, 9, 4, 2, 30]
    weights = 1.7 ** np.arange(1, 6)
    intent = weights @ vectors[history] / weights.sum()
    cosines = vectors @ intent / np.linalg.norm(vectors, axis=1) / np.linalg.norm(intent)
    np.testing.assert_allclose(scores_of(model, queries_of([history]))[0], cosines, atol=1e-6)
