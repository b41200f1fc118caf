"""Which graphs or nodes are for training, for model selection and for testing."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gbd.archive import State, digest
from gbd.data.tensors import as_ids, as_integers, as_tensor, check_range
from gbd.errors import DataError, SettingError

if TYPE_CHECKING:
    from gbd.data.graphs import Graphs

PARTS = ("train", "val", "test")


class Split:
    """Three disjoint int64 index tensors. Lists, arrays and boolean masks are taken too."""

    train: Tensor
    val: Tensor
    test: Tensor

    def __init__(self, train: Any, val: Any = (), test: Any = ()) -> None:
        given = {"train": train, "val": val, "test": test}
        device = train.device if isinstance(train, Tensor) else "cpu"
        for name, value in given.items():
            tensor = as_tensor(() if value is None else value, name)
            count = tensor.numel() if tensor.dtype == torch.bool else 1 << 62
            self.__dict__[name] = as_ids(tensor, count, name).to(device, copy=True)
        ordered = np.sort(torch.cat([self.train, self.val, self.test]).cpu().numpy())
        if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
            homes = [name for name, ids in self.to_state().items() if (ids == twice[0]).any()]
            raise DataError(f"the split has {twice[0]} more than once, in {' and '.join(homes)}")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a Split cannot be changed; make a new one")

    def __repr__(self) -> str:
        return f"Split(train={len(self.train)}, val={len(self.val)}, test={len(self.test)})"

    @classmethod
    def random(cls, ids: Any, fractions: Sequence[float] = (0.8, 0.1, 0.1), seed: int = 0) -> "Split":
        """Draw the parts from `ids`, or from a count. The fractions may add up to less than 1."""
        pool = np.arange(ids) if isinstance(ids, int) else as_integers(ids, "ids").cpu().numpy()
        return cls._cut(np.random.default_rng(seed).permutation(pool), fractions, ids)

    @classmethod
    def stratified(cls, y: Any, fractions: Sequence[float] = (0.8, 0.1, 0.1), seed: int = 0) -> "Split":
        """Draw the parts from the labelled entries, with each class in its share."""
        labels = as_integers(y, "y").cpu().numpy()
        pool = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
        by_class = np.argsort(labels[pool], kind="stable")
        _, starts, sizes = np.unique(labels[pool][by_class], return_index=True, return_counts=True)
        # Each class is spread evenly over [0, 1], so any cut of that line is stratified.
        place = np.empty(len(pool))
        place[by_class] = (np.arange(len(pool)) - starts.repeat(sizes) + 0.5) / sizes.repeat(sizes)
        return cls._cut(pool[np.argsort(place, kind="stable")], fractions, y)

    @classmethod
    def _cut(cls, order: np.ndarray, fractions: Sequence[float], like: Any) -> "Split":
        if not (1 <= len(fractions) <= 3 and min(fractions) >= 0 and sum(fractions) <= 1 + 1e-9):
            raise SettingError(
                f"fractions must be up to three shares that add up to at most 1, not {fractions}"
            )
        ends = np.rint(np.cumsum(fractions) * len(order)).astype(np.int64)
        split = cls(*(np.sort(part) for part in np.split(order, ends)[:-1]))
        return split.to(like.device) if isinstance(like, Tensor) else split

    @property
    def device(self) -> torch.device:
        return self.train.device

    def to(self, device: torch.device | str) -> "Split":
        moved = object.__new__(Split)
        moved.__dict__.update({name: ids.to(device) for name, ids in self.to_state().items()})
        return moved

    def check_range(self, count: int) -> None:
        for name, ids in self.to_state().items():
            check_range(ids, 0, count, f"split.{name}")

    def check(self, data: "Graphs") -> None:
        """Refuse a split that `data` cannot be trained on."""
        self.check_range(len(data))
        if not len(self.train):
            raise DataError("split.train is empty")
        for name, ids in (("train", self.train.to(data.device)), ("val", self.val.to(data.device))):
            if len(unlabelled := ids[data.y[ids] < 0]):
                raise DataError(f"split.{name} has the unlabelled {data.task} {int(unlabelled[0])}")

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in PARTS}

    @classmethod
    def from_state(cls, state: State) -> "Split":
        return cls(*(state[name] for name in PARTS))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content."""
        return digest(self.to_state())
