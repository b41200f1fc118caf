"""A small ReLU network that is trained past autograd, which would take longer than its products do."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from gbd._native import backend
from gbd._native.layers import RECTIFY
from gbd.engine.dense import linear


class Perceptron:
    """`layers` holds each layer's weight and then its bias."""

    def __init__(self, layers: Sequence[Tensor]) -> None:
        self.layers, self._native = list(layers), backend(layers[0])

    @classmethod
    def new(cls, widths: Sequence[int], generator: torch.Generator, device: torch.device) -> "Perceptron":
        layers = [part.to(device) for shape in pairwise(widths) for part in linear(*shape, generator)]
        for part in layers:
            part.grad = torch.empty_like(part)
        return cls(layers)

    def __call__(self, x: Tensor) -> Tensor:
        return self._values(x, None)[-1]

    def backward(self, x: Tensor, rows: Tensor, by_output: Callable[[Tensor], Tensor]) -> None:
        """Overwrite each layer's `grad`, for those int32 rows of `x`. `by_output` is the loss's gradient."""
        values = self._values(x, rows)
        gradient = by_output(values.pop())
        for at in range(len(self.layers) - 2, -1, -2):
            (weight, bias), below = self.layers[at : at + 2], values.pop()
            assert weight.grad is not None
            assert bias.grad is not None
            self._native.weight_gradient(below, None if at else rows, gradient, weight.grad)
            self._native.column_sums(gradient, bias.grad)
            if at:
                gradient = self._native.dense_product(gradient, None, weight, True, None, RECTIFY, below)

    def _values(self, x: Tensor, rows: Tensor | None) -> list[Tensor]:
        values = [x]
        for at in range(0, len(self.layers), 2):
            (weight, bias), picked = self.layers[at : at + 2], None if at else rows
            activation = RECTIFY if at + 2 < len(self.layers) else None
            values.append(
                self._native.dense_product(values[-1], picked, weight, False, bias, activation, None)
            )
        return values
