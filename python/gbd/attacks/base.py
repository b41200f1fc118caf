"""What every attack is: settings, and three steps that turn clean data into a `Backdoor`."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from gbd._utils.global_state import seeded, torch_defaults
from gbd._utils.numbers import seed_number
from gbd.archive import State
from gbd.attacks.backdoor import Backdoor, D, Truth
from gbd.data import Split
from gbd.data.graphs import check_trainable
from gbd.errors import SettingError
from gbd.memo import remember
from gbd.methods.tuning import Tuned, benchmark


@dataclass(frozen=True)
class Poisoning:
    """What `Attack.poison` returns. `details` holds JSON values, which join every record."""

    data: Any
    split: Split
    poisoned: Tensor
    trigger_nodes: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.int64))
    details: dict[str, Any] = field(default_factory=dict)


class Attack(Tuned):
    """Subclass this, declare settings as fields, and write `poison` and `trigger`.

    Anything costly belongs in `learn`: a sweep computes it once, and it is saved with the backdoor. The
    global generators of torch, NumPy and Python are seeded for each of the three.
    """

    target: int = Field(default=0, ge=0)
    """The class that a trigger should cause, as an index into the sorted labels."""

    def learn(self, data: Any, split: Split, seed: int) -> State:
        """Work out what `poison` and `trigger` need, as a nested dict of tensors and JSON values."""
        return {}

    @abstractmethod
    def poison(self, learned: State, data: Any, split: Split, seed: int) -> Poisoning:
        """Build what the victim trains on."""

    @abstractmethod
    def trigger(self, learned: State, data: Any, ids: Tensor, seed: int) -> Any:
        """Return a copy of `data` in which the graphs or nodes `ids` carry the trigger."""

    def check(self, data: Any, split: Split) -> None:
        """Refuse, before any work, data that these settings do not suit."""
        self.check_task(data, "attack")
        check_trainable(data, split)
        if self.target >= data.num_classes:
            raise SettingError(f"target is {self.target}, but the classes are 0 to {data.num_classes - 1}")

    @torch_defaults()
    def fit(self, data: D, split: Split, seed: int = 0) -> Backdoor[D]:
        """Poison the training part of `data`, which is left as it is."""
        self.check(data, split)
        attack, seed, split = self.for_data(data), seed_number(seed), split.to(data.device)
        key = {**attack.key(), "data": data.fingerprint, "split": split.fingerprint, "seed": seed}
        key["benchmark"] = benchmark(data)
        with seeded(seed, data.device, needed=not attack.is_builtin()):
            learned = remember("attack", key, lambda: attack.learn(data, split, seed))
        # Anew, since a study may have skipped `learn`.
        with seeded(seed, data.device, needed=not attack.is_builtin()):
            made = attack.poison(learned, data, split, seed)
        truth = Truth(self.target, made.poisoned, made.trigger_nodes)
        return Backdoor(attack, seed, made.data, made.split, truth, data, split, learned, made.details)
