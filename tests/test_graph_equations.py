"""Each factorised graph layer against its literal equations, in values and in gradients."""

from collections import Counter
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
import torch
from helpers import histories_of, prepare, queries_of, scores_of
from torch.nn.functional import leaky_relu, logsigmoid, normalize

from nextitem.data.graph import Graph
from nextitem.datasets.synthetic.shop import ShopSettings
from nextitem.datasets.synthetic.write import write_shop
from nextitem.knowledge.build import GraphSettings, build_graph
from nextitem.models import model_class
from nextitem.models.graph.gate import SimilarityGate
from nextitem.models.graph.multimodal import KGAttention
from nextitem.models.graph.translation import Translation, TranslationConfig
from nextitem.models.graph.triples import Neighbourhoods, Triples
from nextitem.models.graph.walked import WalkConfig, most_visited
from nextitem.models.inputs import Content, Inputs
from nextitem.models.layers.batch import Batch
from nextitem.training.features import RunFeatures
from nextitem.training.settings import TrainSettings

CPU, D = torch.device("cpu"), 5


@pytest.fixture(autouse=True)
def doubles():
    torch.manual_seed(0)
    torch.set_default_dtype(torch.double)
    yield
    torch.set_default_dtype(torch.float)


def scrambled(module):
    for weight in module.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return module


def assert_same(fast, slow, weights):
    torch.testing.assert_close(fast, slow)
    direction, weights = torch.randn_like(fast), list(weights)
    gradients = (
        torch.autograd.grad(each, weights, direction, allow_unused=True, retain_graph=True) for each in (fast, slow)
    )
    for weight, *pair in zip(weights, *gradients, strict=True):
        torch.testing.assert_close(*(torch.zeros_like(weight) if each is None else each.to_dense() for each in pair))


@pytest.fixture
def triples():
    """Eight items, of which the last has no triple at all, and the last four no picture."""
    random = np.random.default_rng(0)
    rows = np.unique(
        np.c_[random.integers(7, size=20), random.integers(3, size=20), random.integers(8, 13, 20)], axis=0
    )
    graph = Graph(rows, np.empty((8, 0)), [""] * 13, [""] * 3, False)
    return Triples.of(graph, 8, 0, [np.arange(8) < 4])


def own_triples(triples, head):
    return triples.rows[triples.rows[:, 0] == head, 1:].tolist() or [[triples.relations - 1, head]]


def literal_attention(layer, nodes, relations, triples):
    outputs = []
    for head, e_h in enumerate(nodes):
        found = own_triples(triples, head)
        each = layer.triple(
            torch.cat([e_h.expand(len(found), -1), relations[[r for r, _ in found]], nodes[[t for _, t in found]]], 1)
        )
        e_agg = leaky_relu(layer.to_logit(each)[:, 0], 0.2).softmax(0) @ each
        outputs.append(layer.combine(torch.cat([e_h, e_agg])) if layer.concat else layer.combine(e_h) + e_agg)
    return torch.stack(outputs)


def test_every_triple_has_its_inverse_and_only_items_with_a_picture_have_its_node(triples):
    rows, half = set(map(tuple, triples.rows.tolist())), triples.relations // 2
    assert rows == {(t, (r + half) % (2 * half), h) for h, r, t in rows}
    assert sorted((h, t) for h, _, t in rows if t >= triples.ids) == [(n, triples.ids + n) for n in range(4)]


@pytest.mark.parametrize("aggregator", ["add", "concat"])
@pytest.mark.parametrize("depth", [1, 2, 4])
def test_kg_attention(triples, aggregator, depth):
    layers = scrambled(torch.nn.ModuleList(KGAttention(D, aggregator) for _ in range(depth)))
    nodes, relations = (torch.randn(rows, D, requires_grad=True) for rows in (triples.nodes, triples.relations))
    wanted = np.array([1, 4, 7])
    field = Neighbourhoods(triples).field(wanted, depth, CPU)
    fast, slow = nodes[field.nodes], nodes
    for layer, edges in zip(layers, field.layers, strict=True):
        fast, slow = layer(fast, relations, edges), literal_attention(layer, slow, relations, triples)
    assert_same(fast, slow[wanted], [nodes, relations, *layers.parameters()])


def test_a_sample_keeps_at_most_so_many_of_each_nodes_own_triples(triples):
    field = Neighbourhoods(triples, most=2).field(np.arange(triples.nodes), 1, CPU)
    edges = field.layers[0]
    for head, (first, end) in enumerate(pairwise(edges.offsets.tolist())):
        found = torch.stack([edges.run_relations[edges.runs], edges.tails], 1)[first:end].tolist()
        assert len(found) == min(2, len(own_triples(triples, head)))
        assert all(each in own_triples(triples, head) for each in found)


@pytest.mark.parametrize("kind", ["transe", "transr"])
def test_translation(triples, kind):
    layer, nodes = (
        scrambled(Translation(triples, D, TranslationConfig(translation=kind))),
        torch.randn(triples.nodes, D),
    )
    relations, ends = np.array([2, 0, 2]), np.random.default_rng(0).integers(triples.nodes, size=(3, 3, 4))
    nodes.requires_grad_()

    def f(h, r, t):
        space = torch.eye(D) if kind == "transe" else layer.spaces[r]
        return (space @ nodes[h] + layer.relations[r] - space @ nodes[t]).square().sum()

    cases = zip(relations.repeat(4), *ends.reshape(3, -1), strict=True)
    slow = sum(-logsigmoid(f(h, r, wrong) - f(h, r, t)) for r, h, t, wrong in cases) / 12
    assert_same(layer.loss(relations, ends, lambda rows: nodes[rows]), slow, [nodes, *layer.parameters()])


@pytest.mark.parametrize("kind", ["full", "without-global", "without-local", "per-dimension"])
def test_the_similarity_gate(kind):
    gate = scrambled(SimilarityGate(D, kind))
    queries, items = torch.randn(3, 2 * D, requires_grad=True), torch.randn(4, D, requires_grad=True)

    def score(local, overall, e):
        read = {"without-global": [local], "without-local": [overall]}.get(kind, [local, overall])
        weight = torch.cat([gate.of_query.weight, gate.of_item.weight], 1)
        g = (weight @ torch.cat([*read, e]) + gate.of_query.bias).sigmoid()
        return 3 * (g * local + (1 - g) * overall) @ e

    slow = torch.stack([torch.stack([score(*query.chunk(2), e) for e in items]) for query in queries])
    assert_same(gate(queries, items, 3), slow, [queries, items, *gate.parameters()])
    assert_same(gate(queries[:, None], items.expand(3, -1, -1), 3)[:, 0], slow, [queries, items, *gate.parameters()])


def test_walks_give_the_most_visited_entities_last():
    # Item 0 has one neighbour, through which every walk passes. Item 2 has none.
    graph = Graph(np.array([[0, 0, 3], [1, 0, 3], [1, 0, 4]]), np.empty((3, 0)), [""] * 5, [""], False)
    found = most_visited(Triples.of(graph, 3, 0, []), 3, WalkConfig(walks=200, walk_length=3, walk_entities=4), 0)
    assert found[0].tolist() == [0, 4, 1, 3]
    assert found[2].tolist() == [2] * 4


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A tiny shop, with one modality that a third of the items lack."""
    work = tmp_path_factory.mktemp("tiny")
    write_shop(work / "raw", "table", ShopSettings(sessions=50, items=40, pictures=False))
    split, _ = prepare(work / "raw", work)
    build_graph(work / "tables", work / "split", GraphSettings(), work / "graph")
    given = RunFeatures("cke", split, [work / "graph"], TrainSettings()).inputs("train")
    vectors = (
        np.random.default_rng(0).normal(size=(given.view.items, 64)) * (np.arange(given.view.items) % 3 > 0)[:, None]
    )
    return Inputs(given.view, content=given.content._replace(vectors=(vectors,), kinds=("text",)), graph=given.graph)


def built(name, inputs, **values):
    kind = model_class(name)
    model = kind(kind.config_class().parse("model", {"dim": D} | values), inputs.sizes)
    model.learn(inputs)
    return scrambled(model).eval()


def everyone(model, inputs):
    people, items = model.training_network(torch.arange(40), torch.arange(inputs.view.items))
    return torch.cat([items, people])


@pytest.mark.parametrize("name", ["mkgat", "kgat"])
def test_propagation_over_the_collaborative_graph(name, inputs):
    model, items = built(name, inputs, scale=None), inputs.view.items
    network, knowledge = model.training_network, model.training_network.knowledge
    triples = knowledge.triples.with_events(inputs.view.log, items)
    levels, relations = [knowledge.entities(np.arange(triples.nodes))], knowledge.translation.relations

    def kgat(layer, nodes):
        first, spaces, outputs = levels[0].detach(), knowledge.translation.spaces.detach(), []
        for head in range(len(nodes)):
            kinds, tails = map(list, zip(*own_triples(triples, head), strict=True))
            moved = (spaces[kinds] @ first[head] + relations[kinds].detach()).tanh()
            around = ((spaces[kinds] @ first[tails, :, None])[..., 0] * moved).sum(1).softmax(0) @ nodes[tails]
            both = layer.of_sum(nodes[head] + around), layer.of_product(nodes[head] * around)
            outputs.append(normalize(sum(leaky_relu(part, 0.2) for part in both), dim=0))
        return torch.stack(outputs)

    for layer in network.layers:
        levels.append(
            kgat(layer, levels[-1]) if name == "kgat" else literal_attention(layer, levels[-1], relations, triples)
        )
    assert_same(everyone(model, inputs), torch.cat(levels, 1)[: items + 40], model.parameters())


def test_mmgcn(inputs):
    model, log, items = built("mmgcn", inputs, depth=2), inputs.view.log, inputs.view.items
    network, people = model.training_network, len(log.lengths)
    linked = torch.zeros(items + people, items + people)
    linked[log.items, log.sequences + items] = linked[log.sequences + items, log.items] = 1
    linked += torch.diag(linked.sum(1) == 0)
    ids = torch.cat([network.items(torch.arange(items)), network.people.weight])
    x = normalize(torch.cat([network.dense[0](torch.from_numpy(inputs.content.vectors[0])), network.tastes[0].weight]))
    for layer in network.layers[0]:
        h = leaky_relu(layer.of_neighbours(linked @ x / linked.sum(1, keepdim=True)), 0.2)
        x = leaky_relu(layer.combine(h) + leaky_relu(layer.of_own(x), 0.2) + ids, 0.2)
    assert_same(everyone(model, inputs), x[: items + 40], model.parameters())


def test_nfm(inputs):
    model = built("nfm", replace(inputs, content=inputs.content._replace(vectors=(), kinds=())))
    network, slow = model.training_network, []
    for person, item in (0, 3), (0, 9), (5, 3), (5, 9):
        members = inputs.content.entities.take(np.array([item])).values
        entities = network.entities.weight[members] / len(members)
        features = [network.people.weight[person], network.items.weight[item], *entities[:, :-1]]
        pooled = sum(first * second for first, second in combinations(features, 2))
        slow.append(model.out(model.hidden(pooled).relu()) + network.biases.weight[item] + entities[:, -1].sum())
    fast = model.match(*network(torch.tensor([0, 5]), torch.tensor([3, 9])))
    users, items = network(torch.tensor([0, 5]), torch.tensor([3, 9]))
    torch.testing.assert_close(model.match(users[:, None], items.expand(2, -1, -1))[:, 0], fast)
    assert_same(fast, torch.stack(slow).view(2, 2), model.parameters())


def literal_gru(layer, inputs):
    state, states = torch.zeros(1, D), []
    weights = layer.from_input.weight, layer.from_state.weight, layer.from_input.bias, layer.from_state.bias
    for step in inputs:
        states.append(state := torch.gru_cell(step[None], state, *weights))
    return torch.cat(states)


def literal_ggnn(step, names, x):
    nodes, counts = sorted(set(names)), Counter(pairwise(names))
    edges = torch.tensor([[float(counts[source, target]) for target in nodes] for source in nodes])
    a_out, a_in = (matrix / matrix.sum(1, keepdim=True).clamp_min(1) for matrix in (edges, edges.T))
    x = x[[names.index(node) for node in nodes]]
    stepped = step.cell(torch.cat([a_in @ step.incoming(x), a_out @ step.outgoing(x)], 1) + step.bias, x)
    return stepped[[nodes.index(name) for name in names]]


@pytest.mark.parametrize("encoder", ["both", "gru", "ggnn"])
def test_mmks(encoder, inputs):
    model, cases = built("mmks", inputs, encoder=encoder, scale=None, walk_dim=4), inputs.view.cases.take(np.arange(60))
    table, slow = model.training_network(np.arange(inputs.view.items)), []
    for items, start, end in zip(histories_of(cases), cases.starts, cases.ends, strict=True):
        actions = (cases.log.actions[start:end] + 1).tolist()
        x, o = table[items], model.actions.weight[actions]
        if encoder == "both":
            m = torch.cat([literal_ggnn(model.step, items, x), literal_gru(model.gru, o)], 1)
        elif encoder == "gru":
            m = literal_gru(model.gru, x + o)
        else:
            m = literal_ggnn(model.step, list(zip(items, actions, strict=True)), x + o)
        overall = sum(model.to_weight((model.from_last(m[-1]) + model.from_each(m_t)).sigmoid()) * m_t for m_t in m)
        slow.append(torch.cat([model.local(m[-1]) + model.residual(m[-1]), model.overall(overall)]))
    queries, items = model.vectors(Batch.latest(cases, 100, CPU), np.array([7, 2]))
    assert_same(queries, torch.stack(slow), model.parameters())
    assert_same(items, table[[7, 2]], model.parameters())


@pytest.mark.parametrize("name", ["mmks", "mkgat", "kgat", "cke", "nfm"])
def test_items_with_no_triple_and_no_content_get_finite_scores(name, inputs):
    torch.set_default_dtype(torch.float)
    graph = replace(inputs.graph, triples=inputs.graph.triples[inputs.graph.triples[:, 0] % 3 > 0])
    content = Content((inputs.content.vectors[0].astype(np.float32),), kinds=("text",))
    model = built(name, Inputs(inputs.view, content=content, graph=graph))
    assert np.isfinite(scores_of(model, queries_of([[0], [3, 1]]))).all()
