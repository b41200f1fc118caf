"""The small network that tells planted node pairs from native ones.

A real trigger would teach it that the trigger is native. So the classes are dealt into two halves, the
network has an output for each half, and a row is as suspect as either output finds it. The half without the
target class holds no trigger, however many graphs are poisoned.
"""

from itertools import pairwise

import torch
from torch import Generator, Tensor

from gbd._native import host
from gbd.archive import State
from gbd.data import GraphSet
from gbd.engine.adam import Adam
from gbd.engine.rectified import RECTIFY
from gbd.models.layers import linear

_WIDTH = 48
_BATCH = 256
_RATE = 0.01
_DECAY = 1e-3


def with_halves(graphs: GraphSet) -> GraphSet:
    """Labelled 0 or 1 instead of by class. The classes take turns, in order of size."""
    turns = torch.bincount(graphs.y).argsort(descending=True, stable=True).argsort()
    return graphs.trusted_replace(y=turns[graphs.y] % 2)


def balanced_sample(half: Tensor, count: int, generator: Generator) -> Tensor:
    """Places in `half`, `count // 2` from each of its values, with repeats only where one runs out."""
    order = torch.randperm(len(half), generator=generator)
    pools = [pool for side in (0, 1) if len(pool := order[half[order] == side])]
    return torch.cat([order[:0], *(pool[torch.arange(count // 2) % len(pool)] for pool in pools)])


def fit_network(rows: Tensor, half: Tensor, planted: Tensor, steps: int, generator: Generator) -> State:
    """Logistic loss on the output of each row's half. Autograd would take longer than the products do."""
    mean, spread = rows.mean(0), rows.std(0, correction=0).clamp(min=0.05)
    rows = (rows - mean).div_(spread)
    shapes = pairwise([rows.shape[1], _WIDTH, _WIDTH, 2])
    layers = [part.detach() for shape in shapes for part in linear(*shape, generator)]
    gradients = [torch.empty_like(part) for part in layers]
    for part, gradient in zip(layers, gradients, strict=True):
        part.grad = gradient
    native, optimiser = host(), Adam(layers, _RATE, _DECAY)
    truth, share = planted.float()[:, None], torch.nn.functional.one_hot(half, 2).float() / _BATCH
    for step, batch in enumerate(torch.randint(len(rows), (steps, _BATCH), generator=generator)):
        values = _forward(layers, rows.index_select(0, batch))
        error = values.pop().sigmoid_().sub_(truth.index_select(0, batch)).mul_(share.index_select(0, batch))
        for at in range(len(layers) - 2, -1, -2):
            below = values.pop()
            native.weight_gradient(below, None, error, gradients[at])
            native.column_sums(error, gradients[at + 1])
            if at:
                error = native.dense_product(error, None, layers[at], True, None, RECTIFY, below)
        optimiser.lr = _RATE * (1 - step / steps)
        optimiser.step()
    stored = {str(at): part.detach() for at, part in enumerate(layers)}
    return {"layers": stored, "mean": mean, "spread": spread}


def log_odds(network: State, rows: Tensor) -> Tensor:
    layers = [tensor for _, tensor in sorted(network["layers"].items())]
    return _forward(layers, (rows - network["mean"]).div_(network["spread"]))[-1].amax(1)


def _forward(layers: list[Tensor], rows: Tensor) -> list[Tensor]:
    values = [rows]
    for at in range(0, len(layers), 2):
        weight, bias, activation = layers[at], layers[at + 1], RECTIFY if at + 2 < len(layers) else None
        values.append(host().dense_product(values[-1], None, weight, False, bias, activation, None))
    return values
