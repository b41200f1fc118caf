"""Writes what `npz` reads."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gbd.archive.state import PREFIX
from gbd.data.convert.attributes import masks_of
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.tensors import offsets_of
from gbd.io.formats.npz_names import KNOWN, SPARSE_X
from gbd.io.formats.parts import are_keys, integer_labels


def arrays_of(data: Graphs) -> dict[str, Any]:
    arrays: dict[str, Any] = {
        "edge_index": data.edge_index,
        "y": integer_labels(data),
        "edge_attr": data.edge_attr,
    }
    if arrays["y"] is None:
        arrays.update(y=data.y, class_names=np.array(data.class_names, str))
    if isinstance(data, GraphSet):
        arrays.update(ptr=data.node_offsets, batch=data.batch)
    if data.x.is_sparse and not data.degree_features:
        rows, columns = data.x.indices()
        parts = offsets_of(rows.bincount(minlength=data.num_nodes)), columns, data.x.values(), data.x.shape
        arrays.update(zip(SPARSE_X, parts, strict=True))
    elif not data.degree_features:
        arrays["x"] = data.x
    if are_keys(data.ids):
        arrays["ids"] = np.array(data.ids, str)
    if data.split is not None:
        arrays.update(masks_of(data.split, len(data)))
    for key, column in {**data.graph_attrs, **data.edge_attrs, **data.node_attrs}.items():
        plain = isinstance(column, Tensor) and not column.is_sparse and column.dtype != torch.bfloat16
        # np.savez takes the last two for its own arguments.
        if (
            plain
            and key.isidentifier()
            and not key.startswith(PREFIX)
            and key.lower() not in {*KNOWN, "valid_mask", "file", "allow_pickle"}
        ):
            arrays[key] = column
    return {key: np.asarray(value) for key, value in arrays.items() if value is not None}
