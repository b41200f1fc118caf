"""A graph, or a set of graphs, from tables of nodes and of edges."""

from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gbd.data.columns import pad, take
from gbd.data.features import with_zero_rows
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.labels import UNLABELLED
from gbd.data.node_features import feature_fields
from gbd.data.node_graph import NodeGraph
from gbd.data.tensors import first
from gbd.errors import SettingError
from gbd.io.formats.folder import Folder
from gbd.io.formats.parts import SetRows, grouped_set
from gbd.io.options import ReadOptions, option
from gbd.io.tables import keys
from gbd.io.tables.features import read_values
from gbd.io.tables.files import TableFiles, find_files, tables_in
from gbd.io.tables.ids import check_ids, find_in_any_form, find_known, scoped
from gbd.io.tables.labels import find_labels, read_labels, read_split
from gbd.io.tables.nodes import NodeTables
from gbd.io.tables.sheet import Sheet, check_options_were_used, reading_of
from gbd.io.text import cells
from gbd.io.text.grid import listed, shown

_TOTALS = ("total", "totals", "sum")
_FOR_EDGES = ("edge_columns", "edges_file", "ignore_columns", "missing")
_FOR_NODES = (*_FOR_EDGES, "nodes_file", "id_column", "label_column", "split_column", "unlabelled")


class GraphTables(NamedTuple):
    nodes: NodeTables | None
    edges: Sheet
    further_ids: Any
    """Of the nodes that only the edges name. They are numbered after those that are listed."""
    edge_index: Tensor
    """[2, rows of edges]: the nodes that each joins, or -1 where an edge is dropped."""


class SetTables(NamedTuple):
    nodes: Sheet
    edges: Sheet
    graphs: Sheet
    rows: SetRows


def read(folder: Folder, options: ReadOptions) -> Graphs:
    files = find_files(folder, options)
    unread = [file.name for file in tables_in(folder) if file not in files.all()]
    notes = [f"did not read {listed(unread)}"] if unread else []
    return read_files(files, options, folder.path.resolve().name, *notes)


def read_files(files: TableFiles, options: ReadOptions, name: str, *notes: str) -> Graphs:
    if files.graphs:
        return _as_set(open_set(files, options), name, notes)
    return _as_graph(open_graph(files, options), name, notes)


def open_graph(files: TableFiles, options: ReadOptions) -> GraphTables:
    if files.nodes:
        options.allow_only("tables of nodes and edges", *_FOR_NODES, "unlisted")
    else:
        options.allow_only("a list of edges with no table of nodes", *_FOR_EDGES)
    sheets = [Sheet(path, keys.of_nodes(options), options, files.saved) for path in files.nodes]
    nodes = NodeTables(sheets) if sheets else None
    edges = Sheet(files.edges, keys.of_edges(options), options, files.saved, nodes and nodes.ids)
    check_options_were_used([*sheets, edges], labelled=sheets)
    ends, nobody = (edges["source"], edges["target"]), pa.chunked_array([], pa.string())
    if nodes and options.unlisted == "refuse":
        home = f"node {{}}: {nodes.path.name} has no such id"
        advice = f"; name the right {option('id_column')}, or set {option('unlisted')} to drop or add"
        return GraphTables(nodes, edges, nobody, find_known(edges, nodes.ids, home, *ends, advice=advice))
    known = nodes.ids if nodes else nobody
    edge_index = find_in_any_form(known, *ends)
    if options.unlisted == "drop":
        return GraphTables(nodes, edges, nobody, edge_index.where((edge_index >= 0).all(0), -1))
    further = _unlisted_ids(edges, edge_index < 0)
    edge_index = edge_index.where(edge_index >= 0, find_in_any_form(further, *ends) + len(known))
    return GraphTables(nodes, edges, further, edge_index)


def _unlisted_ids(edges: Sheet, is_unlisted: Tensor) -> Any:
    """Sorted, with whole numbers in the order of their values."""
    for key in ("source", "target"):
        if (empty := cells.is_empty(edges[key])).any():
            raise edges.table.error(int(empty.argmax()), f"the {key} is empty")
    ends = pa.chunked_array([*edges["source"].chunks, *edges["target"].chunks], pa.string())
    ids = ends.filter(is_unlisted.flatten().numpy()).unique()
    table = pa.table({"length": pc.utf8_length(ids), "id": ids})
    return table.sort_by([("length", "ascending"), ("id", "ascending")])["id"]


def _as_graph(tables: GraphTables, name: str, notes: tuple[str, ...]) -> NodeGraph:
    nodes, edges, further, edge_index = tables
    fields: dict[str, Any] = {"ids": (), "y": torch.zeros(0, dtype=torch.int64), "class_names": ()}
    if nodes:
        fields = nodes.fields()
        last = len(nodes.ids) - 1
        if (
            fields["ids"][last].lower() in _TOTALS
            and fields["y"][last] < 0
            and not (edge_index == last).any()
        ):
            raise nodes.tables[0].sheet.table.error(
                last, "this looks like a row of totals, not a node; remove it"
            )
    if len(further):
        fields["ids"] += tuple(further.to_pylist())
        fields["y"] = torch.cat([fields["y"], torch.full((len(further),), UNLABELLED)])
    if len(further) and nodes:
        fields["x"] = None if fields["x"] is None else with_zero_rows(fields["x"], len(further))
        fields["node_attrs"] = pad(fields["node_attrs"], len(further))
        edges.notes.append(f"added {len(further):,} nodes that only the edges name, with zeros as features")
    fields |= _edge_fields(edges, "graph")
    if edges.options.unlisted == "drop" and (edge_index < 0).any():
        kept = (edge_index[0] >= 0).nonzero().flatten()
        edges.notes.append(f"dropped {len(edges) - len(kept):,} edges to nodes that are not listed")
        edge_index = edge_index[:, kept]
        fields |= {key: take(fields[key], kept) for key in ("edge_attr", "edge_attrs")}
        fields["locate_edge"] = lambda pair: edges.table.locate(int(kept[pair]))
    sheets = [*(table.sheet for table in (nodes.tables if nodes else ())), edges]
    fields |= reading_of(sheets, *notes)
    return NodeGraph.from_edges(edge_index, len(fields["ids"]), copy=False, name=name, **fields)


def _edge_fields(edges: Sheet, *unused: str) -> dict[str, Any]:
    values = read_values(edges)
    kept = {f"edge_{key}": tuple(edges[key].to_pylist()) for key in ("id", "label", *unused) if key in edges}
    if not len(edges):
        edges.notes.append(f"{edges.path.name} has no rows")
    return {
        "edge_attr": values.x,
        "edge_feature_names": values.names,
        "edge_attrs": {**values.text, **kept},
        "locate_edge": edges.table.locate,
    }


def open_set(files: TableFiles, options: ReadOptions) -> SetTables:
    options.allow_only("the tables of a set of graphs", *_FOR_NODES)
    if len(files.nodes) != 1 or files.graphs is None:
        raise SettingError(f"a set of graphs has one table of nodes: name it with {option('nodes_file')}")
    nodes = Sheet(files.nodes[0], keys.of_nodes_in_a_set(options), options, files.saved)
    edges = Sheet(files.edges, keys.of_edges(options), options, files.saved, nodes["id"])
    graphs = Sheet(files.graphs, keys.of_graphs(options), options, files.saved)
    check_options_were_used([nodes, edges, graphs], labelled=[graphs])
    check_ids(graphs, graphs["graph"])
    graph = _graph_of_rows(nodes, graphs)
    if (empty := graph.bincount(minlength=len(graphs)) == 0).any():
        graph_id = shown(graphs["graph"][first(empty)].as_py())
        raise graphs.table.error(first(empty), f"graph {graph_id} has no row in {nodes.path.name}")
    return SetTables(nodes, edges, graphs, SetRows(graph, _set_edges(nodes, edges, graphs, graph)))


def _graph_of_rows(sheet: Sheet, graphs: Sheet) -> Tensor:
    home = f"graph {{}}: {graphs.path.name} has no such graph"
    return find_known(sheet, graphs["graph"], home, sheet["graph"])[0].long()


def _set_edges(nodes: Sheet, edges: Sheet, graphs: Sheet, graph: Tensor) -> Tensor:
    """With a graph column among the edges, node ids need only be distinct within a graph."""
    ids, ends = nodes["id"], [edges["source"], edges["target"]]
    home = f"node {{}}: {nodes.path.name} has no such id"
    if "graph" in edges:
        edge_graph = _graph_of_rows(edges, graphs)
        check_ids(nodes, ids, scoped(graph, ids))
        ends = [scoped(edge_graph, end) for end in ends]
        return find_known(edges, scoped(graph, ids), f"{home} in this graph", *ends)
    check_ids(
        nodes, ids, advice=f"; ids may recur in other graphs only if {edges.path.name} has a 'graph' column"
    )
    edge_index = find_known(edges, ids, home, *ends)
    sides = graph[edge_index]
    if (crossing := sides[0] != sides[1]).any():
        one, other = (shown(graphs["graph"][side].as_py()) for side in sides[:, first(crossing)].tolist())
        raise edges.table.error(first(crossing), f"the edge joins graph {one} and graph {other}")
    return edge_index


def _as_set(tables: SetTables, name: str, notes: tuple[str, ...]) -> GraphSet:
    nodes, edges, graphs, rows = tables
    find_labels(graphs)
    y, class_names = read_labels(graphs)
    values, graph_values = read_values(nodes, categories=True, y=y[rows.graph]), read_values(graphs)
    types = tuple(nodes["label"].to_pylist()) if "label" in nodes else ()
    # Numbers go before the nodes' types, but categories only join them.
    has_numbers = any(not home.is_category for home in values.homes)
    source = "labels" if values.x is None else "both" if any(types) and not has_numbers else "given"
    if source == "given" and "label" in nodes:
        nodes.give_role(nodes.keys["label"], "attribute", "the nodes' types, which features='both' adds")
    node_fields = feature_fields(types if any(types) else None, values.x, source, values.names)
    node_fields["node_attrs"].update(
        values.text, **({"split": tuple(nodes["split"].to_pylist())} if "split" in nodes else {})
    )
    graph_attrs: dict[str, Any] = dict(graph_values.text)
    if graph_values.x is not None:
        graph_attrs.update(zip(graph_values.names or (), graph_values.x.T.contiguous(), strict=True))
    for home in graph_values.homes:
        graphs.give_role(home.column, "attribute", "a number for each graph")
    return grouped_set(
        rows.graph,
        len(graphs),
        rows.edge_index,
        {**node_fields, "node_ids": tuple(nodes["id"].to_pylist())},
        name=name,
        feature_source=source,
        graph_attrs=graph_attrs,
        y=y,
        class_names=class_names,
        ids=tuple(graphs["graph"].to_pylist()),
        split=read_split(graphs),
        **_edge_fields(edges),
        **reading_of([nodes, edges, graphs], *notes),
    )
