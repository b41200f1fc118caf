"""Graph data: the containers, and the ways into and out of them."""

from gbd.data import synthetic
from gbd.data.adjacency import Adjacency
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.node_graph import NodeGraph
from gbd.data.split import Split

__all__ = ["Adjacency", "GraphSet", "Graphs", "NodeGraph", "Split", "synthetic"]
