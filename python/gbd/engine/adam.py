"""Adam in one native pass over each tensor."""

from collections.abc import Iterable

import torch
from torch import Tensor

from gbd._native import backend


class Adam:
    """`torch.optim.Adam` with its default moments and coupled decay, for float32 tensors on one device.

    A weight below 1e-12 becomes 0, as it would otherwise decay into slow denormal numbers.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float = 0.001, weight_decay: float = 0.0) -> None:
        self.parameters, self.lr, self.weight_decay = list(parameters), lr, weight_decay
        self._flat = [parameter.detach().view(-1) for parameter in self.parameters]
        self.moments = [flat.new_zeros(2, len(flat)) for flat in self._flat]
        self.clock = self._flat[0].new_zeros(1, dtype=torch.int64)
        """The number of steps taken."""
        self._tick = torch.ones_like(self.clock)

    def step(self) -> None:
        """Update each parameter that has a `grad`."""
        native, clock = backend(self.clock), self.clock.add_(self._tick)
        for parameter, flat, moments in zip(self.parameters, self._flat, self.moments, strict=True):
            if (gradient := parameter.grad) is not None:
                gradient = gradient if gradient.dim() == 1 else gradient.reshape(-1)
                native.adam(flat, gradient.contiguous(), moments, self.lr, self.weight_decay, clock)

    def zero_grad(self) -> None:
        """Forget the gradients."""
        for parameter in self.parameters:
            parameter.grad = None
