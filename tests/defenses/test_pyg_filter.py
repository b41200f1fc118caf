"""A guard hands a PyG object back as it came, less what the filter cuts or overwrites."""

import pytest
import torch
from torch_geometric.data import Batch, Data

import gbd
from gbd.defenses import Defense, Signal


class Nines(Defense):
    """A node whose first feature is 9 loses its edges, and that feature becomes 2."""

    def inspect(self, state, data):
        first = data.x.to_dense()[:, 0]
        return [Signal("a nine", first, first == 9, reset=([0], [2.0]))]


class FirstEntry(Defense):
    def inspect(self, state, data):
        places = torch.arange(data.edge_index.shape[1])
        return [Signal("the first", -places.float(), places == 0, "edge")]


def guard_for(task, defense=None, **fields):
    fields = {"x": torch.ones(2, 2), "y": [0, 1], **fields}
    if task == "node":
        data = gbd.NodeGraph.from_edges([[0], [1]], **fields)
    else:
        data = gbd.GraphSet.from_edges([[], []], [0, 1, 2], **fields)
    return (defense or Nines()).fit(data, gbd.Split([0, 1]))


def payments(first=9):
    return Data(
        x=torch.tensor([[1, 450049994575], [first, 1651132778], [3, 5]], dtype=torch.float64),
        edge_index=torch.tensor([[2, 1, 0, 2, 1], [0, 0, 1, 0, 1]]),
        edge_attr=torch.tensor([[10], [11], [12], [13], [14]]),
        time=torch.arange(5),
        memo=list("abcde"),
        y=torch.tensor([[0.5, 1.5]]),
        owner="me",
    )


def plain(graph):
    return {
        key: (each.dtype, each.tolist()) if torch.is_tensor(each) else each for key, each in graph.items()
    }


def filtered_payments():
    graph = payments(first=2)
    kept = {key: graph[key][[0, 3]] for key in ("edge_attr", "time")}
    return graph.update({"edge_index": torch.tensor([[2, 2], [0, 0]]), "memo": ["a", "d"], **kept})


@pytest.mark.parametrize("task", ["node", "graph"])
def test_directed_and_repeated_edges_stay_with_their_values(task):
    graph, guard = payments(), guard_for(task)
    assert plain(guard.filter(graph)) == plain(filtered_payments())
    assert plain(graph) == plain(payments())
    assert list(map(plain, guard.filter([payments(8), graph]))) == [
        plain(payments(8)),
        plain(filtered_payments()),
    ]


def test_a_batch_can_still_be_taken_apart():
    graphs = [payments(), payments(8), payments()]
    batch = Batch.from_data_list(graphs)
    result = guard_for("graph").filter(batch)
    expected = [filtered_payments(), payments(8), filtered_payments()]
    assert plain(result) == plain(Batch.from_data_list(expected))
    assert list(map(plain, result.to_data_list())) == list(map(plain, expected))
    assert list(map(plain, batch.to_data_list())) == list(map(plain, graphs))


@pytest.mark.parametrize("form", [torch.Tensor.int, torch.Tensor.half, torch.Tensor.to_sparse])
def test_features_keep_their_dtype_and_layout(form):
    x = form(torch.tensor([[9.0, 0], [0, 4]]))
    result = guard_for("node").filter(Data(x=x))
    assert (result.x.dtype, result.x.layout, result.x.to_dense().tolist()) == (
        x.dtype,
        x.layout,
        [[2, 0], [0, 4]],
    )


def test_with_as_many_edges_as_nodes_the_name_decides():
    values = torch.arange(3)
    graph = Data(torch.ones(3, 2), torch.tensor([[1, 1, 0], [0, 2, 1]]), age=values, edge_type=values)
    result = guard_for("node", FirstEntry()).filter(graph)
    assert result.edge_index.tolist() == [[1], [2]]
    assert (result.age.tolist(), result.edge_type.tolist()) == ([0, 1, 2], [1])


def test_values_go_back_to_the_columns_of_their_names():
    data = gbd.GraphSet.from_edges([[0], [1]], [0, 2], x=[[5.0, 9], [9, 1]], feature_names=["b", "a"])
    guard = guard_for("graph", feature_names=["a", "b"])
    assert guard.filter(data.to_pyg_batch()).x.tolist() == [[5, 2], [9, 1]]


class Homeward(Defense):
    def inspect(self, state, data):
        flags = torch.arange(data.num_nodes) == 0
        return [Signal("abroad", flags.float(), flags, cut=False, reset=([0, 1], [1.0, 0.0]))]


@pytest.mark.parametrize(("other", "row", "lacking"), [("in=DE", [0, 1], 0), ("in=FR", [0, 0], 1)])
def test_a_category_that_is_overwritten_loses_a_value_that_is_new(other, row, lacking):
    guard = guard_for("node", Homeward(), feature_names=["in=DE", "in=FR"])
    data = gbd.NodeGraph.from_edges([[0], [1]], x=torch.eye(2), feature_names=["in=XX", other])
    assert guard.filter(data.to_pyg()).x.tolist() == [row, [0, 1]]
    assert sum("no column for: in=DE" in note for note in guard.filtering(data).notes) == lacking


def test_degree_features_follow_the_edges_and_none_are_added():
    data = gbd.NodeGraph.from_edges([[0, 1], [1, 2]], y=[0, 1, 0])
    guard = FirstEntry().fit(data, gbd.Split([0, 1]))
    assert guard.filter(data.to_pyg()).x.argmax(1).tolist() == [0, 1, 1]
    bare = guard.filter(Data(edge_index=data.edge_index, num_nodes=3))
    assert (bare.x, bare.edge_index.tolist()) == (None, [[1, 2], [2, 1]])


def test_other_things_are_refused():
    with pytest.raises(TypeError, match="not Tensor"):
        guard_for("node").filter(torch.ones(2))
