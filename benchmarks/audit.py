"""The graph audit beside XGBD, and its native parts beside the same work in networkx."""

from functools import cache

import networkx as nx
import torch

import gbd
from benchmarks.harness import Comparison, Contenders
from gbd._native import host
from gbd.auditing.graph.edges import edges_of
from gbd.auditing.graph.patterns import match
from gbd.evaluation import prepare
from gbd.reference.patterns import edge_context


@cache
def poisoned(name: str) -> gbd.attacks.Backdoor:
    """A name that ends in " x10" is ten copies of the set, poisoned as one."""
    source, _, copies = name.partition(" x")
    data = gbd.GraphSet.concat([gbd.load(source)] * int(copies or 1))
    return gbd.attacks.LongDistance().fit(*prepare(data))


def whole_audit(name: str) -> Contenders:
    backdoor = poisoned(name)
    rival = {"XGBD": lambda: gbd.defenses.XGBD().fit(backdoor.data, backdoor.split)}
    return {"gbd": lambda: gbd.audit(backdoor.data)} | ({} if " x" in name else rival)


def contexts(name: str) -> Contenders:
    """Every edge of 100 graphs."""
    data = poisoned(name).data.select(torch.arange(100))
    edges, graphs, absent = edges_of(data), data.to_networkx(), torch.tensor([False])
    return {
        "gbd": lambda: host().edge_contexts(data.adjacency.offsets, data.adjacency.neighbors, edges, absent),
        "networkx": lambda: [edge_context(graph, *edge) for graph in graphs for edge in graph.edges],
    }


def search(name: str) -> Contenders:
    """A five-cycle in each of 100 graphs. All edges weigh the same, so the peer may stop at its first."""
    data, cycle = poisoned(name).data.select(torch.arange(100)), nx.cycle_graph(5)
    weights, graphs = torch.zeros(data.edge_index.shape[1]), data.to_networkx()
    pattern = torch.from_numpy(nx.to_numpy_array(cycle, dtype=bool))
    matcher = nx.isomorphism.GraphMatcher
    return {
        "gbd": lambda: match(data, weights, pattern),
        "networkx": lambda: [matcher(graph, cycle).subgraph_is_monomorphic() for graph in graphs],
    }


class GraphAudit(Comparison):
    inputs = ("NCI1", "NCI1 x10")
    contenders = ("gbd", "XGBD")
    prepare = staticmethod(whole_audit)


class EdgeContexts(Comparison):
    inputs = ("NCI1", "ENZYMES")
    contenders = ("gbd", "networkx")
    prepare = staticmethod(contexts)


class PatternSearch(Comparison):
    inputs = ("NCI1", "ENZYMES")
    contenders = ("gbd", "networkx")
    prepare = staticmethod(search)
