"""A folder with nodes.csv and edges.csv, and with graphs.csv for a set of graphs."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from torch import Tensor

from gbd.io.options import ReadOptions
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.node_features import feature_fields
from gbd.data.node_graph import NodeGraph
from gbd.data.tensors import first
from gbd.errors import DataError
from gbd.io.formats import extras
from gbd.io.formats.csv_keys import check_ids, find_known, read_labels, read_split, scoped
from gbd.io.formats.folder import Folder
from gbd.io.formats.parts import SetRows, grouped_set
from gbd.io.text.sheet import Sheet
from gbd.io.text.table import shown

FILES = ("nodes.csv", "edges.csv", "graphs.csv")
NODE_KEYS = ("id", "label", "graph", "split")
EDGE_KEYS = ("source", "target", "graph", "id", "label")
_TOTALS = ("total", "totals", "sum")
_UNKNOWN_NODE = "node {}: nodes.csv has no such id"
_UNKNOWN_GRAPH = "graph {}: graphs.csv has no such graph"


def read(folder: Folder, options: ReadOptions) -> Graphs:
    fields = {"name": folder.path.resolve().name, "repeats": options.repeats, "each_edge_once": extras.FILE in folder}
    # Arrow parses the edges while Python works through the nodes.
    with ThreadPoolExecutor(1) as pool:
        edges, nodes = pool.submit(sheet_of, folder, "edges.csv"), sheet_of(folder, "nodes.csv")
        if "graphs.csv" in folder:
            graphs = sheet_of(folder, "graphs.csv")
            return _read_set(nodes, edges.result(), graphs, fields)
        if "graph" in nodes:
            raise DataError(
                f"{nodes.table.path}: it has a 'graph' column, but graphs.csv, with their labels, is missing"
            )
        fields.update(_node_fields(nodes))
        return _read_graph(nodes, edges.result(), fields)


def sheet_of(folder: Folder, name: str) -> Sheet:
    required = {
        "nodes.csv": ("id", "graph") if "graphs.csv" in folder else ("id",),
        "edges.csv": ("source", "target"),
        "graphs.csv": ("graph|id",),
    }
    keys = EDGE_KEYS if name == "edges.csv" else NODE_KEYS
    return Sheet(*folder.read(name), required[name], keys, escaped=extras.FILE in folder)


def graph_edges(nodes: Sheet, edges: Sheet) -> Tensor:
    """[2, rows of edges.csv]: the rows of nodes.csv that each joins."""
    return find_known(edges, nodes["id"], _UNKNOWN_NODE, edges["source"], edges["target"])


def set_rows(nodes: Sheet, edges: Sheet, graphs: Sheet) -> SetRows:
    graph_ids = _graph_ids(graphs)
    check_ids(graphs, graph_ids)
    (graph,) = find_known(nodes, graph_ids, _UNKNOWN_GRAPH, nodes["graph"]).long()
    if (empty := graph.bincount(minlength=len(graphs)) == 0).any():
        raise graphs.table.error(
            first(empty), f"graph {shown(graph_ids[first(empty)].as_py())} has no row in nodes.csv"
        )
    return SetRows(graph, _set_edges(nodes, edges, graph, graph_ids))


def _graph_ids(graphs: Sheet) -> Any:
    return graphs["graph" if "graph" in graphs else "id"]


def _node_fields(nodes: Sheet) -> dict[str, Any]:
    check_ids(nodes, nodes["id"])
    labelled, values = _labelled_fields(nodes, nodes["id"]), nodes.values()
    return {
        "x": values.numbers,
        "feature_names": values.names,
        "node_attrs": values.text,
        **labelled,
    }


def _labelled_fields(sheet: Sheet, ids: Any) -> dict[str, Any]:
    y, class_names = read_labels(sheet)
    return {"y": y, "class_names": class_names, "ids": tuple(ids.to_pylist()), "split": read_split(sheet)}


def _edge_fields(edges: Sheet, *unused: str) -> dict[str, Any]:
    values = edges.values()
    kept = {f"edge_{key}": tuple(edges[key].to_pylist()) for key in ("id", "label", *unused) if key in edges}
    if not len(edges):
        edges.notes.append("edges.csv has no rows")
    return {
        "edge_attr": values.numbers,
        "edge_feature_names": values.names,
        "edge_attrs": {**values.text, **kept},
        "locate_edge": edges.table.locate,
    }


def _read_graph(nodes: Sheet, edges: Sheet, fields: dict[str, Any]) -> NodeGraph:
    fields.update(_edge_fields(edges, "graph"))
    edge_index = graph_edges(nodes, edges)
    last = len(nodes) - 1
    if fields["ids"][last].lower() in _TOTALS and fields["y"][last] < 0 and not (edge_index == last).any():
        raise nodes.table.error(last, "this looks like a row of totals, not a node; remove it")
    return NodeGraph.from_edges(edge_index, len(nodes), copy=False, notes=nodes.notes + edges.notes, **fields)


def _read_set(nodes: Sheet, edges: Sheet, graphs: Sheet, fields: dict[str, Any]) -> GraphSet:
    graph, edge_index = set_rows(nodes, edges, graphs)
    values, graph_values = nodes.values(), graphs.values()
    labels = tuple(nodes["label"].to_pylist()) if "label" in nodes else ()
    source = "labels" if values.numbers is None else "given"
    node_fields = feature_fields(labels if any(labels) else None, values.numbers, source, values.names)
    node_fields["node_attrs"].update(
        values.text, **({"split": tuple(nodes["split"].to_pylist())} if "split" in nodes else {})
    )
    graph_attrs: dict[str, Any] = dict(graph_values.text)
    if graph_values.numbers is not None:
        graph_attrs.update(zip(graph_values.names or (), graph_values.numbers.T.contiguous(), strict=True))
    fields.update(_labelled_fields(graphs, _graph_ids(graphs)), **_edge_fields(edges))
    return grouped_set(
        graph,
        len(graphs),
        edge_index,
        {**node_fields, "node_ids": tuple(nodes["id"].to_pylist())},
        feature_source=source,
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
