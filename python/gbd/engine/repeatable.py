"""Sums by index that give the same bits on every run.

torch has two ways to add by index. `index_add` has a fixed order only on the CPU, and `index_put` only on a
GPU. They are also the gradients of `index_select` and of indexing.
"""

from torch import Tensor


def added_at(totals: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """`totals`, with each row of `values` added to the row that `index` names."""
    if totals.is_cuda:
        return totals.index_put((index,), values, accumulate=True)
    return totals.index_add(0, index, values)


def rows_at(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, for an index with repeats, whose gradient is such a sum."""
    return values[index] if values.is_cuda else values.index_select(0, index)
