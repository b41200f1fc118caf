"""Native operations on graphs and scores. Each checks its arguments, then runs where its data is."""

from gbd.kernels._arguments import MAX_TRIGGER_NODES
from gbd.kernels.edits import attach_triggers, er_trigger, insert_trigger, prune, subsample
from gbd.kernels.placement import farthest_points, lowest_degree_nodes, random_nodes
from gbd.kernels.statistics import edge_cosine, edge_distance, entropy, row_std, top_cutoff

__all__ = [
    "MAX_TRIGGER_NODES",
    "attach_triggers",
    "edge_cosine",
    "edge_distance",
    "entropy",
    "er_trigger",
    "farthest_points",
    "insert_trigger",
    "lowest_degree_nodes",
    "prune",
    "random_nodes",
    "row_std",
    "subsample",
    "top_cutoff",
]
