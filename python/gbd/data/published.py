"""The public graphs for which the papers have settings of their own, known by their sizes."""

from typing import NamedTuple

from gbd.data.adjacency import Adjacency


class _Sizes(NamedTuple):
    nodes: int
    features: int
    classes: int
    edges: int
    """Undirected, and without self-loops."""


_PUBLISHED = {
    "cora": _Sizes(2708, 1433, 7, 5278),
    "pubmed": _Sizes(19_717, 500, 3, 44_324),
    "flickr": _Sizes(89_250, 500, 7, 449_878),
    "ogbn-arxiv": _Sizes(169_343, 128, 40, 1_157_799),
}


def published_as(adjacency: Adjacency, features: int, classes: int) -> str | None:
    for name, sizes in _PUBLISHED.items():
        has_its_shape = (sizes.nodes, sizes.features, sizes.classes) == (
            adjacency.num_nodes,
            features,
            classes,
        )
        if has_its_shape and sizes.edges == adjacency.num_edges - len(adjacency.self_loops):
            return name
    return None
