"""A cleaning, made in an .npz file. Each array keeps its name, its type and the order of its rows."""

import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gbd.archive.arrays import ARRAY_FLOOR_BYTES, open_zip, read_arrays, read_header
from gbd.archive.state import HEADER, PREFIX
from gbd.data.cleaning import Cleaning
from gbd.data.convert.attributes import MASKS
from gbd.data.labels import UNLABELLED
from gbd.data.tensors import as_ids, as_integers
from gbd.errors import DataError
from gbd.io.copies.rows import Cells, Dropped, cut_rows, dropped_from_set, overwritten, renumbered
from gbd.io.formats import npz
from gbd.io.formats.parts import SetRows

Arrays = dict[str, Any]

_SPLIT_INDEX = re.compile(r"(?i)(train|val|valid|test)_(idx|index|indices)|idx_(train|val|valid|test)")


def write(cleaning: Cleaning, source: Path, target: Path) -> bool:
    """Returns whether the source has gbd's extras, which are left out."""
    arrays: Arrays = {npz.usual_name(key): array for key, array in read_arrays(source).items()}
    by_row = npz.has_an_edge_a_row(arrays["edge_index"])
    pairs = arrays["edge_index"].T if by_row else arrays["edge_index"].reshape(2, -1)
    data, edge_index = cleaning.data, as_integers(pairs, "edge_index")
    if data.task == "graph":
        dropped = dropped_from_set(cleaning, SetRows(data.batch, edge_index))
        changed = _without_graphs(arrays, dropped, data.node_offsets.numpy())
    else:
        dropped = Dropped(
            np.zeros(1, bool), np.zeros(len(data), bool), cut_rows(cleaning, edge_index).numpy()
        )
        changed = _with_nodes_mended(arrays, cleaning)
    pairs = renumbered(pairs[:, ~dropped.edge], dropped.node)
    changed["edge_index"] = pairs.T if by_row else pairs

    changed |= _split_indices(arrays, cleaning)
    counts = {level: len(mask) for level, mask in dropped._asdict().items()}
    levels = {"x": "node", "edge_attr": "edge", **dict.fromkeys(["y", "ids", *MASKS], data.task)}
    with open_zip(source, ARRAY_FLOOR_BYTES) as old, zipfile.ZipFile(target, "w") as new:
        for member in (each for each in old.infolist() if not each.filename.startswith(PREFIX)):
            key = npz.usual_name(member.filename.removesuffix(".npy"))
            with old.open(member) as stream:
                level = (
                    levels.get(key) if key in npz.KNOWN else npz.level_of(key, read_header(stream)[0], counts)
                )
            if (
                key not in changed
                and not level
                and dropped.graph.any()
                and _may_number_rows(key, arrays[key])
            ):
                raise DataError(
                    f"{source}: its array {key!r} may hold row numbers, which removing graphs would make "
                    "wrong; take it out, or save it as a mask"
                )
            if level and not _SPLIT_INDEX.fullmatch(key) and (gone := getattr(dropped, level)).any():
                if arrays[key] is None:
                    raise DataError(
                        f"{source}: rows must go from its array {key!r}, which holds pickled Python objects, "
                        "and those are never loaded; save it as numbers or text"
                    )
                changed[key] = arrays[key][~gone]
            new.compression = member.compress_type
            with old.open(member) as stream, new.open(member.filename, "w", force_zip64=True) as out:
                if key in changed:
                    np.save(out, changed[key])
                else:
                    shutil.copyfileobj(stream, out)
    return HEADER in arrays


def append(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with zipfile.ZipFile(path, "a") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as out:
                np.save(out, array)


def _split_indices(arrays: Arrays, cleaning: Cleaning) -> Arrays:
    """Such as `train_idx`, without what is removed or unlabelled."""
    gone, changed = (cleaning.removed | cleaning.unlabelled).numpy(), {}
    for key, ids in arrays.items():
        if _SPLIT_INDEX.fullmatch(key) and ids is not None:
            ids = as_ids(ids, len(gone), key).numpy().astype(np.int64 if ids.dtype == bool else ids.dtype)
            changed[key] = renumbered(ids[~gone[ids]], cleaning.removed.numpy())
    return changed


def _may_number_rows(key: str, array: np.ndarray | None) -> bool:
    return key not in npz.KNOWN and array is not None and array.dtype.kind in "iu" and array.size > 1


def _without_graphs(arrays: Arrays, dropped: Dropped, node_offsets: np.ndarray) -> Arrays:
    changed = _from_sparse(_sparse_x(arrays)[~dropped.node], arrays) if "x_data" in arrays else {}
    if "ptr" in arrays:
        changed["ptr"] = np.append(0, np.diff(node_offsets)[~dropped.graph].cumsum()).astype(
            arrays["ptr"].dtype
        )
    if "batch" in arrays:
        changed["batch"] = renumbered(arrays["batch"][~dropped.node], dropped.graph)
    return changed


def _with_nodes_mended(arrays: Arrays, cleaning: Cleaning) -> Arrays:
    unlabelled, y = cleaning.unlabelled.numpy(), arrays["y"]
    blank = np.array("", y.dtype) if y.dtype.kind in "US" else np.array(UNLABELLED)
    changed = {"y": _with_values(y, unlabelled, blank)}
    changed |= {key: _with_values(arrays[key], unlabelled, np.array(0)) for key in MASKS if key in arrays}
    if "x_data" in arrays:
        x = _sparse_x(arrays)
        changed |= _from_sparse(_with_cells(x, overwritten(cleaning, x.shape[1])), arrays)
    elif "x" in arrays:
        x = arrays["x"].reshape(len(y), -1)
        rows, columns, values = overwritten(cleaning, x.shape[1])
        changed["x"] = _with_values(x, (rows, columns), values).reshape(arrays["x"].shape)
    return changed


def _with_values(array: np.ndarray, where: Any, values: np.ndarray) -> np.ndarray:
    array = array.astype(_holding(array.dtype, values))
    array[where] = values
    return array


def _holding(dtype: np.dtype[Any], values: np.ndarray) -> np.dtype[Any]:
    """That type, unless it is too narrow for the values."""
    with np.errstate(invalid="ignore", over="ignore"):
        return dtype if np.array_equal(values.astype(dtype), values) else np.result_type(dtype, values.dtype)


def _sparse_x(arrays: Arrays) -> csr_array:
    indptr, indices, values, shape = (arrays[key] for key in npz.SPARSE_X)
    return csr_array((values, indices, indptr), shape=tuple(shape.astype(np.int64)))


def _with_cells(x: csr_array, cells: Cells) -> csr_array:
    entries = x.astype(_holding(x.dtype, cells.values)).tolil()
    entries[cells.rows.tolist(), cells.columns.tolist()] = cells.values.tolist()
    return entries.tocsr()


def _from_sparse(x: csr_array, arrays: Arrays) -> Arrays:
    pattern = {"x_indptr": x.indptr, "x_indices": x.indices, "x_shape": np.array(x.shape)}
    typed = {key: part.astype(_holding(arrays[key].dtype, part)) for key, part in pattern.items()}
    return {**typed, "x_data": x.data}
