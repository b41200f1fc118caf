"""Whatever is passed gets the right answer, or an error that names the argument."""

import math

import networkx as nx
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from gbd import DataError, SettingError, kernels, reference
from gbd.data import NodeGraph
from tests.kernels.graphs import set_of

X = np.arange(24).reshape(4, 6) ** 2 % 11
EDGES = np.array([[0, 1, 3], [2, 3, 3]])
PAIR = [[False, True], [True, False]]
SET = set_of([nx.path_graph(4), nx.path_graph(3)])
GRAPH = NodeGraph.from_edges(EDGES, x=X, y=[0, 1, 0, 1])

FORMS = {
    "list": lambda a: a.tolist(),
    "numpy": lambda a: a,
    "unsigned": lambda a: a.astype(np.uint16),
    "big-endian": lambda a: a.astype(">i4"),
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1].copy()[::-1],
    "transposed": lambda a: torch.tensor(a.T.copy()).T,
    "strided": lambda a: torch.tensor(a).repeat_interleave(2, 1)[:, ::2],
    "int32": lambda a: torch.tensor(a).int(),
    "bfloat16": lambda a: torch.tensor(a).bfloat16(),
    "needs-grad": lambda a: torch.tensor(a).float().requires_grad_(),
    "coo": lambda a: torch.tensor(a).to_sparse(),
    "hybrid-coo": lambda a: torch.tensor(a).to_sparse(1),
    "uncoalesced": lambda a: torch.tensor(a + 1).to_sparse() + torch.tensor(0 * a - 1).to_sparse(),
    "csr": lambda a: torch.tensor(a).float().to_sparse_csr(),
}


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_an_array_gives_the_same_answer(form):
    assert_allclose(kernels.row_std(form(X)), reference.row_std(X), rtol=1e-6)
    assert_allclose(kernels.entropy(form(X)), reference.entropy(X), rtol=1e-5)
    assert_allclose(kernels.edge_distance(form(X), form(EDGES)), reference.edge_distance(X, EDGES), rtol=1e-6)
    assert_allclose(kernels.edge_cosine(form(X), form(EDGES)), reference.edge_cosine(X, EDGES), rtol=1e-6)
    assert (
        kernels.insert_trigger(SET, form(np.array([[0, 3], [2, 0]])), form(np.array(PAIR, int))).num_edges
        == 7
    )


def test_wide_types_are_not_rounded_first():
    assert kernels.row_std(np.array([[1e12, 1e12 + 2]])).tolist() == [1]
    assert kernels.row_std(torch.tensor([[2**30, 2**30 + 2]], dtype=torch.int32)).tolist() == [1]


def test_a_single_reversed_row():
    assert kernels.row_std(np.array([[1.0, 3.0]])[::-1]).tolist() == [1]


def test_a_view_that_starts_off_alignment(device):
    x = torch.arange(1 + 5 * 32.0, device=device)[1:].view(5, 32)
    assert_allclose(kernels.row_std(x).cpu(), reference.row_std(x.cpu().numpy()), rtol=1e-6)
    assert_allclose(kernels.entropy(x).cpu(), reference.entropy(x.cpu().numpy()), rtol=1e-5)
    assert_allclose(kernels.edge_distance(x, [[0], [1]]).cpu(), 32 * math.sqrt(32), rtol=1e-6)


def test_empty_input_gives_empty_output(device):
    nothing, no_graphs = torch.empty(0, 3, device=device), SET.select([]).to(device)
    assert kernels.row_std(nothing).shape == kernels.row_std(nothing.to_sparse()).shape == (0,)
    assert kernels.entropy(nothing).shape == kernels.edge_cosine(nothing, [[], []]).shape == (0,)
    assert kernels.edge_distance(nothing.T, [[0], [1]]).tolist() == [0]
    assert kernels.top_cutoff(nothing[:, 0], 0.5) == math.inf
    assert kernels.random_nodes(no_graphs, 2).shape == kernels.farthest_points(no_graphs, 2).shape == (0, 2)
    assert len(kernels.insert_trigger(no_graphs, np.empty((0, 2), int), PAIR)) == 0
    assert len(kernels.subsample(no_graphs)) == 0


def attach(hosts=(0,), x_rows=None, internal=(PAIR,), links=((True, False),), graph=GRAPH):
    return kernels.attach_triggers(
        graph, hosts, np.ones((1, 2, 6)) if x_rows is None else x_rows, internal, links
    )


def test_trigger_rows_may_be_a_broadcast_view():
    rows = torch.arange(6.0).expand(2, 1, 6)
    attached = attach([0, 1], rows, internal=[[[False]]] * 2, links=[[True]] * 2)
    assert attached.x[4:].equal(rows[:, 0])


REFUSED = [
    (TypeError, "data must be a GraphSet", lambda: kernels.farthest_points([nx.path_graph(3)])),
    (TypeError, "data must be a GraphSet", lambda: kernels.prune(EDGES)),
    (TypeError, "k must be a whole number", lambda: kernels.random_nodes(SET, 2.5)),
    (SettingError, "k must be from 1 to 1024", lambda: kernels.farthest_points(SET, 0)),
    (SettingError, "k must be from 1 to 1024", lambda: kernels.lowest_degree_nodes(SET, 10**30)),
    (SettingError, "k must be from 1 to 1024", lambda: kernels.er_trigger(10**6)),
    (
        SettingError,
        "k = 1024 in 300,000 graphs",
        lambda: kernels.random_nodes(SET.select([1] * 300_000), 1024),
    ),
    (SettingError, "seed must be from 0", lambda: kernels.subsample(SET, seed=-1)),
    (TypeError, "seed must be a whole number", lambda: kernels.er_trigger(seed=None)),
    (SettingError, "p must be above 0", lambda: kernels.er_trigger(p=0)),
    (SettingError, "p must be from 0 to 1", lambda: kernels.er_trigger(p=math.nan)),
    (SettingError, "keep must be from 0 to 1", lambda: kernels.subsample(SET, 80)),
    (TypeError, "fraction must be a number", lambda: kernels.top_cutoff([1.0], "3%")),
    (DataError, "start names node 3 of graph 1", lambda: kernels.farthest_points(SET, start=[3, 3])),
    (DataError, r"start must have shape \[2\]", lambda: kernels.farthest_points(SET, start=[0])),
    (DataError, r"nodes must have shape \[2, k\]", lambda: kernels.insert_trigger(SET, [[0, 1]], PAIR)),
    (DataError, "nodes must hold integers", lambda: kernels.insert_trigger(SET, [[0, 1.5], [0, 1]], PAIR)),
    (DataError, r"trigger must have shape \[1, 1\]", lambda: kernels.insert_trigger(SET, [[0], [0]], PAIR)),
    (
        DataError,
        "trigger must be symmetric",
        lambda: kernels.insert_trigger(SET, [[0, 1]] * 2, [[0, 1], [0, 0]]),
    ),
    (DataError, "trigger must hold only", lambda: kernels.insert_trigger(SET, [[0], [0]], [[0.3]])),
    (TypeError, "graph must be a NodeGraph", lambda: attach(graph=SET)),
    (DataError, "hosts has 4", lambda: attach(hosts=[4])),
    (DataError, r"x_rows must have shape \[1, s, 6\]", lambda: attach(x_rows=np.ones((1, 2, 5)))),
    (DataError, "x_rows", lambda: attach(x_rows=np.full((1, 2, 6), np.nan))),
    (DataError, "internal must be symmetric", lambda: attach(internal=[[[0, 1], [0, 0]]])),
    (DataError, "links must be a mask", lambda: attach(links=[[0, 1]])),
    (DataError, "nodes must be a mask", lambda: kernels.prune(GRAPH, nodes=[0, 1, 2, 3])),
    (DataError, r"edges must have shape \[5\]", lambda: kernels.prune(GRAPH, edges=[True] * 3)),
    (DataError, "x must have shape", lambda: kernels.row_std([1.0, 2.0])),
    (DataError, "x has no features", lambda: kernels.row_std(np.empty((3, 0)))),
    (DataError, "x must hold numbers", lambda: kernels.row_std([["a"]])),
    (DataError, "x must hold real numbers", lambda: kernels.row_std(torch.ones(2, 2, dtype=torch.complex64))),
    (
        DataError,
        "x is a sparse tensor",
        lambda: kernels.row_std(torch.sparse_coo_tensor([[9], [0]], [1.0], (2, 2), check_invariants=False)),
    ),
    (DataError, "logits has rows of unequal", lambda: kernels.entropy([[1.0], [1.0, 2.0]])),
    (DataError, "logits has no classes", lambda: kernels.entropy(np.empty((3, 0)))),
    (DataError, r"edge_index must have shape \[2, edges\]", lambda: kernels.edge_distance(X, EDGES.T)),
]


@pytest.mark.parametrize(("error", "message", "call"), REFUSED, ids=[case[1] for case in REFUSED])
def test_refusals_name_the_argument(error, message, call):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("culprit", [-2, 4, 2**32, -(2**63)])
def test_kernels_find_ids_out_of_range(device, culprit):
    x = torch.tensor(X, device=device)
    for matrix in (x, x.to_sparse()):
        with pytest.raises(DataError, match=f"edge_index has {culprit}, but z has 4 rows"):
            kernels.edge_distance(matrix, [[0] * 40, [1] * 30 + [culprit] * 10])
    with pytest.raises(DataError, match=f"nodes names node {culprit} of graph 0, which has 4 nodes"):
        kernels.insert_trigger(SET.to(device), [[0, culprit], [9, 1]], PAIR)


def test_a_node_chosen_twice_is_refused(device):
    with pytest.raises(DataError, match="nodes names node 2 of graph 1 twice"):
        kernels.insert_trigger(SET.to(device), [[-1, -1], [2, 2]], PAIR)


@pytest.mark.parametrize(("count", "position"), [(5, 3), (5000, 0), (5000, 4321)])
def test_nan_among_scores_is_refused(device, count, position):
    scores = torch.arange(float(count), device=device)
    scores[position] = math.nan
    with pytest.raises(DataError, match=f"scores holds NaN, first at position {position}"):
        kernels.top_cutoff(scores, 0.1)
