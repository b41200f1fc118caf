"""The time and the peak memory of one contender. Memory is read as Linux reports it."""

import ctypes
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import pyarrow

ROOT = Path(__file__).parents[1]
BUDGET_SECONDS = 0.7
_LONG_SECONDS = 3

# A child's peak starts at its parent's, so the parent has to be a small process.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence), 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - start, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """How far a call raised the resident memory at its peak, or the peak of a command's largest process."""


@dataclass
class Epochs:
    """A peer's work in equal steps. A printed table may time a few and scale up; asv never does."""

    build: Callable[[], Callable[[int], object]]
    """Does the peer's untimed preparation, and gives train(epochs)."""
    count: int

    @cached_property
    def train(self) -> Callable[[int], object]:
        return self.build()

    def __call__(self) -> None:
        self.train(self.count)


@dataclass
class Command:
    """Python with these arguments, in a new folder each time, so that it finds nothing to resume."""

    arguments: list[str]
    statuses: tuple[int, ...] = (0,)

    def __call__(self) -> Cost:
        search_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                [sys.executable, "-IS", "-c", _LAUNCHER, sys.executable, *self.arguments],
                cwd=folder,
                env={**os.environ, "PYTHONPATH": search_path},
                capture_output=True,
                text=True,
                check=True,
            )
        status, seconds, kilobytes = done.stdout.split()
        if int(status) not in self.statuses:
            raise RuntimeError(f"{self.arguments} ended with status {status}: {done.stderr}")
        return Cost(float(seconds), int(kilobytes) / 1024)


def measure(call: Callable[[], object], budget: float = BUDGET_SECONDS, sample: bool = False) -> Cost:
    """The median time, and the peak of the first call. A budget of 0 makes one call."""
    if isinstance(call, Command):
        costs = [call()]
        while sum(cost.seconds for cost in costs) < budget:
            costs.append(call())
        return Cost(*map(statistics.median, zip(*costs, strict=True)))
    if isinstance(call, Epochs):
        call.train(0)
        if sample:
            return _sampled(call, budget)
    before = _reset_peak()
    times = [_seconds(call)]
    megabytes = max(_resident_megabytes("VmHWM") - before, 0)
    # The first call warms up. Three more keep one garbage collection from deciding the median.
    least = 0 if not budget or times[0] > _LONG_SECONDS else 1 if times[0] > _LONG_SECONDS / 5 else 3
    while len(times) <= least or (least and sum(times[1:]) < budget and len(times) < 1000):
        times.append(_seconds(call))
    return Cost(statistics.median(times[1:] or times), megabytes)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.{3 if seconds < 999 else 5}g} {unit}"


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _sampled(peer: Epochs, budget: float) -> Cost:
    """One epoch warms up, and then as many are timed as fit in twice the budget."""
    first = measure(partial(peer.train, 1), budget=0)
    if first.seconds > 7 * budget:
        return first._replace(seconds=first.seconds * peer.count)
    count = min(peer.count, max(1, round(2 * budget / first.seconds)))
    return first._replace(seconds=_seconds(partial(peer.train, count)) / count * peer.count)


def _reset_peak() -> float:
    """Hands free memory back first, or a call could use it unseen."""
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _resident_megabytes("VmRSS")


def _resident_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
