"""One detector's findings, and what follows from several."""

from dataclasses import dataclass
from typing import Literal, TypeVar, get_args

import torch
from torch import Tensor

from gbd.data import Graphs
from gbd.data.entries import with_entries
from gbd.data.features import check_finite
from gbd.data.tensors import as_integers, as_tensor, check_range
from gbd.errors import DataError, SettingError
from gbd.kernels import prune

D = TypeVar("D", bound=Graphs)
Unit = Literal["node", "edge", "graph"]

_NAMED = 10


@dataclass(frozen=True)
class Signal:
    """A score and a flag for each `unit`: node, graph, or entry of `edge_index`. Higher is more suspect.

    With `cut`, a flagged edge is deleted, a flagged node loses its edges, and a flagged graph is not trained
    on. With `unlabel`, a flagged node or graph, or both ends of a flagged edge, leave the training and the
    validation set. With `reset`, which holds feature columns and a value for each, a flagged node gets those
    values, as do all nodes of a flagged graph and both ends of a flagged edge.
    """

    reason: str
    scores: Tensor
    flags: Tensor
    unit: Unit = "node"
    cut: bool = True
    unlabel: bool = False
    reset: tuple[Tensor, Tensor] | None = None

    def __post_init__(self) -> None:
        if self.reset is not None:
            columns, values = as_integers(self.reset[0], "reset"), as_tensor(self.reset[1], "reset").float()
            object.__setattr__(self, "reset", (columns.to(self.flags.device), values.to(self.flags.device)))

    @property
    def filters(self) -> bool:
        """Whether it can change data at inference, where every graph stays."""
        return self.reset is not None or (self.cut and self.unit != "graph")

    @property
    def discards_labels(self) -> bool:
        """Whether what it flags leaves the training and the validation set."""
        return self.unlabel or (self.cut and self.unit == "graph")


def checked(signals: list[Signal], data: Graphs) -> list[Signal]:
    """What a defense's hook returned, if it can be acted on."""
    if not (isinstance(signals, list | tuple) and all(isinstance(each, Signal) for each in signals)):
        raise TypeError(f"inspect and review must return a list of Signals, not {type(signals).__name__}")
    for signal in signals:
        name = f"signal {signal.reason!r}"
        if signal.unit not in get_args(Unit):
            raise SettingError(f"{name} has unit {signal.unit!r}; use node, edge or graph")
        if signal.unit not in ("node", "edge", data.task):
            raise SettingError(f"{name} has unit 'graph', but the data is one graph; use node or edge")
        shape = (count(data, signal.unit),)
        if signal.scores.shape != shape or signal.flags.shape != shape or signal.flags.dtype != torch.bool:
            raise DataError(
                f"{name} needs a score and a bool flag for each {signal.unit}; "
                "to judge something else, give it unit='node', 'edge' or 'graph'"
            )
        if signal.scores.isnan().any():
            raise DataError(f"{name} has NaN among its scores, which no cut-off would flag")
        if signal.reset is not None:
            columns, values = signal.reset
            check_range(columns, 0, data.num_features, f"the reset of {name}")
            check_finite(values.reshape(1, -1), f"the reset of {name}")
    return signals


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
            data = data.trusted_replace(x=with_entries(data.x, flagged_nodes(signal, data), *signal.reset))
    return data


def flagged_nodes(signal: Signal, data: Graphs) -> Tensor:
    if signal.unit == "edge":
        return data.edge_index[:, signal.flags].unique()
    flags = signal.flags[data.example_of_node] if signal.unit == "graph" else signal.flags
    return flags.nonzero().flatten()


def pruned(data: D, signals: list[Signal]) -> D:
    """Without the edges that the signals cut, and with the features that they reset."""
    data = mended(data, signals)
    if not any(signal.cut and signal.unit != "graph" for signal in signals):
        return data
    return prune(data, nodes=cuts(signals, data, "node"), edges=cuts(signals, data, "edge"))


def changes(data: Graphs, signals: list[Signal]) -> list[str]:
    """What `pruned` does, in a sentence for each signal that acts."""
    said = []
    for signal in signals:
        actions = ["cut edges"] * (signal.cut and signal.unit != "graph")
        actions += ["reset features"] * (signal.reset is not None)
        if not (actions and signal.flags.any()):
            continue
        touched = for_each_example(signal.flags.float(), signal.unit, data).nonzero().flatten()
        named = [data.id_of(index) for index in touched[:_NAMED].tolist()] + ["…"] * (len(touched) > _NAMED)
        said.append(
            f"the guard {' and '.join(actions)} of {len(touched):,} of the {data.task}s "
            f"({signal.reason}): {', '.join(named)}"
        )
    return said


def for_each_example(values: Tensor, unit: Unit, data: Graphs) -> Tensor:
    """The largest of these non-negative values that belongs to each labelled thing: node, or graph."""
    if unit == "edge":
        values = _largest(values.repeat(2), data.edge_index.flatten(), data.num_nodes)
    return values if unit == data.task else _largest(values, data.example_of_node, len(data))


def _largest(values: Tensor, groups: Tensor, size: int) -> Tensor:
    return values.new_zeros(size).scatter_reduce_(0, groups, values, "amax")
