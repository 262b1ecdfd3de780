import re
from collections import Counter
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import prepare, queries_of
from torch.nn.functional import cross_entropy, logsigmoid

from nextitem.base.errors import InputError
from nextitem.base.hardware import choose_dtype
from nextitem.data.split import TEST, VALID, Split
from nextitem.models import model_class
from nextitem.models.base import Profile
from nextitem.models.inputs import Inputs
from nextitem.models.layers.basic import Dropout, Table, inner_products
from nextitem.models.layers.repeats import RepeatConfig, add_repeat_bonus
from nextitem.models.saved import Trained
from nextitem.ranking.metrics import measure
from nextitem.ranking.ranker import Ranker
from nextitem.training.batches import Batches, Negatives
from nextitem.training.fitting import fit_model
from nextitem.training.loop import Trainer
from nextitem.training.losses import Contrast, ranking_loss
from nextitem.training.optimizer import Optimizer
from nextitem.training.repeats import choose_repeat_bonus
from nextitem.training.settings import Run, TrainSettings
from nextitem.training.train import train

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def split(shop):
    return Split.load(shop / "split")


def fit(split, judge=None, model="gru4rec", model_values=None, **values):
    view = split.view("train")
    config, settings = Run(model, {"dim": 32} | (model_values or {}), values).resolve(Profile.of(view))
    return fit_model(model_class(model), config, Inputs(view), settings, settings.epochs, judge)


def literal_loss(name, positive, negatives, log_chances):
    if name == "softmax":
        return -torch.cat([positive[None], negatives - log_chances]).log_softmax(0)[0]
    if name == "bpr":
        return -logsigmoid(positive - negatives).mean()
    if name == "bce":
        return -logsigmoid(positive) - logsigmoid(-negatives).mean()
    weights = negatives.softmax(0)
    return -(weights * (positive - negatives).sigmoid()).sum().log() + 0.3 * (weights * negatives**2).sum()


@pytest.mark.parametrize("name", ["softmax", "bpr", "bpr-max", "bce"])
def test_losses_and_gradients_match_their_formulas(name):
    torch.manual_seed(0)
    tensors = [torch.randn(rows, 6, requires_grad=True) for rows in (300, 300, 2500)]  # more than one block
    log_chances, own = -torch.rand(2500), torch.randint(-2500, 2500, (300,)).clamp_min(-1)
    settings = TrainSettings(loss=name, bpr_max_penalty=0.3)
    fast = ranking_loss(Contrast(*tensors, log_chances, own), settings, torch.float32)

    queries, positives, negatives = tensors
    slow = 0
    for query, positive, column in zip(queries, positives, own, strict=True):
        others = torch.arange(2500) != column
        slow = slow + literal_loss(name, query @ positive, negatives[others] @ query, log_chances[others]) / 300
    torch.testing.assert_close(fast, slow)
    for ours, theirs in zip(torch.autograd.grad(fast, tensors), torch.autograd.grad(slow, tensors), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("name", ["softmax", "bpr", "bpr-max", "bce"])
@pytest.mark.parametrize("shape", [(7,), (20, 7)])
def test_losses_take_any_score_and_negatives_for_each_case(name, shape):
    def match(queries, items):
        return -torch.cdist(queries, items)

    queries, positives, negatives = torch.randn(20, 6), torch.randn(20, 6), torch.randn(*shape, 6)
    log_chances, own = -torch.rand(shape), torch.randint(-1, 7, (20,))
    contrast = Contrast(queries, positives, negatives, log_chances, own)
    fast = ranking_loss(contrast, TrainSettings(loss=name, bpr_max_penalty=0.3), torch.float32, match)
    slow = 0
    for case, (query, others) in enumerate(zip(queries, torch.arange(7) != own[:, None], strict=True)):
        scores = -(negatives.expand(20, 7, 6)[case, others] - query).norm(dim=1)
        slow += literal_loss(name, -(positives[case] - query).norm(), scores, log_chances.expand(20, 7)[case, others])
    torch.testing.assert_close(fast, slow / 20)


def test_bfloat16_gives_nearly_the_gradients_of_float32():
    torch.manual_seed(0)
    queries, positives, negatives = (torch.nn.functional.normalize(torch.randn(rows, 16)) for rows in (90, 90, 300))
    tensors = [tensor.requires_grad_() for tensor in (15 * queries, positives, negatives)]
    contrast = Contrast(*tensors, -4 * torch.rand(300), torch.full((90,), -1))
    exact, rough = (
        torch.autograd.grad(ranking_loss(contrast, TrainSettings(), dtype), tensors)
        for dtype in (torch.float32, torch.bfloat16)
    )
    for ours, theirs in zip(rough, exact, strict=True):
        assert (ours - theirs).norm() < 0.03 * theirs.norm()


def test_with_every_item_as_a_negative_the_softmax_is_the_full_one():
    negatives = Negatives(np.arange(1, 41), TrainSettings(negatives="all"))
    queries, table, targets = torch.randn(9, 5), torch.randn(40, 5), torch.randint(40, (9,))
    drawn = negatives.draw(np.random.default_rng(0))
    contrast = Contrast(queries, table[targets], table[drawn], torch.tensor(np.log(negatives.chances)).float(), targets)
    loss = ranking_loss(contrast, TrainSettings(), torch.float32)
    torch.testing.assert_close(loss, cross_entropy(queries @ table.T, targets))


def test_the_softmax_is_the_same_through_a_models_own_match():
    vectors = [torch.randn(rows, 5, requires_grad=True) for rows in (9, 9, 40)]
    contrast = Contrast(*vectors, torch.rand(40).log(), torch.tensor([-1, 0, 39, 3, -1, 3, 0, 7, -1]))
    losses = [ranking_loss(contrast, TrainSettings(), torch.float32, match) for match in (None, inner_products)]
    fused, matched = ([loss, *torch.autograd.grad(loss, vectors)] for loss in losses)
    torch.testing.assert_close(matched, fused)


def test_negatives_are_distinct_and_come_as_often_as_their_chances_say():
    popularity = np.array([10_000, 400, *range(1, 49)])
    negatives, random = Negatives(popularity, TrainSettings(negatives=10)), np.random.default_rng(0)
    draws = np.array([negatives.draw(random) for _ in range(5000)])
    assert (np.diff(draws) > 0).all()
    assert negatives.chances[0] == 1
    assert negatives.chances[5] / negatives.chances[2] == pytest.approx(2)  # popularity 4 against 1
    np.testing.assert_allclose(np.bincount(draws.ravel()) / 5000, negatives.chances, atol=0.025)


@pytest.mark.parametrize("max_length", [1, 3, 100])
def test_an_epoch_holds_every_case_once(split, max_length):
    view = split.view("train")
    batches = list(Batches(view.cases, max_length, 100, 0.25, CPU).epoch(np.random.default_rng(0)))
    assert Counter(end for batch in batches for end in batch.queries.ends) == Counter(view.cases.ends)
    for batch in batches:
        assert 1 <= batch.case_lengths.min() <= batch.lengths.max() <= max_length
        assert (batch.case_lengths <= batch.queries.lengths).all()
        np.testing.assert_array_equal(batch.events[batch.case_tokens], batch.queries.ends - 1)
    # A single pass: only the windows that straddle two batches are read twice.
    assert sum(len(batch.events) for batch in batches) < 1.1 * len(view.cases)


def test_a_step_touches_only_the_rows_it_used():
    table = Table(10, 4)
    before = table.weight.detach().clone()
    (table(torch.tensor([2, 7, 2])) * torch.tensor([1.0, 2, 3, 4])).sum().backward()
    Optimizer(table, TrainSettings(item_learning_rate=0.1), steps=10).step()
    expected = torch.zeros(10, 4)
    expected[[2, 7]] = -0.1 * torch.tensor([1.0, 2, 3, 4]) / 7.5**0.5  # the gradient over its root mean square
    torch.testing.assert_close(table.weight - before, expected)


def test_dropout_keeps_the_mean():
    dropped = Dropout(0.3)(torch.ones(500, 201))
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    "values",
    [{"loss": "bpr"}, {"loss": "bpr-max"}, {"loss": "bce"}, {"negatives": 32}, {"precision": "bfloat16"}],
    ids=str,
)
@pytest.mark.slow
def test_each_way_of_training_learns(split, values):
    view = split.view("train")
    cases, model = split.cases(VALID, view.items), fit(split, epochs=6, **values).model
    ranking = Ranker(model.score, view.popularity, False).rank(cases, 20)
    assert measure(ranking, cases.targets, [20], view.items)["recall@20"] > 0.35  # popularity gives about 0.2


@pytest.mark.parametrize("target", [1, 2, 3])
def test_the_repeat_bonus_goes_where_validation_points(target):
    def score(queries, out):
        out[:, 0] = [0, 2, 2, 1.8, 0]

    ranker, cases = Ranker(score, np.ones(5), False), queries_of([[1, 2]], [[target]])
    last, earlier = choose_repeat_bonus(ranker, cases, TrainSettings(monitor="mrr@20"))
    scores = np.array([[0], [2], [2], [1.8], [0]], np.float32)
    add_repeat_bonus(RepeatConfig(repeat_bonus=(last, earlier)), queries_of([[1, 1, 2]]), scores)
    assert scores.argmax() == target
    assert scores[1, 0] == 2 + earlier


def test_bfloat16_is_chosen_only_where_the_cpu_has_it(monkeypatch):
    for has_it, dtype in (True, torch.bfloat16), (False, torch.float32):
        monkeypatch.setattr(torch.cpu, "get_capabilities", {"avx512_bf16": has_it}.copy)
        assert choose_dtype(TrainSettings(), CPU) == dtype


def test_training_stops_early_and_returns_the_best_epoch(split):
    figures, states = iter([0.1, 0.5, 0.2, 0.3, 0.9]), []

    def judge(model):
        states.append(model.state())
        return {"ndcg@20": next(figures)}

    result = fit(split, judge, epochs=10, patience=2)
    assert (result.best_epoch, len(result.curve)) == (2, 4)
    np.testing.assert_equal(result.model.state(), states[1])


def test_a_diverging_loss_names_the_settings(split):
    with pytest.raises(InputError, match=r"diverged.*train\.learning_rate"):
        fit(split, model="glance", epochs=1, learning_rate=1e30)


def test_the_refit_learns_from_validation_unless_switched_off(shop, split, tmp_path):
    for refit, mask in (True, split.in_refit), (False, split.in_train):
        train(Run("pop", {}, {"refit": refit}), shop / "split", [], tmp_path / "model", tmp_path / "curves")
        assert Trained.load(tmp_path / "model").model.counts.sum() == mask.sum()


def test_a_missing_input_fails_before_training(shop, tmp_path):
    with pytest.raises(InputError, match="needs item vectors"):
        train(Run("sr-i2v", {}, {}), shop / "split", [], tmp_path / "model", tmp_path / "curves")
    assert not list(tmp_path.iterdir())


def test_events_that_are_targets_only_never_reach_the_model(split):
    is_input = split.log.actions == split.rules.actions.index("view")
    cases = replace(split, is_input=is_input).view("train").cases
    assert set(cases.log.actions) == {split.rules.actions.index("view")}
    assert cases.lengths.min() == 1


@pytest.mark.slow
def test_a_refit_on_few_more_events_repeats_only_the_last_epochs(shop, tmp_path, caplog):
    caplog.set_level("INFO", "nextitem")
    split, _ = prepare(shop / "raw", tmp_path, sessions={"by": "user"}, split={"protocol": "leave-one-out"})
    held_out = np.flatnonzero(split.part == VALID)[-5:]
    items = np.where(np.isin(np.arange(len(split.log)), held_out), len(split.item_ids), split.log.items)
    replace(split, log=replace(split.log, items=items), item_ids=[*split.item_ids, "late"]).save(tmp_path / "split")
    train(Run("gru4rec", {}, {"epochs": 6, "batch_size": 1024}), tmp_path / "split", [], tmp_path / "model", tmp_path)
    trained = Trained.load(tmp_path / "model")
    assert trained.item_ids[-1] == "late"
    assert re.findall(r"refit epoch (\d+)", caplog.text) == [str(trained.training["best_epoch"])]
    cases = split.cases(TEST, len(split.item_ids))
    assert (
        measure(trained.ranker.rank(cases, 20), cases.targets, [20], 1)["recall@20"] > 0.3
    )  # popularity gives about 0.2


def test_a_resumed_trainer_goes_on_as_the_first_would(split):
    view = split.view("train")
    config, settings = Run("glance", {"dropout": 0}, {"epochs": 3}).resolve(Profile.of(view))
    first, second = (Trainer(model_class("glance"), config, Inputs(view), settings) for _ in range(2))
    list(first.epochs(2))
    second.resume(2, first.state())
    second._random, second._negatives = deepcopy((first._random, first._negatives))
    assert list(second.epochs(3)) == list(first.epochs(3))
