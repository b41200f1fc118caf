"""Graph data: the containers, and the ways into and out of them."""

from gbd.data import synthetic
from gbd.data.adjacency import Adjacency
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.loading import load
from gbd.data.node_graph import NodeGraph
from gbd.data.saving import save
from gbd.data.split import Split
from gbd.data.summary import describe

__all__ = ["Adjacency", "GraphSet", "Graphs", "NodeGraph", "Split", "describe", "load", "save", "synthetic"]
