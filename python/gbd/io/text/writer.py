"""Writes delimited files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch
from torch import Tensor

from gbd.data.tensors import same_bits
from gbd.io.text import formulas


def columns_of(values: Tensor) -> list[np.ndarray]:
    """Small whole numbers, as one-hot features are, give the same text sooner as integers."""
    matrix = values.to_dense().unsqueeze(-1).flatten(1)
    if matrix.dtype == torch.float32 and same_bits((whole := matrix.to(torch.int8)).float(), matrix):
        matrix = whole
    return list(np.ascontiguousarray(matrix.numpy().T))


def write_table(path: Path, columns: Sequence[Any], names: Sequence[str] | None = None) -> None:
    """Arrow or NumPy columns, with a header if there are `names`. No text can run as a formula."""
    arrays = list(map(_escaped, columns))
    header = formulas.escape(pa.array(names or [""] * len(arrays))).to_pylist()
    options = pyarrow.csv.WriteOptions(include_header=names is not None, batch_size=8192)
    pyarrow.csv.write_csv(pa.Table.from_arrays(arrays, header), str(path), options)


def _escaped(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return pa.array(column)
    if isinstance(column, pa.DictionaryArray):
        return _escaped(column.dictionary).take(column.indices)
    return formulas.escape(column) if column.type == pa.string() else column
