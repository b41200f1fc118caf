"""The trigger generator of GTA, UGBA and DPGBA: one hidden layer from a host's features to its trigger.

Its output is as wide as a whole trigger, and nearly all of a direct implementation's time goes there. But
most losses see a trigger only through a narrow first layer P, and (h W) P = h (W P). So rows are written out
only where a loss needs them whole.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from gbd.engine import Block, affine, linear, rectified
from gbd.models import matmul

Weights = Mapping[str, Tensor]


def new_weights(features: int, width: int, size: int, generator: torch.Generator) -> dict[str, Tensor]:
    """The hidden layer, a layer for each node of a trigger, and one for the scores of its node pairs."""
    shapes = {
        "hidden": (features, width),
        **{f"node{node}": (width, features) for node in range(size)},
        "pairs": (width, size * (size - 1) // 2),
    }
    weights = {}
    for name, shape in shapes.items():
        weights[name], weights[f"{name}_bias"] = linear(*shape, generator)
    return weights


class Draft:
    """The triggers of some hosts, computed as far as they are asked for. `bounded` ends in a sigmoid."""

    def __init__(self, weights: Weights, hosts: Block | Tensor, size: int, bounded: bool) -> None:
        self.size, self._bounded = size, bounded
        hidden = rectified(hosts, weights["hidden"], weights["hidden_bias"])
        self._hidden = hidden.values
        self._layers = [
            (hidden.of(weights[f"node{node}"]), weights[f"node{node}_bias"]) for node in range(size)
        ]
        scores = torch.addmm(weights["pairs_bias"], hidden.values, hidden.of(weights["pairs"]))
        self.edges = (scores > 0.5) + (scores - scores.detach())
        """[hosts, pairs], in the order of `pairs`: 0 or 1, with the gradient of the score."""

    def node(self, node: int, hosts: Tensor | slice = slice(None)) -> Tensor:
        """[hosts, features]: one node of the triggers of all hosts, or of those at some positions."""
        rows = affine(self._hidden[hosts], *self._layers[node])
        return rows.sigmoid() if self._bounded else rows

    def rows(self, hosts: Tensor | slice = slice(None)) -> Tensor:
        """[hosts, size, features]"""
        return torch.stack([self.node(node, hosts) for node in range(self.size)], dim=1)

    def times(self, narrow: Tensor) -> Tensor:
        """[hosts × size, outputs]: all trigger rows times a constant matrix."""
        if self._bounded:
            return affine(self.rows().flatten(0, 1), narrow)
        weight = torch.cat([matmul(weight, narrow) for weight, _ in self._layers], dim=1)
        bias = torch.stack([bias for _, bias in self._layers]) @ narrow
        return matmul(self._hidden, weight, bias.flatten()).view(-1, narrow.shape[1])

    def internal(self) -> Tensor:
        """bool [hosts, size, size]"""
        high, low = pairs(self.size, self.edges.device)
        lower = self.edges.new_zeros(len(self.edges), self.size, self.size, dtype=torch.bool)
        lower[:, high, low] = self.edges > 0
        return lower | lower.mT


def pairs(size: int, device: torch.device) -> Tensor:
    """(1, 0), (2, 0), (2, 1), ..., as two rows."""
    return torch.tril_indices(size, size, -1, device=device)
