"""What every attack is: settings, and three steps that turn clean data into a `Backdoor`."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from gbd.archive import State, load_state, save_state
from gbd.data import Graphs, Split
from gbd.data.tensors import as_ids
from gbd.errors import DataError, SettingError
from gbd.kernels._arguments import seed_number
from gbd.memo import remember
from gbd.method import Method
from gbd.subclasses import class_path, subclasses_by_path


@dataclass(frozen=True)
class Truth:
    """What the attacker knows and a defense must not: for evaluation only."""

    target: int
    poisoned: Tensor
    """The poisoned graphs, or the host nodes."""
    trigger_nodes: Tensor
    """The nodes that carry the training triggers, as rows of the poisoned data's `x`."""


@dataclass(frozen=True)
class Poisoning:
    """What `Attack.poison` returns. `details` holds JSON values, which join every record."""

    data: Graphs
    split: Split
    poisoned: Tensor
    trigger_nodes: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.int64))
    details: dict[str, Any] = field(default_factory=dict)


class Attack(Method):
    """Subclass this, declare settings as fields, and write `poison` and `trigger`.

    Anything costly belongs in `learn`: a sweep computes it once, and it is saved with the backdoor.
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
    def trigger(self, learned: State, data: Any, ids: Tensor, seed: int) -> Graphs:
        """Return a copy of `data` in which the graphs or nodes `ids` carry the trigger."""

    def check(self, data: Any, split: Split) -> None:
        """Refuse, before any work, data that these settings do not suit."""
        self._check_task(data)
        if not isinstance(split, Split):
            raise TypeError(f"split must be a gbd.Split, not {type(split).__name__}")
        split.check(data)
        if self.target >= data.num_classes:
            raise SettingError(f"target is {self.target}, but the classes are 0 to {data.num_classes - 1}")

    def fit(self, data: Graphs, split: Split, seed: int = 0) -> Backdoor:
        """Poison the training part of `data`, which is left as it is."""
        self.check(data, split)
        seed, split = seed_number(seed), split.to(data.device)
        key = {**self.key(), "data": data.fingerprint, "split": split.fingerprint, "seed": seed}
        learned = remember("attack", key, lambda: self.learn(data, split, seed))
        made = self.poison(learned, data, split, seed)
        truth = Truth(self.target, made.poisoned, made.trigger_nodes)
        return Backdoor(self, seed, made.data, made.split, truth, data, split, learned, made.details)

    def _check_task(self, data: Graphs) -> None:
        if not isinstance(data, Graphs):
            raise TypeError(
                f"data must be a GraphSet or a NodeGraph, not {type(data).__name__}; "
                "convert it with gbd.GraphSet.from_pyg or gbd.NodeGraph.from_pyg"
            )
        if self.task not in ("any", data.task):
            raise SettingError(
                f"attack {self.label()!r} is for {self.task} classification, not {data.task} classification"
            )


@dataclass(frozen=True, eq=False, repr=False)
class Backdoor:
    """A fitted attack. The victim trains on `data` and `split`; `trigger` sets the backdoor off."""

    attack: Attack
    seed: int
    data: Any
    split: Split
    truth: Truth
    clean_data: Any
    clean_split: Split
    learned: State
    details: dict[str, Any]

    def __repr__(self) -> str:
        return f"Backdoor({self.attack!r}, seed={self.seed}, poisoned={len(self.truth.poisoned)})"

    def trigger(self, data: Graphs, ids: Any = None) -> Any:
        """Return a copy of `data` in which the graphs or nodes `ids` (by default all) are triggered."""
        self.attack._check_task(data)
        if data.num_features != self.clean_data.num_features:
            raise DataError(
                f"data has {data.num_features} features, but the attack was fitted on "
                f"{self.clean_data.num_features}"
            )
        return self.attack.trigger(self.learned, data, _distinct_ids(ids, data), self.seed)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, without pickle, that `gbd.attacks.load` reads."""
        state = {
            "attack": class_path(type(self.attack)),
            "settings": self.attack.settings(),
            "seed": self.seed,
            "data": self.data.to_state(),
            "split": self.split.to_state(),
            "truth": vars(self.truth),
            "clean_data": self.clean_data.to_state(),
            "clean_split": self.clean_split.to_state(),
            "learned": self.learned,
            "details": self.details,
        }
        save_state(path, state, "backdoor")


def load(path: str | PathLike[str]) -> Backdoor:
    """Read a saved backdoor. A file never causes an import, so import your own attack's class first."""
    state = load_state(path, "backdoor")
    classes = subclasses_by_path(Attack)  # type: ignore[type-abstract]
    try:
        if state["attack"] not in classes:
            raise DataError(f"{path} was made by {state['attack']}; import that class before loading it")
        return Backdoor(
            attack=classes[state["attack"]](**state["settings"]),
            seed=state["seed"],
            data=Graphs.from_state(state["data"]),
            split=Split.from_state(state["split"]),
            truth=Truth(**state["truth"]),
            clean_data=Graphs.from_state(state["clean_data"]),
            clean_split=Split.from_state(state["clean_split"]),
            learned=state["learned"],
            details=state["details"],
        )
    except (KeyError, TypeError) as error:
        raise DataError(f"{path} is not a complete backdoor: {error!r}") from error


def _distinct_ids(ids: Any, data: Graphs) -> Tensor:
    ids = torch.arange(len(data)) if ids is None else as_ids(ids, len(data), "ids")
    if len(ids.unique()) != len(ids):
        raise DataError("ids must not repeat")
    return ids.to(data.device)
