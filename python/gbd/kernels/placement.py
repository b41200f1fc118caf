"""Choosing k nodes of each graph.

Results are int64 [graphs, k]: ids local to each graph, in the order chosen, then -1 if it runs out. Random
draws are keyed by the seed and the graph's position in the set.
"""

from torch import Tensor

from gbd._native import backend
from gbd._utils.numbers import seed_number
from gbd.data import Graphs
from gbd.errors import DataError
from gbd.kernels._arguments import Array, ids, packed, trigger_size


def farthest_points(data: Graphs, k: int = 5, seed: int = 0, start: Array | None = None) -> Tensor:
    """Nodes far apart: after the first, each is the farthest from those before it.

    An unreachable node is infinitely far, and the lowest id wins a tie. The first node is drawn from those
    of lowest degree, unless `start` gives one for each graph.
    """
    graphs = packed(data)
    node_offsets = graphs[0]
    k = trigger_size(k, len(node_offsets) - 1)
    starts = None if start is None else _checked_starts(start, node_offsets.diff())
    return backend(node_offsets).farthest_points(graphs, k, seed_number(seed), starts)


def random_nodes(data: Graphs, k: int = 5, seed: int = 0) -> Tensor:
    """Distinct nodes, drawn uniformly."""
    return _ranked_nodes(data, k, seed, by_degree=False)


def lowest_degree_nodes(data: Graphs, k: int = 5, seed: int = 0) -> Tensor:
    """The nodes of lowest degree, lowest first, with ties broken at random. Self-loops do not count."""
    return _ranked_nodes(data, k, seed, by_degree=True)


def _ranked_nodes(data: Graphs, k: int, seed: int, by_degree: bool) -> Tensor:
    graphs = packed(data)
    k = trigger_size(k, len(graphs[0]) - 1)
    return backend(graphs[0]).ranked_nodes(graphs, k, seed_number(seed), by_degree)


def _checked_starts(start: Array, sizes: Tensor) -> Tensor:
    starts = ids(start, "start", (len(sizes),), sizes.device)
    outside = ((starts < 0) | (starts >= sizes)) & (sizes > 0)
    if outside.any():
        graph = int(outside.nonzero()[0])
        raise DataError(
            f"start names node {int(starts[graph])} of graph {graph}, which has {int(sizes[graph])} nodes"
        )
    return starts
