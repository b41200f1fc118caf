"""The text format of the TUDataset collection: NAME_A.txt and the files beside it."""

import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor

from gbd.data.graph_set import GraphSet
from gbd.data.labels import Labels, encode_labels, encode_text
from gbd.data.node_features import EDGE_LABELS, after_attributes, encode_categories, feature_fields
from gbd.data.roles import ColumnRole, Role
from gbd.data.tensors import bounds, first
from gbd.errors import DataError
from gbd.io.formats.folder import Folder
from gbd.io.formats.gaps import check_spelling, without_classes
from gbd.io.formats.parts import grouped_set
from gbd.io.options import ReadOptions
from gbd.io.text.buffer import checked_text
from gbd.io.text.matrix import read_floats, read_integers
from gbd.io.text.table import Table

_SUFFIXES = ("_a.txt", "_graph_indicator.txt")
_TWO_DECIMAL_COMMAS = re.compile(rb"\s*-?\d+,\d+, +-?\d+,\d")
_ONLY_NUMBERS = re.compile(r"(?i)(?:\de|nan|inf|[\d\s.,;\"+-])++")
_ROLES: dict[str, tuple[Role, str]] = {
    "A": ("edge end", ""),
    "graph_indicator": ("graph", ""),
    "graph_labels": ("label", ""),
    "graph_attributes": ("attribute", "of each graph"),
    "node_labels": ("category", "of each node"),
    "node_attributes": ("feature", "of each node"),
    "edge_labels": ("category", "of each edge"),
    "edge_attributes": ("feature", "of each edge"),
}


def names_in(folder: Folder) -> list[str]:
    found = {
        path.name.lower()[: -len(end)]: path.name[: -len(end)]
        for end in _SUFFIXES
        for path in folder.ending(end)
    }
    return sorted(found.values())


def read(folder: Folder, options: ReadOptions) -> GraphSet:
    options.allow_only("TU files", "unlabelled")
    name, *others = names_in(folder)
    if others:
        raise DataError(
            f"{folder.path}: it holds several TU sets ({name}, {others[0]}); give each its own folder"
        )
    files = Files(folder, name)
    notes: list[str] = []
    y, class_names = without_classes(files.graph_labels(), options.unlabelled, notes)
    graph, first_graph = files.graph_of_nodes(len(y))
    edge_index, edge_notes = files.edges(graph, first_graph)

    nodes = len(graph), "graph_indicator"
    labels, attributes = files.labels("node_labels", *nodes), files.attributes("node_attributes", *nodes)
    source = "attributes" if labels is None else "labels"
    graph_attributes = files.attributes("graph_attributes", len(y), "graph_labels")
    return grouped_set(
        graph,
        len(y),
        edge_index,
        feature_fields(labels, attributes, source),
        y=y,
        class_names=class_names,
        name=name,
        feature_source=source,
        graph_attrs={} if graph_attributes is None else {"graph_attributes": graph_attributes},
        notes=notes + edge_notes,
        columns=files.roles(),
        repeats=options.repeats,
        locate_edge=files.pairs.locate,
        **files.edge_fields(),
    )


class Files:
    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name
        self.ends, self.pairs = read_integers(*self.read("A"), width=2)

    def has(self, part: str) -> bool:
        return f"{self._name}_{part}.txt" in self._folder

    def read(self, part: str) -> tuple[Path, bytes]:
        return self._folder.read(f"{self._name}_{part}.txt")

    def roles(self) -> tuple[ColumnRole, ...]:
        roles = dict(_ROLES)
        if self.has("node_labels"):
            roles["node_attributes"] = "attribute", "a feature if features is 'attributes' or 'both'"
        return tuple(
            ColumnRole(f"{self._name}_{part}.txt", part, *role)
            for part, role in roles.items()
            if self.has(part)
        )

    def label_words(self) -> Table | None:
        """The graph labels, unless half of them are numbers: then a word is a header or a slip."""
        path, raw = self.read("graph_labels")
        raw = checked_text(path, raw)
        lines = [line for line in raw.decode().splitlines() if line.strip()]
        if 2 * sum(not _ONLY_NUMBERS.fullmatch(line) for line in lines) <= len(lines):
            return None
        return Table(path, raw, 0, b",", [pa.string()])

    def graph_labels(self) -> Labels:
        if self.has("graph_attributes") and not self.has("graph_labels"):
            raise DataError("it has graph attributes and no graph labels: regression data is not supported")
        if (words := self.label_words()) is not None:
            encoded = encode_text(words.text(0).to_pylist(), str(words.path))
            check_spelling(encoded[1], str(words.path))
            return encoded
        try:
            labels, table = read_integers(*self.read("graph_labels"))
        except DataError as error:
            if str(error).endswith("not an integer"):
                raise DataError(f"{error}: regression data is not supported") from None
            raise
        if labels.shape[1] > 1:
            raise table.error(0, f"a graph has {labels.shape[1]} labels: multi-label data is not supported")
        return encode_labels(labels, "graph", renumber=True)

    def graph_of_nodes(self, count: int) -> tuple[Tensor, int]:
        """Each node's graph from 0, and the number that the file gives the first graph."""
        numbers, table = read_integers(*self.read("graph_indicator"), width=1)
        graph, labels = numbers.view(-1), f"{self._name}_graph_labels.txt has {count:,} rows"
        base = 0 if graph.min() == 0 else 1
        if (outside := (graph < base) | (graph >= base + count)).any():
            raise table.error(first(outside), f"it names graph {int(graph[first(outside)])}, but {labels}")
        if (named := int(graph.max()) + 1 - base) < count:
            raise DataError(f"{table.path}: it names {named:,} graphs, but {labels}; one may be cut off")
        return graph - base, base

    def edges(self, graph: Tensor, first_graph: int) -> tuple[Tensor, list[str]]:
        ends, count = self.ends, len(graph)
        low, high = bounds(ends)
        base = 0 if low == 0 else 1
        if low < 0 or high >= base + count:
            row, side = divmod(first(((ends < 0) | (ends >= base + count)).view(-1)), 2)
            known = f"{self._name}_graph_indicator.txt has the nodes {base} to {base + count - 1}"
            raise self.pairs.error(row, f"unknown node {int(ends[row, side])}: {known}")
        edge_index = torch.empty(2, len(ends), dtype=torch.int32).copy_(ends.T)
        if first_graph == 0 and base == 1 and high < count and _crossing(graph, edge_index) is None:
            if _crossing(graph, edge_index - 1) is None:
                raise DataError(
                    f"{self.pairs.path}: it is ambiguous whether nodes start at 1, or at 0 as graphs do"
                )
            base = 0
        edge_index -= base
        if (at := _crossing(graph, edge_index)) is not None:
            (u, v), (g, h) = ends[at].tolist(), (graph[edge_index[:, at]] + first_graph).tolist()
            raise self.pairs.error(at, f"the edge {u}, {v} joins graph {g} and graph {h}")
        return edge_index, [] if base else ["node ids start at 0"]

    def edge_fields(self) -> dict[str, Any]:
        edges = len(self.ends), "A"
        labels, edge_attr = self.labels("edge_labels", *edges), self.attributes("edge_attributes", *edges)
        if labels is None:
            return {"edge_attr": edge_attr}
        # Edge features are dense, so labels of thousands of kinds stay labels only.
        names = None
        if not (encoded := encode_categories(labels)).matrix.is_sparse:
            edge_attr, names = after_attributes(edge_attr, encoded)
        return {"edge_attr": edge_attr, "edge_feature_names": names, "edge_attrs": {EDGE_LABELS: labels}}

    def labels(self, part: str, count: int, other: str) -> Tensor | None:
        if not self.has(part):
            return None
        values, table = read_integers(*self.read(part))
        self._check_length(table, count, other)
        return values.squeeze(1)

    def attributes(self, part: str, count: int, other: str) -> Tensor | None:
        if not self.has(part):
            return None
        path, raw = self.read(part)
        values, table = read_floats(path, raw)
        self._check_length(table, count, other)
        split_numbers = table.width == 2 and self.pairs.delimiter != b"," and raw.find(b".") < 0
        if table.delimiter == b"," and (split_numbers or _TWO_DECIMAL_COMMAS.match(raw)):
            raise table.error(0, "its commas are ambiguous: they may be decimal commas; write decimal points")
        return values

    def _check_length(self, table: Table, count: int, other: str) -> None:
        if len(table) != count:
            raise DataError(
                f"{table.path}: it has {len(table):,} rows, but {self._name}_{other}.txt has {count:,}; "
                "one may be cut off"
            )


def _crossing(graph: Tensor, edge_index: Tensor) -> int | None:
    """The first pair that joins two graphs."""
    graphs = graph.int().index_select(0, edge_index.view(-1)).view(2, -1)
    return None if graphs[0].equal(graphs[1]) else first(graphs[0] != graphs[1])
