"""From adjacency matrices: scipy's sparse ones, or dense arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from gbd.data.columns import join
from gbd.data.features import as_features
from gbd.data.graph_set import GraphSet
from gbd.data.node_graph import NodeGraph
from gbd.data.tensors import as_tensor, offsets_of
from gbd.errors import DataError


def node_graph(matrix: Any, x: Any, y: Any) -> NodeGraph:
    edge_index, node_offsets, weights = _edges([matrix])
    x = None if x is None else join([as_features(x, "x")], "x")
    return NodeGraph.from_edges(edge_index, int(node_offsets[-1]), x=x, y=y, edge_attr=weights)


def graph_set(matrices: Iterable[Any], x: Sequence[Any] | None, y: Any) -> GraphSet:
    edge_index, node_offsets, weights = _edges(matrices)
    features = None
    if x is not None:
        parts = [as_features(part, "x") for part in x]
        if [len(part) for part in parts] != node_offsets.diff().tolist():
            raise DataError("x must have a matrix for each graph, with a row for each of its nodes")
        features = join(parts, "x")
    return GraphSet.from_edges(edge_index, node_offsets, x=features, y=y, edge_attr=weights)


def _edges(matrices: Iterable[Any]) -> tuple[Tensor, Tensor, Tensor | None]:
    pairs, weights, sizes, start = [], [], [], 0
    for matrix in matrices:
        if not scipy.sparse.issparse(matrix):
            matrix = as_tensor(matrix, "matrix").to_dense().cpu().float().numpy()
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise DataError(f"matrix must be square, not of shape {list(matrix.shape)}")
        entries = matrix.tocoo() if scipy.sparse.issparse(matrix) else scipy.sparse.coo_array(matrix)
        if (entries.data != 1).any():  # scipy adds up repeated entries; repeated ones are just one edge
            entries = entries.tocsr().tocoo()
        stored = entries.data != 0
        pairs.append(np.stack([entries.row[stored], entries.col[stored]]).astype(np.int64) + start)
        weights.append(entries.data[stored])
        sizes.append(matrix.shape[0])
        start += matrix.shape[0]
    if not sizes:
        raise DataError("matrices is empty")
    values = as_tensor(np.concatenate(weights), "matrix")
    edge_index = torch.from_numpy(np.concatenate(pairs, axis=1))
    return edge_index, offsets_of(torch.tensor(sizes)), None if (values == 1).all() else values
