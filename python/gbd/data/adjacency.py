"""The edges of an undirected graph, in compressed sparse rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gbd._native import host
from gbd.data.limits import check_limit
from gbd.data.tensors import as_integers, as_tensor, check_offsets, check_range, owners
from gbd.errors import DataError


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Node v's neighbours are `neighbors[offsets[v]:offsets[v + 1]]`: sorted, symmetric, without repeats.

    An edge is two entries, one for each direction. A self-loop is one.
    """

    offsets: Tensor
    neighbors: Tensor

    def __post_init__(self) -> None:
        neighbors = self.neighbors
        if neighbors.dtype != torch.int32 or neighbors.dim() != 1 or not neighbors.is_contiguous():
            raise DataError("neighbors must be a contiguous int32 vector")
        check_offsets(self.offsets, len(neighbors), "offsets")
        check_range(neighbors, 0, self.num_nodes, "neighbors")
        rebuilt = Adjacency.from_edges(torch.stack([owners(self.offsets).int(), neighbors]), self.num_nodes)
        if not (rebuilt.offsets.equal(self.offsets) and rebuilt.neighbors.equal(neighbors)):
            raise DataError("neighbors must be symmetric, with sorted rows and no repeats")

    @classmethod
    def trusted(cls, offsets: Tensor, neighbors: Tensor) -> "Adjacency":
        """Wrap a kernel's output without checking it."""
        adjacency = object.__new__(cls)
        adjacency.__dict__.update(offsets=offsets, neighbors=neighbors)
        return adjacency

    @classmethod
    def from_edges(cls, edge_index: Any, num_nodes: int) -> "Adjacency":
        """From [2, edges] node pairs in any order, one-way or repeated."""
        return merge_edges(as_edge_index(edge_index), num_nodes, trace=False).adjacency

    @property
    def num_nodes(self) -> int:
        """The number of rows."""
        return self.offsets.shape[0] - 1

    @property
    def device(self) -> torch.device:
        """Where the tensors are."""
        return self.offsets.device

    @cached_property
    def edge_index(self) -> Tensor:
        """int64 [2, entries], in the order of `neighbors`."""
        return torch.stack([owners(self.offsets), self.neighbors.long()])

    @cached_property
    def self_loops(self) -> Tensor:
        """The nodes that have a self-loop."""
        rows = owners(self.offsets)
        return rows[rows == self.neighbors]

    @cached_property
    def degree(self) -> Tensor:
        """Each node's number of other neighbours."""
        degree = self.offsets.diff()
        degree[self.self_loops] -= 1
        return degree

    @property
    def num_edges(self) -> int:
        """Undirected edges, self-loops included."""
        return (len(self.neighbors) + len(self.self_loops)) // 2

    def to(self, device: torch.device | str) -> "Adjacency":
        """The same edges on that device."""
        return Adjacency.trusted(self.offsets.to(device), self.neighbors.to(device))


class Merged(NamedTuple):
    adjacency: Adjacency
    source: Tensor
    """If traced: for each entry, the first pair that gives it, or else the first that gives its reverse."""
    repeated: int
    one_way: int


def as_edge_index(value: Any) -> Tensor:
    edge_index = as_tensor(value, "edge_index")
    if edge_index.dtype != torch.int32:
        edge_index = as_integers(edge_index, "edge_index")
    if not edge_index.numel():
        return edge_index.new_empty(2, 0)
    if edge_index.dim() != 2 or edge_index.shape[0] != 2:
        raise DataError(f"edge_index must have shape [2, edges], not {list(edge_index.shape)}")
    return edge_index


def merge_edges(edge_index: Tensor, num_nodes: int, *, trace: bool) -> Merged:
    """Merge repeated pairs and add the missing reverse ones."""
    check_limit("nodes", num_nodes)
    check_limit("edges", edge_index.shape[1])
    if num_nodes < 0:
        raise DataError(f"the number of nodes cannot be {num_nodes}")
    check_range(edge_index, 0, num_nodes, "edge_index")
    pairs, device = edge_index.to("cpu", torch.int32).contiguous(), edge_index.device
    offsets, neighbors, source, one_way = host().merge_edges(pairs, num_nodes, trace)
    if source is None:
        source = torch.arange(len(neighbors) if trace else 0)
    repeated = pairs.shape[1] - len(neighbors) + one_way
    return Merged(Adjacency.trusted(offsets, neighbors).to(device), source.to(device), repeated, one_way)
