"""One detector's findings, and what follows from several."""

from dataclasses import dataclass
from typing import Literal, TypeVar

import torch
from torch import Tensor

from gbd.data import Graphs, GraphSet
from gbd.data.entries import with_entries
from gbd.kernels import prune

D = TypeVar("D", bound=Graphs)
Unit = Literal["node", "edge", "graph"]


@dataclass(frozen=True)
class Signal:
    """A score and a flag for each `unit`: node, graph, or entry of `edge_index`. Higher is more suspect.

    With `cut`, a flagged edge is deleted and a flagged node loses its edges. With `unlabel`, a flagged
    node or graph, or both ends of a flagged edge, leave the training set. With `reset`, which holds feature
    columns and a value for each, a flagged node gets those values.
    """

    reason: str
    scores: Tensor
    flags: Tensor
    unit: Unit = "node"
    cut: bool = True
    unlabel: bool = False
    reset: tuple[Tensor, Tensor] | None = None


def count(data: Graphs, unit: Unit) -> int:
    """How many values a signal of this unit holds."""
    return {"node": data.num_nodes, "edge": len(data.adjacency.neighbors), "graph": len(data)}[unit]


def cuts(signals: list[Signal], data: Graphs, unit: Unit) -> Tensor:
    """The nodes, or the edge entries, that any signal cuts."""
    marked = torch.zeros(count(data, unit), dtype=torch.bool, device=data.device)
    for signal in signals:
        if signal.cut and signal.unit == unit:
            marked |= signal.flags
    return marked


def mended(data: D, signals: list[Signal]) -> D:
    """With the features that the signals reset."""
    for signal in signals:
        if signal.reset is not None and signal.flags.any():
            data = data.trusted_replace(
                x=with_entries(data.x, signal.flags.nonzero().flatten(), *signal.reset)
            )
    return data


def pruned(data: D, signals: list[Signal]) -> D:
    """Without the edges that the signals cut, and with the features that they reset."""
    data = mended(data, signals)
    if not any(signal.cut for signal in signals):
        return data
    return prune(data, nodes=cuts(signals, data, "node"), edges=cuts(signals, data, "edge"))


def for_each_example(values: Tensor, unit: Unit, data: Graphs) -> Tensor:
    """The largest of these non-negative values that belongs to each labelled thing: node, or graph."""
    if unit == "edge":
        values = _largest(values.repeat(2), data.edge_index.flatten(), data.num_nodes)
    if unit != "graph" and isinstance(data, GraphSet):
        values = _largest(values, data.batch, len(data))
    return values


def _largest(values: Tensor, groups: Tensor, size: int) -> Tensor:
    return values.new_zeros(size).scatter_reduce_(0, groups, values, "amax")
