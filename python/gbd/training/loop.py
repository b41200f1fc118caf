"""The training loop. Graph and node classification differ only in their batches and their settings."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gbd._native import backend, reusing_memory
from gbd.data import GraphSet, NodeGraph, Split
from gbd.errors import SettingError
from gbd.models import Network
from gbd.training.batches import inference_batches, plan_for
from gbd.training.cuda import Replay, replay_for
from gbd.training.fit import Fit
from gbd.training.modules import ModuleStepper
from gbd.training.stepper import Stepper

Loss = Callable[[Tensor, Tensor, int], Tensor]
Augment = Callable[[Any, int], GraphSet | NodeGraph]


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
    replay: Replay | None
    _whole: Any = None

    def run(self, epoch: int) -> None:
        if self.replay and self.batch_size:
            return self.replay.run(self.shuffled(), self.batch_size)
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
        rows, labels, ids = (
            part.split(self.batch_size) for part in (self.plan.rows(order), self.y[order], order)
        )
        return zip(map(self.plan.cut, rows), labels, ids, strict=True)


def _call_loss(loss: Loss, ids: Tensor, epoch: int, logits: Tensor) -> Tensor:
    return loss(logits, ids, epoch)


@reusing_memory()
def run(
    model: nn.Module,
    data: GraphSet | NodeGraph,
    split: Split,
    seed: int,
    settings: dict[str, Any],
    loss: Loss | None,
    track: Tensor | None,
    augment: Augment | None,
) -> Fit:
    """Train `model` in place."""
    rate, decay = settings["lr"], settings["weight_decay"]
    stepper: Any = (
        Stepper(model, rate, decay, seed)
        if isinstance(model, Network)
        else ModuleStepper(model, rate, decay, data)
    )
    watched = split.val[:0] if track is None else track
    plan = plan_for(model, data, torch.cat([split.train, split.val, watched]))
    validation, val_labels = list(inference_batches(plan, data, split.val)), data.y[split.val]
    tracking = list(inference_batches(plan, data, watched))
    shuffler = torch.Generator().manual_seed(seed)
    replay = None if loss or augment else replay_for(stepper, data)
    epochs = Epochs(stepper, plan, data.y, split.train, settings["batch_size"], shuffler, loss, replay)
    one_batch = data.task == "node" and not settings["batch_size"] and not augment
    if one_batch and isinstance(stepper, Stepper) and stepper.reuses_projection:
        plan.share_inputs([epochs.whole()[0], *validation])

    history: list[dict[str, Any]] = []
    tracked: list[Tensor] = []
    best_score, best_epoch, best_weights = math.inf, 0, None
    for epoch in range(settings["epochs"]):
        if augment is not None:
            augmented = augment(data, epoch)
            if not isinstance(augmented, type(data)):
                raise TypeError(
                    f"augment must return a {type(data).__name__}, not {type(augmented).__name__}"
                )
            epochs.use(plan_for(model, augmented, split.train), augmented.y)
        stepper.totals.zero_()
        epochs.run(epoch)
        record = {"epoch": epoch, "train_loss": stepper.totals.tolist()[0] / len(split.train)}
        if validation:
            record |= _validate(_logits(stepper, validation), val_labels)
        if not all(map(math.isfinite, record.values())):
            raise SettingError(
                f"the loss is not finite in epoch {epoch}: lower lr, or scale the features down"
            )
        history.append(record)
        if tracking:
            tracked.append(_logits(stepper, tracking).argmax(1))
        if validation:
            score = record["val_loss"] if settings["monitor"] == "loss" else -record["val_accuracy"]
            if score < best_score:
                best_score, best_epoch = score, epoch
                best_weights = stepper.snapshot() if settings["keep"] == "best" else None
            elif settings["patience"] and epoch - best_epoch >= settings["patience"]:
                break
    if best_weights is not None:
        stepper.restore(best_weights)
    model.zero_grad()
    return Fit(model.eval(), history, settings, torch.stack(tracked) if tracked else None)


def _logits(stepper: Any, batches: list[Any]) -> Tensor:
    return torch.cat([stepper.logits(batch) for batch in batches])


def _validate(logits: Tensor, y: Tensor) -> dict[str, float]:
    totals = logits.new_zeros(2, dtype=torch.float64)
    backend(logits).cross_entropy(logits, y, totals, False)
    loss, right = totals.tolist()
    return {"val_loss": loss / len(y), "val_accuracy": right / len(y)}
