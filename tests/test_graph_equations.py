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
from nextitem.models.base import Profile
from nextitem.models.graph.entities import Projection
from nextitem.models.graph.gate import SimilarityGate
from nextitem.models.graph.multimodal import KGAttention
from nextitem.models.graph.similar import similar_items
from nextitem.models.graph.translation import Translation, TranslationConfig
from nextitem.models.graph.triples import Neighbourhoods, Triples
from nextitem.models.graph.walked import WalkConfig, most_visited
from nextitem.models.inputs import Content, Inputs
from nextitem.models.layers.batch import Batch
from nextitem.training.features import RunFeatures
from nextitem.training.settings import Run, TrainSettings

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


@pytest.mark.parametrize(("name", "readout"), [("mkgat", "concat"), ("mkgat", "sum"), ("kgat", "concat")])
def test_propagation_over_the_collaborative_graph(name, readout, inputs):
    model, items = built(name, inputs, scale=None, readout=readout), inputs.view.items
    network, knowledge = model.training_network, model.training_network.knowledge
    triples = knowledge.triples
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
    own_weights = torch.where(torch.arange(triples.nodes) < items, 1, 0.5)[:, None]
    slow = torch.cat(levels, 1) if readout == "concat" else own_weights * levels[0] + sum(levels[1:])
    assert_same(everyone(model, inputs), slow[: items + 40], model.parameters())


def test_an_items_first_vector_adds_its_content_to_its_own_row(inputs):
    knowledge = built("mkgat", inputs, similar_items=4).training_network.knowledge
    triples, items = knowledge.triples, inputs.view.items
    similar = similar_items(torch.from_numpy(inputs.content.vectors[0]), inputs.view.popularity > 0, 4)
    first_entity = triples.ids - len(triples.entity_names)
    vectors, rows = knowledge.entities(np.arange(triples.nodes)), knowledge.entities.table.weight
    for item in range(items):
        entities = sorted({tail for _, tail in own_triples(triples, item) if first_entity <= tail < triples.ids})
        text = vectors[triples.ids + item]
        nearest = similar.values[similar.owners == item]
        expected = rows[item] + text + 0.4 * rows[entities].sum(0) / len(entities) ** 0.5 + 0.75 * rows[nearest].sum(0)
        torch.testing.assert_close(vectors[item], expected)


@pytest.mark.parametrize("block", [1000, 100])
def test_similar_items_are_the_nearest_others_with_features_and_events(block, monkeypatch):
    monkeypatch.setattr("nextitem.models.graph.similar._BLOCK", block)
    torch.manual_seed(0)
    lines = np.arange(400) // 4  # product lines of four items each
    features = torch.randn(100, 16)[lines] + 0.01 * torch.randn(400, 16)
    features[0] = 0
    similar = similar_items(features, np.arange(400) != 1, 3)
    assert np.diff(similar.offsets).tolist() == [0] + [3] * 399
    assert not np.isin(similar.values, [0, 1]).any()
    assert (similar.values != similar.owners).all()
    assert (lines[similar.values] == lines[similar.owners]).mean() > 0.97


def test_a_projection_reads_whitened_features():
    features = torch.randn(5000, 3) * torch.tensor([1, 0.5, 0.3])
    whitened = features @ Projection(features, D, 1).whitening
    torch.testing.assert_close(whitened.T @ whitened / 5000, torch.eye(3) / 3, atol=0.03, rtol=0)


def test_hidden_interactions_are_as_good_as_absent(inputs):
    log, items = inputs.view.log, inputs.view.items
    whole = Triples.of(None, items, len(log.lengths), []).with_events(log, items)
    hidden = whole.rows[np.isin(whole.rows[:, 0], items + np.arange(3))][:-1]  # all of two people's, and some more
    pairs = {*map(tuple, hidden[:, ::2].tolist()), *map(tuple, hidden[:, ::-2].tolist())}
    rest = replace(whole, rows=whole.rows[[tuple(ends) not in pairs for ends in whole.rows[:, ::2].tolist()]])
    layer = scrambled(KGAttention(D, "add"))
    nodes, relations = torch.randn(whole.nodes, D), torch.randn(whole.relations, D)
    edges = Neighbourhoods(whole).field(np.arange(whole.nodes), 1, CPU).layers[0]
    fast = layer(nodes, relations, edges, edges.without(hidden[:, 0], hidden[:, 2]))
    linked = np.unique(rest.rows[:, 0])
    torch.testing.assert_close(fast[linked], literal_attention(layer, nodes, relations, rest)[linked])
    assert not layer.attention(nodes, relations, edges, edges.without(*hidden.T[::2]))[edges.owners == items].any()


@pytest.mark.parametrize(("name", "values"), [("kgat", {}), ("mmks", {"translation": "transr", "collaborative": True})])
def test_the_graphs_loss_trains_the_relation_of_users_and_items(name, values, inputs):
    model = built(name, inputs, kg_batch=2000, **values)
    model.side_task.loss(np.random.default_rng(0)).backward()
    assert model.training_network.knowledge.translation.spaces.grad[0].any()


@pytest.mark.parametrize("name", ["kgat", "mkgat", "mmks"])
def test_paper_takes_the_papers_initialisation_and_one_adam(name, inputs):
    config, settings = Run(name, {"paper": True}, {}).resolve(Profile.of(inputs.view))
    assert (settings.optimizer, settings.learning_rate, settings.rate_decay) == ("adam", 0.001, False)
    model = model_class(name)(config, inputs.sizes)
    model.learn(inputs)
    assert not any(hasattr(layer, "rate_factor") for layer in model.modules())
    for weight in (weight.detach() for weight in model.parameters() if weight.numel() > 1000):
        spread = 0.1 if name == "mmks" else (2 / sum(weight.shape[-2:])) ** 0.5
        assert float(weight.std()) == pytest.approx(spread, rel=0.1)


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


@pytest.mark.parametrize(
    ("encoder", "local"), [("both", "behaviour"), ("gru", "behaviour"), ("ggnn", "behaviour"), ("both", "item")]
)
def test_mmks(encoder, local, inputs):
    model = built("mmks", inputs, encoder=encoder, local=local, scale=None, walk_dim=4)
    cases = inputs.view.cases.take(np.arange(60))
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
        last = x[-1] if local == "item" else model.local(m[-1]) + model.residual(m[-1])
        slow.append(torch.cat([last, model.overall(overall)]))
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
