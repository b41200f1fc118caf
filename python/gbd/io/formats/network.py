"""GraphML and GEXF: one graph, whose nodes and edges have named attributes."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from gbd.data.columns import take
from gbd.data.convert.plain_values import ID_NAMES
from gbd.data.labels import UNLABELLED
from gbd.data.node_graph import NodeGraph
from gbd.errors import DataError, SettingError
from gbd.io.formats.network_xml import Document
from gbd.io.options import ReadOptions, option
from gbd.io.text.grid import shown

SUFFIXES = (".graphml", ".gexf")

_GEXF_STRUCTURE = ("viz", "pid", "parents", "start", "end", "spells", "slices")
# How Gephi and yEd store a drawing in GraphML. A node's colour often shows its class.
_DRAWINGS = ({"x", "y", "r", "g", "b"}, {"x", "y", "shape_type"})


def check_suffix(target: Path) -> None:
    if (suffix := target.suffix.lower()) in SUFFIXES:
        raise SettingError(
            f"path is {target.name!r}, but gbd writes a {suffix} file only as the cleaned copy of one: "
            "name a folder, a .zip or an .npz"
        )


def read(path: Path, options: ReadOptions) -> NodeGraph:
    # networkx is slow to import, and other formats do without it.
    from gbd.data.convert.from_networkx import edges_of
    from gbd.io.formats import network_roles as roles

    options.allow_only(
        "GraphML and GEXF files", "label_column", "split_column", "ignore_columns", "unlabelled", "missing"
    )
    document = Document(path)
    graph = _graph_of(path, document)
    ids, (pairs, edge_rows, edge_of_pair) = tuple(graph), edges_of([graph])

    def locate_edge(pair: int) -> str:
        return "the edge from {} to {}".format(*(shown(ids[node]) for node in pairs[:, pair].tolist()))

    def values_of(
        level: str, rows: Sequence[Mapping[str, Any]], locate: Callable[[int], str]
    ) -> roles.Values:
        defaults = _defaults(graph, level, rows, document.is_gexf)
        roles.check_table_size(rows, defaults, level)
        return roles.Values(path.name, level, [{**defaults, **row} for row in rows], locate)

    nodes = values_of("node", [row for _, row in graph.nodes(data=True)], lambda at: f"node {shown(ids[at])}")
    edges = values_of("edge", edge_rows, locate_edge)
    for name in options.ignore_columns:
        if name.lower() not in map(str.lower, [*nodes.names, *edges.names, *document.declared]):
            raise DataError(
                f"{option('ignore_columns')} names {name!r}, but {nodes.listing()}, and {edges.listing()}"
            )
    for name in edges.named(*ID_NAMES, "key"):  # not kept, since each repeat of an edge has another
        edges.take(name, "id")
    chosen = nodes.named(*filter(None, [options.label_column, options.split_column]))
    for values in (nodes, edges):
        ignored = values.named(*options.ignore_columns)
        values.set_aside([name for name in ignored if values is edges or name not in chosen], "ignored")
        values.set_aside(name for name in _structure(values.free, document.is_gexf) if name not in chosen)

    notes: list[str] = []
    has_captions = document.is_gexf and "label" not in document.declared
    y, class_names = roles.take_labels(nodes, options, has_captions, notes)
    split = roles.take_split(nodes, options)
    nodes.set_aside(nodes.named("label", *ID_NAMES), detail="a name for the node")
    x, edge_attr = roles.take_features(nodes, options, notes, y), roles.take_features(edges, options, notes)
    return NodeGraph.from_edges(
        pairs,
        len(ids),
        x=x and x.matrix,
        feature_names=x and x.names,
        y=y,
        class_names=class_names,
        ids=ids,
        split=split,
        edge_attr=edge_attr and take(edge_attr.matrix, edge_of_pair).to_dense(),
        edge_feature_names=edge_attr and edge_attr.names,
        node_attrs=nodes.attributes,
        edge_attrs=take(edges.attributes, edge_of_pair),
        columns=(*nodes.roles, *edges.roles),
        name=path.stem,
        notes=notes,
        repeats=options.repeats,
        locate_edge=locate_edge,
        copy=False,
    )


def _structure(names: Mapping[str, Any], is_gexf: bool) -> list[str]:
    """The attributes that say how the graph is drawn or nested."""
    if is_gexf:
        return [name for name in names if name in _GEXF_STRUCTURE]
    drawing = next((each | {"size"} for each in _DRAWINGS if each <= names.keys()), set())
    return [name for name in names if name in drawing]


def _defaults(graph: Any, level: str, rows: Sequence[Mapping[str, Any]], is_gexf: bool) -> dict[str, Any]:
    """networkx leaves it to the caller to apply them. In GEXF, an edge without a weight weighs 1."""
    is_weighted = is_gexf and level == "edge" and any("weight" in row for row in rows)
    return {**({"weight": 1.0} if is_weighted else {}), **graph.graph.get(f"{level}_default", {})}


def _graph_of(path: Path, document: Document) -> Any:
    import networkx as nx

    _check_ids(document)
    try:
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            graph = nx.read_gexf(stream) if document.is_gexf else nx.read_graphml(stream)
    except KeyError as error:
        raise DataError(f"it has {error}, which is no known type or truth value") from None
    except (nx.NetworkXError, ParseError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise DataError(f"networkx cannot read it: {error}") from None
    if len(graph) != len(document.nodes):
        raise DataError("it has a graph within a node, and nested graphs are not supported")
    if graph.number_of_edges() < len(document.edges):
        raise DataError("some edges between the same nodes share an id, or lie outside the graph")
    if document.is_gexf and "label" in document.declared:  # networkx put each node's caption in its place
        for node in document.nodes:
            cell = document.cell(node, document.declared["label"][0])
            row = graph.nodes[node.get("id")]
            del row["label"]
            if cell is not None and document.text(cell) != str(UNLABELLED):
                row["label"] = document.text(cell)
    return graph


def _check_ids(document: Document) -> None:
    """networkx would merge repeated nodes, and add those that only an edge names."""
    seen: set[str | None] = set()
    for number, node in enumerate(document.nodes, 1):
        if not (name := node.get("id")):
            raise DataError(f"its node number {number} has no id")
        if name in seen:
            raise DataError(f"it has the repeated node id {shown(name)}")
        seen.add(name)
    for number, edge in enumerate(document.edges, 1):
        for end in ("source", "target"):
            if edge.get(end) not in seen:
                raise DataError(
                    f"its edge number {number} has the {end} {edge.get(end)!r}, which is no node's id"
                )
