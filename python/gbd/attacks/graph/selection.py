"""Which training graphs to poison."""

from math import floor

import torch
from torch import Tensor

from gbd.attacks.graph.streams import Stream
from gbd.kernels._arguments import exact_share


def share(rate: float, count: int) -> int:
    """floor(rate × count) for the decimal that was written: 0.29 of 100 is 29."""
    return floor(exact_share(rate, "rate") * count)


def choose(priority: Tensor, eligible: Tensor, small: Tensor, count: int, seed: int) -> Tensor:
    """The places of the `count` eligible graphs of highest priority, with ties broken at random.

    Graphs that are too `small` for the whole trigger come last.
    """
    order = torch.from_numpy(Stream.SELECTION.generator(seed).permutation(len(eligible))).to(eligible.device)
    order = order[eligible[order]]
    order = order[priority[order].argsort(descending=True, stable=True)]
    return order[small[order].int().argsort(stable=True)][:count]
