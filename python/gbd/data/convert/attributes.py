"""Containers as named attributes of nodes, edges and graphs, which is how PyG and networkx hold data."""

import json
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from gbd.data.columns import rows_differ
from gbd.data.convert.edited import DEGREE, degrees_still_are_the_features, labels_in, with_appended_columns
from gbd.data.features import degree_one_hot
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import FEATURE_SOURCES, Graphs
from gbd.data.labels import UNLABELLED, numbered
from gbd.data.node_features import EDGE_LABELS, LABELS
from gbd.data.node_graph import NodeGraph
from gbd.data.split import PARTS, Split
from gbd.data.task import TASKS
from gbd.data.tensors import bounds
from gbd.errors import DataError

MASKS = tuple(f"{part}_mask" for part in PARTS)
# Facts about the whole data, which every exported graph carries as attributes.
LEGEND = ("class_names", "feature_source", "feature_names", "edge_feature_names", "integer_fields")
# On a graph of a set, these are JSON text. PyG would take a list as long as the nodes for theirs, and cut it.
LISTS = LEGEND[2:]


@dataclass
class Attributes:
    """Columns by name, over the nodes, the edges and the graphs of all the data."""

    node: dict[str, Any] = field(default_factory=dict)
    edge: dict[str, Any] = field(default_factory=dict)
    graph: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def labelled(self, task: str) -> dict[str, Any]:
        return getattr(self, task)


def export(data: Graphs) -> Attributes:
    found = Attributes({**data.node_attrs, "x": data.x}, dict(data.edge_attrs), dict(data.graph_attrs))
    labelled = found.labelled(data.task)
    if data.degree_features:
        found.node[DEGREE] = data.adjacency.degree.clamp(max=data.num_features - 1)
    if data.edge_attr is not None:
        found.edge["edge_attr"] = data.edge_attr
    if data.class_names:
        labelled["y"] = data.y.clone()
    if data.ids is not None:
        labelled[f"{data.task}_id"] = data.ids
    if isinstance(data, GraphSet) and data.node_ids is not None:
        found.node["node_id"] = data.node_ids
    if data.split is not None:
        masks = masks_of(data.split, len(data))
        labelled.update(
            {key: mask for key, mask in masks.items() if not _starts_with(labelled.get(key), mask)}
        )
    for key, value in _legend(data).items():
        found.graph[key] = (value,) * data.num_graphs
    return found


def _starts_with(masks: Any, mask: Tensor) -> bool:
    """Whether those are several splits' masks, which then come back whole."""
    return isinstance(masks, Tensor) and masks.dim() == 2 and masks[:, 0].equal(mask)


def listed_entries(data: Graphs) -> tuple[Tensor, bool]:
    """The columns of `edge_index` that an edge list needs, and whether it is directed.

    One direction is enough, unless the two directions of some edge have different values.
    """
    u, v = data.edge_index
    directed = False
    if data.has_edge_data:
        forward, reverse = torch.arange(len(v), device=data.device), v.argsort(stable=True)
        columns = [column for column in (data.edge_attr, *data.edge_attrs.values()) if column is not None]
        directed = any(rows_differ(column, forward, reverse).any() for column in columns)
    return ((u <= v) | directed).nonzero().view(-1), directed


def masks_of(split: Split, count: int) -> dict[str, Tensor]:
    none = torch.zeros(count, dtype=torch.bool, device=split.device)
    return {
        f"{part}_mask": none.index_fill(0, ids, True) for part, ids in split.to_state().items() if len(ids)
    }


def _legend(data: Graphs) -> dict[str, Any]:
    """Only what the tensors do not imply."""
    legend = {key: getattr(data, key) for key in LEGEND}
    if data.feature_source == "given":
        del legend["feature_source"]
    if data.class_names and len(data):
        low, high = bounds(data.y)
        if data.class_names == numbered(high + 1) and (low >= 0 or TASKS[data.task].minus_one_is_unlabelled):
            del legend["class_names"]
    return {key: value for key, value in legend.items() if value}


def absorb(task: str, edge_index: Tensor, node_offsets: Tensor, found: Attributes, **fields: Any) -> Any:
    """The inverse of `export`, for edges that are numbered across all graphs. Empties `found`."""
    labelled = found.labelled(task)
    legend = {key: _pop_constant(found.graph, key) for key in LEGEND}
    legend |= {key: tuple(json.loads(legend[key])) for key in LISTS if _is_json_list(legend[key])}
    exported_degree = found.node.pop(DEGREE, None) if legend["feature_source"] == "degree" else None
    _follow_features(found, legend)
    y = fields.pop("y", None)
    if y is None:
        y = labelled.pop("y", None)
        if legend["class_names"] and _are_indices(y, len(legend["class_names"])):
            fields["class_names"] = legend["class_names"]
    fields.update(
        x=found.node.pop("x", None),
        y=y,
        edge_attr=found.edge.pop("edge_attr", None),
        ids=_pop_text(labelled, f"{task}_id"),
        split=_pop_split(labelled, found.notes),
        notes=found.notes,
        copy=False,
        node_attrs=found.node,
        edge_attrs=found.edge,
        graph_attrs=found.graph,
    )
    data: Graphs
    if task == "graph":
        data = GraphSet.from_edges(
            edge_index, node_offsets, node_ids=_pop_text(found.node, "node_id"), **fields
        )
    else:
        data = NodeGraph.from_edges(edge_index, int(node_offsets[-1]), **fields)
    return data.trusted_replace(**_still_true(legend, data, exported_degree))


def _follow_features(found: Attributes, legend: dict[str, Any]) -> None:
    """Users edit the one-hot rows, and leave the labels beside them as they were."""
    for columns, key, matrix, names in (
        (found.node, LABELS, "x", "feature_names"),
        (found.edge, EDGE_LABELS, "edge_attr", "edge_feature_names"),
    ):
        legend[names] = with_appended_columns(columns.get(matrix), legend[names])
        old = columns.get(key, found.graph.get(key))
        if old is not None and (labels := labels_in(columns.get(matrix), legend[names], old)) is not None:
            columns[key] = labels
            found.graph.pop(key, None)


def _still_true(legend: dict[str, Any], data: Graphs, exported_degree: Any) -> dict[str, Any]:
    """The user may have transformed the features since they were exported."""
    widths = {"feature_names": data.x, "edge_feature_names": data.edge_attr}
    facts = {
        key: legend[key]
        for key, matrix in widths.items()
        if isinstance(legend[key], tuple) and matrix is not None and len(legend[key]) == matrix.shape[1]
    }
    source = legend["feature_source"]
    if isinstance(legend["integer_fields"], tuple):
        facts["integer_fields"] = legend["integer_fields"]
    if source == "degree" and degrees_still_are_the_features(data, exported_degree):
        facts["x"] = degree_one_hot(data.adjacency.degree, data.num_features - 1)
    elif source == "degree":
        source = None
    if source in FEATURE_SOURCES and not data.degree_features:
        facts["feature_source"] = source
    return facts


def _pop_constant(columns: dict[str, Any], key: str) -> Any:
    """The text, or the tuple of texts, that the graphs have under `key`. One added later may lack it."""
    column = columns.get(key)
    if not isinstance(column, tuple):
        return None
    # Most graphs share one object. PyG's clone() makes a list of a tuple.
    distinct = {id(each): each for each in column if each is not None}.values()
    values = [tuple(each) if isinstance(each, list) else each for each in distinct]
    if not (
        values and isinstance(value := values[0], str | tuple) and all(isinstance(t, str) for t in value)
    ):
        return None
    value = max(values, key=len)
    if not all(each == value or (key == "class_names" and {*each} < {*value}) for each in values):  # or cut
        raise DataError(f"the graphs differ in {key}")
    del columns[key]
    return value


def _is_json_list(text: Any) -> bool:
    return isinstance(text, str) and text.startswith('["')


def _pop_text(columns: dict[str, Any], key: str) -> tuple[str, ...] | None:
    column = columns.get(key)
    return columns.pop(key) if isinstance(column, tuple) and set(map(type, column)) == {str} else None


def _are_indices(y: Any, count: int) -> bool:
    if not isinstance(y, Tensor) or y.dim() != 1 or y.dtype != torch.int64:
        return False
    return bool(((y >= UNLABELLED) & (y < count)).all())


def _pop_split(columns: dict[str, Any], notes: list[str]) -> Split | None:
    """Masks with a column for each of several splits give the first, and stay as attributes too."""
    masks = {key: columns[key] for key in MASKS if key in columns}
    if not masks:
        return None
    firsts = {key: mask.reshape(len(mask), -1)[:, 0].bool() for key, mask in masks.items() if _is_mask(mask)}
    if len(firsts) < len(masks) or (torch.stack(list(firsts.values())).sum(0) > 1).any():
        notes.append(
            "the masks are no split, as they overlap or are not true or false; kept them as attributes"
        )
        return None
    if (splits := max(mask.numel() // len(mask) for mask in masks.values())) > 1:
        notes.append(f"the masks hold {splits} splits: using the first")
    for key, mask in masks.items():
        if mask.dim() == 1:
            del columns[key]
    return Split(*(firsts.get(key, ()) for key in MASKS))


def _is_mask(column: Any) -> bool:
    if not (isinstance(column, Tensor) and column.dim() <= 2 and column.numel()):
        return False
    return column.dtype == torch.bool or bool(((column == 0) | (column == 1)).all())
