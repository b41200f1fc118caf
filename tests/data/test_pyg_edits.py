"""Data goes out to PyG, is edited there as users do, and comes back."""

import pytest
import torch
from torch_geometric.data import Data

from gbd import DataError, GraphSet, NodeGraph, Split
from tests.data.helpers import assert_same
from tests.data.test_matching import TRAINING, as_csv, as_tu


def with_leaf(graph, row, bond=None):
    """A new node hangs on node 0. Only what a model reads is extended."""
    graph.edge_index = torch.cat([graph.edge_index, torch.tensor([[0, len(graph.x)], [len(graph.x), 0]])], 1)
    graph.x = torch.cat([graph.x, torch.tensor([row])])
    if bond:
        graph.edge_attr = torch.cat([graph.edge_attr, torch.tensor([bond, bond])])


def test_a_cloned_graph_comes_back(load):
    data = load(as_csv(TRAINING))
    graphs = data.to_pyg()
    graphs[0] = graphs[0].clone()
    assert_same(GraphSet.from_pyg(graphs), data)


def test_labels_follow_new_nodes_new_edges_and_changed_types(load):
    graphs = load(as_tu([1, 2, 3, 1], [5, 6])).to_pyg()
    with_leaf(graphs[0], [0.0, 0, 1], bond=[0.0, 1])
    graphs[1].x[0] = torch.tensor([0.0, 1, 0])
    data = GraphSet.from_pyg(graphs)
    assert data.node_attrs["node_labels"].tolist() == [1, 2, 3, 2, 1]
    assert data.edge_attrs["edge_labels"].tolist() == [5, 6, 5, 6, 6, 6]
    assert data.graph_attrs == {}


def test_a_new_node_gets_an_id_and_a_blank_for_the_users_attributes(load):
    graphs = (
        load(as_csv(TRAINING)).replace(node_attrs={"node_labels": ("C",) * 8, "mass": torch.ones(8)}).to_pyg()
    )
    with_leaf(graphs[0], [0.0, 0, 1, 0])
    data = GraphSet.from_pyg(graphs)
    assert (data.node_ids[:4], data.node_attrs["node_labels"][:3]) == (("0", "1", "2", "0"), ("C", "Br", "N"))
    assert data.node_attrs["mass"][:4].tolist() == [1, 1, 0, 1]
    assert "mass has no value for added nodes: left blank" in data.notes


def test_a_new_graph_needs_only_what_a_model_reads(load):
    graphs = load(as_tu([1, 2, 3, 1], [5, 6])).replace(edge_attr=None, edge_attrs={}).to_pyg()
    graphs.append(Data(torch.eye(3)[1:], torch.tensor([[0], [1]]), y=torch.tensor([1])))
    data = GraphSet.from_pyg(graphs)
    assert (data.feature_names[0], data.node_attrs["node_labels"][4:].tolist()) == ("label=1", [2, 3])


def degree_graphs():
    return GraphSet.from_edges([[0, 1, 3], [1, 2, 4]], [0, 3, 5], y=[0, 1]).to_pyg()


def test_degree_features_follow_edits_of_the_edges():
    graphs = degree_graphs()
    graphs[0].edge_index = graphs[0].edge_index[:, :2]
    with_leaf(graphs[1], [0.0, 0, 0])
    data = GraphSet.from_pyg(graphs)
    assert (data.degree_features, data.node_attrs) == (True, {})
    assert data.x.argmax(1).tolist() == [1, 1, 0, 2, 1, 1]


def test_features_that_the_user_wrote_over_the_degrees_stay():
    stamped, extended = degree_graphs(), degree_graphs()
    stamped[0].x[0] = torch.tensor([1.0, 0, 0])
    with_leaf(extended[1], [0.5, 0.5, 0])
    for graphs in (stamped, extended):
        data = GraphSet.from_pyg(graphs)
        assert not data.degree_features
        assert data.x.equal(torch.cat([graph.x for graph in graphs]))


def test_of_several_splits_the_first_is_used_and_all_come_back():
    part = torch.arange(60).view(6, 10) % 3
    masks = {"train_mask": part == 0, "val_mask": (part == 1).byte(), "test_mask": part[:, 0] == 2}
    graph = NodeGraph.from_pyg(
        Data(torch.ones(6, 1), torch.tensor([[0, 1], [1, 0]]), y=torch.arange(6) % 2, **masks)
    )
    assert [ids.tolist() for ids in graph.split.to_state().values()] == [[0, 3], [1, 4], [2, 5]]
    assert graph.notes == ("the masks hold 10 splits: using the first",)
    assert all(graph.to_pyg()[key].equal(mask) for key, mask in masks.items())


def test_pyg_does_not_cut_the_names_of_a_graph_with_as_many_nodes(load):
    data = load(as_csv(["C Br N O", "C O"]))
    again = GraphSet.from_pyg([graph.subgraph(torch.tensor([0])) for graph in data.to_pyg()])
    assert (again.feature_names, again.class_names) == (data.feature_names, data.class_names)


def test_a_new_node_is_in_no_part_of_the_split_and_a_new_edge_needs_its_weight():
    graph = NodeGraph.from_edges([[0, 1], [1, 2]], x=torch.ones(3, 1), split=Split([0], [1], [2])).to_pyg()
    with_leaf(graph, [2.0])
    assert [ids.tolist() for ids in NodeGraph.from_pyg(graph).split.to_state().values()] == [[0], [1], [2]]
    graph.edge_weight = torch.ones(5)
    with pytest.raises(DataError, match="edge_weight has no value for each edge"):
        NodeGraph.from_pyg(graph)
