"""A data set as a stack of sparse matrices, and the batches that are cut out of it.

Nodes whose neighbourhoods unroll alike to depth l have the same embedding at layer l. A compressed plan
has one row for each such class, so that it is computed once. An uncompressed plan has one for each node.
Either way a batch holds only the rows that its outputs depend on.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gbd._native import host
from gbd._native.layers import SparseMatrix
from gbd._utils.global_state import torch_defaults
from gbd.data import Adjacency, GraphSet, NodeGraph
from gbd.data.chunks import chunks
from gbd.data.tensors import as_ids, gather_ranges, owners
from gbd.engine.features import Block, DenseRows, Features
from gbd.engine.neighbourhood import Neighbourhood
from gbd.engine.network import Aggregation
from gbd.engine.operator import Operator, refine
from gbd.engine.repeatable import rows_at
from gbd.errors import DataError, SettingError

_CHUNK_NODES = 1 << 14


class Plan:
    """Data prepared for one kind of network, by `Network.plan`. Its `batch` is what the network takes."""

    def __init__(
        self,
        data: GraphSet | NodeGraph,
        layer: Aggregation,
        depth: int,
        *,
        compress: bool,
        ids: Tensor | None,
        degree: Tensor | None,
    ) -> None:
        self.layer, self.depth, self.size, self.num_nodes = layer, depth, len(data), data.num_nodes
        self.device = None if data.device.type == "cpu" else data.device
        self.levels: list[tuple[SparseMatrix, int]] = []
        """From the first layer up, each matrix with the number of parts that it reads from an input row."""
        self.compressed = False
        self._classes: Tensor | None = None
        pools = layer.design.pools
        if compress and pools:
            self._compress(data, torch.arange(self.size) if ids is None else ids.cpu(), degree)
            return
        self.neighbourhood = Neighbourhood(data.adjacency.to("cpu"), degree)
        self.levels += [(self._matrix(self.neighbourhood), layer.parts)] * depth
        if pools:
            self.levels.append((_mean_pooling(data.node_offsets.cpu()), 1))
        self.features = Features.of(data.x, mixed=not pools)

    def _matrix(self, neighbourhood: Neighbourhood) -> SparseMatrix:
        return neighbourhood.matrix(*self.layer.coefficients(neighbourhood.messages()), self.layer.parts)

    def _block_diagonal(self, whole: Adjacency, node_offsets: Tensor, degree: Tensor | None) -> SparseMatrix:
        """`_matrix` of a graph set, a few graphs at a time, as its workings are twice its size."""
        count, parts = whole.num_nodes, self.layer.parts
        offsets = torch.arange(count + 1).add_(whole.offsets)
        indices, weights = (
            torch.empty(int(offsets[-1]), dtype=kind) for kind in (torch.int32, torch.float32)
        )
        for graphs in chunks(node_offsets.diff(), _CHUNK_NODES):
            first, end = int(node_offsets[graphs[0]]), int(node_offsets[graphs[-1] + 1])
            bounds, entries = whole.offsets[first : end + 1], slice(offsets[first], offsets[end])
            part = Adjacency.trusted(bounds - bounds[0], whole.neighbors[bounds[0] : bounds[-1]] - first)
            block = self._matrix(Neighbourhood(part, None if degree is None else degree[first:end]))
            indices[entries], weights[entries] = block[1].add_(first * parts), block[2]
        return offsets, indices, weights, count * parts

    def _compress(self, data: GraphSet | NodeGraph, graphs: Tensor, degree: Tensor | None) -> None:
        """Each uncompressed matrix is made when its turn comes, so that no two are held at once."""
        node_offsets, parts = data.node_offsets.cpu(), self.layer.parts
        nodes = gather_ranges(node_offsets, graphs.unique())[0].int()
        self.features = Features.of(data.x, mixed=False, nodes=nodes)
        classes, inputs = None, self.num_nodes
        if self.features.sparse is not None:
            distinct, classes = refine(self.features.sparse, nodes, None, data.num_features)
            self.features, inputs = self.features._replace(sparse=distinct), len(distinct[0]) - 1
        matrix = self._block_diagonal(data.adjacency.to("cpu"), node_offsets, degree)
        for _ in range(self.depth):
            merged, classes = refine(matrix, nodes, classes, inputs, parts, self.layer.reads_own_entry)
            self.levels.append((merged, parts))
            inputs = len(merged[0]) - 1
        del matrix
        pooling, self._classes = refine(_mean_pooling(node_offsets), graphs.int(), classes, inputs)
        self.levels.append((pooling, 1))
        self.compressed = True

    def rows(self, ids: Any) -> Tensor:
        """The rows of the top matrix that stand for those graphs or nodes."""
        ids = as_ids(ids, self.size, "ids").cpu()
        return ids.int() if self._classes is None else self._classes[ids]

    @torch_defaults()
    def batch(self, ids: Any = None) -> "Batch":
        """What is needed to classify those graphs or nodes, or all of them."""
        return self.cut(self.rows(torch.arange(self.size) if ids is None else ids))

    def cut(self, rows: Tensor) -> "Batch":
        """The batch for some of `rows(ids)`, which spares a loop over batches the check of its ids."""
        operators, kept, cut = [], [rows], host().cut
        for matrix, parts in reversed(self.levels):
            matrix, rows = cut(matrix, rows, parts, not self.compressed)
            operators.append(Operator(matrix, self.device))
            kept.append(rows)
        return Batch(self, operators[::-1], self.features.blocks(rows, self.device), kept[::-1])

    def share_inputs(self, batches: list["Batch"]) -> None:
        """Give the batches the same feature rows, so that one product with the first weight serves all."""
        computed = [batch.rows[1] for batch in batches]
        matrix, rows = host().cut(self.levels[0][0], torch.cat(computed), self.layer.parts, True)
        inputs = self.features.blocks(rows, self.device)
        places = torch.arange(len(matrix[0]) - 1, dtype=torch.int32).split([len(part) for part in computed])
        for batch, own in zip(batches, places, strict=True):
            batch.operators[0] = Operator(host().take_rows(matrix, own), self.device)
            batch.inputs, batch.rows[0] = inputs, rows


class Batch:
    """Some graphs or nodes of a `Plan`: the feature rows that they depend on, and each layer's operator."""

    def __init__(
        self, plan: Plan, operators: list[Operator], inputs: list[Block], rows: list[Tensor]
    ) -> None:
        self.plan, self.operators, self.inputs = plan, operators, inputs
        self.rows = rows
        """The plan's rows that are kept: of the features, then of each matrix."""
        self._splits: dict[int, tuple[list[Block], Tensor]] = {}

    def varied(self, x: Tensor | None, projected: Tensor | None, edge_weight: Tensor | None) -> "Batch":
        """With other features for the last nodes, or with weights on the edges."""
        if x is None and projected is None and edge_weight is None:
            return self
        if self.plan.compressed:
            raise SettingError(
                "x and edge_weight can tell equal nodes apart: make the plan with compress=False"
            )
        if x is not None and projected is not None:
            raise SettingError("give x or projected, not both")
        inputs, operators = self.inputs, self.operators
        if (last := x if projected is None else projected) is not None:
            stored, rows = self._split_inputs(len(last))
            inputs = [*stored, DenseRows(last.contiguous(), rows, projected is not None)]
        if edge_weight is not None:
            neighbourhood = self.plan.neighbourhood
            if edge_weight.shape != neighbourhood.receiver.shape:
                raise DataError("edge_weight must have one value for each column of edge_index")
            weights = neighbourhood.interleave(
                *self.plan.layer.coefficients(neighbourhood.messages(edge_weight))
            )
            operators = list(operators)
            for level, entries in enumerate(self._entries):
                operators[level] = operators[level].with_weights(rows_at(weights, entries))
        return Batch(self.plan, operators, inputs, self.rows)

    def places(self, layer: int) -> Tensor:
        """Where the batch's own nodes are among the rows that a layer, counted from 1, computes."""
        places = torch.arange(len(self.rows[-1]), device=self.plan.device or "cpu")
        for operator in reversed(self.operators[layer:]):
            places = operator.matrix.indices[operator.matrix.offsets[places]].long() // self.plan.layer.parts
        return places

    def _split_inputs(self, last: int) -> tuple[list[Block], Tensor]:
        if last not in self._splits:
            start, rows = self.plan.num_nodes - last, self.rows[0]
            if start < 0:
                raise DataError(f"x has {last} rows, but there are only {self.plan.num_nodes} nodes")
            stored = rows[rows < start]
            blocks = self.plan.features.blocks(stored, self.plan.device) if len(stored) else []
            self._splits[last] = blocks, (rows[len(stored) :] - start).to(self.plan.device)
        return self._splits[last]

    @cached_property
    def _entries(self) -> list[Tensor]:
        """For each layer, the places of its entries in the neighbourhood's pattern."""
        offsets = self.plan.neighbourhood.offsets
        layers = self.rows[1 : self.plan.depth + 1]
        return [gather_ranges(offsets, rows.long())[0].to(self.plan.device) for rows in layers]


def _mean_pooling(node_offsets: Tensor) -> SparseMatrix:
    shares = (1 / node_offsets.diff()).float().index_select(0, owners(node_offsets))
    return node_offsets, torch.arange(len(shares), dtype=torch.int32), shares, len(shares)
