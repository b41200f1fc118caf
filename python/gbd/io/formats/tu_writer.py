"""Writes what `tu` reads."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gbd.data.graph_set import GraphSet
from gbd.data.node_features import encode_categories, sources_of
from gbd.io.formats.parts import integer_labels
from gbd.io.text.writer import columns_of, write_table


def write(data: GraphSet, path: Path) -> None:
    y = integer_labels(data)
    parts = {
        "A": data.edge_index.T + 1,
        "graph_indicator": data.batch + 1,
        "graph_labels": data.y if y is None else torch.from_numpy(y),
        "graph_attributes": data.graph_attrs.get("graph_attributes"),
        **_node_parts(data),
        **_edge_parts(data),
    }
    for part, values in parts.items():
        if isinstance(values, Tensor) and values.numel():
            write_table(path / f"{path.name}_{part}.txt", columns_of(values))


def _node_parts(data: GraphSet) -> dict[str, Any]:
    labels, attributes = sources_of(data)
    if isinstance(labels, tuple) and data.feature_source != "degree":
        labels, attributes = None, data.x
    if data.feature_source == "given" or (labels is None and attributes is data.x):
        labels = _as_labels(data.x)
        attributes = data.x if labels is None else None
    return {"node_labels": labels, "node_attributes": attributes}


def _edge_parts(data: GraphSet) -> dict[str, Any]:
    labels, edge_attr = data.edge_attrs.get("edge_labels"), data.edge_attr
    if isinstance(labels, Tensor) and labels.numel() and edge_attr is not None:
        encoded = encode_categories(labels.long()).matrix.to_dense()
        if edge_attr[:, -encoded.shape[1] :].equal(encoded):
            return {"edge_labels": labels.long(), "edge_attributes": edge_attr[:, : -encoded.shape[1]]}
    return {"edge_attributes": edge_attr}


def _as_labels(x: Tensor) -> Tensor | None:
    """The labels whose one-hot encoding is `x`, if there are any: other tools read only labels by default."""
    if x.is_sparse or not x.numel():
        return None
    labels = x.argmax(1)
    return labels if encode_categories(labels).matrix.to_dense().equal(x) else None
