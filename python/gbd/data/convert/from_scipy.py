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
from gbd.data.limits import check_limit
from gbd.data.node_graph import NodeGraph
from gbd.data.tensors import as_tensor
from gbd.errors import DataError


def node_graph(matrix: Any, x: Any, y: Any) -> NodeGraph:
    edge_index, node_offsets, weights = _edges([matrix])
    return NodeGraph.from_edges(edge_index, int(node_offsets[-1]), x=x, y=y, **_as_feature(weights))


def graph_set(matrices: Iterable[Any], x: Sequence[Any] | None, y: Any) -> GraphSet:
    edge_index, node_offsets, weights = _edges(matrices)
    features = None
    if x is not None:
        parts = [as_features(part, "x") for part in x]
        if [len(part) for part in parts] != node_offsets.diff().tolist():
            raise DataError("x must have a matrix for each graph, with a row for each of its nodes")
        features = join(parts, "x")
    return GraphSet.from_edges(edge_index, node_offsets, x=features, y=y, copy=False, **_as_feature(weights))


def _edges(matrices: Iterable[Any]) -> tuple[Tensor, Tensor, Tensor | None]:
    parts = list(map(_entries, matrices))
    if not parts:
        raise DataError("matrices is empty")
    rows, columns, weights, sizes = zip(*parts, strict=True)
    node_offsets = np.cumsum([0, *sizes])
    check_limit("nodes", total := int(node_offsets[-1]))
    pairs = np.concatenate([*rows, *columns], dtype=np.int32).reshape(2, -1)
    if len(parts) > 1:
        pairs += node_offsets[:-1].astype(np.int32).repeat(list(map(len, rows)))
    values = np.concatenate(weights)
    if (values == 1).all():  # repeated ones are just one edge
        return torch.from_numpy(pairs), torch.from_numpy(node_offsets), None
    summed = scipy.sparse.csr_array((values, tuple(pairs)), (total, total))  # as scipy reads repeats
    summed.eliminate_zeros()
    entries = summed.tocoo()
    weight = None if (entries.data == 1).all() else as_tensor(entries.data, "matrix")
    return torch.from_numpy(np.stack([entries.row, entries.col])), torch.from_numpy(node_offsets), weight


def _entries(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Rows, columns, values and the number of nodes. Making a scipy matrix of each would take far longer."""
    if not (sparse := scipy.sparse.issparse(matrix)):
        matrix = as_tensor(matrix, "matrix").to_dense().cpu().float().numpy()
    if len(shape := matrix.shape) != 2 or shape[0] != shape[1]:
        raise DataError(f"matrix must be square, not of shape {list(shape)}")
    if not sparse:
        rows, columns = matrix.nonzero()
        return rows, columns, matrix[rows, columns], shape[0]
    if matrix.format != "csr":
        matrix = matrix.tocoo()
        return matrix.row, matrix.col, matrix.data, shape[0]
    rows = np.arange(shape[0], dtype=np.int32).repeat(matrix.indptr[1:] - matrix.indptr[:-1])
    return rows, matrix.indices[: len(rows)], matrix.data[: len(rows)], shape[0]


def _as_feature(weights: Tensor | None) -> dict[str, Any]:
    return {} if weights is None else {"edge_attr": weights, "edge_feature_names": ("weight",)}
