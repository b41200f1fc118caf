"""To PyG's Data and Batch."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from gbd.data.columns import copied, join
from gbd.data.convert.attributes import LISTS, Attributes, export
from gbd.data.features import sparse_matrix
from gbd.data.graph_set import GraphSet
from gbd.data.node_graph import NodeGraph


def single_graph(graph: NodeGraph) -> Data:
    found = export(graph)
    data = Data()
    for key, column in found.graph.items():
        data[key] = column[0] if isinstance(column, tuple) else column.clone()
    for key, column in {**found.edge, **found.node, "edge_index": graph.edge_index}.items():
        data[key] = list(column) if isinstance(column, tuple) else join([column], key)
    return data


def graph_list(graphs: GraphSet) -> list[Data]:
    """As in PyG's own data sets, the features of each graph are a view of one packed copy."""
    found = _with_text_legend(_copy_of(export(graphs)))
    pieces = {
        **{
            key: column if isinstance(column, tuple) else column.split(1)
            for key, column in found.graph.items()
        },
        **{key: _split(column, graphs.edge_offsets) for key, column in found.edge.items()},
        **{key: _split(column, graphs.node_offsets) for key, column in found.node.items()},
        "edge_index": _local_edge_index(graphs).split(graphs.edge_offsets.diff().tolist(), 1),
    }
    result = [Data() for _ in range(len(graphs))]
    stores = [data._store._mapping for data in result]  # setting an attribute costs as much as a Data
    for key, values in pieces.items():
        for store, value in zip(stores, values, strict=False):  # an empty tensor splits into one piece
            if value is not None:
                store[key] = value
    return result


def _local_edge_index(graphs: GraphSet) -> Tensor:
    """In NumPy, whose repeat is several times quicker than torch's."""
    adjacency, node_offsets = graphs.adjacency.to("cpu"), graphs.node_offsets.cpu().numpy()
    starts, degrees = node_offsets[:-1].astype(np.int32), adjacency.offsets.diff().numpy()
    local = np.empty((2, len(adjacency.neighbors)), np.int64)
    local[0] = (np.arange(graphs.num_nodes, dtype=np.int32) - starts.repeat(np.diff(node_offsets))).repeat(
        degrees
    )
    local[1] = adjacency.neighbors.numpy() - starts.repeat(graphs.edge_offsets.diff().cpu().numpy())
    return torch.from_numpy(local).to(graphs.device)


def batch(graphs: GraphSet, ids: Any) -> Batch:
    """With dense features, which is what models expect."""
    graphs = graphs if ids is None else graphs.select(ids)
    found = _with_text_legend(_copy_of(export(graphs)) if ids is None else export(graphs))
    every = torch.arange(len(graphs) + 1)
    node_offsets, edge_offsets = graphs.node_offsets.cpu(), graphs.edge_offsets.cpu()
    packed = Batch(_base_cls=Data)
    # What Batch.from_data_list would record, so that indexing and to_data_list work.
    slices, shifts = {"edge_index": edge_offsets}, {"edge_index": node_offsets[:-1]}
    unshifted = torch.zeros_like(every[1:])
    for columns, offsets in ((found.graph, every), (found.edge, edge_offsets), (found.node, node_offsets)):
        for key, column in columns.items():
            if isinstance(column, Tensor):
                packed[key], slices[key], shifts[key] = column.to_dense(), offsets, unshifted
            else:
                packed[key] = list(column if offsets is every else _split(column, offsets))
                slices[key], shifts[key] = every, unshifted
    packed["edge_index"] = graphs.edge_index.clone()
    packed["batch"], packed["ptr"] = graphs.batch.clone(), graphs.node_offsets.clone()
    packed._num_graphs, packed._slice_dict, packed._inc_dict = len(graphs), slices, shifts
    return packed


def _with_text_legend(found: Attributes) -> Attributes:
    for key in found.graph.keys() & LISTS:
        found.graph[key] = tuple(map(json.dumps, found.graph[key][:1])) * len(found.graph[key])
    return found


def _copy_of(found: Attributes) -> Attributes:
    return Attributes(copied(found.node), copied(found.edge), copied(found.graph))


def _split(column: Any, offsets: Tensor) -> Sequence[Any]:
    if isinstance(column, tuple):
        return [list(column[start:end]) for start, end in pairwise(offsets.tolist())]
    sizes = offsets.diff().tolist()
    if not column.is_sparse:
        return column.split(sizes)
    rows, columns = column.indices()
    counts = torch.searchsorted(rows, offsets).diff()
    local = torch.stack([rows - offsets[:-1].repeat_interleave(counts), columns])
    parts = zip(local.split(counts.tolist(), 1), column.values().split(counts.tolist()), sizes, strict=True)
    return [sparse_matrix(indices, values, (size, column.shape[1])) for indices, values, size in parts]
