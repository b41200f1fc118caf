"""NumPy's .npz, with PyG's names for the arrays."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gbd.io.options import ReadOptions
from gbd.data.convert.attributes import MASKS
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs
from gbd.data.labels import encode_labels
from gbd.data.node_graph import NodeGraph
from gbd.data.split import Split
from gbd.data.tensors import as_integers, as_tensor, check_range, offsets_of
from gbd.errors import DataError
from gbd.io.formats.parts import csr_features, needed

SPARSE_X = ("x_indptr", "x_indices", "x_data", "x_shape")
KNOWN = {"x", "y", "edge_index", "edge_attr", "ptr", "batch", "ids", "class_names", *MASKS, *SPARSE_X}


def read(path: Path, found: dict[str, Any], options: ReadOptions) -> Graphs:
    arrays = {usual_name(key): array for key, array in found.items()}
    edge_index, y = needed(arrays, path, "edge_index", "y", *(KNOWN & arrays.keys()))[:2]
    task = "graph" if "ptr" in arrays or "batch" in arrays else "node"
    notes = []
    if has_an_edge_a_row(edge_index):
        edge_index = edge_index.T
        notes.append("read edge_index as one edge a row")
    if "class_names" in arrays:
        y, class_names = as_integers(y, "y").flatten(), _text(arrays["class_names"])
    else:
        y, class_names = encode_labels(y, task, renumber=True)
    x = csr_features("x", *needed(arrays, path, *SPARSE_X)) if "x_data" in arrays else arrays.get("x")
    node_offsets = _node_offsets(arrays, len(y)) if task == "graph" else torch.tensor([0, len(y)])
    counts = {"node": int(node_offsets[-1]), "edge": edge_index.size // 2, "graph": len(node_offsets) - 1}
    if x is not None and x.shape[:1] != (counts["node"],):
        other = "y" if task == "node" else "ptr or batch"
        raise DataError(f"x has the shape {list(x.shape)}, but {other} has {counts['node']:,} nodes")
    fields = {
        "x": x,
        "y": y,
        "class_names": class_names,
        "edge_attr": arrays.get("edge_attr"),
        "ids": _ids(arrays["ids"]) if "ids" in arrays else None,
        "split": Split(*(_mask(arrays, key, len(y)) for key in MASKS)) if arrays.keys() & MASKS else None,
        "name": path.stem,
        "repeats": options.repeats,
        "copy": False,
        **_further(arrays, counts, notes),
        "notes": notes,
    }
    if task == "graph":
        return GraphSet.from_edges(edge_index, node_offsets, **fields)
    return NodeGraph.from_edges(edge_index, len(y), **fields)


def usual_name(key: str) -> str:
    return usual if (usual := key.lower().replace("valid_mask", "val_mask")) in KNOWN else key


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


def _mask(arrays: dict[str, Any], key: str, count: int) -> Tensor:
    mask = as_tensor(arrays[key], key) if key in arrays else torch.zeros(count)
    if mask.shape not in ((count,), (count, 1)) or ((mask != 0) & (mask != 1)).any():
        raise DataError(f"{key} must be true or false for each of the {count} labels")
    return mask.flatten().bool()


def _further(arrays: dict[str, Any], counts: dict[str, int], notes: list[str]) -> dict[str, Any]:
    """Other arrays belong to whatever they have a row for."""
    levels: dict[str, Any] = {f"{level}_attrs": {} for level in counts}
    for key in sorted(arrays.keys() - KNOWN):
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
