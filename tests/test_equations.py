"""Each fast model against a slow, literal version of its equations, one prefix at a time."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from helpers import histories_of, queries_of, scores_of
from torch.nn.functional import normalize

from nextitem.base.errors import InputError
from nextitem.data.split import Split
from nextitem.models import model_class
from nextitem.models.inputs import Inputs, Sizes
from nextitem.models.layers.basic import Table
from nextitem.models.layers.batch import Batch
from nextitem.training.optimizer import Optimizer
from nextitem.training.settings import TrainSettings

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
    return cosine(model, gru(model.gru, table[history])[-1])


def glance(model, history):
    table, heads = normalize(model.items.weight), model.config.heads
    x, mixed = table[history], 0
    to_query, to_key = model.query_key.weight.view(2, heads, model.config.head_dim, -1)
    for head in range(heads):
        query = to_query[head] @ x[-1]
        logits = [query @ (to_key[head] @ x[j]) + model.distance_bias[head, len(x) - 1 - j] for j in range(len(x))]
        mixed = mixed + torch.stack(logits).softmax(0) @ x / heads
    return cosine(model, mixed + model.residual(mixed))


def cosine(model, intent):
    return model.config.scale * normalize(model.items.weight) @ normalize(intent, dim=0)


def narm(model, history):
    h = gru(model.gru, normalize(model.items.weight)[history])
    purpose = sum(model.to_weight((model.from_last(h[-1]) + model.from_each(h_j)).sigmoid()) * h_j for h_j in h)
    return cosine(model, model.bilinear(torch.cat([h[-1], purpose])))


def stamp(model, history):
    x = normalize(model.items.weight)[history]
    context = model.from_last_and_mean(torch.cat([x[-1], x.mean(0)]))
    attended = sum(model.to_weight((model.from_each(x_i) + context).sigmoid()) * x_i for x_i in x)
    return cosine(model, model.general(attended).tanh() * model.current(x[-1]).tanh())


def sr_gnn(model, history):
    nodes, step = sorted(set(history)), model.step
    x, edges = normalize(model.items.weight)[nodes], torch.zeros(len(nodes), len(nodes), dtype=torch.double)
    for source, target in pairwise(history):
        edges[nodes.index(source), nodes.index(target)] += 1
    a_out, a_in = (matrix / matrix.sum(1, keepdim=True).clamp_min(1) for matrix in (edges, edges.T))
    v = step.cell(torch.cat([a_in @ step.incoming(x), a_out @ step.outgoing(x)], 1) + step.bias, x)
    v = v[[nodes.index(item) for item in history]]
    overall = sum(model.to_weight((model.from_last(v[-1]) + model.from_each(v_i)).sigmoid()) * v_i for v_i in v)
    return cosine(model, model.hybrid(torch.cat([v[-1], overall])))


def sasrec(model, history):
    x = model.items.weight[history] * model.config.dim**0.5 + model.positions[: len(history)]
    for block in model.blocks:
        q, k, v = (part.chunk(2, dim=1) for part in block.query_key_value(x).chunk(3, dim=1))
        rows = []
        for i in range(len(x)):
            heads = []
            for head, slope in enumerate([1 / 2, 1 / 32]):
                logits = [q[head][i] @ k[head][j] / q[head].shape[1] ** 0.5 - slope * (i - j) for j in range(i + 1)]
                heads.append(torch.stack(logits).softmax(0) @ v[head][: i + 1])
            rows.append(torch.cat(heads))
        x = x + block.merge(torch.stack(rows))
        x = x + block.feed_forward(x)
    return model.items.weight @ model.norm(x[-1])


def pdnn(model, history, liked=None):
    table, h = normalize(model.items.weight), model.config.short_length
    x, long = table * table.shape[1] ** 0.25, torch.zeros(2 * model.config.long_dim, dtype=torch.double)
    earlier = [item for place, item in enumerate(history[:-h]) if liked is None or liked[place]]
    if earlier:
        states = x[earlier[-model.config.long_length :]]
        for ahead, back in zip(model.long.ahead, model.long.back, strict=True):
            states = torch.cat([ahead(states)[0], back(states.flip(0))[0].flip(0)], 1)
        long = states.mean(0)
    return cosine(model, model.fuse(torch.cat([model.short(x[history[-h:]])[0][-1], long])))


def tmrn(model, history):
    q, empty = model.items.weight, torch.zeros(model.sizes.vector_dim, dtype=torch.double)
    c = [torch.stack([model.categories.weight[n] if n >= 0 else empty for n in level]) for level in model.paths.T]
    h = gru(model.gru, normalize(q)[history])[-1]
    queue, found, v = history[-model.config.memory :], [h], model.first_query(h).tanh()
    for level, hop in zip(c, model.hops, strict=True):
        memory = torch.cat([normalize(q)[queue], normalize(level)[queue]], 1)
        found.append(v := hop(torch.cat([v, (memory @ v).softmax(0) @ memory])).tanh())
    items = normalize(model.item(torch.cat([q, *c], 1)))
    return model.config.scale * items @ normalize(model.user(torch.cat(found)), dim=0)


SMALL = {"pdnn": {"short_length": 2, "long_length": 3, "long_dim": 4}, "tmrn": {"memory": 3}}
NEURAL = {
    "pdnn": pdnn,
    "tmrn": tmrn,
    "gru4rec": gru4rec,
    "glance": glance,
    "narm": narm,
    "stamp": stamp,
    "sr-gnn": sr_gnn,
    "sasrec": sasrec,
    "seq-mf": lambda model, history: (
        model.items.weight @ (model.items.weight[history].mean(0) + model.as_recent.weight[history[-2:]].mean(0))
    ),
    "fpmc": lambda model, history: model.as_next.weight @ model.as_last.weight[history[-1]],
}


@pytest.fixture(scope="module")
def view(shop):
    return Split.load(shop / "split").view("train")


def build(name, view, **settings):
    kind = model_class(name)
    return kind(kind.config_class().parse("model", settings), replace(Sizes.of(view), vector_dim=8, categories=9))


@pytest.mark.parametrize("name", NEURAL)
def test_neural_scores_and_gradients(name, view):
    torch.manual_seed(0)
    model = build(name, view, dim=12, max_length=LENGTH, **SMALL.get(name, {})).double().eval()
    if name == "tmrn":
        model.paths.random_(-1, 9)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    cases = view.cases.take(np.arange(80))
    assert cases.lengths.max() > LENGTH

    encoded = model.encode(Batch.latest(cases, LENGTH, torch.device("cpu")))
    fast = encoded @ model.item_vectors(torch.arange(view.items)).T
    slow = torch.stack(
        [NEURAL[name](model, history if name == "pdnn" else history[-LENGTH:]) for history in histories_of(cases)]
    )
    torch.testing.assert_close(fast, slow)

    direction, weights = torch.randn_like(fast), list(model.parameters())
    for ours, theirs in zip(*(torch.autograd.grad(scores, weights, direction) for scores in (fast, slow)), strict=True):
        torch.testing.assert_close(ours.to_dense(), theirs.to_dense())


def test_bpr_mf_takes_a_session_as_the_mean_of_its_items(view):
    model = build("bpr-mf", view, max_length=LENGTH)
    model.learn(Inputs(view))
    cases, table = view.cases.take(np.arange(80)), model.training_network.items.weight.detach()
    slow = torch.stack([table[history[-LENGTH:]].mean(0) for history in histories_of(cases)])
    batch = Batch.latest(cases, LENGTH, torch.device("cpu"))
    torch.testing.assert_close(model.vectors(batch, np.arange(3))[0], slow)
    torch.testing.assert_close(model.eval().encode(batch), slow)


def test_pdnns_long_term_reads_liked_events_alone(view):
    model = build("pdnn", view, **SMALL["pdnn"], liked_actions="cart,purchase").double().eval()
    model.learn(Inputs(view, np.random.default_rng(0).normal(size=(view.items, 8))))
    history, ratings = [1, 2, 3, 4, 5, 6, 7], np.array([5, 3, np.nan, 4, 5, 1, 1])
    actions = np.array([view.rules.actions.index(name) for name in ["cart"] * 4 + ["view"] * 3])
    queries = queries_of([history])
    queries = replace(queries, log=replace(queries.log, ratings=ratings, actions=actions))
    fast = model.encode(Batch.latest(queries, 1, torch.device("cpu"))) @ model.item_vectors(torch.arange(view.items)).T
    torch.testing.assert_close(fast[0], pdnn(model, history, liked=[True, False, True, True, False]))


def test_pdnn_finds_a_liked_item_however_old_unless_it_was_saved_with_a_limit(view):
    model = build("pdnn", view, **SMALL["pdnn"]).eval()
    model.learn(Inputs(view, np.random.default_rng(0).normal(size=(view.items, 8)).astype(np.float32)))

    def oldest_item_counts():
        queries = queries_of([[1] + [3] * 500, [2] + [3] * 500])
        ratings = np.tile([5.0] + [1.0] * 500, 2)
        return not np.allclose(*scores_of(model, replace(queries, log=replace(queries.log, ratings=ratings))))

    model.restore(state := model.state())
    assert oldest_item_counts()
    del state["look_back"]  # as 0.1.0 saved it
    model.restore(state)
    assert not oldest_item_counts()


@pytest.mark.parametrize("exact", [False, True])
def test_pdnn_in_training_reads_nothing_from_a_cases_future(view, exact):
    model = build("pdnn", view, **SMALL["pdnn"], exact=exact, dropout=0).train()

    def encode(history):
        cases = replace(queries_of([history]), sequences=np.zeros(4, int), ends=np.arange(6, 10))
        return model.encode(Batch(cases, np.full(4, 5), torch.device("cpu")))

    before, after = encode([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]), encode([1, 2, 3, 4, 5, 6, 7, 20, 21, 22])
    assert torch.isclose(before, after).all(1).tolist() == [True, True, False, False]


def test_sr_i2v(view):
    vectors = np.random.default_rng(0).normal(size=(view.items, 8)).astype(np.float32)
    model = build("sr-i2v", view, alpha=1.7)
    model.learn(Inputs(view, vectors))
    history = [4, 9, 4, 2, 30]
    weights = 1.7 ** np.arange(1, 6)
    intent = weights @ vectors[history] / weights.sum()
    cosines = vectors @ intent / np.linalg.norm(vectors, axis=1) / np.linalg.norm(intent)
    np.testing.assert_allclose(scores_of(model, queries_of([history]))[0], cosines, atol=1e-6)


HISTORIES = [[4], [4, 9, 4, 2], [7, 7, 30, 1, 7]]


def counted(name, view, **settings):
    model = build(name, view, **settings)
    model.learn(Inputs(view))
    return scores_of(model, queries_of(HISTORIES))


def sequences_of(view):
    return [view.log.items[start:end].tolist() for start, end in pairwise(view.log.offsets) if end > start]


def presence(view):
    """[sequences, items]"""
    return np.array([np.isin(np.arange(view.items), sequence) for sequence in sequences_of(view)], float)


def test_s_pop(view):
    for history, scores in zip(HISTORIES, counted("s-pop", view), strict=True):
        expected = sorted(range(view.items), key=lambda item: (-history.count(item), -view.popularity[item]))
        assert np.argsort(-scores, kind="stable").tolist() == expected


def test_item_knn_and_decay_knn(view):
    together = presence(view).T @ presence(view)
    similar = together / (np.sqrt(np.outer(together.diagonal(), together.diagonal())) + 3)
    settings = {"shrinkage": 3, "neighbours": view.items}
    np.testing.assert_allclose(counted("item-knn", view, **settings), similar[[4, 2, 7]], atol=1e-6)
    decayed = [sum(0.5**age * similar[item] for age, item in enumerate(reversed(history))) for history in HISTORIES]
    np.testing.assert_allclose(counted("decay-knn", view, decay=0.5, **settings), decayed, atol=1e-6)
    nearest = np.sort(counted("item-knn", view, shrinkage=3, neighbours=5))[:, -6:]
    np.testing.assert_allclose(nearest, np.sort(similar[[4, 2, 7]])[:, -6:] * [0, 1, 1, 1, 1, 1], atol=1e-6)


def test_vstan(view):
    sessions, config = sequences_of(view), build("vstan", view).config
    idf = np.log1p(len(sessions) / presence(view).sum(0)) ** config.idf_power
    for history, scores in zip(HISTORIES, counted("vstan", view, neighbours=20), strict=True):
        age_of = {item: len(history) - 1 - place for place, item in enumerate(history)}
        neighbours = []
        for number, session in enumerate(sessions, 1):
            if shared := set(session) & set(history):
                overlap = sum(np.exp(-age_of[item] / config.query_scale) * idf[item] for item in shared)
                newness = np.exp((number / len(sessions) - 1) / config.age_scale)
                neighbours.append((overlap / len(set(session)) ** 0.5 * newness, min(shared, key=age_of.get), session))
        expected = np.zeros(view.items)
        for similarity, latest, session in sorted(neighbours)[-20:]:
            anchor = len(session) - 1 - session[::-1].index(latest)
            for item in set(session):
                steps = [place - anchor for place, other in enumerate(session) if other == item]
                step = min(steps, key=lambda step: (abs(step), step < 0))
                nearness = np.exp(-abs(step) / (config.before_scale if step < 0 else config.after_scale))
                vote = similarity * np.exp(-age_of[latest] / config.shared_scale) * nearness
                expected[item] += vote * (abs(step) <= config.reach)
        np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-9)


def test_ease_is_a_ridge_regression_of_each_item_on_the_others(view):
    seen, scores = presence(view), counted("ease", view, l2=10)
    for item in 0, 4, 50:
        others = seen * (np.arange(view.items) != item)
        weights = np.linalg.solve(others.T @ others + 10 * np.eye(view.items), others.T @ seen[:, item])
        np.testing.assert_allclose(scores[:, item], [weights[list(set(row))].sum() for row in HISTORIES], atol=1e-5)


def test_ease_refuses_a_catalogue_that_cannot_fit(view):
    kind = model_class("ease")
    with pytest.raises(InputError, match=r"needs about 12,000\.0 GB for 1,000,000 items"):
        kind(kind.config_class()(), Sizes(10**6, 0, 0)).learn(Inputs(view))


def test_the_papers_optimiser_is_torchs_adam_for_the_tables_too():
    ours = Table(10, 4)
    theirs = torch.nn.Embedding.from_pretrained(ours.weight.detach().clone(), freeze=False)
    settings = TrainSettings(optimizer="adam", learning_rate=0.01, weight_decay=0.1, rate_decay=False)
    optimizer = Optimizer(ours, settings, steps=3)
    reference = torch.optim.Adam(theirs.parameters(), lr=0.01, weight_decay=0.1)
    for rows in [2, 7, 2], [1], [7, 3]:
        for table in ours, theirs:
            table(torch.tensor(rows)).sin().sum().backward()
        optimizer.step()
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.weight, theirs.weight)
