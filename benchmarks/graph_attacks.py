"""The parts of the graph attacks and of subsampling, beside the same work in PyG, torch and networkx."""

from functools import cache

import networkx as nx
import torch
from torch.nn import functional as F
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import DenseGCNConv
from torch_geometric.utils import dropout_edge, to_dense_adj, to_undirected

import gbd
from benchmarks.harness import Comparison, Contenders
from gbd.attacks.graph.perturbation import adversarial_flips
from gbd.evaluation import prepare
from gbd.training import Fit
from gbd.training.explainer import STARTING_SPREAD, node_importance


@cache
def surrogate(name: str) -> tuple[gbd.GraphSet, gbd.Split, Fit]:
    data, split = prepare(gbd.load(name))
    fit = gbd.train("gcn", data, split, epochs=5)
    fit.model.requires_grad_(False)
    return data, split, fit


def explanation(name: str) -> Contenders:
    """100 steps on each of 60 test graphs."""
    data, split, fit = surrogate(name)
    graphs = data.select(split.test[torch.randperm(len(split.test), generator=torch.Generator())[:60]])
    start, singles = STARTING_SPREAD * torch.randn(graphs.num_nodes), graphs.to_pyg()
    config = {"mode": "multiclass_classification", "task_level": "graph", "return_type": "raw"}
    explain = Explainer(fit.model.to_pyg().requires_grad_(False), GNNExplainer(), "model", config, "object")
    return {
        "gbd": lambda: node_importance(fit.model, graphs, start),
        "PyG": lambda: [
            explain(graph.x, graph.edge_index, batch=torch.zeros(graph.num_nodes, dtype=torch.long))
            for graph in singles
        ],
    }


def perturbation(name: str) -> Contenders:
    """Three flips in each test graph. The peer differentiates a dense adjacency, graph by graph."""
    data, split, fit = surrogate(name)
    graphs, network = data.select(split.test), fit.model
    singles = graphs.to_pyg()
    layers = [DenseGCNConv(*layer.weight.shape).requires_grad_(False) for layer in network.layers]
    for theirs, ours in zip(layers, network.layers, strict=True):
        theirs.load_state_dict({"lin.weight": ours.weight.T, "bias": ours.bias})

    def dense_flips(graph: Data) -> torch.Tensor:
        adjacency = to_dense_adj(graph.edge_index, max_num_nodes=graph.num_nodes)[0]
        free = torch.ones_like(adjacency).triu(1).bool()
        for _ in range(3):
            h, weights = graph.x, adjacency.clone().requires_grad_()
            for layer in layers:
                h = layer(h, weights).relu()
            loss = F.cross_entropy(h.mean(1) @ network.weight + network.bias, graph.y)
            (gradient,) = torch.autograd.grad(loss, weights)
            gain = ((gradient + gradient.T) * (1 - 2 * adjacency)).where(free, -torch.inf)
            u, v = divmod(int(gain.argmax()), len(gain))
            adjacency[u, v] = adjacency[v, u] = 1 - adjacency[u, v]
            free[u, v] = False
        return adjacency

    return {
        "gbd": lambda: adversarial_flips(network, graphs, 3),
        "PyG": lambda: [dense_flips(graph) for graph in singles],
    }


def voting(name: str) -> Contenders:
    """20 samples of each test graph. The peer drops edges independently, in one batch made beforehand."""
    data, split, fit = surrogate(name)
    guard, graphs = gbd.defenses.Subsample().fit(data, split), data.select(split.test)
    module, batch = fit.model.to_pyg(), graphs.to_pyg_batch()

    @torch.no_grad()
    def votes() -> torch.Tensor:
        samples = (dropout_edge(batch.edge_index, 0.2, force_undirected=True)[0] for _ in range(20))
        return torch.stack([module(batch.x, edges, batch.batch).argmax(1) for edges in samples]).mode(0)[0]

    return {"gbd": lambda: guard.predict(fit, graphs), "PyG": votes}


def triggering(name: str) -> Contenders:
    """A long-distance trigger in every graph, from a list of PyG graphs to another."""
    data, split = prepare(gbd.load(name))
    backdoor, singles = gbd.attacks.LongDistance().fit(data, split), data.to_pyg()
    pattern = backdoor.learned["pattern"].triu(1).nonzero().tolist()

    def trigger(graph: Data) -> Data:
        edges = nx.empty_graph(graph.num_nodes)
        edges.add_edges_from(graph.edge_index.T.tolist())
        nodes, nearest = [min(edges, key=edges.degree)], dict.fromkeys(edges, graph.num_nodes)
        while len(nodes) < min(5, graph.num_nodes):
            for node, distance in nx.single_source_shortest_path_length(edges, nodes[-1]).items():
                nearest[node] = min(nearest[node], distance)
            nodes.append(max(nearest, key=nearest.__getitem__))
        edges.remove_edges_from((u, v) for u in nodes for v in nodes)
        edges.add_edges_from((nodes[u], nodes[v]) for u, v in pattern if v < len(nodes))
        return Data(x=graph.x, y=graph.y, edge_index=to_undirected(torch.tensor(list(edges.edges)).T))

    return {
        "gbd": lambda: backdoor.trigger(gbd.GraphSet.from_pyg(singles)).to_pyg(),
        "networkx": lambda: [trigger(graph) for graph in singles],
    }


class Explanation(Comparison):
    inputs = ("NCI1", "ENZYMES")
    contenders = ("gbd", "PyG")
    threads = 1
    prepare = staticmethod(explanation)


class Perturbation(Comparison):
    inputs = ("NCI1", "DD")
    contenders = ("gbd", "PyG")
    threads = 1
    prepare = staticmethod(perturbation)


class Voting(Comparison):
    inputs = ("NCI1", "DD")
    contenders = ("gbd", "PyG")
    threads = 1
    prepare = staticmethod(voting)


class Triggering(Comparison):
    inputs = ("NCI1", "DD")
    contenders = ("gbd", "networkx")
    threads = 1
    prepare = staticmethod(triggering)
