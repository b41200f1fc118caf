"""One epoch's optimiser steps: over shuffled batches, or over one whole batch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gbd.engine.capture import Recorder
from gbd.engine.padding import PaddedSteps

Loss = Callable[[Tensor, Tensor, int], Tensor]


@dataclass
class Epochs:
    """Takes the optimiser steps of one epoch after another."""

    stepper: Any
    plan: Any
    y: Tensor
    ids: Tensor
    batch_size: int | None
    shuffler: torch.Generator
    loss: Loss | None
    recorder: Recorder | None
    """Given only if the steps can be recorded, as they are the same in each epoch but for their batches."""
    padded: PaddedSteps | None
    _whole: Any = None

    def run(self, epoch: int) -> None:
        if self.padded and self.batch_size:
            return self.padded.run(self.shuffled(), self.batch_size)
        if self.recorder and self.batch_size is None:
            return self.recorder.run("step", partial(self.stepper.step, *self.whole()[:2]))
        for batch, y, ids in self._batches():
            if self.loss is None:
                self.stepper.step(batch, y)
            else:
                self.stepper.step(batch, y, loss=partial(_call_loss, self.loss, ids, epoch))

    def use(self, plan: Any, y: Tensor) -> None:
        self.plan, self.y, self._whole = plan, y, None

    def shuffled(self) -> Tensor:
        return self.ids[torch.randperm(len(self.ids), generator=self.shuffler)]

    def whole(self) -> tuple[Any, Tensor, Tensor]:
        self._whole = self._whole or (self.plan.cut(self.plan.rows(self.ids)), self.y[self.ids], self.ids)
        return self._whole

    def _batches(self) -> Iterator[tuple[Any, Tensor, Tensor]]:
        if self.batch_size is None:
            return iter([self.whole()])
        order = self.shuffled()
        # A last batch that would be too small joins the one before it.
        starts = list(range(self.batch_size, len(order) - self.stepper.smallest_batch + 1, self.batch_size))
        rows, labels, ids = (
            part.tensor_split(starts) for part in (self.plan.rows(order), self.y[order], order)
        )
        return zip(map(self.plan.cut, rows), labels, ids, strict=True)


def _call_loss(loss: Loss, ids: Tensor, epoch: int, logits: Tensor) -> Tensor:
    return loss(logits, ids, epoch)
