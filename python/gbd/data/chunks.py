"""Working through many graphs a few at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

from gbd.data.tensors import offsets_of


def chunks(costs: Tensor, limit: int) -> Iterator[Tensor]:
    """Runs of consecutive places, each of which costs less than `limit` plus the cost of its last."""
    lengths = (offsets_of(costs)[:-1] // limit).unique_consecutive(return_counts=True)[1]
    if len(lengths):
        yield from torch.arange(len(costs), device=costs.device).split(lengths.tolist())
