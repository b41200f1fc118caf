import networkx as nx
import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset

from gbd import DataError, GraphSet, NodeGraph
from tests.data.helpers import CSV, CSV_SET, EDGES, FEATURES, LABELS, TU, assert_same, edges_of
from tests.strategies import graph_sets, node_graphs


def path_graph(nodes, label=0, **attributes):
    edge_index = (
        torch.tensor(sorted(nx.path_graph(nodes).to_directed().edges), dtype=torch.int64).view(-1, 2).T
    )
    x = torch.arange(2.0 * nodes).view(nodes, 2)
    return Data(**{"x": x, "edge_index": edge_index, "y": torch.tensor([label]), **attributes})


def dataset_of(graphs, **settings):
    dataset = InMemoryDataset(**settings)
    dataset.data, dataset.slices = InMemoryDataset.collate(graphs)
    return dataset


def assert_same_pyg(left, right):
    assert sorted(left.keys()) == sorted(right.keys())
    for key, value in left:
        if isinstance(value, torch.Tensor):
            torch.testing.assert_close(right[key], value, rtol=0, atol=0)
        else:
            assert right[key] == value


@given(graph_sets())
def test_sets_come_back_from_pyg_and_networkx(graphs):
    assert_same(GraphSet.from_pyg(graphs.to_pyg()), graphs)
    assert_same(GraphSet.from_pyg(graphs.to_pyg_batch()), graphs)
    assert_same(GraphSet.from_networkx(graphs.to_networkx()), graphs, "" if graphs.num_edges else "edge_attr")


@given(node_graphs(features=("continuous", "degree")))
def test_single_graphs_come_back_from_pyg_and_networkx(graph):
    assert_same(NodeGraph.from_pyg(graph.to_pyg()), graph)
    assert_same(NodeGraph.from_networkx(graph.to_networkx()), graph, "" if graph.num_edges else "edge_attr")


@pytest.mark.parametrize("files", [TU, CSV, CSV_SET])
def test_ids_labels_and_splits_survive_conversion(load, files):
    data = load(files)
    assert_same(type(data).from_pyg(data.to_pyg()), data)
    assert_same(type(data).from_networkx(data.to_networkx()), data)


@pytest.mark.parametrize("pack", [list, Batch.from_data_list, dataset_of])
@pytest.mark.parametrize("irregular", [False, True])
def test_extra_pyg_attributes_come_back(pack, irregular):
    graphs = []
    for nodes in (3, 1, 4):
        graph = path_graph(nodes, nodes % 2, pos=torch.rand(nodes, 3).double(), mass=torch.tensor([nodes]))
        graph.edge_attr, graph.edge_type = torch.rand(graph.num_edges, 2), torch.arange(graph.num_edges)
        if irregular:
            graph.update({"smiles": "C" * nodes, "spectrum": torch.rand(7 + nodes), "atoms": ["C"] * nodes})
        graphs.append(graph)
    converted = GraphSet.from_pyg(pack(graphs))
    for ours, theirs in zip(converted.select([2, 0, 1]).to_pyg(), [graphs[2], *graphs[:2]], strict=True):
        assert_same_pyg(ours, theirs)


def test_a_batch_is_what_pyg_would_build():
    graphs = [path_graph(nodes, nodes % 2) for nodes in (3, 1, 4)]
    batch = GraphSet.from_pyg(graphs).to_pyg_batch([2, 1])
    assert_same_pyg(batch, Batch.from_data_list([graphs[2], graphs[1]]))
    assert_same_pyg(batch[1], graphs[1])
    assert batch.num_graphs == 2


def test_a_data_set_is_read_through_its_indices_and_transform():
    graphs = [path_graph(nodes, nodes % 2) for nodes in (3, 2, 4)]
    assert GraphSet.from_pyg(dataset_of(graphs)[[2, 0]]).node_offsets.tolist() == [0, 4, 7]
    widened = dataset_of(graphs, transform=lambda data: data.update({"x": data.x.repeat(1, 2)}))
    assert GraphSet.from_pyg(widened).num_features == 4


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16, torch.int64])
def test_other_types_and_shapes_give_the_same_graph(dtype):
    expected = NodeGraph.from_edges(EDGES, x=FEATURES, y=LABELS)
    given = Data(
        torch.tensor(FEATURES).to(dtype),
        torch.tensor(EDGES).repeat(1, 2).int(),
        y=torch.tensor(LABELS)[:, None],
    )
    graph = NodeGraph.from_pyg(given)
    assert_same(graph, expected)
    assert graph.notes == ("merged 3 repeated edges", "made 3 one-way edges symmetric")


def test_the_callers_graph_and_ours_stay_apart():
    given = path_graph(3, y=torch.tensor([0, 1, 0]))
    graph = NodeGraph.from_pyg(given)
    for data in (given, graph.to_pyg()):
        for key in ("x", "y", "edge_index"):
            data[key].fill_(9)
    assert_same(graph, NodeGraph.from_pyg(path_graph(3, y=torch.tensor([0, 1, 0]))))


def test_sparse_features_stay_sparse():
    graphs = [path_graph(nodes) for nodes in (3, 2)]
    converted = GraphSet.from_pyg([graph.clone().update({"x": graph.x.to_sparse()}) for graph in graphs])
    assert converted.x.is_sparse
    assert converted.to_pyg()[1].x.to_dense().equal(graphs[1].x)


@pytest.mark.parametrize(
    ("labels", "y", "names"),
    [
        ([1, -1], [1, 0], ("-1", "1")),
        ([2, 0], [2, 0], ("0", "1", "2")),
        ([1.0, 0.0], [1, 0], ("0", "1")),
        ([2_000_000_000, 5], [1, 0], ("5", "2000000000")),
        (["b", None], [0, -1], ("b",)),
    ],
)
def test_graph_labels(labels, y, names):
    graphs = GraphSet.from_pyg([path_graph(2, y=label) for label in labels])
    assert (graphs.y.tolist(), graphs.class_names) == (y, names)


def test_changed_features_are_no_longer_taken_for_degrees(load):
    graphs = load(TU).to_pyg()
    graphs[0].x = graphs[0].x + 1
    assert not GraphSet.from_pyg(graphs).degree_features


@pytest.mark.parametrize(
    ("graphs", "message"),
    [
        (HeteroData(), "heterogeneous graphs are not supported"),
        ([HeteroData()], "heterogeneous graphs are not supported"),
        ([path_graph(2, y=torch.ones(1, 3))], "multi-label data is not supported"),
        ([path_graph(2, y=torch.ones(3))], "multi-label data is not supported"),
        ([path_graph(2, 0.5)], "regression data is not supported"),
        ([path_graph(3, y=torch.ones(3))], "use NodeGraph"),
        ([path_graph(2, edge_index=torch.tensor([[0], [2]])), path_graph(2)], "graph 0 has 2,"),
        ([path_graph(2), path_graph(2, x=torch.ones(2, 3))], "x is missing or has another shape"),
        ([path_graph(2), path_graph(2, x=None, num_nodes=2)], "graph 1 has 0 rows of x"),
        ([Data(x=torch.ones(2, 1), adj_t=torch.ones(2, 2))], "edge_index"),
        ([], "empty"),
    ],
)
def test_what_is_not_supported_is_named(graphs, message):
    with pytest.raises(DataError, match=message):
        GraphSet.from_pyg(graphs)


def test_wrong_objects_are_type_errors():
    with pytest.raises(TypeError, match="PyG Data"):
        GraphSet.from_pyg([nx.Graph()])
    with pytest.raises(TypeError, match="networkx"):
        NodeGraph.from_networkx(Data())


@pytest.mark.parametrize("graph", [nx.karate_club_graph(), nx.les_miserables_graph(), nx.grid_2d_graph(2, 3)])
def test_networkx_names_and_attributes_come_back(graph):
    graph = graph.copy()
    for at, node in enumerate(graph):
        graph.nodes[node].update(x=[float(at), 1.0], y=at % 2, **({"note": {"odd": at}} if at % 2 else {}))
    converted = NodeGraph.from_networkx(graph)
    assert nx.utils.graphs_equal(converted.to_networkx(), graph)
    assert converted.notes == ()


def test_networkx_labels_by_attribute_or_by_node():
    graph = nx.karate_club_graph()
    by_name = NodeGraph.from_networkx(graph, "club")
    assert by_name.class_names == ("Mr. Hi", "Officer")
    assert NodeGraph.from_networkx(graph, dict(graph.nodes(data="club"))).y.equal(by_name.y)


def test_each_direction_keeps_its_own_values():
    graph = nx.DiGraph([("a", "b", {"flow": 1}), ("b", "a", {"flow": 2})])
    assert list(NodeGraph.from_networkx(graph).to_networkx().edges(data=True)) == list(graph.edges(data=True))


@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.coo_array, np.asarray])
def test_adjacency_matrices(kind):
    matrix = np.zeros((5, 5))
    matrix[tuple(EDGES)] = 1
    graph = NodeGraph.from_scipy(kind(matrix), kind(FEATURES), LABELS)
    assert (edges_of(graph), graph.edge_attr) == ([(0, 1), (1, 2), (3, 4)], None)
    assert graph.x.to_dense().tolist() == FEATURES.tolist()
    graphs = GraphSet.from_scipy([kind(matrix), kind(3 * matrix)], y=[0, 1])
    assert graphs.edge_attr.flatten().tolist() == [1] * 6 + [3] * 6
    with pytest.raises(DataError, match="square"):
        NodeGraph.from_scipy(kind(FEATURES))


def test_plain_numbers_of_networkx_nodes_are_named_features():
    graph = nx.path_graph(3)
    for node in graph:
        values = {"age": 20 + node, "ok": node == 2, "fraud": node % 2, "id": 7 * node, "town": "Bonn"}
        graph.nodes[node].update(values, train_mask=node < 2, **({"rare": 1.5} if node else {}))
    for y in ("fraud", dict(graph.nodes(data="fraud")), torch.tensor([0, 1, 0])):
        data = NodeGraph.from_networkx(graph, y)
        assert (data.feature_names, data.x.tolist()) == (("age", "ok"), [[20, 0], [21, 0], [22, 1]])
    assert "'rare' is no feature" in data.notes[0]
    assert data.to_networkx().nodes[2]["age"] == 22
    assert GraphSet.from_networkx([graph, graph], [0, 1]).feature_names == ("age", "ok", "fraud")
    nx.set_node_attributes(graph, 0.5, "x")
    assert NodeGraph.from_networkx(graph, "fraud").x.tolist() == [[0.5]] * 3
