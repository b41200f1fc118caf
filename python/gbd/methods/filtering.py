"""What a guard's filter does to data, in terms of that data's own edges and columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from gbd._utils.global_state import torch_defaults
from gbd._utils.words import abridged
from gbd.data import GraphSet
from gbd.data.categories import category_of
from gbd.data.cleaning import Cleaning
from gbd.data.entries import changed_entries
from gbd.data.scales import go_by_place, raw_columns
from gbd.kernels import prune
from gbd.methods.signal import Signal, cuts, flagged_nodes, mended

_NAMED_COLUMNS = 10


class Change(NamedTuple):
    """An edge that is cut, in both directions and with all its repeats, or a value that is overwritten."""

    action: Literal["cut", "overwritten"]
    graph: str | None
    node: str
    neighbor: str | None
    column: str | None
    value: float | None
    reason: str


@dataclass(frozen=True, eq=False, repr=False)
class Filtering:
    data: Any
    """As the user gave it."""
    signals: list[Signal]
    """Their resets go by the columns of the guard's training data."""
    fitted_names: tuple[str, ...] | None
    """The names of those columns."""

    @cached_property
    @torch_defaults()
    def cleaning(self) -> Cleaning:
        """The changes, for the container, its files or the PyG object that it came from."""
        x = mended(self.data, [self._by_own_columns(signal) for signal in self._overwriting]).x
        is_changed = x is not self.data.x and len(changed_entries(self.data.x, x).rows) > 0
        return replace(
            Cleaning.none(self.data), cut=self._cut(self.signals), x=x if is_changed else self.data.x
        )

    @property
    @torch_defaults()
    def notes(self) -> list[str]:
        """The values of a category that the guard would set, and that the data has no column for."""
        wanted = {name for signal in self._overwriting for name in self._names_set_by(signal)}
        wanted = {name for name in wanted if category_of(name)}
        if self.data.matched_names is None or not (lacking := sorted(wanted - {*self.data.matched_names})):
            return []
        return [f"The guard would set what this data has no column for: {abridged(lacking, _NAMED_COLUMNS)}."]

    @torch_defaults()
    def changes(self) -> list[Change]:
        """The cut edges, and then the overwritten values."""
        return [*self._cut_edges(), *self._overwritten_values()]

    def _cut(self, signals: list[Signal]) -> Tensor:
        """Marks the columns of `edge_index` that `prune` takes."""
        data = self.data
        places = torch.arange(len(data.adjacency.neighbors), device=data.device)
        traced = data.trusted_replace(edge_attr=None, edge_attrs={"place": places}, feature_source="given")
        kept = prune(traced, nodes=cuts(signals, data, "node"), edges=cuts(signals, data, "edge"))
        return torch.ones_like(places, dtype=torch.bool).index_fill_(0, kept.edge_attrs["place"], False)

    @cached_property
    def _overwriting(self) -> list[Signal]:
        """The signals that overwrite values. Degree features only follow the edges."""
        if self.data.degree_features:
            return []
        return [signal for signal in self.signals if signal.reset is not None and signal.flags.any()]

    def _names_set_by(self, signal: Signal) -> list[str]:
        """The training data's columns to which it gives a value other than 0."""
        columns, values = _block(signal, self.data)
        names = self.fitted_names
        return [names[column] for column in columns[values.any(0)].tolist()] if names else []

    def _by_own_columns(self, signal: Signal) -> Signal:
        own, fitted = self.data.matched_names, self.fitted_names
        if fitted is None or own == fitted:
            return signal
        columns, values = _block(signal, self.data)
        raw, values = raw_columns(self.data, tuple(fitted)), values.clone()
        for at, column in enumerate(columns.tolist()):
            if column in raw:
                values[:, at] = raw[column].scale.undone(values[:, at])
        if own is None or go_by_place(own, tuple(fitted)):
            return replace(signal, reset=(columns, values))
        places = {each.scale.name: each.place for each in raw.values()}
        places |= {name: place for place, name in enumerate(own)}
        columns = columns.new_tensor([places.get(fitted[column], -1) for column in columns.tolist()])
        # A category that gets a value loses those that the guard has never seen.
        categories = {*map(category_of, self._names_set_by(signal))} - {None}
        unknown = [places[name] for name in places.keys() - {*fitted} if category_of(name) in categories]
        values = torch.cat([values[:, columns >= 0], values.new_zeros(len(values), len(unknown))], 1)
        return replace(
            signal, reset=(torch.cat([columns[columns >= 0], columns.new_tensor(unknown)]), values)
        )

    def _cut_edges(self) -> Iterator[Change]:
        sources, targets = self.data.edge_index
        places = (self.cleaning.cut & (sources <= targets)).nonzero().flatten()
        reasons = _reasons([(each.reason, self._cut([each])[places]) for each in self.signals])
        for node, neighbor, reason in zip(
            sources[places].tolist(), targets[places].tolist(), reasons, strict=True
        ):
            yield Change(
                "cut", self._graph_id(node), self._node_id(node), self._node_id(neighbor), None, None, reason
            )

    def _overwritten_values(self) -> Iterator[Change]:
        cells, names = changed_entries(self.data.x, self.cleaning.x), self.data.feature_names
        reasons = _reasons(
            [
                (each.reason, torch.isin(cells.rows, flagged_nodes(each, self.data)))
                for each in self._overwriting
            ]
        )
        values = map(float, cells.values.cpu().numpy().astype(str))  # 0.1, and not 0.10000000149
        for node, column, value, reason in zip(
            cells.rows.tolist(), cells.columns.tolist(), values, reasons, strict=True
        ):
            name = names[column] if names else str(column)
            yield Change("overwritten", self._graph_id(node), self._node_id(node), None, name, value, reason)

    def _graph_id(self, node: int) -> str | None:
        return self.data.id_of(int(self.data.batch[node])) if isinstance(self.data, GraphSet) else None

    def _node_id(self, node: int) -> str:
        """In a set without ids, its place in its graph."""
        data = self.data
        if not isinstance(data, GraphSet):
            return str(data.id_of(node))
        return data.node_ids[node] if data.node_ids else str(node - int(data.node_offsets[data.batch[node]]))


class _Block(NamedTuple):
    columns: Tensor
    values: Tensor
    """A row for each flagged node."""


def _block(signal: Signal, data: Any) -> _Block:
    assert signal.reset is not None
    columns, values = signal.reset
    return _Block(columns, values.expand(len(flagged_nodes(signal, data)), len(columns)))


def _reasons(marks: list[tuple[str, Tensor]]) -> Iterator[str]:
    """For each change, the reasons whose masks mark it."""
    for marked in zip(*(mask.tolist() for _, mask in marks), strict=True):
        yield "; ".join(reason for (reason, _), is_marked in zip(marks, marked, strict=True) if is_marked)
