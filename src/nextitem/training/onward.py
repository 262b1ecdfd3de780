"""Train a saved neural model onward, on its new cases and on samples of the older ones."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nextitem.base.storage import Arrays
from nextitem.data.arrays import unit_rows
from nextitem.data.log import Log
from nextitem.data.split import Split
from nextitem.models.base import Model
from nextitem.models.inputs import Inputs
from nextitem.models.likeness import nearest, tf_idf
from nextitem.training.loop import Trainer
from nextitem.training.settings import TrainSettings

_EPOCHS = 4
_REPLAYED = 3  # older cases for each new one, drawn afresh in each epoch, so that the model forgets nothing
_DENSE_RATE = 0.1  # of the fit's: a day changes the items, and hardly how a history is read
_PROBED_BATCHES = 4
_NOISE = 0.3  # items with the same neighbours must not tie


def train_onward(
    old: Model,
    rows: np.ndarray,
    events: np.ndarray,
    split: Split,
    is_new: np.ndarray,
    inputs: Inputs,
    settings: TrainSettings,
) -> Model:
    """Return the model for the view of `inputs`.

    A saved item table has its content added in already, so content only helps to place the new items.

    Args:
        old: The saved model.
        rows: For each item of the view its number in the saved model, or -1.
        events: For each item of the view, the events that the saved model has learned from.
        split: All events.
        is_new: For each of those, whether the saved model lacks it.
        inputs: The view of all events, with the items' content.
        settings: Those of the fit.
    """
    random = np.random.default_rng([settings.seed, len(split.log)])
    log = split.log
    is_case = split.is_case & split.in_refit & (log.count_earlier(split.in_refit & split.is_input, split.as_sets) > 0)
    new_cases = int(np.count_nonzero(is_case & is_new))

    def sample(among: np.ndarray, cases: int) -> np.ndarray:
        """Whole sequences, since each is encoded once for all its cases."""
        counts = log.count(among)
        order = random.permutation(len(counts))
        is_drawn = np.zeros(len(counts), bool)
        is_drawn[order] = counts[order].cumsum() - counts[order] < cases
        return among & log.spread(is_drawn)

    def trainer(is_chosen: np.ndarray, **changed: Any) -> Trainer:
        view = replace(split, is_case=is_chosen).view("refit", settings.cold_items)
        return Trainer(type(old), old.config, Inputs(view), settings.model_copy(update=changed | {"warmup_steps": 0}))

    # The optimiser's state is not saved. A few steps that move nothing show how large the gradients are.
    probed = sample(is_case, _PROBED_BATCHES * settings.batch_size)
    current = trainer(probed, epochs=1, learning_rate=0, item_learning_rate=0)
    tables = [name for name in _per_item(old) if name in current.state()]
    weights = _renumbered(old.state(), tables, rows, inputs, random)
    current.resume(0, current.state() | weights)
    if new_cases:
        list(current.epochs(1))
        state = current.state()
        for name in tables:
            if f"{name}/1" not in state:  # Adagrad's sums of squares: an item moves the less, the more it has been seen
                per_event = state[f"{name}/0"].sum() / probed.sum() * is_case.sum() / len(log)
                state[f"{name}/0"] = (per_event * settings.epochs * (events + 1)).astype(np.float32)
        gentle = {"learning_rate": settings.learning_rate * _DENSE_RATE, "batch_size": -(-settings.batch_size // 2)}
        for epoch in range(_EPOCHS):
            replayed = sample(is_case & ~is_new, max(_REPLAYED * new_cases, settings.batch_size))
            current = trainer(replayed | (is_case & is_new), epochs=_EPOCHS, **gentle)
            current.resume(epoch, state)
            list(current.epochs(epoch + 1))
            state = current.state()
    current.model.restore(current.model.state())
    return current.model


def _per_item(model: Model) -> list[str]:
    """The names of the arrays that have a row for each item: those that shrink with the catalogue."""
    state = model.state()
    tiny = type(model)(model.config, replace(model.sizes, items=1))
    shapes = {name: tuple(weight.shape) for name, weight in tiny.named_parameters()}  # type: ignore[attr-defined]
    return [name for name in shapes if name in state and state[name].shape[:1] != shapes[name][:1]]


def _renumbered(
    weights: Arrays, tables: list[str], rows: np.ndarray, inputs: Inputs, random: np.random.Generator
) -> Arrays:
    """The weights under the items' new numbers. A new item starts among those that are like it, or are met with it."""
    known = np.flatnonzero(rows >= 0)
    new = np.flatnonzero(rows < 0)
    likeness = _met_with(inputs.view.log, len(rows), new)[:, known]
    if (content := inputs.content) and len(known):
        entities = [tf_idf(content.entities)] if content.entities else []
        likeness += nearest([*content.vectors, *entities], new, known)
    for name in tables:
        table = weights[name][rows].reshape(len(rows), -1)
        # A short vector turns quickly towards where the item's own events put it.
        length = np.quantile(np.linalg.norm(weights[name].reshape(-1, table.shape[1]), axis=1), 0.25) / 2
        noise = unit_rows(random.standard_normal((len(new), table.shape[1])))
        table[new] = unit_rows(unit_rows(likeness @ table[known]) + _NOISE * noise) * length
        weights[name] = table.reshape(len(rows), *weights[name].shape[1:])
    return weights


def _met_with(log: Log, items: int, chosen: np.ndarray) -> sparse.csr_array:
    """[chosen, items]: each item's share of the events just before and after those of a chosen one."""
    is_chosen = np.isin(log.items, chosen)
    firsts = np.flatnonzero((np.diff(log.sequences) == 0) & (is_chosen[:-1] | is_chosen[1:]))
    follows = sparse.csr_array((np.ones(len(firsts)), (log.items[firsts], log.items[firsts + 1])), (items, items))
    beside = sparse.csr_array(follows + follows.T)[chosen]
    return sparse.csr_array(sparse.diags_array(1 / beside.sum(1).clip(1), shape=(len(chosen),) * 2) @ beside)
