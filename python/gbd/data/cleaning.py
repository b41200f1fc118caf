"""The changes that clean a data set, said once for its container and for its files."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gbd._utils.global_state import torch_defaults
from gbd.data.adjacency import Adjacency
from gbd.data.labels import UNLABELLED
from gbd.data.split import Split
from gbd.data.tensors import offsets_of


@dataclass(frozen=True, eq=False, repr=False)
class Cleaning:
    data: Any
    """What is cleaned. The other fields go by its rows."""
    removed: Tensor
    """Marks the graphs of a set that go."""
    unlabelled: Tensor
    """Marks the nodes of a single graph that lose their label, and their place in the split."""
    cut: Tensor
    """Marks the columns of `edge_index` that go, in both directions."""
    x: Tensor
    """The features afterwards."""

    @classmethod
    def none(cls, data: Any) -> "Cleaning":
        removed, unlabelled = torch.zeros(2, len(data), dtype=torch.bool, device=data.device)
        cut = torch.zeros_like(data.adjacency.neighbors, dtype=torch.bool)
        return cls(data, removed, unlabelled, cut, data.x)

    @property
    def changes_anything(self) -> bool:
        return self.x is not self.data.x or any(
            mask.any() for mask in (self.removed, self.unlabelled, self.cut)
        )

    @torch_defaults()
    def applied(self) -> Any:
        data = self.data
        if not self.changes_anything:
            return data
        split = data.split and data.split.without(self.removed | self.unlabelled)
        adjacency = Adjacency.trusted(
            offsets_of(~self.cut)[data.adjacency.offsets], data.adjacency.neighbors[~self.cut]
        )
        data = data.trusted_replace(x=self.x, y=data.y.masked_fill(self.unlabelled, UNLABELLED))
        data = data.with_adjacency(adjacency, (~self.cut).nonzero().flatten())
        if self.removed.any():
            data, places = data.select(~self.removed), offsets_of(~self.removed)
            split = split and Split(*(places[ids] for ids in split.to_state().values()))
        return data.trusted_replace(split=split)
