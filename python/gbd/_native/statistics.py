from typing import Protocol

from torch import Tensor

Rows = tuple[Tensor] | tuple[Tensor, Tensor, Tensor, int]
"""A dense matrix, or the values, offsets, columns and width of a sparse one."""


class StatisticsKernels(Protocol):
    def row_std(self, rows: Rows, /) -> Tensor: ...

    def edge_metric(self, rows: Rows, edge_index: Tensor, cosine: bool, /) -> Tensor | None:
        """None if an id in edge_index is no row."""

    def entropy(self, logits: Tensor, /) -> Tensor: ...

    def select_score(self, scores: Tensor, rank: int, /) -> Tensor: ...
