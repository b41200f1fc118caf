"""The line from poisoned data to a victim: sanitize, train and repair, the same for both tasks."""

from math import floor
from typing import Any, NamedTuple

import torch

from gbd.attacks import Backdoor
from gbd.data import Split
from gbd.data.labels import UNLABELLED
from gbd.defenses import Defense, Guard
from gbd.errors import SettingError
from gbd.kernels._arguments import exact_share
from gbd.training import Fit, Model, train

TRUSTED = 0.1


class Training(NamedTuple):
    """The arguments of `gbd.train` that the victim and its control share."""

    model: Model
    seed: int
    settings: dict[str, Any]

    def on(self, data: Any, split: Split) -> Fit:
        return train(self.model, data, split, self.seed, **self.settings)


class Victim(NamedTuple):
    fit: Fit
    data: Any
    """What it was trained on."""
    guard: Guard | None
    facts: dict[str, Any]
    """For the record: the settings that the defense took, its conclusions, and its trusted examples."""


def trained_victim(backdoor: Backdoor, training: Training, defense: Defense | None, trusted: float) -> Victim:
    if defense is None:
        return Victim(training.on(backdoor.data, backdoor.split), backdoor.data, None, {})
    guard = defense.fit(backdoor.data, backdoor.split, training.seed)
    data, split = guard.sanitize(backdoor.data, backdoor.split)
    examples = trusted_split(backdoor, trusted, training.seed) if guard.repairs else None
    fit = guard.train(training.model, data, split, training.seed, **training.settings)
    facts = {f"defense.{name}": value for name, value in guard.defense.settings().items()}
    if examples is not None:
        fit = guard.repair(fit, data, examples, training.seed)
        facts |= {"trusted": trusted, "trusted_examples": len(examples.train)}
    return Victim(fit, data, guard, facts | guard.defense.conclusions(guard.state))


def trusted_split(backdoor: Backdoor, share: float, seed: int) -> Split:
    """That share of the clean training examples, drawn by class from those that the attack left alone."""
    train = backdoor.clean_split.train
    untouched = train[~torch.isin(train, backdoor.truth.poisoned)]
    count = floor(exact_share(share, "trusted") * len(train))
    if not 0 < count <= len(untouched):
        raise SettingError(f"trusted {share} asks for {count} of the {len(untouched)} unpoisoned examples")
    labels = torch.full_like(backdoor.data.y, UNLABELLED).index_copy_(
        0, untouched, backdoor.data.y[untouched]
    )
    return Split(Split.stratified(labels, [count / len(untouched)], seed).train, test=backdoor.split.test)
