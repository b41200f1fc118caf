"""The splits in an .npz: masks or row numbers, for one split or several."""

from typing import Any

import numpy as np

from gbd.data.convert.attributes import MASKS
from gbd.data.split import Split
from gbd.data.tensors import as_integers, as_tensor, check_range
from gbd.errors import DataError, SettingError
from gbd.io.formats.npz_names import Names
from gbd.io.options import ReadOptions, option


class Part:
    """One array, such as `train_masks`, seen as `rows`: one for each split."""

    def __init__(self, key: str, array: np.ndarray, count: int) -> None:
        as_tensor(array, key)
        misfit = DataError(
            f"{key} must be true or false for each of the {count} labels, or list distinct row numbers"
        )
        if array.ndim not in (1, 2) or (array.ndim == 2 and not array.size):
            raise misfit
        is_binary = bool(((array == 0) | (array == 1)).all())
        is_called_mask = "mask" in key.lower()
        could_be_numbers = array.dtype != bool and not is_called_mask and count <= len((0, 1))
        self.is_mask = is_binary and count in array.shape and not could_be_numbers
        self._is_vector = array.ndim == 1
        if self._is_vector:
            self._by_column = False
        elif not self.is_mask:
            self._by_column = array.shape[1] == 1
        elif array.shape == (count, count):  # PyG's "mask" has a column for each split, and "masks" a row
            self._by_column = key.lower().endswith("_mask")
        else:
            self._by_column = len(array) == count
        self.rows = np.atleast_2d(array.T if self._by_column else array)
        if not self.is_mask:
            if array.dtype == bool or (np.diff(np.sort(self.rows)) == 0).any():
                raise misfit
            check_range(as_integers(array, key), 0, count, key)

    def ids(self, number: int) -> np.ndarray:
        """A part that is given once, as the test nodes often are, belongs to every split."""
        row = self.rows[number if len(self.rows) > 1 else 0]
        return np.flatnonzero(row) if self.is_mask else row

    def laid_out(self, rows: np.ndarray) -> np.ndarray:
        """Other rows, as the file would hold them."""
        return rows[0] if self._is_vector else rows.T if self._by_column else rows


def read_split(
    found: dict[str, Any], names: Names, count: int, options: ReadOptions, notes: list[str]
) -> Split | None:
    keys = {mask: names.of[mask] for mask in MASKS if mask in names.of}
    parts = {mask: Part(key, found[key], count) for mask, key in keys.items()}
    sizes = {len(part.rows) for part in parts.values()}
    if len(sizes - {1}) > 1:
        raise DataError(f"{', '.join(keys.values())} hold different numbers of splits")
    splits = max(sizes, default=0)
    number = _chosen(options.split_column, splits)
    if not parts:
        return None
    if splits > 1 and options.split_column is None:
        notes.append(f"it holds {splits} splits: using the first; {option('split_column')} chooses another")
    notes += [
        f"read {keys[mask]} as row numbers"
        for mask, part in parts.items()
        if "mask" in keys[mask].lower() and not part.is_mask
    ]
    try:
        return Split(*(parts[mask].ids(number) if mask in parts else () for mask in MASKS))
    except DataError as error:
        raise DataError(
            f"{error}; {option('ignore_columns')} can leave out {', '.join(keys.values())}"
        ) from None


def _chosen(given: str | None, splits: int) -> int:
    if given is None:
        return 0
    if not given.isdecimal():
        raise SettingError(f"for an .npz file, {option('split_column')} is a split's number, not {given!r}")
    if int(given) >= splits:
        held = f"the splits 0 to {splits - 1}" if splits else "no split"
        raise DataError(f"{option('split_column')} is {given}, but it holds {held}")
    return int(given)
