"""Steps that several formats share."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gbd.data.columns import take
from gbd.data.features import from_rows
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.labels import UNLABELLED
from gbd.data.task import TASKS
from gbd.data.tensors import as_integers, as_tensor, check_offsets, check_range, offsets_of
from gbd.errors import DataError


class SetRows(NamedTuple):
    """How the rows of a set's files refer to each other."""

    graph: Tensor
    """For each row of nodes, its row of graphs."""
    edge_index: Tensor
    """[2, rows of edges]: the rows of nodes that each joins."""


class Csr:
    """The pattern of a matrix, from untrusted CSR arrays."""

    def __init__(self, name: str, indptr: Any, indices: Any, shape: Any) -> None:
        offsets, self.columns = as_integers(indptr, f"{name} indptr"), as_tensor(indices, f"{name} indices")
        if self.columns.dtype != torch.int32:
            self.columns = as_integers(self.columns, f"{name} indices")
        sizes = as_integers(shape, f"{name} shape").view(-1).tolist()
        if len(sizes) != 2 or min(sizes) < 0 or offsets.shape != (sizes[0] + 1,) or self.columns.dim() != 1:
            raise DataError(f"{name} has the shape {sizes[:3]}, which its indptr and indices do not fit")
        check_offsets(offsets, len(self.columns), f"{name} indptr")
        check_range(self.columns, 0, sizes[1], f"{name} indices")
        self.name, self.sizes, (self.rows, self.width) = name, offsets.diff(), sizes

    def edge_index(self) -> Tensor:
        return torch.stack([torch.repeat_interleave(self.sizes), self.columns.long()])

    def values(self, data: Any) -> Tensor:
        values = as_tensor(data, f"{self.name} data").float()
        if values.shape != self.columns.shape:
            raise DataError(f"{self.name} has {values.numel()} values for {len(self.columns)} indices")
        return values


def csr_features(name: str, indptr: Any, indices: Any, data: Any, shape: Any) -> Tensor:
    csr = Csr(name, indptr, indices, shape)
    return from_rows(torch.arange(csr.rows), csr.sizes, csr.columns, csr.values(data), (csr.rows, csr.width))


def needed(arrays: dict[str, Any], path: Path, *keys: str) -> list[Any]:
    for key in keys:
        if key not in arrays:
            raise DataError(
                f"{path}: it has no array {key!r}, only {', '.join(map(repr, list(arrays)[:12]))}"
            )
        if arrays[key] is None:
            raise DataError(f"{path}: its array {key!r} holds pickled Python objects, which are never loaded")
    return [arrays[key] for key in keys]


def without_self_loops(edge_index: Tensor) -> tuple[Tensor, list[str]]:
    """For the public sets whose published sizes leave them out. Returns a note too."""
    loops = edge_index[0] == edge_index[1]
    count = len(edge_index[0, loops].unique())
    return (edge_index[:, ~loops], [f"removed {count:,} self-loops"]) if count else (edge_index, [])


def grouped_set(
    graph: Tensor, count: int, edge_index: Tensor, nodes: dict[str, Any], **fields: Any
) -> GraphSet:
    """A set of `count` graphs from each node's graph, in any order. `nodes` holds the fields of nodes."""
    if (graph.diff() < 0).any():
        order = graph.argsort(stable=True)
        by_node = {key: value for key, value in nodes.items() if key != "feature_names"}
        nodes, edge_index = nodes | take(by_node, order), order.argsort()[edge_index]
    sizes = graph.bincount(minlength=count)
    if empty := int((sizes == 0).sum()):
        fields["notes"] = [*fields.get("notes", ()), f"{empty:,} graphs have no node"]
    return GraphSet.from_edges(edge_index, offsets_of(sizes), copy=False, **nodes, **fields)


def integer_labels(data: Graphs) -> np.ndarray | None:
    """The labels as the user wrote them, if all are integers, with -1 for unlabelled nodes."""
    names = data.class_names
    if not all(
        name.removeprefix("-").isdecimal() and len(name) < 16 and str(int(name)) == name for name in names
    ):
        return None
    if "-1" in names if TASKS[data.task].minus_one_is_unlabelled else (data.y < 0).any():
        return None
    return np.array([*map(int, names), UNLABELLED], np.int64)[data.y.numpy()]


def are_keys(ids: tuple[str, ...] | None) -> bool:
    """Whether a file could tell rows apart by these ids."""
    return ids is not None and len({text for text in ids if text and text == text.strip()}) == len(ids)
