"""The kernels, through their Python calls. Each peer starts from graphs of its own, already built."""

import gc
from collections.abc import Callable
from functools import partial

import networkx as nx
import numpy as np
import scipy.stats
import torch
from torch import Tensor
from torch_geometric.utils import dropout_edge, to_undirected

import gbd
from benchmarks import graph_baselines
from benchmarks.checks import assert_close, assert_equal, assert_same_graph, close, same_graph
from benchmarks.graph_baselines import K
from benchmarks.harness import Comparison, Contenders, Pair
from benchmarks.inputs import bare_networkx, graphs_named, normal, numbers_in, random_graph
from gbd import kernels


class Placement(Comparison):
    operation = "kernels.farthest_points"
    inputs = ("MUTAG", "NCI1", "DD", "1,000,000 nodes")
    contenders = ("gbd", "networkx", "igraph")
    tiny = ("30 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        import igraph

        data = graphs_named(name)
        graphs = bare_networkx(data)
        igraphs = [igraph.Graph(len(graph), list(graph.edges)) for graph in graphs]
        return {
            "gbd": lambda: kernels.farthest_points(data, K),
            "networkx": lambda: [graph_baselines.farthest_with_networkx(graph) for graph in graphs],
            "igraph": lambda: [graph_baselines.farthest_with_igraph(graph) for graph in igraphs],
        }

    @staticmethod
    def check(pair: Pair) -> None:
        """Ties are drawn. So each side starts at a lowest degree, and then takes a farthest node."""
        graphs = bare_networkx(graphs_named(pair.name))
        for placements in (pair.ours.tolist(), pair.theirs):
            for graph, nodes in zip(graphs, placements, strict=True):
                assert len(set(nodes)) == K
                assert graph.degree[nodes[0]] == min(degree for _, degree in graph.degree)
                for at in range(1, K):
                    assert nodes[at] in list(nx.bfs_layers(graph, nodes[:at]))[-1]


def _first_with_numpy(data: gbd.GraphSet, by_degree: bool) -> Callable[[], np.ndarray]:
    degree, rng = data.adjacency.degree.numpy(), np.random.default_rng(0)
    batch, starts = data.batch.numpy(), data.node_offsets[:-1, None].numpy()

    def first() -> np.ndarray:
        keys = batch * (degree.max() + 1) + degree if by_degree else batch
        return np.argsort(keys + rng.random(len(batch))).take(starts + np.arange(K), mode="clip") - starts

    return first


class LowestDegree(Comparison):
    operation = "kernels.lowest_degree_nodes"
    inputs = ("MUTAG", "NCI1", "DD")
    contenders = ("gbd", "numpy")
    tiny = ("30 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = graphs_named(name)
        return {"gbd": lambda: kernels.lowest_degree_nodes(data, K), "numpy": _first_with_numpy(data, True)}

    @staticmethod
    def check(pair: Pair) -> None:
        """Ties are drawn, so the degrees are compared."""
        data = graphs_named(pair.name)
        degree, starts = data.adjacency.degree, data.node_offsets[:-1, None]
        ours, theirs = (degree[starts + torch.as_tensor(nodes)] for nodes in (pair.ours, pair.theirs))
        assert_equal(theirs, ours.sort().values)


class RandomNodes(Comparison):
    operation = "kernels.random_nodes"
    inputs = ("MUTAG", "NCI1", "DD")
    contenders = ("gbd", "numpy")
    tiny = ("300 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = graphs_named(name)
        return {"gbd": lambda: kernels.random_nodes(data, K), "numpy": _first_with_numpy(data, False)}

    @staticmethod
    def check(pair: Pair) -> None:
        """Each side draws K different nodes of each graph, from all over it."""
        sizes = graphs_named(pair.name).node_offsets.diff().tolist()
        for drawn in (pair.ours.tolist(), pair.theirs.tolist()):
            assert all(
                len(set(nodes) & set(range(size))) == K for nodes, size in zip(drawn, sizes, strict=True)
            )
            assert_close(np.mean((np.array(drawn).T + 0.5) / sizes), 0.5, rtol=0, atol=0.03)


class ErTrigger(Comparison):
    operation = "kernels.er_trigger"
    inputs = ("5 nodes", "1,024 nodes")
    contenders = ("gbd", "networkx", "numpy")
    tiny = ("100 nodes",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        (k,) = numbers_in(name)

        def with_numpy() -> np.ndarray:
            upper = np.triu(np.random.default_rng(0).random((k, k)) < 0.8, 1)
            return upper | upper.T

        return {
            "gbd": lambda: kernels.er_trigger(k, 0.8),
            "networkx": lambda: nx.gnp_random_graph(k, 0.8, seed=0),
            "numpy": with_numpy,
        }

    @staticmethod
    def check(pair: Pair) -> None:
        """Each side draws a simple graph of the same density."""
        theirs = nx.to_numpy_array(pair.theirs) if pair.peer == "networkx" else pair.theirs
        for adjacency in (pair.ours.float(), torch.tensor(theirs).float()):
            assert_equal(adjacency, adjacency.triu(1) + adjacency.triu(1).T)
            assert_close(float(adjacency.sum()) / (100 * 99), 0.8, rtol=0, atol=0.02)


class Insertion(Comparison):
    operation = "kernels.insert_trigger"
    inputs = ("MUTAG", "NCI1")
    contenders = ("gbd", "networkx", "networkx in place")
    tiny = ("30 molecules",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = graphs_named(name)
        graphs, scratch = bare_networkx(data), bare_networkx(data)
        nodes, trigger = kernels.farthest_points(data, K), kernels.er_trigger(K)
        edges = trigger.triu().nonzero().tolist()

        def insert(targets: list[nx.Graph]) -> list[nx.Graph]:
            for graph, chosen in zip(targets, nodes.tolist(), strict=True):
                graph_baselines.insert(graph, chosen[: len(graph)], edges)
            return targets

        def into_copies() -> list[nx.Graph]:
            gc.disable()  # as timeit does: collections would slow the peer down
            copies = insert([graph.copy() for graph in graphs])
            gc.enable()
            return copies

        return {
            "gbd": lambda: kernels.insert_trigger(data, nodes, trigger),
            "networkx": into_copies,
            "networkx in place": lambda: insert(scratch),
        }


class Subsampling(Comparison):
    """The peer drops each edge independently, which is less than drawing an exact number of pairs."""

    operation = "kernels.subsample"
    inputs = ("MUTAG", "NCI1", "DD")
    contenders = ("gbd", "PyG dropout_edge")
    tiny = ("300 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = graphs_named(name)
        return {
            "gbd": lambda: kernels.subsample(data, 0.8),
            "PyG dropout_edge": lambda: dropout_edge(data.edge_index, 0.2, force_undirected=True),
        }

    @staticmethod
    def check(pair: Pair) -> None:
        """Each side keeps the same share of the edges, in both directions."""
        edges = set(map(tuple, graphs_named(pair.name).edge_index.T.tolist()))
        for edge_index in (pair.ours.edge_index, pair.theirs[0]):
            kept = set(map(tuple, edge_index.T.tolist()))
            assert {(v, u) for u, v in kept} == kept <= edges
            assert_close(len(kept) / len(edges), 0.8, rtol=0, atol=0.02)


class Attachment(Comparison):
    operation = "kernels.attach_triggers"
    inputs = ("2,708 nodes", "169,343 nodes")
    contenders = ("gbd", "PyG")
    tiny = ("700 nodes",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        graph = graphs_named(name)
        hosts = torch.arange(0, len(graph), 300)
        x_rows, internal = normal(len(hosts), 3, 1), torch.ones(len(hosts), 3, 3, dtype=torch.bool)
        links = torch.tensor([True, False, False]).repeat(len(hosts), 1)

        def with_pyg() -> tuple[Tensor, Tensor]:
            first = len(graph) + 3 * torch.arange(len(hosts))
            pairs = [(hosts, first), (first, first + 1), (first, first + 2), (first + 1, first + 2)]
            new = to_undirected(torch.cat([torch.stack(pair) for pair in pairs], 1))
            # Left unsorted, which spares the peer most of the work.
            return torch.cat([graph.x, x_rows.flatten(0, 1)]), torch.cat([graph.edge_index, new], 1)

        return {
            "gbd": lambda: kernels.attach_triggers(graph, hosts, x_rows, internal, links),
            "PyG": with_pyg,
        }

    @staticmethod
    def check(pair: Pair) -> None:
        x, edges = pair.theirs
        assert_equal(x, pair.ours.x)
        assert_same_graph(pair.ours, edges)


class Pruning(Comparison):
    operation = "kernels.prune"
    inputs = ("2,708 nodes", "169,343 nodes")
    contenders = ("gbd", "torch")
    tiny = ("700 nodes",)
    check = staticmethod(same_graph)

    @staticmethod
    def prepare(name: str) -> Contenders:
        graph = graphs_named(name)
        u, v = pairs = graph.edge_index
        nodes, edges = normal(len(graph)) > 1.88, (u + v) % 33 == 0  # 3% of each
        return {
            "gbd": lambda: kernels.prune(graph, nodes, edges),
            "torch": lambda: pairs[:, ~(nodes[u] | nodes[v] | edges)],
        }


class RowStd(Comparison):
    """Summing the array shows what reading the memory costs."""

    operation = "kernels.row_std"
    inputs = ("2,708 x 1,433", "169,343 x 128", "89,250 x 500")
    contenders = ("gbd", "sum", "torch", "numpy")
    yardsticks = ("sum",)
    tiny = ("50 x 9",)
    check = staticmethod(close)

    @staticmethod
    def prepare(name: str) -> Contenders:
        x = normal(*numbers_in(name))
        return {
            "gbd": lambda: kernels.row_std(x),
            "sum": x.sum,
            "torch": lambda: x.std(1, correction=0),
            "numpy": lambda: x.numpy().std(1),
        }


def edge_inputs(name: str) -> tuple[Tensor, Tensor]:
    edges, nodes, width = numbers_in(name)
    return normal(nodes, width), torch.from_numpy(np.random.default_rng(0).integers(nodes, size=(2, edges)))


def ends(x: Tensor, edge_index: Tensor) -> tuple[Tensor, Tensor]:
    return x.index_select(0, edge_index[0]), x.index_select(0, edge_index[1])


class EdgeDistance(Comparison):
    operation = "kernels.edge_distance"
    inputs = ("10,556 edges, 2,708 x 32", "1,166,243 edges, 169,343 x 32")
    contenders = ("gbd", "torch")
    tiny = ("90 edges, 50 x 9",)
    check = staticmethod(close)

    @staticmethod
    def prepare(name: str) -> Contenders:
        z, edge_index = edge_inputs(name)
        return {
            "gbd": lambda: kernels.edge_distance(z, edge_index),
            "torch": lambda: torch.sub(*ends(z, edge_index)).norm(dim=1),
        }


class EdgeCosine(Comparison):
    operation = "kernels.edge_cosine"
    inputs = ("10,556 edges, 2,708 x 1,433", "1,166,243 edges, 169,343 x 128")
    contenders = ("gbd", "torch")
    tiny = ("90 edges, 50 x 9",)
    check = staticmethod(close)

    @staticmethod
    def prepare(name: str) -> Contenders:
        x, edge_index = edge_inputs(name)
        return {
            "gbd": lambda: kernels.edge_cosine(x, edge_index),
            "torch": lambda: torch.linalg.vecdot(*ends(torch.nn.functional.normalize(x), edge_index)),
        }


class Entropy(Comparison):
    operation = "kernels.entropy"
    inputs = ("2,708 x 7", "169,343 x 40")
    contenders = ("gbd", "torch", "scipy")
    tiny = ("50 x 9",)
    check = staticmethod(close)

    @staticmethod
    def prepare(name: str) -> Contenders:
        logits = normal(*numbers_in(name))

        def with_torch() -> Tensor:
            log_p = logits.log_softmax(1)
            return -(log_p.exp() * log_p).sum(1)

        return {
            "gbd": lambda: kernels.entropy(logits),
            "torch": with_torch,
            "scipy": lambda: scipy.stats.entropy(scipy.special.softmax(logits.numpy(), 1), axis=1),
        }


class Cutoff(Comparison):
    operation = "kernels.top_cutoff"
    inputs = ("10,556 scores", "2,315,598 scores")
    contenders = ("gbd", "numpy", "torch")
    tiny = ("1,056 scores",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        scores = normal(*numbers_in(name))
        rank = len(scores) - len(scores) * 3 // 100 - 1
        return {
            "gbd": lambda: kernels.top_cutoff(scores, 0.03),
            "numpy": lambda: np.partition(scores.numpy(), rank)[rank],
            "torch": lambda: scores.kthvalue(rank + 1).values,
        }

    @staticmethod
    def check(pair: Pair) -> None:
        assert float(pair.theirs) == float(pair.ours)


def scaled_call(name: str, scale: int) -> Callable[[], object]:
    nodes = 169_343 * scale
    if name == "placement, one graph":
        return partial(kernels.farthest_points, random_graph(10**6 * scale, 3 * 10**6 * scale))
    if name == "edge_distance":
        return partial(kernels.edge_distance, *edge_inputs(f"{1_166_243 * scale} edges, {nodes} x 32"))
    if name in ("row_std", "entropy"):
        return partial(getattr(kernels, name), normal(nodes, 128 if name == "row_std" else 40))
    data = gbd.load("NCI1")
    data = data.select(torch.arange(len(data)).repeat(scale))
    if name == "insertion":
        return partial(kernels.insert_trigger, data, kernels.farthest_points(data), kernels.er_trigger())
    return partial(kernels.farthest_points, data)


class TenTimes(Comparison):
    """Linear growth is a ratio of 10."""

    inputs = ("placement", "placement, one graph", "insertion", "row_std", "edge_distance", "entropy")
    contenders = ("gbd", "ten times the input")
    yardsticks = contenders[1:]

    @staticmethod
    def prepare(name: str) -> Contenders:
        return {"gbd": scaled_call(name, 1), "ten times the input": scaled_call(name, 10)}
