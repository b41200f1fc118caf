"""Choosing k nodes of each graph."""

import math
from collections.abc import Sequence

import networkx as nx
import numpy as np

from gbd.reference.random import RandomStream


def random_nodes(graphs: Sequence[nx.Graph], k: int = 5, seed: int = 0) -> np.ndarray:
    """The first k nodes of each graph in a random order."""
    return _padded([_shuffled(graph, seed, position) for position, graph in enumerate(graphs)], k)


def lowest_degree_nodes(graphs: Sequence[nx.Graph], k: int = 5, seed: int = 0) -> np.ndarray:
    """The k nodes of lowest degree, with ties broken at random."""
    return _padded([_by_degree(graph, seed, position) for position, graph in enumerate(graphs)], k)


def farthest_points(
    graphs: Sequence[nx.Graph], k: int = 5, seed: int = 0, start: Sequence[int] | None = None
) -> np.ndarray:
    """A node of lowest degree, and then each time the node farthest from those chosen."""
    rows = []
    for position, graph in enumerate(graphs):
        chosen = _by_degree(graph, seed, position)[:1] if start is None else [start[position]][: len(graph)]
        while len(chosen) < min(k, len(graph)):
            distance = dict.fromkeys(sorted(graph), math.inf)
            for steps, layer in enumerate(nx.bfs_layers(graph, chosen)):
                distance.update(dict.fromkeys(layer, steps))
            chosen.append(max(distance, key=distance.__getitem__))  # the first of equals
        rows.append(chosen)
    return _padded(rows, k)


def _shuffled(graph: nx.Graph, seed: int, position: int) -> list[int]:
    stream = RandomStream(seed, position)
    return sorted(graph, key=lambda node: (stream.bits(node) >> 32, node))


def _by_degree(graph: nx.Graph, seed: int, position: int) -> list[int]:
    return sorted(_shuffled(graph, seed, position), key=lambda node: len(set(graph[node]) - {node}))


def _padded(rows: list[list[int]], k: int) -> np.ndarray:
    return np.array([(row + [-1] * k)[:k] for row in rows], dtype=np.int64).reshape(-1, k)
