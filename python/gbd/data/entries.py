"""Overwrite a block of a feature matrix, dense or sparse, and find what was overwritten."""

from typing import NamedTuple

import torch
from torch import Tensor


def with_entries(x: Tensor, rows: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    """A copy of `x` with `values`, broadcast to [rows, columns], at those distinct rows and columns."""
    values = values.expand(len(rows), len(columns))
    if not x.is_sparse:
        return x.index_put((rows[:, None], columns), values)
    places = x.indices()
    kept = ~(torch.isin(places[0], rows) & torch.isin(places[1], columns))
    row, column = values.nonzero().T
    return torch.sparse_coo_tensor(
        torch.cat([places[:, kept], torch.stack([rows[row], columns[column]])], dim=1),
        torch.cat([x.values()[kept], values[row, column]]),
        x.shape,
        check_invariants=False,
    ).coalesce()


class Entries(NamedTuple):
    """Single cells of a matrix, in the order of its rows."""

    rows: Tensor
    columns: Tensor
    values: Tensor


def changed_entries(before: Tensor, after: Tensor) -> Entries:
    """The cells in which two matrices differ, with their values in `after`."""
    if not (before.is_sparse or after.is_sparse):
        rows, columns = (before != after).nonzero().T
        return Entries(rows, columns, after[rows, columns])
    difference = (after.to_sparse() - before.to_sparse()).coalesce()
    rows, columns = difference.indices()[:, difference.values() != 0]
    distinct, place = rows.unique(return_inverse=True)
    return Entries(rows, columns, after.index_select(0, distinct).to_dense()[place, columns])
