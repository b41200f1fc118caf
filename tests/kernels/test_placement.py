from collections import Counter
from functools import cache

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from gbd import kernels, reference
from tests.kernels.graphs import graphs_of, mixed_graphs, set_of
from tests.strategies import graph_sets, node_graphs

SEEDS = st.integers(0, 2**64 - 1)
PLACEMENTS = ["farthest_points", "random_nodes", "lowest_degree_nodes"]


@given(data=graph_sets(max_nodes=80, max_graphs=4) | node_graphs(), k=st.integers(1, 9), seed=SEEDS)
def test_agrees_with_the_reference(device, data, k, seed):
    graphs = graphs_of(data)
    for name in PLACEMENTS:
        chosen = getattr(kernels, name)(data.to(device), k, seed)
        assert chosen.device.type == device.type
        assert chosen.tolist() == getattr(reference, name)(graphs, k, seed).tolist()


@given(data=graph_sets(max_nodes=80, max_graphs=3), k=st.integers(1, 90), seed=SEEDS)
def test_start_fixes_the_first_node(device, data, k, seed):
    start = np.random.default_rng(seed).integers(data.node_offsets.diff().numpy()).tolist()
    chosen = kernels.farthest_points(data.to(device), k, start=start)
    assert chosen.tolist() == reference.farthest_points(graphs_of(data), k, start=start).tolist()


@cache
def large_case(name):
    """Enough work for several threads, and sizes on both sides of each change of method."""
    graphs = [*mixed_graphs(150, 90), nx.complete_graph(64), nx.empty_graph(0), nx.star_graph(700)]
    graphs += [nx.cycle_graph(size) for size in (32, 33, 63, 64, 65)]
    graphs += [nx.gnm_random_graph(size, 6 * size, seed=size) for size in (512, 513, 5888, 5889)]
    return set_of(graphs), getattr(reference, name)(graphs, 4, 7).tolist()


@pytest.mark.parametrize("name", PLACEMENTS)
def test_large_input_on_any_threads(device, threads, name):
    data, expected = large_case(name)
    assert getattr(kernels, name)(data.to(device), 4, 7).tolist() == expected


def test_known_answers(device):
    two_parts = nx.disjoint_union(nx.path_graph(3), nx.path_graph(2))
    data = set_of([nx.path_graph(9), two_parts, nx.path_graph(2)]).to(device)
    chosen = kernels.farthest_points(data, k=4, start=[0, 1, 1])
    assert chosen.tolist() == [[0, 8, 4, 2], [1, 3, 0, 2], [1, 0, -1, -1]]


def test_a_self_loop_does_not_raise_a_degree(device):
    graphs = [nx.lollipop_graph(3, tail) for tail in (2, 100)]
    for graph in graphs:
        graph.add_edge(len(graph) - 1, len(graph) - 1)
    for place in (kernels.farthest_points, kernels.lowest_degree_nodes):
        assert place(set_of(graphs).to(device), k=1).tolist() == [[4], [102]]


@pytest.mark.parametrize(
    ("name", "k", "outcomes"),
    [("random_nodes", 2, 20), ("lowest_degree_nodes", 2, 12), ("farthest_points", 1, 4)],
)
def test_draws_are_uniform(name, k, outcomes):
    stars = set_of([nx.star_graph(4)]).select([0] * 6000)
    counts = Counter(map(tuple, getattr(kernels, name)(stars, k, seed=1).tolist()))
    assert len(counts) == outcomes
    assert chisquare(list(counts.values())).pvalue > 1e-3
