"""Writes the CSV files that `graphs` reads."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gbd.data.columns import Columns, take
from gbd.data.convert.attributes import listed_entries
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.split import PARTS
from gbd.io.formats.parts import are_keys
from gbd.io.text import cells
from gbd.io.text.writer import columns_of, write_table

_KEYS = ("id", "label", "graph", "split", "source", "target")


def write(data: Graphs, path: Path) -> None:
    ids = pa.array(data.ids, pa.string()) if are_keys(data.ids) else pa.array(np.arange(len(data)))
    labelled = {"label": _words(data.class_names, data.y)}
    if data.split is not None:
        part = torch.full_like(data.y, -1)
        for at, members in enumerate(data.split.to_state().values()):
            part[members] = at
        labelled["split"] = _words(PARTS, part)
    entries, _ = listed_entries(data)
    source, target = data.edge_index[:, entries]
    nodes, edges = {"id": ids, **labelled}, {}
    if isinstance(data, GraphSet):
        _write(path / "graphs.csv", {"graph": ids, **labelled}, None, None, data.graph_attrs)
        nodes = {"id": _node_ids(data), "graph": _picked(ids, data.batch)}
        edges = {"graph": _picked(ids, data.batch[source])}
    edges = {"source": _picked(nodes["id"], source), "target": _picked(nodes["id"], target), **edges}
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
    return _picked(pa.array([*names, ""], pa.string()), codes.where(codes >= 0, len(names)))


def _picked(values: Any, places: Tensor) -> Any:
    """As a dictionary, so that each text is searched for a formula once."""
    return pa.DictionaryArray.from_arrays(places.numpy(), values)


def _node_ids(data: GraphSet) -> Any:
    ids, offsets = data.node_ids, data.node_offsets.tolist()
    if ids is not None and all(
        are_keys(ids[offsets[graph] : offsets[graph + 1]]) for graph in range(len(data))
    ):
        return pa.array(ids, pa.string())
    return pa.array(np.arange(data.num_nodes))


def _write(
    path: Path, keys: dict[str, Any], features: Tensor | None, names: tuple[str, ...] | None, further: Columns
) -> None:
    columns = dict(keys)
    if features is not None:
        if not are_keys(names) or any(map(_is_reserved, names or ())):
            names = None
        names = names or tuple(f"x{at}" for at in range(features.shape[1]))
        columns.update(zip(names, columns_of(features), strict=True))
    for name, column in further.items():
        is_words = isinstance(column, tuple) and set(map(type, column)) == {str}
        # Numbers would come back as features, so they go only into the file of extras.
        if is_words and are_keys((name,)) and name not in columns and not _is_reserved(name):
            text = pa.array(column, pa.string())
            if cells.is_text(text):
                columns[name] = text
    write_table(path, list(columns.values()), list(columns))


def _is_reserved(name: str) -> bool:
    return name.lower() in _KEYS
