"""DPGBA's own detector of triggers, which its generator learns to fool."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gbd.attacks.node.generator import Draft
from gbd.attacks.node.surrogate import WEIGHT_DECAY
from gbd.engine import Perceptron, cross_entropy_gradient
from gbd.training import Adam

FAKE, REAL = 0, 1


class Detector:
    """A perceptron with one hidden layer that tells `fakes` trigger rows from as many of the `real` rows."""

    def __init__(self, real: Tensor, fakes: int, hidden: int, lr: float, generator: torch.Generator) -> None:
        self._network = Perceptron.new([real.shape[1], hidden, 2], generator, real.device)
        self.layers = self._network.layers
        self._optimiser, self._generator = Adam(self.layers, lr, WEIGHT_DECAY), generator
        self._rows = torch.cat([real.new_empty(fakes, real.shape[1]), real])
        self._labels = torch.tensor([FAKE, REAL], device=real.device).repeat_interleave(fakes)

    def train(self, fakes: Tensor, steps: int) -> None:
        self._rows[: len(fakes)] = fakes
        totals = fakes.new_zeros(2, dtype=torch.float64)
        by_logits = partial(cross_entropy_gradient, y=self._labels, totals=totals)
        for rows in self.batches(len(fakes), steps).to(fakes.device):
            self._network.backward(self._rows, rows, by_logits)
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
