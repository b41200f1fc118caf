"""From PyG's Data, Batch and data sets, without splitting what PyG has packed already."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset

from gbd.data.adjacency import as_edge_index
from gbd.data.assemble import Repeats
from gbd.data.columns import concatenated, join
from gbd.data.convert.attributes import LEGEND, MASKS, Attributes, absorb
from gbd.data.convert.edited import DEGREE
from gbd.data.features import as_features
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import WEIGHT_NAMES
from gbd.data.node_features import ATTRIBUTES, LABELS
from gbd.data.node_graph import NodeGraph, fresh_ids
from gbd.data.tensors import as_integers, offsets_of
from gbd.errors import DataError

_STRUCTURE = ("edge_index", "num_nodes", "batch", "ptr")
_EXPORTED_FOR_NODES = (LABELS, ATTRIBUTES, DEGREE, "node_id", "node_key", *MASKS)
_LEVELS = {"x": "node", "edge_attr": "edge", **dict.fromkeys([*LEGEND, "graph_id"], "graph")}


def graph_set(graphs: Any, repeats: Repeats) -> GraphSet:
    fields = {"repeats": repeats, "name": _name(graphs)}
    if isinstance(graphs, InMemoryDataset) and (whole := _from_storage(graphs, fields)) is not None:
        return whole if graphs.indices() == range(len(whole)) else whole.select(list(graphs.indices()))
    if isinstance(graphs, Data) and "batch" in graphs:
        return _from_batch(graphs, fields)
    return _from_list(_as_list(graphs), "graph", fields)


def node_graph(graph: Any, repeats: Repeats) -> NodeGraph:
    graphs = _as_list(graph)
    if len(graphs) != 1:
        raise DataError(f"graph holds {len(graphs)} graphs; GraphSet.from_pyg takes many")
    return _from_list(graphs, "node", {"repeats": repeats, "name": _name(graph)})


def _name(graphs: Any) -> str:
    name = getattr(graphs, "name", None)
    return name if isinstance(name, str) else "data"


def _as_list(graphs: Any) -> list[Data]:
    if isinstance(graphs, Data | HeteroData) or not (
        isinstance(graphs, Iterable) or hasattr(graphs, "indices")
    ):
        graphs = [graphs]
    graphs = list(graphs)
    for kind in set(map(type, graphs)):
        if issubclass(kind, HeteroData):
            raise DataError("heterogeneous graphs are not supported; see PyG's to_homogeneous()")
        if not issubclass(kind, Data):
            raise TypeError(f"graphs must be PyG Data objects, not {kind.__name__}")
    if not graphs:
        raise DataError("graphs is empty")
    return graphs


class _Column:
    """One attribute of each graph of a list."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values
        found = concatenated(values)
        self.joined: Tensor | None = found[0] if found else None
        self.lengths = found[1] if found else list(map(_length, values))


def _from_list(graphs: list[Data], task: str, fields: dict[str, Any]) -> Any:
    values = _by_key([graph._store._mapping for graph in graphs])  # to_dict() takes a third of PyG's collate
    _refuse_adjacency_matrices(values)
    edge_index, edges = _joined_edges(values.get("edge_index", [None] * len(graphs)))
    columns = {key: _Column(values[key]) for key in values if key not in _STRUCTURE}
    rows = columns.get("x") or (columns.get("y") if task == "node" else None)
    if rows is None or "num_nodes" in values or -1 in rows.lengths:
        nodes = [graph.num_nodes or 0 for graph in graphs]
    else:
        nodes = rows.lengths
    counts = {"node": nodes, "edge": edges, "graph": [1] * len(graphs)}
    found = Attributes()
    for key, column in columns.items():
        if _lacks_new_nodes(key, column, counts, task):
            column = _Column(list(map(partial(_padded, key, column.values), column.values, nodes)))
            found.notes += (
                [] if key in (DEGREE, LABELS) else [f"{key} has no value for added nodes: left blank"]
            )
        _place(found, key, column, counts, task)
    node_offsets, edge_offsets = (np.array([0, *sizes]).cumsum() for sizes in (nodes, edges))
    edge_index = _number_across(edge_index, node_offsets, edge_offsets)
    return absorb(task, edge_index, torch.from_numpy(node_offsets), found, **fields)


def _lacks_new_nodes(key: str, column: _Column, counts: dict[str, list[int]], task: str) -> bool:
    """Whether it is an attribute of nodes, which was not extended when nodes or graphs were appended."""
    if key in ("y", *_LEVELS) or _level(key, column.lengths, counts, task) or max(column.lengths) < 1:
        return False
    if not all(isinstance(value, Tensor | list | None) for value in column.values):
        return False
    spare = np.subtract(counts["node"], column.lengths)
    return bool((spare >= 0).all() and (key in _EXPORTED_FOR_NODES or (spare == 0).mean() > 0.5))


def _padded(key: str, column: list[Any], value: Any, nodes: int) -> Any:
    value = next(each for each in column if _length(each) > 0)[:0] if _length(value) < 0 else value
    if isinstance(value, Tensor):
        return torch.cat([value, value.new_full((nodes - len(value), *value.shape[1:]), -(key == DEGREE))])
    if key == "node_id":
        return [*value, *fresh_ids(value, nodes - len(value))]
    return value + [None] * (nodes - len(value))


def _by_key(stores: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Each attribute's values, with None where a graph lacks it."""
    keys = [*stores[0], *sorted(set().union(*stores) - stores[0].keys())]
    return {key: list(map(dict.get, stores, repeat(key))) for key in keys}


def _joined_edges(parts: list[Any]) -> tuple[Tensor, list[int]]:
    """The pairs of all graphs, and how many each has."""
    if joined := concatenated(parts, 1):
        return as_edge_index(joined[0]), joined[1]
    parts = [_edge_index(part) for part in parts]
    return torch.cat(parts, 1), [part.shape[1] for part in parts]


def _edge_index(value: Any) -> Tensor:
    """A plain tensor, also of PyG's EdgeIndex."""
    return as_edge_index(
        () if value is None else value.as_tensor() if isinstance(value, EdgeIndex) else value
    )


def _refuse_adjacency_matrices(keys: Mapping[str, Any]) -> None:
    if "edge_index" not in keys and ("adj_t" in keys or "adj" in keys):
        raise DataError("the edges must be in edge_index, not in an adjacency matrix")


def _length(value: Any) -> int:
    """The number of rows, or -1 for what has none."""
    if hasattr(value, "shape"):
        return value.shape[0] if len(value.shape) else -1
    return len(value) if isinstance(value, list | tuple) else -1


def _level(key: str, lengths: Any, counts: Mapping[str, Any], task: str) -> str | None:
    """Whether an attribute with those numbers of rows belongs to nodes, to edges or to graphs."""
    if fixed := task if key == "y" else _LEVELS.get(key):
        order = [fixed]
    elif "index" in key or key == "face":  # PyG joins these along another axis
        order = []
    else:
        order = ["edge", "node", "graph"] if "edge" in key else ["node", "edge", "graph"]
    return next((level for level in order if lengths == counts[level]), None)


def _place(found: Attributes, key: str, column: _Column, counts: dict[str, list[int]], task: str) -> None:
    values, level = column.values, _level(key, column.lengths, counts, task)
    if level and column.joined is not None:
        getattr(found, level)[key] = column.joined
    elif key == "y" and task == "graph":
        found.graph[key] = _graph_labels(values, column.lengths, counts["node"])
    elif key in ("x", "y", "edge_attr"):
        level = _LEVELS.get(key, task)
        getattr(found, level)[key] = _required_rows(key, column, level, counts[level])
    elif level and all(isinstance(v, Tensor) and v.shape[1:] == values[0].shape[1:] for v in values):
        getattr(found, level)[key] = join(values, key)
    elif level in ("node", "edge") and all(isinstance(value, list) for value in values):
        getattr(found, level)[key] = tuple(chain.from_iterable(values))
    elif key in WEIGHT_NAMES and max(column.lengths) > 1:
        raise DataError(f"{key} has no value for each edge: extend or cut it along with edge_index")
    else:
        found.graph[key] = tuple(values)
        if key.startswith(("node_", "edge_")) and max(column.lengths) > 1:
            found.notes.append(
                f"{key} has no row for each node or edge: kept it as an attribute of its graph"
            )


def _required_rows(key: str, column: _Column, level: str, counts: list[int]) -> Any:
    values = []
    for graph, (value, length, count) in enumerate(zip(column.values, column.lengths, counts, strict=True)):
        if count or level == "node":  # a graph with no edge often has no edge_attr
            if length != count:
                raise DataError(f"graph {graph} has {max(length, 0)} rows of {key} for {count} {level}s")
            values.append(value)
    values = values or column.values[:1]
    if set(map(type, values)) == {Tensor}:
        return join(values, key)
    return values[0] if key == "y" else join([as_features(value, key) for value in values], key)


def _graph_labels(values: list[Any], lengths: list[int], nodes: list[int]) -> Any:
    if max(lengths) > 1:
        if lengths == nodes:
            raise DataError("y has a label for each node: use NodeGraph.from_pyg for node classification")
        raise DataError(f"y has {max(lengths)} values for one graph: multi-label data is not supported")
    if min(lengths) == 1 and set(map(type, values)) == {Tensor}:
        return join(values, "y")
    return [_plain(value[0] if length == 1 else value) for value, length in zip(values, lengths, strict=True)]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _number_across(edge_index: Tensor, node_offsets: np.ndarray, edge_offsets: np.ndarray) -> Tensor:
    """From each graph's own node numbers to numbers across all graphs."""
    local, sizes, counts = edge_index.cpu().numpy(), np.diff(node_offsets), np.diff(edge_offsets)
    graphs = counts.nonzero()[0]
    unsigned = local.view(f"u{local.itemsize}")  # which makes a negative number a large one
    highest = np.maximum.reduceat(unsigned, edge_offsets[graphs], 1).max(0)
    if len(wrong := (highest >= sizes[graphs]).nonzero()[0]):
        graph, node = graphs[wrong[0]], highest.view(local.dtype)[wrong[0]]
        raise DataError(f"edge_index of graph {graph} has {node}, and the graph has {sizes[graph]} nodes")
    across = local.astype(np.int32)
    across += node_offsets[:-1].astype(np.int32).repeat(counts)
    return torch.from_numpy(across).to(edge_index.device)


def _packed(store: dict[str, Any], counts: dict[str, int]) -> Attributes | None:
    """The attributes of graphs that lie end to end, if each is a tensor with rows of one kind."""
    _refuse_adjacency_matrices(store)
    found = Attributes()
    for key, value in store.items():
        if key not in _STRUCTURE:
            level = _level(key, _length(value), counts, "graph")
            if level is None or not isinstance(value, Tensor):
                return None
            getattr(found, level)[key] = join([value], key)
    return found


def _from_storage(dataset: InMemoryDataset, fields: dict[str, Any]) -> GraphSet | None:
    data, slices = dataset._data, dataset.slices
    if dataset.transform or type(dataset).get is not InMemoryDataset.get or not isinstance(data, Data):
        return None
    if not slices or "x" not in slices or "edge_index" not in slices:
        return None
    nodes, edges = slices["x"], slices["edge_index"]
    found = _packed(data.to_dict(), {"node": int(nodes[-1]), "edge": int(edges[-1]), "graph": len(nodes) - 1})
    if found is None:
        return None
    edge_index = _number_across(_edge_index(data.edge_index), nodes.cpu().numpy(), edges.cpu().numpy())
    return absorb("graph", edge_index, nodes, found, **fields)


def _from_batch(batch: Data, fields: dict[str, Any]) -> GraphSet:
    graph = as_integers(batch.batch, "batch")
    if (graph.diff() < 0).any() or (graph < 0).any():
        raise DataError("batch must number the graphs from 0, in rising order")
    node_offsets = batch.ptr if "ptr" in batch else offsets_of(graph.bincount())
    edge_index = _edge_index(batch.edge_index)
    counts = {"node": len(graph), "edge": edge_index.shape[1], "graph": len(node_offsets) - 1}
    if (found := _packed(batch.to_dict(), counts)) is not None:
        return absorb("graph", edge_index, node_offsets, found, **fields)
    if not isinstance(batch, Batch):
        raise DataError("each attribute of graphs must be a tensor with a row for each node, edge or graph")
    return _from_list(batch.to_data_list(), "graph", fields)
