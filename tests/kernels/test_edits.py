import math
from collections import Counter
from functools import cache

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from gbd import kernels, reference
from gbd.data import NodeGraph
from tests.kernels.graphs import assert_has_edges, graphs_of, mixed_graphs, set_of
from tests.strategies import graph_sets, node_graphs

SEEDS = st.integers(0, 2**64 - 1)


def symmetric(rng, *shape):
    upper = np.triu(rng.random(shape) < 0.5)
    return upper | upper.swapaxes(-1, -2)


def insertion_case(data, k, seed, replace):
    rng, graphs = np.random.default_rng(seed), graphs_of(data)
    nodes, trigger = reference.random_nodes(graphs, k, seed), symmetric(rng, k, k)
    nodes[rng.random(len(nodes)) < 0.2] = -1
    nodes[rng.random(nodes.shape) < 0.1] = -1
    return (nodes, trigger, replace), reference.insert_trigger(graphs, nodes, trigger, replace)


def attachment_case(graph, count, size, seed):
    rng = np.random.default_rng(seed)
    hosts, x_rows = (
        rng.integers(len(graph), size=count),
        rng.random((count, size, graph.num_features), np.float32),
    )
    internal, links = symmetric(rng, count, size, size), rng.random((count, size)) < 0.5
    expected = reference.attach_triggers(graphs_of(graph)[0], hosts.tolist(), internal, links)
    return (hosts, x_rows, internal, links), [expected]


def pruning_case(graph, node_share, edge_share, seed):
    rng, pairs = np.random.default_rng(seed), graph.edge_index.T.numpy()
    nodes, edges = rng.random(len(graph)) < (node_share or 0), rng.random(len(pairs)) < (edge_share or 0)
    expected = reference.prune(graphs_of(graph)[0], np.flatnonzero(nodes).tolist(), pairs[edges].tolist())
    return (None if node_share is None else nodes, None if edge_share is None else edges), [expected]


@given(k=st.integers(1, 9), p=st.floats(1e-9, 1), seed=SEEDS)
def test_trigger_agrees_with_the_reference(device, k, p, seed):
    trigger = kernels.er_trigger(k, p, seed, device=device)
    assert trigger.device.type == device.type
    assert trigger.tolist() == reference.er_trigger(k, p, seed).tolist()
    assert trigger.any() == (k > 1)


def test_trigger_is_distributed_as_if_drawn_again_when_empty():
    counts = Counter(
        tuple(kernels.er_trigger(3, 0.3, seed)[[0, 0, 1], [1, 2, 2]].tolist()) for seed in range(3000)
    )
    chances = [0.3 ** sum(edges) * 0.7 ** (3 - sum(edges)) / (1 - 0.7**3) for edges in counts]
    assert len(counts) == 7
    assert chisquare(list(counts.values()), 3000 * np.array(chances)).pvalue > 1e-3


def test_a_tiny_p_gives_one_edge_at_once():
    assert kernels.er_trigger(20, 1e-300).sum() == 2


@given(data=graph_sets() | node_graphs(), k=st.integers(1, 7), seed=SEEDS, replace=st.booleans())
def test_insertion_agrees_with_the_reference(device, data, k, seed, replace):
    arguments, expected = insertion_case(data, k, seed, replace)
    moved = data.to(device)
    before = graphs_of(moved)
    assert_has_edges(kernels.insert_trigger(moved, *arguments), expected)
    assert_has_edges(moved, before)


def test_insertion_keeps_old_rows_and_gives_new_edges_the_most_common(device):
    edge_attr = [[5.0], [7.0], [9.0], [9.0]]
    path = NodeGraph.from_edges([[0, 1, 2, 3], [1, 2, 3, 4]], edge_attr=edge_attr, y=[0, 1, 0, 1, 0]).to(
        device
    )
    poisoned = kernels.insert_trigger(path, [[0, 1, 2]], [[0, 1, 1], [1, 0, 0], [1, 0, 0]])
    rows = nx.get_edge_attributes(graphs_of(poisoned)[0], "row")
    assert rows == {(0, 1): [5.0], (0, 2): [9.0], (2, 3): [9.0], (3, 4): [9.0]}


@given(graph=node_graphs(), count=st.integers(0, 8), size=st.integers(1, 4), seed=SEEDS)
def test_attachment_agrees_with_the_reference(device, graph, count, size, seed):
    arguments, expected = attachment_case(graph, count, size, seed)
    attached = kernels.attach_triggers(graph.to(device), *arguments)
    assert_has_edges(attached, expected)
    assert attached.x.tolist() == graph.x.tolist() + arguments[1].reshape(-1, graph.num_features).tolist()
    assert attached.y.tolist() == graph.y.tolist() + [-1] * (count * size)


SHARES = st.sampled_from([None, 0.0, 0.1, 0.5, 1.0])


@given(graph=node_graphs(), node_share=SHARES, edge_share=SHARES, seed=SEEDS)
def test_pruning_agrees_with_the_reference(device, graph, node_share, edge_share, seed):
    arguments, expected = pruning_case(graph, node_share, edge_share, seed)
    assert_has_edges(kernels.prune(graph.to(device), *arguments), expected)


@given(data=graph_sets() | node_graphs(), keep=st.floats(0, 1), seed=SEEDS)
def test_subsampling_agrees_with_the_reference(device, data, keep, seed):
    assert_has_edges(
        kernels.subsample(data.to(device), keep, seed), reference.subsample(graphs_of(data), keep, seed)
    )


@pytest.mark.parametrize(
    ("size", "keep", "kept"), [(5, 0.8, 8), (25, 0.29, 87), (3, 1 / 3, 1), (4, 0.1, 0), (6, 1, 15)]
)
def test_subsampling_keeps_an_exact_count_of_pairs(device, size, keep, kept):
    assert kernels.subsample(set_of([nx.complete_graph(size)]).to(device), keep).num_edges == kept


def test_subsampling_draws_every_set_of_pairs_equally():
    """A path on 4 nodes holds 3 of the 6 pairs, and 3 pairs are kept."""
    sampled = kernels.subsample(set_of([nx.path_graph(4)]).select([0] * 2000), 0.5)
    counts = Counter(tuple(graph.edges) for graph in graphs_of(sampled))
    chances = [math.comb(3, 3 - len(edges)) / math.comb(6, 3) for edges in counts]
    assert len(counts) == 8
    assert chisquare(list(counts.values()), 2000 * np.array(chances)).pvalue > 1e-3


@cache
def large_case(name):
    """Enough work for several threads. The result is checked once, and later ones are compared with it."""
    data = set_of([*mixed_graphs(1700, 14), nx.star_graph(5000), nx.empty_graph(9)], edge_features=True)
    if name in ("prune", "attach_triggers"):
        data = NodeGraph.from_edges(data.edge_index, x=data.x, edge_attr=data.edge_attr, y=data.batch % 2)
    arguments, expected = {
        "insert_trigger": lambda: insertion_case(data, 5, 0, True),
        "attach_triggers": lambda: attachment_case(data, 1000, 3, 0),
        "prune": lambda: pruning_case(data, 0.05, 0.05, 0),
        "subsample": lambda: ((0.8, 3), reference.subsample(graphs_of(data), 0.8, 3)),
    }[name]()
    checked = getattr(kernels, name)(data, *arguments)
    assert_has_edges(checked, expected)
    return data, arguments, checked


@pytest.mark.parametrize("name", ["insert_trigger", "attach_triggers", "prune", "subsample"])
def test_large_input_on_any_threads(device, threads, name):
    data, arguments, expected = large_case(name)
    edited = getattr(kernels, name)(data.to(device), *arguments).to("cpu")
    assert torch.equal(edited.adjacency.offsets, expected.adjacency.offsets)
    assert torch.equal(edited.adjacency.neighbors, expected.adjacency.neighbors)
    assert torch.equal(edited.edge_attr, expected.edge_attr)
