"""The pattern that every layer's operator has: for each node, itself and then its neighbours."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from gbd._native import host
from gbd._native.layers import SparseMatrix
from gbd.data import Adjacency
from gbd.engine.repeatable import added_at


class Messages(NamedTuple):
    """One message for each directed edge, in the adjacency's order, from which a layer makes its weights."""

    receiver: Tensor
    sender: Tensor
    weight: Tensor
    unseen: Tensor
    """For each node, the number of neighbours that it has outside this graph."""

    def total(self, values: Tensor) -> Tensor:
        """The sum of `values` at each receiver."""
        return added_at(torch.zeros_like(self.unseen), self.receiver, values)


class Neighbourhood:
    def __init__(self, adjacency: Adjacency, degree: Tensor | None) -> None:
        self.adjacency = adjacency
        count, offsets = adjacency.num_nodes, adjacency.offsets
        self.receiver = torch.repeat_interleave(offsets.diff().int())
        self.unseen = torch.zeros(count) if degree is None else (degree.cpu() - adjacency.degree).float()
        self.offsets = offsets + torch.arange(count + 1)
        self._is_edge = torch.ones(count + len(self.receiver), dtype=torch.bool).index_fill_(
            0, self.offsets[:-1], False
        )

    def messages(self, edge_weight: Tensor | None = None) -> Messages:
        """`edge_weight[e]` scales the message along column e of the edge index, as in PyG."""
        fields = self.receiver, self.adjacency.neighbors, self.unseen
        if edge_weight is None:
            weight = torch.ones(1).expand(len(self.receiver))
        else:
            weight = edge_weight.index_select(0, self._opposite.to(edge_weight.device))
        receiver, sender, unseen = (field.to(weight.device) for field in fields)
        return Messages(receiver, sender, weight, unseen)

    def interleave(self, own: Tensor, edges: Tensor) -> Tensor:
        """One value for each entry of the pattern."""
        values = own.new_empty(len(own) + len(edges))
        values.index_copy_(0, self.offsets[:-1].to(own.device), own)
        return values.masked_scatter_(self._is_edge.to(own.device), edges)

    def matrix(self, own: Tensor, edges: Tensor, parts: int) -> SparseMatrix:
        """With two parts, a node reads the first part of its own row and the second of its neighbours'."""
        count = self.adjacency.num_nodes
        nodes, neighbors = torch.arange(count, dtype=torch.int32), self.adjacency.neighbors
        if parts == 2:
            nodes, neighbors = nodes * 2, neighbors * 2 + 1
        return self.offsets, self.interleave(nodes, neighbors), self.interleave(own, edges), count * parts

    @cached_property
    def _opposite(self) -> Tensor:
        """For each entry, the place of its other direction."""
        adjacency = self.adjacency
        pattern = adjacency.offsets, adjacency.neighbors, torch.empty(0), adjacency.num_nodes
        return host().reverse(pattern)[2]
