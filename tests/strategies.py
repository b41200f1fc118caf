"""Hypothesis strategies for graph data: small, but with the awkward cases."""

import numpy as np
from hypothesis import strategies as st

from gbd.data import GraphSet, NodeGraph

SEEDS = st.integers(0, 2**32 - 1)


def _edges(rng, nodes, self_loops):
    """From no edge to nearly complete, so that isolated nodes and several components are common."""
    degree = rng.choice([0.0, 1.0, 2.0, 4.0, min(2 * nodes, 12)])
    pairs = rng.integers(max(nodes, 1), size=(2, int(degree * nodes / 2)))
    return np.unique(np.sort(pairs if self_loops else pairs[:, pairs[0] != pairs[1]], axis=0), axis=1)


def _fields(draw, rng, nodes, edges, labels, features, edge_features):
    kind = draw(st.sampled_from(features))
    width, classes = draw(st.integers(1, 5)), draw(st.integers(2, 4))
    x = {
        "one-hot": np.eye(width)[rng.integers(width, size=nodes)],
        "continuous": rng.standard_normal((nodes, width)),
        "degree": None,
    }[kind]
    with_edge_attr = draw(st.booleans()) if edge_features is None else edge_features
    return {
        "x": x,
        "y": rng.permutation(labels) % classes,
        "class_names": [str(label) for label in range(classes)],
        "edge_attr": rng.integers(3, size=(edges.shape[1], 2)) if with_edge_attr else None,
    }


@st.composite
def graph_sets(
    draw,
    min_graphs=1,
    max_graphs=6,
    min_nodes=1,
    max_nodes=12,
    features=("one-hot", "continuous", "degree"),
    edge_features=None,
    self_loops=True,
):
    """`edge_features` is True, False or None for either."""
    sizes = draw(st.lists(st.integers(min_nodes, max_nodes), min_size=min_graphs, max_size=max_graphs))
    rng = np.random.default_rng(draw(SEEDS))
    loops = self_loops and draw(st.booleans())
    offsets = np.cumsum([0, *sizes])
    parts = [_edges(rng, size, loops) + start for size, start in zip(sizes, offsets, strict=False)]
    edges = np.concatenate([np.empty((2, 0), int), *parts], axis=1)
    fields = _fields(draw, rng, offsets[-1], edges, len(sizes), features, edge_features)
    return GraphSet.from_edges(edges, offsets, **fields)


@st.composite
def node_graphs(
    draw, min_nodes=1, max_nodes=30, features=("one-hot", "continuous"), edge_features=None, self_loops=True
):
    nodes = draw(st.integers(min_nodes, max_nodes))
    rng = np.random.default_rng(draw(SEEDS))
    edges = _edges(rng, nodes, self_loops and draw(st.booleans()))
    return NodeGraph.from_edges(
        edges, nodes, **_fields(draw, rng, nodes, edges, nodes, features, edge_features)
    )
