"""The graph audit's kernels, which cpp/core/patterns.hpp describes."""

from typing import Protocol

from torch import Tensor

HUB_ENTRIES = 64
DETOUR_NODES = 48
MOST_PATTERN_NODES = 8
SHARED_COLUMNS = 4
"""An edge's context has this many columns for the edge, and then as many for one end as for the other."""


class PatternKernels(Protocol):
    def edge_contexts(
        self, offsets: Tensor, neighbors: Tensor, edges: Tensor, absent: Tensor, /
    ) -> Tensor: ...
    def match_pattern(
        self,
        node_offsets: Tensor,
        offsets: Tensor,
        neighbors: Tensor,
        weights: Tensor,
        pattern: Tensor,
        extra_edge_cost: float,
        steps_per_entry: int,
        kept: int,
        /,
    ) -> tuple[Tensor, Tensor]: ...
