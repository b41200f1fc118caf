"""Declares a comparison once, for both asv and the printed tables.

class Placement(Comparison):
    operation = "kernels.farthest_points"
    inputs = ("NCI1", "DD")
    contenders = ("gbd", "networkx")

    @staticmethod
    def prepare(name: str) -> Contenders:
        data = gbd.load(name)  # not timed
        return {"gbd": lambda: ..., "networkx": lambda: ...}
"""

from collections.abc import Callable
from typing import Any, ClassVar

import torch

from benchmarks.measure import Command, Epochs, measure

__all__ = ["Command", "Comparison", "Contenders", "Epochs", "repeated"]

Contenders = dict[str, Callable[[], object]]


def repeated(*steps: Callable[[], object]) -> Callable[[int], None]:
    """For `Epochs`: an epoch is these steps."""

    def run(count: int) -> None:
        for _ in range(count):
            for step in steps:
                step()

    return run


class Comparison:
    """gbd, the first contender, beside its peers. A contender that `prepare` leaves out is skipped."""

    operation: ClassVar[str] = ""
    """The public name that is timed, without the leading `gbd.`."""
    inputs: ClassVar[tuple[str, ...]] = ()
    contenders: ClassVar[tuple[str, ...]] = ("gbd",)
    threads: ClassVar[int | None] = None  # None leaves each side its default
    param_names = ("input", "contender")
    timeout = 1800

    def __init_subclass__(cls) -> None:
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
