"""NumPy's .npz, with PyG's names for the arrays or other usual ones."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.labels import UNLABELLED, Labels, encode_labels
from gbd.data.node_graph import NodeGraph
from gbd.data.roles import ColumnRole
from gbd.data.tensors import as_integers, as_tensor, check_range, offsets_of
from gbd.errors import DataError
from gbd.io.formats.gaps import IGNORE_INDEX, filled, unlabelling, without_classes
from gbd.io.formats.npz_names import KNOWN, ROLES, SPARSE_X, Names, usual_name
from gbd.io.formats.npz_split import read_split
from gbd.io.formats.parts import csr_features, needed
from gbd.io.options import ReadOptions, option


def read(path: Path, found: dict[str, Any], options: ReadOptions, is_own: bool = False) -> Graphs:
    """`is_own` says that gbd is about to save these arrays. A saved file shows that by itself."""
    options.allow_only(
        "an .npz file", "label_column", "split_column", "ignore_columns", "unlabelled", "missing"
    )
    try:
        names = Names(found, options, is_own)
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    arrays = dict(zip(names.of, needed(found, path, *names.of.values()), strict=True))
    edge_index, notes = arrays["edge_index"], list(names.notes)
    if has_an_edge_a_row(edge_index):
        edge_index = edge_index.T
        notes.append(f"read {names.of['edge_index']} as one edge a row")
    y, class_names = _labels(arrays, names, options, notes)
    node_offsets = _node_offsets(arrays, len(y)) if names.task == "graph" else torch.tensor([0, len(y)])
    counts = {"node": int(node_offsets[-1]), "edge": edge_index.size // 2, "graph": len(node_offsets) - 1}
    if "x_data" in arrays:
        x = csr_features("x", *needed(arrays, path, *SPARSE_X))
    else:
        x = _features(arrays, "x", names, options, notes)
    if x is not None and x.shape[:1] != (counts["node"],):
        other = names.of["y"] if names.task == "node" else "ptr or batch"
        raise DataError(
            f"{names.of.get('x', 'x')} has the shape {list(x.shape)}, "
            f"but {other} has {counts['node']:,} nodes"
        )
    further = _further(
        {key: found[key] for key in names.others if usual_name(key) not in KNOWN}, counts, notes
    )
    if x is None and not names.is_own:
        notes += _unused_matrices(further["node_attrs"], names)
    fields = {
        "x": x,
        "y": y,
        "class_names": class_names,
        "edge_attr": _features(arrays, "edge_attr", names, options, notes),
        "ids": _ids(arrays["ids"]) if "ids" in arrays else None,
        "split": read_split(found, names, len(y), options, notes),
        "name": path.stem,
        "repeats": options.repeats,
        "copy": False,
        **further,
        "columns": _roles(path.name, names, further),
        "notes": notes,
    }
    if names.task == "graph":
        return GraphSet.from_edges(edge_index, node_offsets, **fields)
    return NodeGraph.from_edges(edge_index, len(y), **fields)


def _labels(arrays: dict[str, Any], names: Names, options: ReadOptions, notes: list[str]) -> Labels:
    key = names.of["y"]
    values = _one_task(arrays["y"], key, names.label_number)
    if "class_names" in arrays:
        y = as_integers(values, key).flatten()
        if ignored := int((y == IGNORE_INDEX).sum()):
            notes.append(f"took the label '{IGNORE_INDEX}' to mean unlabelled ({ignored:,} of {len(y):,})")
        labels = y.masked_fill(y == IGNORE_INDEX, UNLABELLED), _text(arrays["class_names"])
        check_range(labels[0], UNLABELLED, len(labels[1]), key)
    else:
        labels = encode_labels(values, names.task, key, renumber=True)
    return without_classes(labels, options.unlabelled if names.is_own else unlabelling(options), notes)


def _one_task(labels: np.ndarray, key: str, number: int | None) -> np.ndarray:
    tasks = labels.shape[1] if labels.ndim == 2 else 1
    if number is None and tasks > 1:
        raise DataError(
            f"{key} has shape {list(labels.shape)}: multi-label data is not supported; choose a column, "
            f"0 to {tasks - 1}, with {option('label_column')}, or save the argmax of one-hot rows"
        )
    if number is not None and number >= tasks:
        raise DataError(f"{option('label_column')} is {number}, but {key} has the columns 0 to {tasks - 1}")
    return labels[:, number] if number is not None and labels.ndim == 2 else labels


def _features(arrays: dict[str, Any], role: str, names: Names, options: ReadOptions, notes: list[str]) -> Any:
    values = arrays.get(role)
    if values is None or values.dtype.kind != "f" or values.ndim not in (1, 2):
        return values

    def locate(row: int, column: int) -> str:
        return f"{names.of[role]} has NaN in row {row}, column {column}"

    return filled(values[:, None] if values.ndim == 1 else values, options, locate, notes)


def _unused_matrices(node_attrs: dict[str, Any], names: Names) -> list[str]:
    """Features under an unusual name would leave the models with degrees alone."""
    return [
        f"the array {key!r} is kept as an attribute; if it holds the features, call it 'x'"
        for key, column in node_attrs.items()
        if isinstance(column, Tensor) and column.dim() == 2 and key not in names.ignored
    ]


def _roles(file: str, names: Names, further: dict[str, Any]) -> tuple[ColumnRole, ...]:
    roles = {key: ColumnRole(file, key, "ignored") for key in names.keys}
    for field, columns in further.items():
        detail = f"of each {field.removesuffix('_attrs')}"
        roles |= {key: ColumnRole(file, key, "attribute", detail) for key in columns.keys() - names.ignored}
    roles |= {key: ColumnRole(file, key, *ROLES[usual]) for usual, key in names.of.items()}
    if names.label_number is not None:
        roles[names.of["y"]] = ColumnRole(file, names.of["y"], "label", f"its column {names.label_number}")
    return tuple(roles.values())


def has_an_edge_a_row(edge_index: np.ndarray) -> bool:
    return edge_index.ndim == 2 and edge_index.shape[0] != 2 and edge_index.shape[1] == 2


def level_of(key: str, shape: tuple[int, ...], counts: dict[str, int]) -> str | None:
    """What a further array has a row for: each "node", "edge" or "graph"."""
    order = ("edge", "node", "graph") if "edge" in key else ("node", "edge", "graph")
    return next((level for level in order if shape[:1] == (counts[level],)), None)


def _node_offsets(arrays: dict[str, Any], graphs: int) -> Tensor:
    if "ptr" in arrays:
        offsets = as_integers(arrays["ptr"], "ptr").flatten()
        if len(offsets) != graphs + 1:
            raise DataError(
                f"ptr has {len(offsets)} entries, and y has {graphs} labels, which needs one more"
            )
        # Without a row for each node, a few bytes could ask for any amount of memory.
        if (
            not {"x", "x_data", "batch"} & arrays.keys()
            and offsets[-1] > (1 << 20) + arrays["edge_index"].size
        ):
            raise DataError(f"ptr claims {int(offsets[-1]):,} nodes, far more than the file describes")
        return offsets
    batch = as_integers(arrays["batch"], "batch").flatten()
    check_range(batch, 0, graphs, "batch")
    if (batch.diff() < 0).any() or not len(batch) or batch[-1] != graphs - 1:
        raise DataError(f"batch must rise from 0 to {graphs - 1}, as y has {graphs} labels")
    return offsets_of(batch.bincount())


def _text(array: np.ndarray) -> tuple[str, ...]:
    values = array.reshape(-1).tolist()
    return tuple(
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
        for value in values
    )


def _ids(array: np.ndarray) -> tuple[str, ...]:
    ids, seen = _text(array), set()
    for text in ids:
        if text in seen:
            raise DataError(f"ids has the repeated id {text!r}")
        seen.add(text)
    return ids


def _further(arrays: dict[str, Any], counts: dict[str, int], notes: list[str]) -> dict[str, Any]:
    """Other arrays belong to whatever they have a row for."""
    levels: dict[str, Any] = {f"{level}_attrs": {} for level in counts}
    for key in sorted(arrays):
        array = arrays[key]
        if array is None or array.dtype.kind not in "biufUS" or array.dtype.char == "g":
            notes.append(f"skipped the array {key!r}, which holds neither numbers nor text")
            continue
        level = level_of(key, array.shape, counts)
        if level is None and counts["graph"] == 1:
            level, array = "graph", array[None]
        if level is None:
            notes.append(f"skipped the array {key!r}, which has no row for each node, edge or graph")
        elif array.dtype.kind in "US":
            text = np.array(_text(array), object).reshape(array.shape)
            levels[f"{level}_attrs"][key] = tuple(text.tolist())
        else:
            levels[f"{level}_attrs"][key] = as_tensor(array, key)
    return levels
