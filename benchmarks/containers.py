"""Building containers, converting them and cutting them, beside PyG, networkx, scipy and scikit-learn."""

from functools import partial

import networkx as nx
import numpy as np
import scipy.sparse
import torch
from sklearn.model_selection import train_test_split
from torch_geometric import utils
from torch_geometric.data import Batch, InMemoryDataset

import gbd
from benchmarks.checks import assert_same_graph, same_graph
from benchmarks.harness import Comparison, Contenders, Pair
from benchmarks.inputs import normal, numbers_in, plain
from gbd import GraphSet, NodeGraph

SETS = ("MUTAG", "NCI1", "ENZYMES", "Mutagenicity", "DD")
GRAPHS = ("Cora", "PubMed", "169,343 nodes")


class SetFromPyg(Comparison):
    """The peers only concatenate. gbd also checks the edges, and builds the adjacency."""

    operation = "GraphSet.from_pyg"
    inputs = SETS
    contenders = ("gbd", "Batch.from_data_list", "InMemoryDataset.collate")
    tiny = ("30 molecules",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        graphs = [graph.clone() for graph in plain(name).to_pyg()]
        return {
            "gbd": partial(GraphSet.from_pyg, graphs),
            "Batch.from_data_list": partial(Batch.from_data_list, graphs),
            "InMemoryDataset.collate": partial(InMemoryDataset.collate, graphs),
        }


class SetToPyg(Comparison):
    operation = "GraphSet.to_pyg"
    inputs = SETS
    contenders = ("gbd", "Batch.to_data_list")
    tiny = ("30 molecules",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = plain(name)
        batch = Batch.from_data_list(data.to_pyg())
        # A new object each time, so that nothing cached on it helps.
        return {"gbd": lambda: data.to("cpu").to_pyg(), "Batch.to_data_list": batch.to_data_list}


class MiniBatch(Comparison):
    operation = "GraphSet.to_pyg_batch"
    inputs = ("32 graphs of NCI1", "128 graphs of NCI1")
    contenders = ("gbd", "Batch.from_data_list")
    tiny = ("3 graphs of 70 molecules",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        size, _, source = name.partition(" graphs of ")
        data = plain(source)
        graphs, ids = data.to_pyg(), torch.arange(int(size)) * 31
        return {
            "gbd": partial(data.to_pyg_batch, ids),
            "Batch.from_data_list": lambda: Batch.from_data_list([graphs[at] for at in ids.tolist()]),
        }


class GraphFromPyg(Comparison):
    operation = "NodeGraph.from_pyg"
    inputs = GRAPHS
    contenders = ("gbd", "PyG")
    tiny = ("120 papers",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        graph = plain(name).to_pyg()
        return {
            "gbd": partial(NodeGraph.from_pyg, graph),
            "PyG": lambda: (graph.clone().validate(), utils.to_undirected(graph.edge_index)),
        }

    @staticmethod
    def check(pair: Pair) -> None:
        is_valid, edges = pair.theirs
        assert is_valid
        assert_same_graph(pair.ours, edges)


class GraphToPyg(Comparison):
    """Both sides make a copy."""

    operation = "NodeGraph.to_pyg"
    inputs = GRAPHS
    contenders = ("gbd", "Data.clone")
    tiny = ("120 papers",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = plain(name)
        return {"gbd": data.to_pyg, "Data.clone": data.to_pyg().clone}


class SetToNetworkx(Comparison):
    operation = "GraphSet.to_networkx"
    inputs = ("MUTAG", "ENZYMES", "NCI1")
    contenders = ("gbd", "PyG")
    tiny = ("30 molecules",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = plain(name)
        graphs, edge_attrs = data.to_pyg(), ["edge_attr"] if data.has_edge_data else None
        return {
            "gbd": data.to_networkx,
            "PyG": lambda: [utils.to_networkx(graph, ["x"], edge_attrs, ["y"], True) for graph in graphs],
        }


class SetFromNetworkx(Comparison):
    operation = "GraphSet.from_networkx"
    inputs = SetToNetworkx.inputs
    contenders = ("gbd", "PyG")
    tiny = ("30 molecules",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        graphs = plain(name).to_networkx()
        return {
            "gbd": partial(GraphSet.from_networkx, graphs),
            "PyG": lambda: list(map(utils.from_networkx, graphs)),
        }


class GraphToNetworkx(Comparison):
    operation = "NodeGraph.to_networkx"
    inputs = ("Cora", "20,000 nodes")
    contenders = ("gbd", "PyG")
    tiny = ("120 papers",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = plain(name)
        theirs = partial(utils.to_networkx, data.to_pyg(), ["x", "y"], to_undirected=True)
        return {"gbd": data.to_networkx, "PyG": theirs}


class GraphFromNetworkx(Comparison):
    operation = "NodeGraph.from_networkx"
    inputs = GraphToNetworkx.inputs
    contenders = ("gbd", "PyG")
    tiny = ("120 papers",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        graph: nx.Graph = plain(name).to_networkx()
        return {"gbd": partial(NodeGraph.from_networkx, graph), "PyG": partial(utils.from_networkx, graph)}


class SetFromScipy(Comparison):
    operation = "GraphSet.from_scipy"
    inputs = ("MUTAG", "NCI1")
    contenders = ("gbd", "PyG")
    tiny = ("30 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        graphs = plain(name).to_pyg()
        matrices = [utils.to_scipy_sparse_matrix(g.edge_index, num_nodes=g.num_nodes).tocsr() for g in graphs]
        return {
            "gbd": partial(GraphSet.from_scipy, matrices),
            "PyG": lambda: list(map(utils.from_scipy_sparse_matrix, matrices)),
        }

    @staticmethod
    def check(pair: Pair) -> None:
        assert_same_graph(pair.ours, [edges for edges, _ in pair.theirs])


class GraphFromScipy(Comparison):
    operation = "NodeGraph.from_scipy"
    inputs = ("2,708 nodes", "169,343 nodes")
    contenders = ("gbd", "PyG")
    tiny = ("120 papers",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = plain(name)
        matrix = utils.to_scipy_sparse_matrix(data.edge_index, num_nodes=len(data)).tocsr()
        return {
            "gbd": partial(NodeGraph.from_scipy, matrix, data.x),
            "PyG": lambda: utils.to_undirected(utils.from_scipy_sparse_matrix(matrix)[0]),
        }


class GraphFromEdges(Comparison):
    """From one-way pairs in no order to sorted, symmetric rows."""

    operation = "NodeGraph.from_edges"
    inputs = ("2,708 nodes, 10,556 edges", "169,343 nodes, 1,166,243 edges")
    contenders = ("gbd", "PyG", "scipy")
    tiny = ("50 nodes, 200 edges",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        nodes, edges = numbers_in(name)
        pairs, x = np.random.default_rng(0).integers(nodes, size=(2, edges)), normal(nodes, 1)

        def with_scipy() -> scipy.sparse.csr_array:
            one_way = scipy.sparse.csr_array((np.ones(edges, bool), tuple(pairs)), (nodes, nodes))
            return one_way + one_way.T

        return {
            "gbd": partial(NodeGraph.from_edges, pairs, x=x),
            "PyG": partial(utils.to_undirected, torch.from_numpy(pairs), num_nodes=nodes),
            "scipy": with_scipy,
        }


class SetFromEdges(Comparison):
    operation = "GraphSet.from_edges"
    inputs = ("MUTAG", "DD")
    contenders = ("gbd", "PyG")
    tiny = ("30 molecules",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = plain(name)
        pairs = data.edge_index[:, data.edge_index[0] <= data.edge_index[1]]
        return {
            "gbd": partial(GraphSet.from_edges, pairs, data.node_offsets, x=data.x, y=data.y),
            "PyG": partial(utils.to_undirected, pairs, num_nodes=data.num_nodes),
        }


class SetSelect(Comparison):
    """Every other graph, packed."""

    operation = "GraphSet.select"
    inputs = ("MUTAG", "NCI1", "DD")
    contenders = ("gbd", "InMemoryDataset.collate")
    tiny = ("30 molecules",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = plain(name)
        return {
            "gbd": partial(data.select, torch.arange(0, len(data), 2)),
            "InMemoryDataset.collate": partial(InMemoryDataset.collate, data.to_pyg()[::2]),
        }


class GraphSelect(Comparison):
    """Every other node."""

    operation = "NodeGraph.select"
    inputs = GRAPHS
    contenders = ("gbd", "Data.subgraph")
    tiny = ("120 papers",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = plain(name)
        ids = torch.arange(0, len(data), 2)
        return {"gbd": partial(data.select, ids), "Data.subgraph": partial(data.to_pyg().subgraph, ids)}


class Concat(Comparison):
    operation = "GraphSet.concat"
    inputs = ("MUTAG", "NCI1")
    contenders = ("gbd", "InMemoryDataset.collate")
    tiny = ("30 molecules",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = plain(name)
        return {
            "gbd": partial(GraphSet.concat, [data, data]),
            "InMemoryDataset.collate": partial(InMemoryDataset.collate, 2 * data.to_pyg()),
        }


def _labels(name: str) -> np.ndarray:
    return np.random.default_rng(0).integers(7, size=numbers_in(name))


def _assert_same_sizes(split: gbd.Split, parts: list[np.ndarray], y: np.ndarray) -> None:
    """The peer's parts hold each id once, and as many of each class as gbd's, but for rounding."""
    assert sorted(np.concatenate(parts)) == list(range(len(y)))
    for ours, theirs in zip((split.train, split.val, split.test), parts, strict=True):
        assert abs(np.bincount(y[ours]) - np.bincount(y[theirs])).max() <= 1


class Stratified(Comparison):
    operation = "Split.stratified"
    inputs = ("4,110 labels", "1,000,000 labels")
    contenders = ("gbd", "scikit-learn")
    tiny = ("1,000 labels",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        y = _labels(name)

        def twice() -> list[np.ndarray]:
            train, rest = train_test_split(np.arange(len(y)), test_size=0.2, stratify=y)
            return [train, *train_test_split(rest, test_size=0.5, stratify=y[rest])]

        return {"gbd": partial(gbd.Split.stratified, y), "scikit-learn": twice}

    @staticmethod
    def check(pair: Pair) -> None:
        _assert_same_sizes(pair.ours, pair.theirs, _labels(pair.name))


class RandomSplit(Comparison):
    operation = "Split.random"
    inputs = Stratified.inputs
    contenders = ("gbd", "torch")
    tiny = ("1,000 labels",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        (count,) = numbers_in(name)
        theirs = partial(torch.utils.data.random_split, range(count), (0.8, 0.1, 0.1))
        return {"gbd": partial(gbd.Split.random, count), "torch": theirs}

    @staticmethod
    def check(pair: Pair) -> None:
        one_class = np.zeros(numbers_in(pair.name), int)
        _assert_same_sizes(pair.ours, [part.indices for part in pair.theirs], one_class)
