"""DPGBA's own detector of triggers, which its generator learns to fool."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gbd._native import backend
from gbd.attacks.node.generator import Draft
from gbd.attacks.node.surrogate import WEIGHT_DECAY
from gbd.engine.rectified import RECTIFY
from gbd.models.layers import linear
from gbd.training import Adam

FAKE, REAL = 0, 1


class Detector:
    """A perceptron with one hidden layer that tells `fakes` trigger rows from as many of the `real` rows."""

    def __init__(self, real: Tensor, fakes: int, hidden: int, lr: float, generator: torch.Generator) -> None:
        layers = (*linear(real.shape[1], hidden, generator), *linear(hidden, 2, generator))
        self.layers = [part.detach().to(real.device) for part in layers]
        self._gradients = [torch.empty_like(part) for part in self.layers]
        for part, gradient in zip(self.layers, self._gradients, strict=True):
            part.grad = gradient
        self._optimiser, self._generator = Adam(self.layers, lr, WEIGHT_DECAY), generator
        self._rows = torch.cat([real.new_empty(fakes, real.shape[1]), real])
        self._labels = torch.tensor([FAKE, REAL], device=real.device).repeat_interleave(fakes)

    def train(self, fakes: Tensor, steps: int) -> None:
        """The gradients are written out, as autograd would take longer than these small steps do."""
        count, native = len(fakes), backend(fakes)
        self._rows[:count] = fakes
        first, first_bias, second, second_bias = self.layers
        by_first, by_first_bias, by_second, by_second_bias = self._gradients
        totals = fakes.new_zeros(2, dtype=torch.float64)
        for rows in self.batches(count, steps).to(fakes.device):
            hidden = native.dense_product(self._rows, rows, first, False, first_bias, RECTIFY, None)
            logits = native.dense_product(hidden, None, second, False, second_bias, None, None)
            gradient = native.cross_entropy(logits, self._labels, totals, True)
            native.weight_gradient(hidden, None, gradient, by_second)
            native.column_sums(gradient, by_second_bias)
            gradient = native.dense_product(gradient, None, second, True, None, RECTIFY, hidden)
            native.weight_gradient(self._rows, rows, gradient, by_first)
            native.column_sums(gradient, by_first_bias)
            self._optimiser.step()

    def batches(self, count: int, steps: int) -> Tensor:
        """For each step, the fake rows and then real ones, which repeat only if there are too few."""
        real = len(self._rows) - count
        if real < count:
            drawn = torch.randint(real, (steps, count), generator=self._generator)
        else:
            each = real // count  # steps that one shuffle serves
            shuffles = [torch.randperm(real, generator=self._generator) for _ in range(-(-steps // each))]
            drawn = torch.stack(shuffles)[:, : each * count].reshape(-1, count)[:steps]
        return torch.cat([torch.arange(count).expand(steps, count), drawn + count], dim=1).int()

    def suspicion(self, draft: Draft) -> Tensor:
        """The mean of -log D(row) over the draft's rows."""
        first, first_bias, second, second_bias = self.layers
        logits = torch.addmm(second_bias, (draft.times(first) + first_bias).relu_(), second)
        return cross_entropy(logits, self._labels.new_full((len(logits),), REAL))
