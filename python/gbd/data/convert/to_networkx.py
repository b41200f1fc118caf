"""To networkx graphs, with plain Python values as attributes."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import networkx as nx
import torch
from torch import Tensor

from gbd.data.columns import Columns, take
from gbd.data.convert.attributes import export, listed_entries
from gbd.data.graphs import Graphs
from gbd.data.tensors import owners

_MOSTLY_ZEROS = 0.1


@contextmanager
def _without_collections() -> Iterator[None]:
    """Millions of new containers would set off collections that free nothing and take most of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_without_collections()
def graphs(data: Graphs) -> list[Any]:
    """Directed graphs if the two directions of some edge have different values, else undirected ones."""
    found = export(data)
    node_offsets = data.node_offsets
    local = torch.arange(data.num_nodes, device=data.device) - node_offsets[owners(node_offsets)]
    ids, keys = found.node.pop("node_id", local), found.node.pop("node_key", ())
    names = _values(ids)
    for node, key in enumerate(keys):
        names[node] = names[node] if key is None else _hashable(key)

    entries, directed = listed_entries(data)
    successors: list[dict[Any, Any]] = [{} for _ in names]
    predecessors = [{} for _ in names] if directed else successors
    edge_rows = _rows(take(found.edge, entries), len(entries))
    for u, v, row in zip(*data.edge_index[:, entries].tolist(), edge_rows, strict=True):
        successors[u][names[v]] = predecessors[v][names[u]] = row

    # networkx's own dictionaries are filled, since add_nodes_from and add_edges_from copy every row.
    tables = {"_node": _rows(found.node, len(names)), "_adj": successors}
    tables.update({"_pred": predecessors} if directed else {})
    result = [nx.DiGraph() if directed else nx.Graph() for _ in range(data.num_graphs)]
    spans = pairwise(node_offsets.tolist())
    for graph, row, (start, end) in zip(result, _rows(found.graph, len(result)), spans, strict=True):
        graph.graph.update(row)
        for table, rows in tables.items():
            getattr(graph, table).update(zip(names[start:end], rows[start:end], strict=True))
    return result


def _hashable(key: Any) -> Any:
    """A saved file gives back lists where the names were tuples."""
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _values(column: Any) -> list[Any]:
    if not isinstance(column, Tensor):
        return list(column)
    matrix = column.to_dense()
    if matrix.dim() != 2 or matrix.dtype != torch.float32:
        return matrix.tolist()
    cells = matrix.cpu().numpy().reshape(-1)
    if len(filled := (cells != 0).nonzero()[0]) >= _MOSTLY_ZEROS * len(cells):
        return matrix.tolist()
    # All zeros are then one object, which saves three quarters of the memory.
    rows = [[0.0] * matrix.shape[1] for _ in range(len(matrix))]
    places = (part.tolist() for part in divmod(filled, matrix.shape[1]))
    for row, at, value in zip(*places, cells[filled].tolist(), strict=True):
        rows[row][at] = value
    return rows


def _rows(columns: Columns, count: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, column in columns.items():
        for row, value in zip(rows, _values(column), strict=True):
            if value is not None:
                row[key] = value
    return rows
