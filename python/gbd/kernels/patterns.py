"""The audit's kernels, which run on the CPU. `gbd.reference.patterns` says what each computes."""

from typing import NamedTuple

from torch import Tensor

from gbd._native import host
from gbd._native.patterns import MOST_PATTERN_NODES, SHARED_COLUMNS
from gbd.data import GraphSet
from gbd.kernels._arguments import packed

__all__ = ["MOST_PATTERN_NODES", "SHARED_COLUMNS", "edge_contexts", "match_pattern", "nonzeros"]


class Placements(NamedTuple):
    sums: Tensor
    """[graphs, kept]: the weights of the pattern's edges, less the cost of further ones among its nodes."""
    nodes: Tensor
    """[graphs, kept, k]"""


class Nonzeros(NamedTuple):
    """A matrix in compressed rows, in the order that SciPy takes."""

    values: Tensor
    columns: Tensor
    offsets: Tensor


def edge_contexts(graphs: GraphSet, pairs: Tensor, absent: Tensor) -> Tensor:
    """Counts that describe each of the [2, n] node pairs: `SHARED_COLUMNS` for the pair, then each end's."""
    return host().edge_contexts(
        graphs.adjacency.offsets, graphs.adjacency.neighbors, pairs.contiguous(), absent
    )


def match_pattern(
    graphs: GraphSet,
    weights: Tensor,
    pattern: Tensor,
    *,
    extra_edge_cost: float,
    steps_per_entry: int,
    kept: int,
) -> Placements:
    """In each graph, the `kept` placements of the pattern whose edges weigh most."""
    sums, nodes = host().match_pattern(
        *packed(graphs), weights, pattern, extra_edge_cost, steps_per_entry, kept
    )
    return Placements(sums, nodes.view(len(graphs), kept, len(pattern)))


def nonzeros(x: Tensor) -> Nonzeros:
    """Of a dense float32 matrix."""
    offsets, marks = host().mark_nonzeros(x := x.contiguous())
    columns, values = host().copy_nonzeros(x, offsets, marks)
    return Nonzeros(values, columns, offsets)
