"""Between the containers and the networkx graphs of gbd.reference, sharing no code with gbd."""

from itertools import pairwise

import networkx as nx
import numpy as np
import torch

from gbd.data import Adjacency, GraphSet


def graphs_of(data):
    """Local ids. Each edge has its features under "row"."""
    bounds = data.node_offsets.tolist() if isinstance(data, GraphSet) else [0, data.num_nodes]
    offsets, neighbors = data.adjacency.offsets.tolist(), data.adjacency.neighbors.tolist()
    rows = [None] * len(neighbors) if data.edge_attr is None else data.edge_attr.tolist()
    graphs = []
    for first, end in pairwise(bounds):
        graphs.append(nx.empty_graph(end - first))
        for u in range(first, end):
            entries = range(offsets[u], offsets[u + 1])
            graphs[-1].add_edges_from((u - first, neighbors[at] - first, {"row": rows[at]}) for at in entries)
    return graphs


def set_of(graphs, edge_features=False):
    offsets = np.cumsum([0, *map(len, graphs)])
    parts = [np.array(graph.edges, int).reshape(-1, 2) + offsets[i] for i, graph in enumerate(graphs)]
    edges = np.concatenate(parts).T
    edge_attr = edges.sum(axis=0)[:, None] % 7 if edge_features else None
    y = np.arange(len(graphs)) % 2
    return GraphSet.from_edges(
        edges, offsets, x=torch.ones(offsets[-1], 1), y=y, class_names=["0", "1"], edge_attr=edge_attr
    )


def mixed_graphs(count, largest, seed=0):
    """Sparse graphs of many sizes, with self-loops, isolated nodes and several components."""
    rng = np.random.default_rng(seed)
    graphs = [nx.empty_graph(size) for size in rng.integers(1, largest + 1, count)]
    for graph in graphs:
        graph.add_edges_from(rng.integers(len(graph), size=(rng.integers(1, 4) * len(graph), 2)).tolist())
    return graphs


def assert_has_edges(edited, expected):
    """`edited` is valid CSR with exactly these edges, and those that have features kept them."""
    Adjacency(edited.adjacency.offsets, edited.adjacency.neighbors)
    for found, wanted in zip(graphs_of(edited), expected, strict=True):
        assert nx.to_dict_of_lists(found) == {node: sorted(wanted[node]) for node in wanted}
        for u, v, attributes in wanted.edges(data=True):
            assert attributes.items() <= found[u][v].items()
