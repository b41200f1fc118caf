"""Node features in the form that the first layer reads fastest: sparse rows, then dense ones."""

from typing import NamedTuple

import torch
from torch import Tensor

from gbd._native import host
from gbd._native.layers import SparseMatrix
from gbd.data.tensors import offsets_of
from gbd.engine.operator import Operator

# Measured: past this share of non-zeros the dense product is the faster.
_SPARSE_SHARE = 0.15
# One-hot rows count as sparse however narrow, so that refinement sees them.
_FEW_VALUES = 4


class DenseRows(NamedTuple):
    matrix: Tensor
    rows: Tensor | None
    projected: bool = False
    """The rows have been multiplied by the first layer's weight already."""


Block = Operator | DenseRows


class Features(NamedTuple):
    """The rows before `boundary` are those of `sparse`, on the host. The rest are read from `dense`."""

    sparse: SparseMatrix | None
    dense: Tensor
    boundary: int

    @classmethod
    def of(cls, x: Tensor, *, mixed: bool, nodes: Tensor | None = None) -> "Features":
        """With `mixed`, dense last rows, such as triggers', stay dense. Only `nodes` will be used."""
        count, width = x.shape
        if x.is_sparse:
            on_host = x.cpu()
            rows, columns = on_host.indices()
            offsets = offsets_of(torch.bincount(rows, minlength=count))
            return cls((offsets, columns.int(), on_host.values().contiguous(), width), x, count)
        x = x.detach().contiguous()
        on_host = x.cpu()
        offsets, marks = host().mark_nonzeros(on_host)
        sizes, most = offsets.diff(), max(_FEW_VALUES, _SPARSE_SHARE * width)
        boundary = count
        if mixed and len(light := (sizes <= most).nonzero()):
            boundary = int(light[-1]) + 1
        used = sizes[:boundary] if nodes is None else sizes.index_select(0, nodes)
        if used.sum() > most * len(used):
            return cls(None, x, 0)
        offsets = offsets[: boundary + 1]
        indices, values = host().copy_nonzeros(on_host[:boundary], offsets, marks)
        return cls((offsets, indices, values, width), x, boundary)

    def blocks(self, rows: Tensor, device: torch.device | None) -> list[Block]:
        """Those rows, in order. They must ascend if they are of both kinds."""
        if self.sparse is None:
            return [DenseRows(self.dense, rows if device is None else rows.to(device))]
        if self.boundary < self.dense.shape[0] and (split := int((rows < self.boundary).sum())) < len(rows):
            sparse = Operator(host().take_rows(self.sparse, rows[:split]), device)
            return [sparse, DenseRows(self.dense, rows[split:].to(self.dense.device))]
        count = len(self.sparse[0]) - 1
        whole = len(rows) == count and rows.equal(torch.arange(count, dtype=rows.dtype, device=rows.device))
        return [Operator(self.sparse if whole else host().take_rows(self.sparse, rows), device)]
