"""A folder with nodes.csv and edges.csv, and with graphs.csv for a set of graphs."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gbd.data.assemble import Repeats
from gbd.data.columns import Columns, take
from gbd.data.formats import extras
from gbd.data.formats.csv_keys import check_ids, find_known, read_labels, read_split, scoped
from gbd.data.formats.folder import Folder
from gbd.data.formats.parts import are_keys, grouped_set
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.labels import numbered
from gbd.data.node_features import feature_fields
from gbd.data.node_graph import NodeGraph
from gbd.data.split import PARTS
from gbd.data.tensors import first
from gbd.data.text import cells
from gbd.data.text.sheet import Sheet, write_table
from gbd.data.text.table import shown
from gbd.errors import DataError

FILES = ("nodes.csv", "edges.csv", "graphs.csv")
_NODE_KEYS = ("id", "label", "graph", "split")
_EDGE_KEYS = ("source", "target", "graph", "id", "label")
_UNKNOWN_NODE = "node {}: nodes.csv has no such id"
_UNKNOWN_GRAPH = "graph {}: graphs.csv has no such graph"


def read(folder: Folder, repeats: Repeats) -> Graphs:
    is_set, escaped = "graphs.csv" in folder, extras.FILE in folder
    nodes = Sheet(
        *folder.read("nodes.csv"), ("id", "graph" if is_set else "label|graph"), _NODE_KEYS, escaped
    )
    if "graph" in nodes and not is_set:
        raise DataError(
            f"{nodes.table.path}: it has a 'graph' column, but graphs.csv, with their labels, is missing"
        )
    edges = Sheet(*folder.read("edges.csv"), ("source", "target"), _EDGE_KEYS, escaped)
    edge_values = edges.values()
    unused = [key for key in ("id", "label", *(() if is_set else ("graph",))) if key in edges]
    fields = {
        "edge_attr": edge_values.numbers,
        "edge_feature_names": edge_values.names,
        "edge_attrs": {
            **edge_values.text,
            **{f"edge_{key}": tuple(edges[key].to_pylist()) for key in unused},
        },
        "name": folder.path.resolve().name,
        "repeats": repeats,
        "locate_edge": edges.table.locate,
    }
    if not len(edges):
        edges.notes.append("edges.csv has no rows")
    if is_set:
        graphs = Sheet(*folder.read("graphs.csv"), ("graph|id", "label"), _NODE_KEYS, escaped)
        return _read_set(nodes, edges, graphs, fields)
    return _read_graph(nodes, edges, fields)


def _read_graph(nodes: Sheet, edges: Sheet, fields: dict[str, Any]) -> NodeGraph:
    ids = nodes["id"]
    check_ids(nodes, ids)
    values = nodes.values()
    y, class_names = read_labels(nodes)
    edge_index = find_known(edges, ids, _UNKNOWN_NODE, edges["source"], edges["target"])
    last = len(nodes) - 1
    if (
        ids[last].as_py().lower() in ("total", "totals", "sum")
        and y[last] < 0
        and not (edge_index == last).any()
    ):
        raise nodes.table.error(last, "this looks like a row of totals, not a node; remove it")
    return NodeGraph.from_edges(
        edge_index,
        len(nodes),
        x=values.numbers,
        feature_names=values.names,
        node_attrs=values.text,
        y=y,
        class_names=class_names,
        ids=tuple(ids.to_pylist()),
        split=read_split(nodes),
        notes=nodes.notes + edges.notes,
        **fields,
    )


def _read_set(nodes: Sheet, edges: Sheet, graphs: Sheet, fields: dict[str, Any]) -> GraphSet:
    graph_ids = graphs["graph" if "graph" in graphs else "id"]
    check_ids(graphs, graph_ids)
    (graph,) = find_known(nodes, graph_ids, _UNKNOWN_GRAPH, nodes["graph"]).long()
    if (empty := graph.bincount(minlength=len(graphs)) == 0).any():
        raise graphs.table.error(
            first(empty), f"graph {shown(graph_ids[first(empty)].as_py())} has no row in nodes.csv"
        )
    edge_index = _set_edges(nodes, edges, graph, graph_ids)

    values, graph_values = nodes.values(), graphs.values()
    labels = tuple(nodes["label"].to_pylist()) if "label" in nodes else ()
    source = "labels" if values.numbers is None else "given"
    node_fields = feature_fields(labels if any(labels) else None, values.numbers, source)
    node_fields["node_attrs"].update(
        values.text, **({"split": tuple(nodes["split"].to_pylist())} if "split" in nodes else {})
    )
    graph_attrs: dict[str, Any] = dict(graph_values.text)
    if graph_values.numbers is not None:
        graph_attrs.update(zip(graph_values.names or (), graph_values.numbers.T.contiguous(), strict=True))
    y, class_names = read_labels(graphs)
    return grouped_set(
        graph,
        len(graphs),
        edge_index,
        {**node_fields, "node_ids": tuple(nodes["id"].to_pylist())},
        feature_source=source,
        feature_names=values.names,
        y=y,
        class_names=class_names,
        ids=tuple(graph_ids.to_pylist()),
        split=read_split(graphs),
        graph_attrs=graph_attrs,
        notes=nodes.notes + edges.notes + graphs.notes,
        **fields,
    )


def _set_edges(nodes: Sheet, edges: Sheet, graph: Tensor, graph_ids: Any) -> Tensor:
    """With a graph column in edges.csv, node ids need only be distinct within a graph."""
    ids, ends = nodes["id"], [edges["source"], edges["target"]]
    if "graph" in edges:
        (edge_graph,) = find_known(edges, graph_ids, _UNKNOWN_GRAPH, edges["graph"])
        check_ids(nodes, ids, scoped(graph, ids))
        ends = [scoped(edge_graph, end) for end in ends]
        return find_known(edges, scoped(graph, ids), f"{_UNKNOWN_NODE} in this graph", *ends)
    check_ids(nodes, ids, advice="; ids may recur in other graphs only if edges.csv has a 'graph' column")
    edge_index = find_known(edges, ids, _UNKNOWN_NODE, *ends)
    sides = graph[edge_index]
    if (crossing := sides[0] != sides[1]).any():
        one, other = (shown(graph_ids[side].as_py()) for side in sides[:, first(crossing)].tolist())
        raise edges.table.error(first(crossing), f"the edge joins graph {one} and graph {other}")
    return edge_index


def write(data: Graphs, path: Path) -> None:
    ids = pa.array(data.ids if are_keys(data.ids) else numbered(len(data)), pa.string())
    labelled = {"label": _words(data.class_names, data.y)}
    if data.split is not None:
        part = torch.full_like(data.y, -1)
        for at, members in enumerate(data.split.to_state().values()):
            part[members] = at
        labelled["split"] = _words(PARTS, part)
    entries = data.listed_entries()
    source, target = data.edge_index[:, entries].numpy()
    nodes, edges = {"id": ids, **labelled}, {}
    if isinstance(data, GraphSet):
        _write(path / "graphs.csv", {"graph": ids, **labelled}, None, None, data.graph_attrs)
        nodes = {"id": _node_ids(data), "graph": ids.take(data.batch.numpy())}
        edges = {"graph": nodes["graph"].take(source)}
    edges = {"source": nodes["id"].take(source), "target": nodes["id"].take(target), **edges}
    _write(
        path / "nodes.csv",
        nodes,
        None if data.degree_features else data.x,
        data.feature_names,
        data.node_attrs,
    )
    _write(
        path / "edges.csv",
        edges,
        take(data.edge_attr, entries),
        data.edge_feature_names,
        take(data.edge_attrs, entries),
    )


def _words(names: tuple[str, ...], codes: Tensor) -> Any:
    return pa.array([*names, ""], pa.string()).take(codes.where(codes >= 0, len(names)).numpy())


def _node_ids(data: GraphSet) -> Any:
    ids, offsets = data.node_ids, data.node_offsets.tolist()
    if ids is not None and all(
        are_keys(ids[offsets[graph] : offsets[graph + 1]]) for graph in range(len(data))
    ):
        return pa.array(ids, pa.string())
    return pa.array(np.arange(data.num_nodes)).cast(pa.string())


def _write(
    path: Path, keys: dict[str, Any], features: Tensor | None, names: tuple[str, ...] | None, further: Columns
) -> None:
    columns = dict(keys)
    if features is not None:
        if not are_keys(names) or any(map(_is_reserved, names or ())):
            names = None
        names = names or tuple(f"x{at}" for at in range(features.shape[1]))
        columns.update(zip(names, np.ascontiguousarray(features.to_dense().numpy().T), strict=True))
    for name, column in further.items():
        is_words = isinstance(column, tuple) and set(map(type, column)) == {str}
        # Numbers would come back as features, so they go only into the file of extras.
        if is_words and are_keys((name,)) and name not in columns and not _is_reserved(name):
            text = pa.array(column, pa.string())
            if cells.is_text(text):
                columns[name] = text
    write_table(path, list(columns.values()), list(columns))


def _is_reserved(name: str) -> bool:
    return name.lower() in (*_NODE_KEYS, *_EDGE_KEYS)
