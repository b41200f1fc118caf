"""Declares a comparison once, for both asv and the printed table.

def placement(name: str) -> Contenders:
    data = gbd.load(name)                      # untimed
    return {"gbd": lambda: ..., "networkx": lambda: ...}

class Placement(Comparison):
    inputs = ("NCI1", "DD")
    contenders = ("gbd", "networkx")
    prepare = staticmethod(placement)
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch

Contenders = dict[str, Callable[[], object]]


@dataclass
class Epochs:
    """A peer's training. The printed table may time a few epochs and scale up; asv never does."""

    build: Callable[[], Callable[[int], object]]
    """Does the peer's untimed preparation, and gives train(epochs)."""
    count: int

    @cached_property
    def train(self) -> Callable[[int], object]:
        return self.build()

    def __call__(self) -> None:
        self.train(self.count)


class Comparison:
    """gbd, the first contender, beside its peers. A contender that `prepare` leaves out is skipped."""

    inputs: ClassVar[tuple[str, ...]] = ()
    contenders: ClassVar[tuple[str, ...]] = ()
    threads: ClassVar[int | None] = None  # None leaves each side its default
    param_names = ("input", "contender")
    timeout = 1800

    def __init_subclass__(cls) -> None:
        # Set here, so that asv finds benchmarks in the subclasses alone.
        members: dict[str, Any] = {
            "params": (list(cls.inputs), list(cls.contenders)),
            "time_call": lambda self, *_: self.call(),
            "peakmem_call": lambda self, *_: self.call(),
        }
        for name, member in members.items():
            if cls.inputs:
                if callable(member):
                    member.__name__ = name
                setattr(cls, name, member)

    @staticmethod
    def prepare(name: str) -> Contenders:
        """Does the untimed work for one input, and returns the calls to time."""
        raise NotImplementedError

    def setup(self, name: str, contender: str) -> None:
        if self.threads:
            torch.set_num_threads(self.threads)
        calls = self.prepare(name)
        if contender not in calls:
            raise NotImplementedError  # asv's way to skip
        self.call = calls[contender]
        if isinstance(self.call, Epochs):
            self.call.train(0)
