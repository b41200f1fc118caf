"""Declares a comparison once, for both asv and the printed tables.

class Placement(Comparison):
    operation = "kernels.farthest_points"
    inputs = ("NCI1", "DD")
    contenders = ("gbd", "networkx")
    tiny = ("30 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = gbd.load(name)  # not timed
        return {"gbd": lambda: ..., "networkx": lambda: ...}

    @staticmethod
    def check(pair: Pair) -> None:
        assert pair.ours.tolist() == pair.theirs
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch

from benchmarks.measure import Command, Epochs, measure

__all__ = ["Command", "Comparison", "Contenders", "Epochs", "Pair", "repeated"]

Contenders = dict[str, Callable[[], object]]


def repeated(*steps: Callable[[], object]) -> Callable[[int], list[Any]]:
    """For `Epochs`: an epoch is these steps. The output is theirs in the last epoch."""

    def run(count: int) -> list[Any]:
        outputs = []
        for _ in range(count):
            outputs = [step() for step in steps]
        return outputs

    return run


@dataclass
class Pair:
    """gbd and one peer, on one input."""

    name: str
    peer: str
    our_call: Any
    their_call: Any

    @cached_property
    def ours(self) -> Any:
        return self.our_call()

    @cached_property
    def theirs(self) -> Any:
        """Of a peer in `Epochs`, the output of one step."""
        return self.their_call.train(1) if isinstance(self.their_call, Epochs) else self.their_call()


class Comparison:
    """gbd, the first contender, beside its peers. A contender that `prepare` leaves out is skipped."""

    operation: ClassVar[str] = ""
    """The public name that is timed, without the leading `gbd.`."""
    inputs: ClassVar[tuple[str, ...]] = ()
    contenders: ClassVar[tuple[str, ...]] = ("gbd",)
    yardsticks: ClassVar[tuple[str, ...]] = ()
    """The contenders that do other work, and only give a scale. The rest are peers."""
    tiny: ClassVar[tuple[str, ...]] = ()
    """Inputs that need no data set, on which the tests check every peer."""
    check: ClassVar[Callable[[Pair], None]]
    """Asserts that a peer's output is gbd's, as far as the peer's work goes. See benchmarks/checks.py."""
    threads: ClassVar[int | None] = None  # None leaves each side its default
    param_names = ("input", "contender")
    timeout = 1800

    def __init_subclass__(cls) -> None:
        if cls.peers() and not (cls.tiny and hasattr(cls, "check")):
            raise TypeError(f"{cls.__name__} has peers, so it needs `tiny` and `check`")

        # Set here, so that asv finds benchmarks in the subclasses alone.
        def time_call(self: Comparison, *_: str) -> None:
            self.call()

        # asv's own peakmem would count `prepare`, and would not count a child process.
        def track_peak_memory(self: Comparison, *_: str) -> float:
            return measure(self.call, budget=0).megabytes

        track_peak_memory.unit = "MB"
        members: Any = cls
        members.params = list(cls.inputs), list(cls.contenders)
        members.time_call, members.track_peak_memory = time_call, track_peak_memory

    @classmethod
    def peers(cls) -> list[str]:
        return [each for each in cls.contenders[1:] if each not in cls.yardsticks]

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
