"""Filter a PyG object, which keeps its own edges, their order, its dtypes and its other attributes."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from gbd.data import GraphSet, NodeGraph
from gbd.data.cleaning import Cleaning
from gbd.data.convert.attributes import LEGEND
from gbd.data.convert.edited import DEGREE
from gbd.data.entries import Entries, changed_entries
from gbd.data.features import sparse_matrix
from gbd.data.graphs import WEIGHT_NAMES
from gbd.data.tensors import offsets_of
from gbd.io.copies.rows import cut_rows

# A guard reads no labels, so those that gbd would refuse, as of a regression, are no obstacle.
_READ = {
    "x",
    "edge_index",
    "edge_attr",
    "adj",
    "adj_t",
    "batch",
    "ptr",
    "num_nodes",
    DEGREE,
    *WEIGHT_NAMES,
    *LEGEND,
}
_NEVER_OF_EDGES = {"x", "y", "pos", "face", "batch", "ptr", *LEGEND}


def filtered(graph: Any, kind: type[GraphSet | NodeGraph], cleaning_of: Callable[[Any], Cleaning]) -> Any:
    """A new `Data` or `Batch`, or a list of them, which shares the tensors that do not change."""
    if isinstance(graph, list):
        return [filtered(each, kind, cleaning_of) for each in graph]
    if not isinstance(graph, Data):
        raise TypeError(
            "data must be a GraphSet, a NodeGraph, or PyG's Data, Batch or a list of Data, "
            f"not {type(graph).__name__}"
        )
    cleaning = cleaning_of(kind.from_pyg(_what_a_guard_reads(graph), repeats="first"))
    result = copy(graph)
    if cleaning.cut.any():
        on_cpu = replace(cleaning, data=cleaning.data.to("cpu"), cut=cleaning.cut.cpu())
        _keep_edges(result, ~cut_rows(on_cpu, torch.as_tensor(graph.edge_index).cpu()))
    if cleaning.changes_anything and graph.x is not None:
        cells = changed_entries(cleaning.data.x, cleaning.applied().x)  # degree features follow the edges
        if len(cells.rows):
            result.x = _with_cells(torch.as_tensor(graph.x), cells)
    return result


def _what_a_guard_reads(graph: Data) -> Data:
    part = copy(graph)
    for key in set(graph.keys()) - _READ:
        del part[key]
    if graph.x is None:
        part.num_nodes = graph.num_nodes
    if slices := _slices(graph):
        part._slice_dict = {key: each for key, each in slices.items() if key in _READ}
    return part


def _slices(graph: Data) -> dict[str, Any]:
    """Where each graph's rows start in each attribute of a batch."""
    return getattr(graph, "_slice_dict", {}) if isinstance(graph, Batch) else {}


def _keep_edges(graph: Data, kept: Tensor) -> None:
    """Gives `graph` new values, and changes none in place."""
    slices, places = dict(_slices(graph)), kept.nonzero().flatten()
    starts = slices.get("edge_index")
    if starts is not None and starts[-1] != len(kept):  # edges were added after batching
        starts = None
    sizes = None if starts is None else starts.diff().tolist()
    shortened = {}
    for key, value in graph.items():
        if key in _NEVER_OF_EDGES or key.startswith("node_"):
            continue
        if sizes and _are_lists_of(value, sizes) and _is_of_edges(key, len(kept), graph):
            pieces = zip(value, kept.split(sizes), strict=True)
            shortened[key] = [_taken(piece, mask.nonzero().flatten(), 0) for piece, mask in pieces]
        elif _length(key, value, graph) == len(kept) and _is_of_edges(key, len(kept), graph):
            shortened[key] = _taken(value, places, graph.__cat_dim__(key, value))
            if starts is not None and key in slices:
                slices[key] = offsets_of(kept)[starts.cpu()]
    graph.update(shortened)
    if slices:
        graph._slice_dict = slices


def _is_of_edges(key: str, edges: int, graph: Data) -> bool:
    """For a value with a row for each edge. As in PyG, its name decides if the nodes are as many."""
    graphs = graph.num_graphs if isinstance(graph, Batch) else 1
    return "edge" in key or key in WEIGHT_NAMES or edges not in (graph.num_nodes, graphs)


def _length(key: str, value: Any, graph: Data) -> int | None:
    if isinstance(value, list | tuple):
        return len(value)
    if isinstance(value, Tensor | np.ndarray) and value.ndim:
        dim = graph.__cat_dim__(key, value)
        return value.shape[dim] if isinstance(dim, int) else None
    return None


def _are_lists_of(value: Any, sizes: list[int]) -> bool:
    """A batch joins only tensors. Of other values it keeps one for each graph."""
    if not isinstance(value, list) or not all(isinstance(each, list | tuple | np.ndarray) for each in value):
        return False
    return list(map(len, value)) == sizes


def _taken(value: Any, places: Tensor, dim: int) -> Any:
    if isinstance(value, Tensor):
        return value.index_select(dim, places.to(value.device))
    if isinstance(value, np.ndarray):
        return value.take(places.numpy(), dim)
    return type(value)(value[place] for place in places.tolist())


def _with_cells(x: Tensor, cells: Entries) -> Tensor:
    """In the dtype and layout of `x`, whose other cells may hold more digits than float32 does."""
    values = (cells.values if x.is_floating_point() else cells.values.round()).to(x.dtype)
    if x.layout == torch.strided:
        return x.reshape(len(x), -1).index_put((cells.rows, cells.columns), values).reshape(x.shape)
    old, new = x.to_sparse_coo().coalesce(), torch.stack([cells.rows, cells.columns])
    strides = new.new_tensor([[x.shape[1]], [1]])
    stays = ~torch.isin((old.indices() * strides).sum(0), (new * strides).sum(0))
    indices = torch.cat([old.indices()[:, stays], new[:, values != 0]], 1)
    values = torch.cat([old.values()[stays], values[values != 0]])
    return sparse_matrix(indices, values, (x.shape[0], x.shape[1])).to_sparse(layout=x.layout)
