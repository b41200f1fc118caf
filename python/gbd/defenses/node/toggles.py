"""A two-layer GCN's output at a node with and without each of its edges, in time linear in the edges.

Toggling the edge (v, u) changes the degrees of v and u. The degree of v takes one of only two new values, so
the first layer of v's neighbours is recomputed twice, and not once for each edge. One small effect is left
out: a neighbour of both v and u keeps seeing u's old degree. Without triangles the result is exact.
"""

from typing import Any

import torch
from torch import Tensor

from gbd.data import NodeGraph
from gbd.engine import FeatureRows, added_at, affine


class EdgeToggles:
    """`asked` are entries (v, u) of `edge_index`: for some nodes v, all of their entries but a self-loop."""

    def __init__(self, network: Any, data: NodeGraph, asked: Tensor) -> None:
        self._first, self._second = network.layers
        self._inputs = affine(FeatureRows(data.x)[torch.arange(len(data))], self._first.weight)
        self._edges, self._asked = data.edge_index, asked
        self._no_loop = data.edge_index[0] != data.edge_index[1]

    def logits(self, present: Tensor) -> tuple[Tensor, Tensor]:
        """At each asked v, with and without the edge, when the other edges are those marked `present`."""
        inputs, (v, u) = self._inputs, self._edges[:, self._asked]
        receivers, senders = self._edges[:, present & self._no_loop]
        degree = (1 + receivers.bincount(minlength=len(inputs))).float()[:, None]
        scale = degree.rsqrt()
        sent = scale * inputs
        sums = added_at(sent, receivers, sent.index_select(0, senders))
        there = present[self._asked, None]

        def passed_on(scale: Tensor, total: Tensor) -> Tensor:
            return scale * torch.addcmul(self._first.bias, scale, total).relu_()

        own, far, own_sum, far_sum = (rows.index_select(0, end) for rows in (inputs, sums) for end in (v, u))

        def from_others(change: float) -> Tensor:
            """What v's other neighbours pass to it, once its degree has changed by this much."""
            shift = (degree[v] + change).clamp(min=1).rsqrt() - scale[v]
            each = there * passed_on(scale[u], far_sum + shift * own)
            return added_at(torch.zeros_like(inputs), v, each).index_select(0, v) - each

        def at_v(wanted: bool) -> Tensor:
            change = float(wanted) - there.float()
            new_v, new_u = (degree[v] + change).rsqrt(), (degree[u] + change).rsqrt()
            own_total = own_sum + (new_v - scale[v]) * own + (wanted * new_u - there * scale[u]) * far
            total = passed_on(new_v, own_total)
            total += unchanged.where(there == wanted, from_others(1 if wanted else -1))
            if wanted:
                total += passed_on(
                    new_u, far_sum + (new_u - scale[u]) * far + (new_v - there * scale[v]) * own
                )
            return affine(new_v * total, self._second.weight, self._second.bias)

        unchanged = from_others(0)
        return at_v(True), at_v(False)
