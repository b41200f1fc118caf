"""From networkx graphs. Nodes keep their order, and their names become ids."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import torch

from gbd.data.assemble import Repeats
from gbd.data.columns import take
from gbd.data.convert.attributes import MASKS, Attributes, absorb
from gbd.data.convert.plain_values import ID_NAMES, LABEL_NAMES, as_numbers, values_by_name
from gbd.data.graph_set import GraphSet
from gbd.data.node_features import LABELS
from gbd.data.node_graph import NodeGraph
from gbd.data.tensors import as_tensor, offsets_of
from gbd.errors import DataError

_DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}
_NO_FEATURES = {*LABEL_NAMES, *ID_NAMES, *MASKS, LABELS, "valid_mask", "split"}


def graph_set(graphs: Iterable[Any], y: Any, repeats: Repeats) -> GraphSet:
    return _convert([graphs] if isinstance(graphs, nx.Graph) else list(graphs), "graph", y, repeats)


def node_graph(graph: Any, y: Any, repeats: Repeats) -> NodeGraph:
    if isinstance(y, Mapping):
        y = [y.get(node) for node in graph]
    return _convert([graph], "node", y, repeats)


def _convert(graphs: list[Any], task: str, y: Any, repeats: Repeats) -> Any:
    for graph in graphs:
        if not isinstance(graph, nx.Graph):
            raise TypeError(f"graphs must be networkx graphs, not {type(graph).__name__}")
    names = [node for graph in graphs for node in graph]
    edge_index, edge_rows, given = edges_of(graphs)
    node_rows = [row for graph in graphs for _, row in graph.nodes(data=True)]
    found = Attributes(
        _columns(node_rows, "x"),
        take(_columns(edge_rows, "edge_attr"), given),
        _columns([graph.graph for graph in graphs], None),
    )
    if names != [node for graph in graphs for node in range(len(graph))]:
        found.node["node_id"] = tuple(map(str, names))
        if any(type(name) is not str for name in names):
            found.node["node_key"] = tuple(names)
    if isinstance(y, str):
        if y not in found.labelled(task):
            raise DataError(f"y is {y!r}, and no {task} has that attribute")
        y = found.labelled(task).pop(y)
    features = {} if "x" in found.node else _plain_features(node_rows, found, y if task == "node" else None)
    node_offsets = offsets_of(torch.tensor([len(graph) for graph in graphs], dtype=torch.int64))

    def locate_edge(pair: int) -> str:
        return "edge ({!r}, {!r})".format(*(names[node] for node in edge_index[:, pair].tolist()))

    return absorb(
        task, edge_index, node_offsets, found, y=y, repeats=repeats, locate_edge=locate_edge, **features
    )


def _plain_features(rows: Sequence[Mapping[str, Any]], found: Attributes, y: Any) -> dict[str, Any]:
    """Puts the nodes' numbers into "x". They stay attributes too, and so come back as they were."""
    labels = y.tolist() if hasattr(y, "tolist") else list(y) if isinstance(y, Sequence) else None
    features = {}
    for name, values in values_by_name(rows).items():
        is_reserved = name not in found.node or name.lower() in _NO_FEATURES
        if is_reserved or values == labels or (numbers := as_numbers(values)) is None:
            continue
        if (np.abs(numbers) <= np.finfo(np.float32).max).all():
            features[name] = numbers
        else:
            found.notes.append(
                f"the attribute {name!r} is no feature, as some node has no finite value for it"
            )
    if not features:
        return {}
    found.node["x"] = torch.from_numpy(np.column_stack(list(features.values())))
    found.notes.append(f"took the node attributes {', '.join(map(repr, features))} as features")
    return {"feature_names": tuple(features)}


class Edges(NamedTuple):
    pairs: torch.Tensor
    """[2, pairs], with both directions of undirected edges."""
    rows: list[Mapping[str, Any]]
    """The attributes of each edge."""
    edge_of_pair: torch.Tensor


def edges_of(graphs: list[Any]) -> Edges:
    ends: list[int] = []
    rows: list[Mapping[str, Any]] = []
    undirected: list[bool] = []
    start = 0
    for graph in graphs:
        index = {node: at for at, node in enumerate(graph, start)}
        for u, v, row in graph.edges(data=True):
            ends += index[u], index[v]
            rows.append(row)
        undirected += [not graph.is_directed()] * (len(rows) - len(undirected))
        start += len(index)
    pairs = torch.from_numpy(np.array(ends, np.int64)).view(-1, 2).T
    mirrored = (torch.tensor(undirected, dtype=torch.bool) & (pairs[0] != pairs[1])).nonzero().view(-1)
    return Edges(
        torch.cat([pairs, pairs[:, mirrored].flip(0)], 1),
        rows,
        torch.cat([torch.arange(len(rows)), mirrored]),
    )


def _columns(rows: Sequence[Mapping[str, Any]], features: str | None) -> dict[str, Any]:
    columns = {}
    for key, values in values_by_name(rows).items():
        if key != features:
            columns[key] = as_column(values)
        elif any(value is None for value in values):
            raise DataError(f"the attribute {key!r} is missing from some of the graph")
        else:
            plain = [value.tolist() if isinstance(value, torch.Tensor) else value for value in values]
            columns[key] = as_tensor(plain, key)
    return columns


def as_column(values: list[Any]) -> Any:
    """A tensor where that loses nothing: for numbers of one type, or equally long lists of them."""
    items = values
    if set(map(type, values)) == {list} and len(set(map(len, values))) == 1:
        items = list(chain.from_iterable(values))
    kinds = set(map(type, items))
    dtype = _DTYPES.get(kinds.pop()) if len(kinds) == 1 else None
    if dtype is None or (dtype == torch.int64 and max(map(abs, items)) >= 1 << 63):
        return tuple(values)
    return torch.tensor(values, dtype=dtype)
