"""The graph audit's description of an edge, and its search for a pattern."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np

from gbd._native.patterns import DETOUR_NODES, HUB_ENTRIES


def edge_context(graph: nx.Graph, u: int, v: int) -> list[int]:
    def neighbours(node: int) -> set[int]:
        return set() if len(graph[node]) > HUB_ENTRIES else set(graph[node]) - {node}

    def links(sources: set[int], targets: set[int]) -> int:
        return sum(len(neighbours(node) & targets) for node in sources)

    def aloof(sources: set[int], targets: set[int]) -> int:
        return sum(not neighbours(node) & targets for node in sources)

    first, second = neighbours(u) - {v}, neighbours(v) - {u}
    common, outside = first & second, set(graph) - first - second - {u, v}
    context = [len(common), links(common, common), links(common, outside), aloof(common, first ^ second)]
    for end, own, opposite in ((u, first - common, second - common), (v, second - common, first - common)):
        levels, reached, frontier, found = 0, set(own), own, links(own, opposite) > 0
        while frontier and not found and len(reached) < DETOUR_NODES:
            beyond = set().union(*map(neighbours, frontier))
            frontier, found = beyond & outside - reached, bool(beyond & opposite)
            levels, reached = levels + 1, reached | frontier
        context += [len(set(graph[end]) - {end})]
        context += [links(own, targets) for targets in (own, common, opposite, outside)]
        context += [aloof(own, common | opposite), levels, len(reached), found]
    return context


def placement_score(
    graph: nx.Graph, nodes: tuple[int, ...], pattern: np.ndarray, extra_edge_cost: float
) -> float:
    """The "weight" of the pattern's edges on those nodes, less the cost of other edges among them."""
    score = 0.0
    for (i, u), (j, v) in combinations(enumerate(nodes), 2):
        if pattern[i, j]:
            score += graph[u][v]["weight"] if graph.has_edge(u, v) else -np.inf
        elif graph.has_edge(u, v):
            score -= extra_edge_cost
    return score


def match_pattern(graph: nx.Graph, pattern: np.ndarray, extra_edge_cost: float, kept: int) -> list[float]:
    """The scores of the best `kept` sets of nodes, with 0 for what is not above it."""
    scores = [
        max(placement_score(graph, order, pattern, extra_edge_cost) for order in permutations(nodes))
        for nodes in combinations(graph, len(pattern))
    ]
    return sorted([*scores, *[0.0] * kept], reverse=True)[:kept]
