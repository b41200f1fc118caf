"""One detector's findings, and what follows from several."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from gbd.data import GraphSet, NodeGraph

Unit = Literal["node", "edge", "graph"]


@dataclass(frozen=True)
class Signal:
    """A score and a flag for each node, graph, or entry of `edge_index`. Higher is more suspect.

    With `cut`, a flagged edge is deleted and a flagged node loses its edges. With `unlabel`, a flagged
    node or graph, or both ends of a flagged edge, leave the training set.
    """

    reason: str
    scores: Tensor
    flags: Tensor
    unit: Unit = "node"
    cut: bool = True
    unlabel: bool = False


def count(data: GraphSet | NodeGraph, unit: Unit) -> int:
    """How many values a signal of this unit holds."""
    return {"node": data.num_nodes, "edge": len(data.adjacency.neighbors), "graph": len(data)}[unit]


def cuts(signals: list[Signal], data: GraphSet | NodeGraph, unit: Unit) -> Tensor:
    """The nodes, or the edge entries, that any signal cuts."""
    marked = torch.zeros(count(data, unit), dtype=torch.bool, device=data.device)
    for signal in signals:
        if signal.cut and signal.unit == unit:
            marked |= signal.flags
    return marked


def for_each_example(values: Tensor, unit: Unit, data: GraphSet | NodeGraph) -> Tensor:
    """The largest of these non-negative values that belongs to each labelled thing: node, or graph."""
    if unit == "edge":
        values = _largest(values.repeat(2), data.edge_index.flatten(), data.num_nodes)
    if unit != "graph" and isinstance(data, GraphSet):
        values = _largest(values, data.batch, len(data))
    return values


def _largest(values: Tensor, groups: Tensor, size: int) -> Tensor:
    return values.new_zeros(size).scatter_reduce_(0, groups, values, "amax")
