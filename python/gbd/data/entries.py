"""Overwrite a block of a feature matrix, dense or sparse."""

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
