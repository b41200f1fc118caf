"""Scores for nodes and edges, and cut-offs for them.

Results are float32, or float64 for input that float32 cannot hold, and carry no gradient. A row that holds
NaN scores NaN.
"""

import math

import torch
from torch import Tensor

from gbd._native import backend
from gbd._native.statistics import Rows
from gbd.errors import DataError
from gbd.kernels import _arguments as check
from gbd.kernels._arguments import Array


def row_std(x: Array) -> Tensor:
    """The standard deviation of each row of a dense or sparse [n, d] matrix, dividing by d."""
    matrix = _with_columns(x, "x", "features")
    return backend(matrix).row_std(_rows(matrix, "x"))


def edge_distance(z: Array, edge_index: Array) -> Tensor:
    """The Euclidean distance between the rows of `z` at the two ends of each edge."""
    return _edge_metric(z, "z", edge_index, cosine=False)


def edge_cosine(x: Array, edge_index: Array) -> Tensor:
    """The cosine between the rows of `x` at the two ends of each edge; 0 if either is all zeros."""
    return _edge_metric(x, "x", edge_index, cosine=True)


def entropy(logits: Array) -> Tensor:
    """The entropy of the softmax of each row, in nats. A logit of -inf rules its class out."""
    matrix = check.dense(_with_columns(logits, "logits", "classes"))
    return backend(matrix).entropy(check.floats(matrix).contiguous())


def top_cutoff(scores: Array, fraction: float, largest: bool = True) -> Tensor:
    """The 0-d cut-off for which `scores > cutoff` flags the top `fraction`.

    With `largest=False`, `scores < cutoff` flags the bottom. The cut-off is the most extreme score that is
    not flagged. Equal scores share their fate, and are all spared if flagging them would pass
    floor(fraction × n). With no scores, the cut-off flags nothing.
    """
    values = check.floats(check.dense(check.numbers(scores, "scores", ("n",)))).contiguous()
    count, share = values.shape[0], check.exact_share(fraction, "fraction")
    quota = count * share.numerator // share.denominator
    beyond_all = math.inf if largest else -math.inf
    if count == 0:
        return values.new_tensor(beyond_all)
    rank = min(quota, count - 1)
    cutoff = backend(values).select_score(values, count - 1 - rank if largest else rank)
    if math.isnan(cutoff.item()):
        raise DataError(f"scores holds NaN, first at position {int(values.isnan().nonzero()[0])}")
    return cutoff if quota < count else values.new_tensor(-beyond_all)


def _with_columns(value: Array, name: str, columns: str) -> Tensor:
    matrix = check.numbers(value, name, ("rows", columns))
    if matrix.shape[1] == 0:
        raise DataError(f"{name} has no {columns}")
    return matrix


def _rows(matrix: Tensor, name: str) -> Rows:
    matrix = check.floats(matrix)
    if matrix.layout == torch.strided:
        return (matrix.contiguous(),)
    if matrix.dense_dim():
        return (matrix.to_dense().contiguous(),)
    sparse = matrix.to_sparse_coo().coalesce()
    rows, columns = sparse.indices().contiguous()
    # torch does not check the indices of a sparse tensor, nor that one marked coalesced is.
    if len(rows) and (rows[0] < 0 or rows[-1] >= len(sparse) or (rows[1:] < rows[:-1]).any()):
        raise DataError(f"{name} is a sparse tensor whose rows are out of range or out of order")
    offsets = torch.searchsorted(rows, torch.arange(len(sparse) + 1, device=rows.device))
    return sparse.values().contiguous(), offsets, columns, sparse.shape[1]


def _edge_metric(features: Array, name: str, edge_index: Array, cosine: bool) -> Tensor:
    matrix = check.numbers(features, name, ("nodes", "features"))
    edges = check.ids(edge_index, "edge_index", (2, "edges"), matrix.device)
    result = backend(matrix).edge_metric(_rows(matrix, name), edges, cosine)
    if result is None:
        culprit = int(edges[(edges < 0) | (edges >= len(matrix))][0])
        raise DataError(f"edge_index has {culprit}, but {name} has {len(matrix)} rows")
    return result
