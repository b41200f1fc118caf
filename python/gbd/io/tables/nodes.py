"""The nodes of a single graph, from one table or from several that are joined by id."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gbd.data.columns import pad, take
from gbd.data.features import side_by_side
from gbd.data.labels import UNLABELLED, Labels
from gbd.data.split import Split
from gbd.data.tensors import first
from gbd.errors import DataError
from gbd.io.tables.features import Values, read_values
from gbd.io.tables.ids import check_ids, find_known
from gbd.io.tables.labels import find_labels, no_labels, read_labels, read_split
from gbd.io.tables.sheet import Sheet
from gbd.io.text.grid import shown


class Joined(NamedTuple):
    sheet: Sheet
    nodes: Tensor
    """The node of each row."""
    rows: Tensor
    """The row of each node, or -1."""


class NodeTables:
    def __init__(self, sheets: Sequence[Sheet]) -> None:
        main, *others = sheets
        self.ids, self.path = main["id"], main.path
        for sheet in sheets:
            if "graph" in sheet:
                raise DataError(f"{sheet.path}: it has a 'graph' column, but graphs.csv, with their labels, is missing")
            check_ids(sheet, sheet["id"])
        for sheet in sheets:
            if not any("label" in each for each in sheets):
                find_labels(sheet)
        everyone = torch.arange(len(main))
        self.tables = [Joined(main, everyone, everyone), *map(self._joined, others)]

    def _joined(self, sheet: Sheet) -> Joined:
        home = f"node {{}}: {self.path.name}, the first table of nodes, has no such id"
        (nodes,) = find_known(sheet, self.ids, home, sheet["id"]).long()
        return Joined(sheet, nodes, torch.full((len(self.ids),), -1).index_copy_(0, nodes, torch.arange(len(sheet))))

    @cached_property
    def labels(self) -> Labels:
        labelled = [table for table in self.tables if "label" in table.sheet]
        if not labelled:
            return no_labels(self.tables[0].sheet, len(self.ids))
        if len(labelled) > 1:
            raise DataError(f"{labelled[0].sheet.path} and {labelled[1].sheet.path.name} both have the labels")
        y, names = read_labels(labelled[0].sheet)
        return y[labelled[0].rows].masked_fill(labelled[0].rows < 0, UNLABELLED), names

    @cached_property
    def values(self) -> list[Values]:
        """Of each table, by its own rows. The graph's features are theirs, side by side."""
        return [read_values(each.sheet, categories=True, y=self.labels[0][each.nodes]) for each in self.tables]

    def fields(self) -> dict[str, Any]:
        (y, class_names), parts, attributes, split = self.labels, [], {}, None
        for (sheet, nodes, rows), values in zip(self.tables, self.values, strict=True):
            if values.x is not None and (rows < 0).any():
                raise DataError(f"{sheet.path}: it has features, but none for {shown(self.ids[first(rows < 0)].as_py())}")
            is_in_order = rows is nodes
            if values.x is not None:
                parts.append(values.x if is_in_order else take(values.x, rows))
            attributes |= values.text if is_in_order else take(pad(values.text, 1), rows)
            if split is None and (own := read_split(sheet)):
                split = Split(*(nodes[part].sort().values for part in own.to_state().values()))
        return {
            "x": side_by_side(parts) if parts else None,
            "feature_names": tuple(name for values in self.values for name in values.names or ()) or None,
            "node_attrs": attributes,
            "y": y,
            "class_names": class_names,
            "ids": tuple(self.ids.to_pylist()),
            "split": split,
        }
