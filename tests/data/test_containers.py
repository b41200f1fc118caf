import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gbd
from gbd import DataError, GraphSet, NodeGraph, SettingError, Split, archive
from gbd.data import Adjacency, Graphs, describe, synthetic
from tests.data.helpers import EDGES, FEATURES, LABELS, assert_same, edges_of
from tests.strategies import graph_sets, node_graphs


def graph(**fields):
    return NodeGraph.from_edges(EDGES, **{"x": FEATURES, "y": LABELS, **fields})


@given(graph_sets(min_nodes=0), st.data())
def test_select_gives_those_graphs(graphs, draws):
    ids = draws.draw(st.lists(st.integers(0, len(graphs) - 1), min_size=1, max_size=8))
    chosen, apart = graphs.select(ids), graphs.to_pyg()
    assert_same(chosen, GraphSet.from_pyg([apart[at] for at in ids]), "class_names")
    assert_same(chosen, GraphSet.concat(graphs.select([at]) for at in ids))


@given(node_graphs(), st.data())
def test_select_gives_the_induced_subgraph(whole, draws):
    ids = draws.draw(st.lists(st.integers(0, len(whole) - 1), min_size=1, unique=True))
    expected = NodeGraph.from_pyg(whole.to_pyg().subgraph(torch.tensor(ids)))
    assert_same(whole.select(ids), expected, "class_names", "edge_attr" if not expected.num_edges else "")


@given(st.one_of(graph_sets(), node_graphs()))
def test_a_stored_state_is_the_same_data(tmp_path, data):
    archive.save_state(tmp_path / "state", data.to_state(), "data")
    assert Graphs.from_state(archive.load_state(tmp_path / "state", "data")).fingerprint == data.fingerprint


def test_the_fingerprint_follows_content_and_not_the_name():
    data = graph()
    assert data.replace(name="other").fingerprint == data.fingerprint
    edits = [data.replace(y=1 - data.y), data.replace(x=data.x + 1), data.select([0, 1, 2, 4, 3]), data]
    assert len({edit.fingerprint for edit in edits}) == 4


def test_isolated_nodes_go_unless_the_graph_has_no_edge():
    graphs = GraphSet.from_edges([[0, 5], [2, 5]], [0, 3, 5, 7], x=np.arange(7)).without_isolated_nodes()
    assert graphs.x.flatten().tolist() == [0, 2, 3, 4, 5]
    assert (graphs.node_offsets.tolist(), edges_of(graphs)) == ([0, 2, 4, 5], [(0, 1), (4, 4)])


def test_degree_features_are_capped_on_training_graphs_and_follow_edits():
    graphs = GraphSet.from_edges([[0, 2, 2, 2, 3], [1, 3, 4, 5, 3]], [0, 2, 6])
    assert graphs.x.argmax(1).tolist() == [1, 1, 3, 1, 1, 1]
    capped = graphs.with_degree_cap([0])
    assert (capped.num_features, capped.x.argmax(1).tolist()) == (2, [1] * 6)
    assert capped.with_adjacency(Adjacency.from_edges([[2], [3]], 6)).x.argmax(1).tolist() == [
        0,
        0,
        1,
        1,
        0,
        0,
    ]


def test_a_new_edge_gets_the_most_common_row():
    data = graph(edge_attr=[[7, 0], [0, 2], [0, 2]], edge_attrs={"kind": ("a", "b", "b")})
    edited = data.with_adjacency(Adjacency.from_edges([[0, 0], [1, 4]], 5), torch.tensor([0, -1, 1, -1]))
    assert edited.edge_attr.tolist() == [[7, 0], [0, 2], [7, 0], [0, 2]]
    assert edited.edge_attrs["kind"] == ("a", "b", "a", "b")


@pytest.mark.parametrize("layout", [torch.Tensor.to_dense, torch.Tensor.to_sparse])
def test_appended_nodes_are_unlabelled_and_get_unused_ids(layout):
    data = graph(x=layout(torch.tensor(FEATURES)), ids=["a", "b", "5", "d", "e"])
    grown = data.with_nodes(torch.ones(1, 2), Adjacency.from_edges([[0], [5]], 6))
    assert (grown.y[5], grown.ids[5], grown.x.to_dense()[5].tolist()) == (-1, "6", [1, 1])
    assert (grown.x.layout, len(data)) == (data.x.layout, 5)


def test_repeats_and_one_way_edges_are_reported():
    data = NodeGraph.from_edges([[0, 0, 1, 1, 2], [1, 1, 0, 2, 2]], x=np.ones(3))
    assert data.notes == ("merged 1 repeated edges", "made 1 one-way edges symmetric")
    assert (describe(data)["edges"], describe(data)["self_loops"]) == (3, 1)


def test_merging_drops_values_only_on_request():
    with pytest.raises(DataError, match="edge 1 repeats edge 0 with other values"):
        NodeGraph.from_edges([[0, 0], [1, 1]], edge_attr=[1, 2])
    assert NodeGraph.from_edges([[0, 0], [1, 1]], edge_attr=[1, 2], repeats="first").edge_attr.tolist() == [
        [1],
        [1],
    ]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: graph(x=np.where(FEATURES == 5, np.nan, FEATURES)), "x has NaN in row 2, column 1"),
        (lambda: graph(x=np.full((5, 1), 1e300)), "too large for float32"),
        (lambda: graph(x=FEATURES[:4], y=None), "edge_index has 4, outside 0 to 3"),
        (lambda: graph(y=LABELS[:4]), "y has 4 rows, where 5"),
        (lambda: graph(y=np.eye(5)), "multi-label data is not supported"),
        (lambda: graph(y=LABELS + 0.5), "regression data is not supported"),
        (lambda: graph(edge_attr=[1]), "edge_attr has 1 rows for 3 edges"),
        (lambda: graph().replace(y=LABELS + 1), "y has 2, outside -1 to 1"),
        (lambda: graph().select([1, 1]), "distinct"),
        (lambda: NodeGraph.from_edges([[0.5], [1]]), "edge_index must hold integers"),
        (lambda: NodeGraph.from_edges([[0], [2_000_000_000]]), "nodes are more than the limit"),
        (lambda: GraphSet.from_edges([[1], [2]], [0, 2, 4]), "joins graphs 0 and 1"),
        (lambda: GraphSet.from_edges([], [0, 3, 2]), "node_offsets"),
        (lambda: Adjacency(torch.tensor([0, 1, 1]), torch.tensor([1], dtype=torch.int32)), "symmetric"),
        (lambda: Adjacency(torch.tensor([0, 1, 1]), torch.tensor([7], dtype=torch.int32)), "outside"),
        (lambda: Split([0, 1], [1]), "1 more than once, in train and val"),
        (lambda: Split([-1]), "train has -1"),
        (lambda: Split([0], test=[5]).check(graph()), "split.test has 5"),
        (lambda: Split([0]).check(graph(y=[-1, 0, 1, 0, 1])), "unlabelled node 0"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(DataError, match=message):
        build()


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=200), st.integers(0, 99))
def test_a_stratified_split_gives_each_class_its_share(labels, seed):
    y = torch.tensor(labels)
    split = Split.stratified(y, (0.8, 0.1, 0.1), seed)
    assert torch.cat([split.train, split.val, split.test]).sort().values.equal((y >= 0).nonzero().flatten())
    for label in range(4):
        assert abs((y[split.train] == label).sum() - 0.8 * (y == label).sum()) <= 1.5


def test_splits_depend_on_the_seed_alone():
    first, again, other = (Split.random(100, (0.2, 0.1), seed) for seed in (1, 1, 2))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert (len(first.train), len(first.val), len(first.test)) == (20, 10, 0)
    with pytest.raises(SettingError, match="fractions"):
        Split.random(10, (0.8, 0.3))


def test_synthetic_data_is_seeded_and_shaped_as_asked():
    assert synthetic.molecules(50, 1).fingerprint == synthetic.molecules(50, 1).fingerprint
    assert synthetic.molecules(50, 1).fingerprint != synthetic.molecules(50, 2).fingerprint
    data = synthetic.citations(500, 100, 4, 1500, 0.1)
    assert (data.x.shape, data.num_classes) == ((500, 100), 4)
    assert data.num_edges == pytest.approx(1500, rel=0.1)
    assert data.x.mean() == pytest.approx(0.1, rel=0.1)
    assert (data.y[data.edge_index[0]] == data.y[data.edge_index[1]]).float().mean() > 0.75
    assert gbd.load("Synthetic-Molecules").name == "synthetic-molecules"
