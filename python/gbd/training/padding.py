"""Batches of graphs that are cut on the data's device, in shapes that are known beforehand.

A set's operator is block diagonal, and so is its transpose. A batch is some of the blocks, followed by empty
rows and unused entries up to its capacity. No graph pools an empty row, so none reaches a gradient.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gbd._native import host
from gbd._native.layers import Reversed, SparseMatrix
from gbd.data import GraphSet
from gbd.models import Batch, Network
from gbd.models.features import DenseRows
from gbd.models.operator import Operator


class Capacity(NamedTuple):
    nodes: int
    entries: int


class Ranges(NamedTuple):
    """Ranges laid end to end. The places past the last one all stand for its end."""

    ends: Tensor
    owner: Tensor
    """For each place, its range."""
    shift: Tensor
    """For each range, its old start minus its new one."""
    source: Tensor
    """For each place, the old one."""

    @classmethod
    def pack(cls, starts: Tensor, sizes: Tensor, places: int) -> "Ranges":
        ends = sizes.cumsum(0)
        place = torch.arange(places, device=ends.device).minimum(ends[-1])
        owner, shift = torch.searchsorted(ends[:-1], place, right=True), starts + sizes - ends
        return cls(ends, owner, shift, place + shift[owner])


class _Prepared(Operator):
    """An operator that needs nothing from the host."""

    def __init__(
        self, matrix: SparseMatrix, transposed: SparseMatrix, reversed: Reversed | None = None
    ) -> None:
        super().__init__(matrix)
        self._transposed, self._reversed = transposed, reversed


class PaddedBatches:
    def __init__(self, network: Network, data: GraphSet) -> None:
        self.plan, self.x = network.plan(data, compress=False), data.x
        matrix, self.parts = self.plan.levels[0]
        node_offsets = data.node_offsets.cpu()
        bounds = torch.stack([node_offsets, matrix[0][node_offsets]])
        self.sizes = bounds.diff()
        """[2, graphs], on the host: each graph's nodes and entries."""
        self._ranges = torch.cat([bounds[:, :-1], self.sizes]).to(data.device)
        self._matrix = _with_spare_entry(*matrix[:3], device=data.device)
        self._reversed = _with_spare_entry(*host().reverse(matrix), device=data.device)

    def cut(self, ids: Tensor, capacity: Capacity) -> Batch:
        """Never waits for the device, so it can be captured in a CUDA graph."""
        first_node, first_entry, node_counts, entry_counts = self._ranges[:, ids]
        nodes = Ranges.pack(first_node, node_counts, capacity.nodes + 1)
        entries = Ranges.pack(first_entry, entry_counts, capacity.entries)
        columns = nodes
        if self.parts > 1:
            columns = Ranges.pack(
                first_node * self.parts, node_counts * self.parts, capacity.nodes * self.parts + 1
            )
        layer = self._layer(nodes, columns, entries)
        features = DenseRows(self.x, nodes.source[:-1].clamp(max=len(self.x) - 1).int())
        return Batch(
            self.plan, [*[layer] * self.plan.depth, _mean_pooling(nodes, node_counts)], [features], []
        )

    def _layer(self, rows: Ranges, columns: Ranges, entries: Ranges) -> Operator:
        def take(blocks: tuple[Tensor, ...], down: Ranges, across: Ranges) -> tuple[Tensor, Tensor, Tensor]:
            offsets, indices, values = blocks
            return (
                offsets[down.source] - entries.shift[down.owner],
                (indices[entries.source] - across.shift[entries.owner]).int(),
                values[entries.source],
            )

        offsets, indices, weights = take(self._matrix, rows, columns)
        back_offsets, back_indices, old_places = take(self._reversed, columns, rows)
        places = (old_places - entries.shift[entries.owner]).int()
        return _Prepared(
            (offsets, indices, weights, len(back_offsets) - 1),
            (back_offsets, back_indices, self._matrix[2][old_places], len(offsets) - 1),
            (back_offsets, back_indices, places),
        )


def _with_spare_entry(offsets: Tensor, *by_entry: Tensor, device: torch.device) -> tuple[Tensor, ...]:
    """Unused places read the entry after their batch's last, which the set's last graph lacks."""
    return offsets.to(device), *(torch.cat([values, values.new_zeros(1)]).to(device) for values in by_entry)


def _mean_pooling(nodes: Ranges, counts: Tensor) -> Operator:
    place = torch.arange(len(nodes.owner), device=counts.device)
    owner = nodes.owner[:-1]
    shares, offsets = (1 / counts).float()[owner], torch.nn.functional.pad(nodes.ends, (1, 0))
    return _Prepared(
        (offsets, place[:-1].int(), shares, len(owner)),
        (place.minimum(nodes.ends[-1]), owner.int(), shares, len(counts)),
    )
