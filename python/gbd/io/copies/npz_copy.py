"""A cleaning, made in an .npz file. Each array keeps its name, its type and the order of its rows."""

import shutil
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gbd.archive.arrays import ARRAY_FLOOR_BYTES, open_zip, read_arrays, read_header
from gbd.archive.state import HEADER, PREFIX
from gbd.data.cleaning import Cleaning
from gbd.data.labels import UNLABELLED
from gbd.data.tensors import as_integers
from gbd.errors import DataError
from gbd.io.copies.rows import Cells, Dropped, cut_rows, dropped_from_set, overwritten, renumbered
from gbd.io.formats import npz
from gbd.io.formats.gaps import IGNORE_INDEX
from gbd.io.formats.npz_names import KNOWN, SPARSE_X, Names, usual_name
from gbd.io.formats.npz_split import Part
from gbd.io.formats.parts import SetRows
from gbd.io.options import options_of

Arrays = dict[str, Any]


def write(cleaning: Cleaning, source: Path, target: Path) -> bool:
    """Returns whether the source has gbd's extras, which are left out."""
    data, found = cleaning.data, read_arrays(source)
    names = Names(found, options_of(data))
    arrays: Arrays = {usual: found[key] for usual, key in names.of.items()}
    by_row = npz.has_an_edge_a_row(arrays["edge_index"])
    pairs = arrays["edge_index"].T if by_row else arrays["edge_index"].reshape(2, -1)
    edge_index = as_integers(pairs, "edge_index")
    if data.task == "graph":
        dropped = dropped_from_set(cleaning, SetRows(data.batch, edge_index))
        mended = _without_graphs(arrays, dropped, data.node_offsets.numpy())
    else:
        dropped = Dropped(
            np.zeros(1, bool), np.zeros(len(data), bool), cut_rows(cleaning, edge_index).numpy()
        )
        mended = _with_nodes_mended(arrays, cleaning, names)
    pairs = renumbered(pairs[:, ~dropped.edge], dropped.node)
    mended["edge_index"] = pairs.T if by_row else pairs

    changed = {names.of[usual]: array for usual, array in mended.items()} | _splits(found, names, cleaning)
    counts = {level: len(mask) for level, mask in dropped._asdict().items()}
    levels = {"x": "node", "edge_attr": "edge", "y": data.task, "ids": data.task}
    usual_names = {key: usual for usual, key in names.of.items()}
    with open_zip(source, ARRAY_FLOOR_BYTES) as old, zipfile.ZipFile(target, "w") as new:
        for member in (each for each in old.infolist() if not each.filename.startswith(PREFIX)):
            key = member.filename.removesuffix(".npy")
            usual = usual_names.get(key, usual_name(key))
            if key in changed:
                level = None
            elif usual in KNOWN:
                level = levels.get(usual)
            else:
                with old.open(member) as stream:
                    level = npz.level_of(key, read_header(stream)[0], counts)
                if not level and dropped.graph.any() and _may_number_rows(found[key]):
                    raise DataError(
                        f"{source}: its array {key!r} may hold row numbers, which removing graphs would make "
                        "wrong; take it out, or save it as a mask"
                    )
            if level and (gone := getattr(dropped, level)).any():
                changed[key] = _without_rows(
                    found[key], gone, f"{source}: rows must go from its array {key!r}"
                )
            new.compression = member.compress_type
            with old.open(member) as stream, new.open(member.filename, "w", force_zip64=True) as out:
                if key in changed:
                    np.save(out, changed[key])
                else:
                    shutil.copyfileobj(stream, out)
    return HEADER in found


def append(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with zipfile.ZipFile(path, "a") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as out:
                np.save(out, array)


def _without_rows(array: np.ndarray | None, gone: np.ndarray, need: str) -> np.ndarray:
    if array is None:
        raise DataError(
            f"{need}, which holds pickled Python objects, and those are never loaded; "
            "save it as numbers or text"
        )
    if array.shape[:1] != gone.shape:
        raise DataError(f"{need}, whose shape {list(array.shape)} does not fit the others; take it out")
    return array[~gone]


def _splits(found: Arrays, names: Names, cleaning: Cleaning) -> Arrays:
    """Every split, in use or not, without what is removed or unlabelled."""
    changed = {}
    for key in names.split_keys:
        if found[key] is not None:
            with suppress(DataError):  # one in use has been read, so this is a namesake that holds no split
                changed[key] = _cleaned_part(Part(key, found[key], len(cleaning.data)), cleaning)
    return changed


def _cleaned_part(part: Part, cleaning: Cleaning) -> np.ndarray:
    removed, unlabelled = cleaning.removed.numpy(), cleaning.unlabelled.numpy()
    if part.is_mask:
        return part.laid_out(_with_values(part.rows, (slice(None), unlabelled), np.array(0))[:, ~removed])
    gone = removed | unlabelled
    kept = [renumbered(ids[~gone[ids.astype(np.int64)]], removed) for ids in part.rows]
    if len(set(map(len, kept))) == 1:
        return part.laid_out(np.stack(kept))
    # An array cannot hold lists of unequal length. Masks select the same rows.
    return np.stack([np.isin(np.arange((~removed).sum()), ids) for ids in kept])


def _may_number_rows(array: np.ndarray | None) -> bool:
    return array is not None and array.dtype.kind in "iu" and array.size > 1


def _without_graphs(arrays: Arrays, dropped: Dropped, node_offsets: np.ndarray) -> Arrays:
    changed = _from_sparse(_sparse_x(arrays)[~dropped.node], arrays) if "x_data" in arrays else {}
    if "ptr" in arrays:
        changed["ptr"] = np.append(0, np.diff(node_offsets)[~dropped.graph].cumsum()).astype(
            arrays["ptr"].dtype
        )
    if "batch" in arrays:
        changed["batch"] = renumbered(arrays["batch"][~dropped.node], dropped.graph)
    return changed


def _with_nodes_mended(arrays: Arrays, cleaning: Cleaning, names: Names) -> Arrays:
    unlabelled, y = cleaning.unlabelled.numpy(), arrays["y"]
    cells = (unlabelled, names.label_number) if names.label_number is not None and y.ndim == 2 else unlabelled
    changed = {"y": _with_values(y, cells, _no_label(y, names.is_own))}
    if "x_data" in arrays:
        x = _sparse_x(arrays)
        changed |= _from_sparse(_with_cells(x, overwritten(cleaning, x.shape[1])), arrays)
    elif "x" in arrays:
        x = arrays["x"].reshape(len(y), -1)
        rows, columns, values = overwritten(cleaning, x.shape[1])
        changed["x"] = _with_values(x, (rows, columns), values).reshape(arrays["x"].shape)
    return changed


def _no_label(y: np.ndarray, is_own: bool) -> np.ndarray:
    """As the file writes it. In one that gbd saved, -100 would be a class."""
    if y.dtype.kind in "US":
        return np.array("", y.dtype)
    return np.array(IGNORE_INDEX if not is_own and (y == IGNORE_INDEX).any() else UNLABELLED)


def _with_values(array: np.ndarray, where: Any, values: np.ndarray) -> np.ndarray:
    array = array.astype(_holding(array.dtype, values))
    array[where] = values
    return array


def _holding(dtype: np.dtype[Any], values: np.ndarray) -> np.dtype[Any]:
    """That type, unless it is too narrow for the values."""
    with np.errstate(invalid="ignore", over="ignore"):
        return dtype if np.array_equal(values.astype(dtype), values) else np.result_type(dtype, values.dtype)


def _sparse_x(arrays: Arrays) -> csr_array:
    indptr, indices, values, shape = (arrays[key] for key in SPARSE_X)
    return csr_array((values, indices, indptr), shape=tuple(shape.astype(np.int64)))


def _with_cells(x: csr_array, cells: Cells) -> csr_array:
    entries = x.astype(_holding(x.dtype, cells.values)).tolil()
    entries[cells.rows.tolist(), cells.columns.tolist()] = cells.values.tolist()
    return entries.tocsr()


def _from_sparse(x: csr_array, arrays: Arrays) -> Arrays:
    pattern = {"x_indptr": x.indptr, "x_indices": x.indices, "x_shape": np.array(x.shape)}
    typed = {key: part.astype(_holding(arrays[key].dtype, part)) for key, part in pattern.items()}
    return {**typed, "x_data": x.data}
