"""Feature matrices: float32, dense or coalesced sparse COO."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gbd.data.categories import name_of
from gbd.data.limits import check_limit
from gbd.data.tensors import as_tensor, bounds, first, float_zeros
from gbd.errors import DataError

# Past this many cells (256 MB), a matrix that is mostly zeros is kept sparse.
MAX_DENSE_CELLS = 1 << 26
MAX_DEGREE_CAP = 9_999


def as_features(value: Any, name: str) -> Tensor:
    """A float32 matrix from a tensor, array or scipy matrix. A vector becomes one column."""
    if hasattr(value, "tocoo"):
        matrix = value.tocoo()
        indices = torch.from_numpy(np.stack([matrix.row, matrix.col]).astype(np.int64))
        value = sparse_matrix(indices, as_tensor(matrix.data, name).float(), matrix.shape)
    x = as_tensor(value, name)
    if x.dim() == 1:
        x = x.unsqueeze(1)
    if x.dim() != 2:
        raise DataError(f"{name} must have shape [rows, features], not {list(x.shape)}")
    check_limit("features", x.shape[1])
    if x.layout == torch.strided:
        return x.float().contiguous()
    return x.to_sparse_coo().float().coalesce()


def are_integers(values: Any) -> bool:
    """Whether it is a dense tensor or array of an integer type, whose values float32 holds exactly."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu":
        values = as_tensor(values, "features")
    if not isinstance(values, Tensor) or values.is_floating_point() or values.is_complex():
        return False
    if values.dtype == torch.bool or values.layout != torch.strided or not values.numel():
        return False
    return max(map(abs, bounds(values))) <= 1 << 24


def sparse_matrix(indices: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=True).coalesce()


def from_rows(rows: Tensor, sizes: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    """Row `rows[i]` has the next `sizes[i]` entries. The matrix is dense unless that would be huge."""
    check_limit("features", shape[1])
    if shape[0] * shape[1] > MAX_DENSE_CELLS:
        return sparse_matrix(torch.stack([rows.repeat_interleave(sizes), columns.long()]), values, shape)
    cells = (rows * shape[1]).int().numpy().repeat(sizes.numpy())
    cells += columns.int().numpy()
    x = np.zeros(shape, np.float32)
    np.add.at(x.reshape(-1), cells, values.numpy())
    return torch.from_numpy(x)


def check_finite(x: Tensor, name: str) -> None:
    values = x.values() if x.is_sparse else x.view(-1)
    if math.isfinite(values.sum()) or values.isfinite().all():
        return
    at = first(~values.isfinite())
    row, column = x.indices()[:, at].tolist() if x.is_sparse else divmod(at, x.shape[1])
    cause = "NaN" if values[at].isnan() else "a value that is infinite or too large for float32"
    raise DataError(f"{name} has {cause} in row {row}, column {column}")


def one_hot(codes: Tensor, width: int) -> Tensor:
    """Ones in columns `codes`, which is [rows] or [rows, k] with rising rows."""
    check_limit("features", width)
    codes = codes.long().unsqueeze(-1).flatten(1)
    rows, ones = codes.shape
    if rows * width <= MAX_DENSE_CELLS or width <= 16 * ones:
        return float_zeros((rows, width), codes.device).scatter_(1, codes, 1.0)
    row = torch.arange(rows, device=codes.device).repeat_interleave(ones)
    values = torch.ones_like(row, dtype=torch.float32)
    return sparse_matrix(torch.stack([row, codes.reshape(-1)]), values, (rows, width))


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    if any(part.is_sparse for part in parts):
        return torch.cat([part.to_sparse() for part in parts], 1).coalesce()
    return torch.cat(list(parts), 1)


def with_zero_rows(x: Tensor, count: int) -> Tensor:
    if x.is_sparse:
        return sparse_matrix(x.indices(), x.values(), (len(x) + count, x.shape[1]))
    return torch.cat([x, x.new_zeros(count, x.shape[1])])


def filled(x: Tensor, rule: str) -> Tensor:
    """With each NaN replaced by "zero", or by the "median" of its column."""
    return x.where(~x.isnan(), x.nanmedian(0).values.nan_to_num() if rule == "median" else 0)


def degree_one_hot(degree: Tensor, cap: int | None = None) -> Tensor:
    """One column for each degree up to `cap`, whose column takes the larger degrees too."""
    if cap is None:
        cap = min(int(degree.max()), MAX_DEGREE_CAP) if len(degree) else 0
    return one_hot(degree.clamp(max=cap), cap + 1)


@lru_cache(maxsize=8)
def degree_names(width: int) -> tuple[str, ...]:
    return tuple(name_of("degree", degree) for degree in range(width))
