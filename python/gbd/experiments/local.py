"""Carry out runs in processes on this machine.

Not loky or pebble: a worker's death must cost only its own run, and in their pools it can fail every run.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch

from gbd.errors import SettingError
from gbd.experiments.folder import Outcome
from gbd.experiments.run import Bench, Run, failure

_ATTEMPTS = 2
_START_ADVICE = (
    'keep your classes in a module and the call under `if __name__ == "__main__":`, or use one worker'
)
_Work = tuple[Sequence[Run], Bench]


def run_here(runs: Sequence[Run], bench: Bench) -> Iterator[tuple[Run, Outcome]]:
    return ((run, bench.perform(run)) for run in runs)


def run_in_processes(
    runs: Sequence[Run], bench: Bench, workers: int, threads: int
) -> Iterator[tuple[Run, Outcome]]:
    """Yield each run as it ends."""
    # A fork starts at once and shares the loaded data, but neither CUDA nor an OpenMP team survives it.
    if sys.platform == "linux" and threads == 1 and not torch.cuda.is_available():
        yield from _supervise(runs, workers, partial(_Worker, "fork", lambda: (runs, bench)))
        return
    # Through a file, as workers that were handed their data would start one after another.
    with tempfile.TemporaryDirectory(prefix="gbd-") as scratch:
        parcel = Path(scratch, "work")
        try:
            parcel.write_bytes(pickle.dumps((runs, bench)))
        except (pickle.PicklingError, AttributeError) as error:
            raise SettingError(f"{error}; {_START_ADVICE}") from None
        yield from _supervise(runs, workers, partial(_Worker, "spawn", partial(_unpack, parcel)))


def _unpack(parcel: Path) -> _Work:
    return pickle.loads(parcel.read_bytes())


def _supervise(
    runs: Sequence[Run], workers: int, hire: Callable[[], "_Worker"]
) -> Iterator[tuple[Run, Outcome]]:
    backlog = _Backlog(runs)
    deaths: Counter[int] = Counter()
    busy: dict[Any, _Worker] = {}

    def employ(worker: _Worker | None, place: int | None) -> None:
        if place is not None:
            worker = worker or hire()
            busy[worker.pipe] = worker
            worker.assign(place)
        elif worker:
            worker.stop()

    try:
        for _ in range(workers):
            employ(None, backlog.take(after=None))
        while busy:
            for pipe in wait(busy):
                place, outcome = busy[pipe].place, busy[pipe].collect()
                worker = busy.pop(pipe)
                if outcome is not None:
                    employ(worker, backlog.take(after=place))
                    yield runs[place], outcome
                    continue
                deaths[place] += 1
                if deaths[place] < _ATTEMPTS:
                    employ(None, place)
                else:
                    employ(None, backlog.take(after=place))
                    yield runs[place], failure(runs[place], worker.cause_of_death())
    finally:
        for worker in busy.values():
            worker.stop()


class _Backlog:
    """Keeps a worker on one group of runs while it can, so that none waits for another's shared result."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._group_of = [run.group for run in runs]
        self._groups: dict[str, deque[int]] = {}
        for place, group in enumerate(self._group_of):
            self._groups.setdefault(group, deque()).append(place)
        self._untouched = deque(self._groups)

    def take(self, after: int | None) -> int | None:
        if after is not None and (own := self._groups[self._group_of[after]]):
            return own.popleft()
        if self._untouched:
            return self._groups[self._untouched.popleft()].popleft()
        longest = max(self._groups.values(), key=len)
        return longest.pop() if longest else None


class _Worker:
    """A process with a pipe of its own, so that its death leaves no shared queue locked or half written."""

    def __init__(self, start_method: str, work: Callable[[], _Work]) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self.pipe, far_end = context.Pipe()
        self.place = -1
        self._started = context.RawValue("b", False)
        self._process = context.Process(target=_serve, args=(far_end, work, self._started))
        self._process.start()
        far_end.close()

    def assign(self, place: int) -> None:
        self.place = place
        with suppress(ConnectionError):  # a death shows when the result is collected
            self.pipe.send(place)

    def collect(self) -> Outcome | None:
        """The outcome of its run, or None if it died."""
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            self._process.join(timeout=5)
            self.stop()
            if not self._started.value and self._process.exitcode > 0:
                raise SettingError(f"a worker process could not start; {_START_ADVICE}") from None
            return None

    def cause_of_death(self) -> str:
        status = self._process.exitcode
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"its worker process died {_ATTEMPTS} times ({how}); if memory ran out, use fewer workers"

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.pipe.close()


def _serve(pipe: Connection, work: Callable[[], _Work], started: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which stops its workers
    # What a user's class prints stays out of the results. The stream is a new one, since the progress
    # line's thread may have held the old one's lock at the fork.
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    runs, bench = work()
    started.value = True
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send(bench.perform(runs[pipe.recv()]))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
