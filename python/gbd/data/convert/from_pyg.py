"""From PyG's Data, Batch and data sets, without splitting what PyG has packed already."""

import contextlib
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset

from gbd.data.adjacency import as_edge_index
from gbd.data.assemble import Repeats
from gbd.data.columns import join
from gbd.data.convert.attributes import LEGEND, Attributes, absorb
from gbd.data.features import as_features
from gbd.data.graph_set import GraphSet
from gbd.data.node_graph import NodeGraph
from gbd.data.tensors import as_integers, offsets_of
from gbd.errors import DataError

_STRUCTURE = ("edge_index", "num_nodes", "batch", "ptr")
_LEVELS = {"x": "node", "edge_attr": "edge", **dict.fromkeys([*LEGEND, "graph_id"], "graph")}


def graph_set(graphs: Any, repeats: Repeats) -> GraphSet:
    _refuse_heterogeneous(graphs)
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


def _refuse_heterogeneous(graph: Any) -> None:
    if isinstance(graph, HeteroData):
        raise DataError("heterogeneous graphs are not supported; see PyG's to_homogeneous()")


def _as_list(graphs: Any) -> list[Data]:
    if isinstance(graphs, Data | HeteroData) or not (
        isinstance(graphs, Iterable) or hasattr(graphs, "indices")
    ):
        graphs = [graphs]
    graphs = list(graphs)
    for graph in {type(graph): graph for graph in graphs}.values():
        _refuse_heterogeneous(graph)
        if not isinstance(graph, Data):
            raise TypeError(f"graphs must be PyG Data objects, not {type(graph).__name__}")
    if not graphs:
        raise DataError("graphs is empty")
    return graphs


def _from_list(graphs: list[Data], task: str, fields: dict[str, Any]) -> Any:
    stores = [graph._store._mapping for graph in graphs]  # to_dict() alone takes a third of PyG's collate
    columns = {
        key: [store.get(key) for store in stores] for key in dict.fromkeys(chain.from_iterable(stores))
    }
    _refuse_adjacency_matrices(columns)
    edge_index, edges = _joined_edges(columns.get("edge_index", [None] * len(graphs)))
    lengths = {key: _lengths(values) for key, values in columns.items() if key not in _STRUCTURE}
    nodes = lengths.get("x") or (lengths.get("y") if task == "node" else None)
    if nodes is None or "num_nodes" in columns or -1 in nodes:
        nodes = [graph.num_nodes or 0 for graph in graphs]
    counts = {"node": nodes, "edge": edges, "graph": [1] * len(graphs)}
    found = Attributes()
    for key in lengths:
        _place(found, key, columns[key], lengths[key], counts, task)
    node_offsets, edge_offsets = (torch.from_numpy(np.cumsum([0, *sizes])) for sizes in (nodes, edges))
    return absorb(task, _number_across(edge_index, node_offsets, edge_offsets), node_offsets, found, **fields)


def _joined_edges(parts: list[Any]) -> tuple[Tensor, list[int]]:
    """The pairs of all graphs, and how many each has."""
    if set(map(type, parts)) == {Tensor}:
        with contextlib.suppress(RuntimeError, IndexError):
            return as_edge_index(torch.cat(parts, 1)), [part.shape[1] for part in parts]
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


def _lengths(values: list[Any]) -> list[int]:
    try:
        return [value.shape[0] for value in values]
    except (AttributeError, IndexError):
        return list(map(_length, values))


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


def _place(
    found: Attributes,
    key: str,
    values: list[Any],
    lengths: list[int],
    counts: dict[str, list[int]],
    task: str,
) -> None:
    if key == "y" and task == "graph":
        found.graph[key] = _graph_labels(values, lengths, counts["node"])
        return
    if key == "edge_attr":  # a graph with no edge often has none
        values = [value for value, count in zip(values, counts["edge"], strict=True) if count] or values[:1]
        lengths = [length if count else 0 for length, count in zip(lengths, counts["edge"], strict=True)]
    level = _level(key, lengths, counts, task)
    if key in ("x", "y", "edge_attr"):
        if level is None:
            level = _LEVELS.get(key, task)
            at = next(at for at, count in enumerate(counts[level]) if lengths[at] != count)
            raise DataError(
                f"graph {at} has {max(lengths[at], 0)} rows of {key} for {counts[level][at]} {level}s"
            )
        getattr(found, level)[key] = _joined(values, key)
    elif level and all(isinstance(v, Tensor) and v.shape[1:] == values[0].shape[1:] for v in values):
        getattr(found, level)[key] = join(values, key)
    elif level in ("node", "edge") and all(isinstance(value, list) for value in values):
        getattr(found, level)[key] = tuple(chain.from_iterable(values))
    else:
        found.graph[key] = tuple(values)


def _joined(values: list[Any], key: str) -> Any:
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


def _number_across(edge_index: Tensor, node_offsets: Tensor, edge_offsets: Tensor) -> Tensor:
    """From each graph's own node numbers to numbers across all graphs."""
    local, sizes, counts = edge_index.cpu().numpy(), node_offsets.diff().numpy(), edge_offsets.diff().numpy()
    if len(graphs := counts.nonzero()[0]):
        starts = edge_offsets.numpy()[graphs]
        low, high = np.minimum.reduceat(local, starts, 1).min(0), np.maximum.reduceat(local, starts, 1).max(0)
        if len(wrong := ((low < 0) | (high >= sizes[graphs])).nonzero()[0]):
            at, graph = wrong[0], graphs[wrong[0]]
            node = low[at] if low[at] < 0 else high[at]
            raise DataError(f"edge_index of graph {graph} has {node}, and the graph has {sizes[graph]} nodes")
    across = local.astype(np.int32)
    across += node_offsets[:-1].int().numpy().repeat(counts)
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
    return absorb("graph", _number_across(_edge_index(data.edge_index), nodes, edges), nodes, found, **fields)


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
