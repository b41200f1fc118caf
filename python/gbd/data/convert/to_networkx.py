"""To networkx graphs, with plain Python values as attributes."""

from itertools import pairwise
from typing import Any

import networkx as nx
import torch
from torch import Tensor

from gbd.data.columns import Columns, take
from gbd.data.convert.attributes import export, listed_entries
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.tensors import owners


def graphs(data: Graphs) -> list[Any]:
    """Directed graphs if the two directions of some edge have different values, else undirected ones."""
    found = export(data)
    node_offsets = data.node_offsets if isinstance(data, GraphSet) else torch.tensor([0, data.num_nodes])
    node_offsets = node_offsets.to(data.device)
    local = torch.arange(data.num_nodes, device=data.device) - node_offsets[owners(node_offsets)]
    ids, keys = found.node.pop("node_id", local), found.node.pop("node_key", ())
    names = _values(ids)
    for node, key in enumerate(keys):
        names[node] = names[node] if key is None else _hashable(key)

    entries, directed = listed_entries(data)
    u, v = data.edge_index[:, entries]
    nodes = list(zip(names, _rows(found.node, data.num_nodes), strict=True))
    edges = list(
        zip(
            map(names.__getitem__, u.tolist()),
            map(names.__getitem__, v.tolist()),
            _rows(take(found.edge, entries), len(entries)),
            strict=True,
        )
    )
    result = []
    spans = pairwise(zip(node_offsets.tolist(), torch.searchsorted(u, node_offsets).tolist(), strict=True))
    for (start, end), row in zip(spans, _rows(found.graph, data.num_graphs), strict=True):
        graph = nx.DiGraph() if directed else nx.Graph()
        graph.graph.update(row)
        graph.add_nodes_from(nodes[start[0] : end[0]])
        graph.add_edges_from(edges[start[1] : end[1]])
        result.append(graph)
    return result


def _hashable(key: Any) -> Any:
    """A saved file gives back lists where the names were tuples."""
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _values(column: Any) -> list[Any]:
    return column.to_dense().tolist() if isinstance(column, Tensor) else list(column)


def _rows(columns: Columns, count: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, column in columns.items():
        for row, value in zip(rows, _values(column), strict=True):
            if value is not None:
                row[key] = value
    return rows
