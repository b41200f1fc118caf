"""What a Dask worker does: fetch a run's needs from the scheduler, and carry it out."""

import importlib
import io
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import distributed
import numpy as np

from gbd.archive import State, unpack_state
from gbd.archive.state import state_bytes
from gbd.data import Graphs
from gbd.experiments.folder import Outcome
from gbd.experiments.run import Bench, failure
from gbd.experiments.sources import Source

# A user's model is built under torch's global seed, so two runs must not share a process at one time.
_one_at_a_time = threading.Lock()


def perform(
    sweep: str, pickled: bytes, expected: dict[str, str], threads: int
) -> tuple[Outcome, dict[str, bytes]]:
    """The run comes pickled because its classes can be imported only once they are unpacked."""
    with _one_at_a_time:
        remote = _remote(sweep, threads)
        run = pickle.loads(pickled)
        for name, version in run.ingredients().items():
            if version != expected[name]:
                return failure(run, f"the worker has another version of {name}"), {}
        remote.computed = {}
        return remote.bench.perform(run), remote.computed


class _Remote:
    """A worker's view of one sweep."""

    def __init__(self, sweep: str, threads: int) -> None:
        self.computed: dict[str, bytes] = {}
        self.bench = Bench(lru_cache(maxsize=2)(self._source), partial(_SchedulerStore, self), threads)
        self.sweep = sweep
        self.client = distributed.get_client()
        self._scratch = tempfile.TemporaryDirectory(prefix="gbd-")
        self._install(self.client.get_metadata([sweep, "modules"]))

    def _source(self, source: Source) -> Graphs | Path:
        packed = self.client.get_metadata([self.sweep, "sources", source.key])
        if not source.saved:
            return Graphs.from_state(_unpack(packed))
        file = Path(self._scratch.name, f"{source.key}.gbd")
        file.write_bytes(packed)
        return file

    def _install(self, modules: dict[str, bytes]) -> None:
        """Put the user's modules first on the path, in place of those of an earlier sweep."""
        for relative, content in modules.items():
            file = Path(self._scratch.name, relative)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            parts = Path(relative).with_suffix("").parts
            for depth in range(len(parts)):
                sys.modules.pop(".".join(parts[: depth + 1]), None)
        sys.path.insert(0, self._scratch.name)
        importlib.invalidate_caches()


_remote = lru_cache(maxsize=1)(_Remote)


class _SchedulerStore:
    def __init__(self, remote: _Remote, group: str) -> None:
        self._remote = remote
        self._group = group

    def fetch(self, name: str, compute: Callable[[], State]) -> State:
        client, keys = self._remote.client, [self._remote.sweep, self._group, name]
        if (packed := client.get_metadata(keys, None)) is None:
            # The lock is a lease. That of a dead worker runs out, and at worst two compute the same.
            with distributed.Lock("-".join(keys)):
                if (packed := client.get_metadata(keys, None)) is None:
                    packed = self._remote.computed[name] = pack(compute())
                    client.set_metadata(keys, packed)
        return _unpack(packed)


def pack(state: State) -> bytes:
    return state_bytes(state, "shared")


def _unpack(packed: bytes) -> State:
    return unpack_state(dict(np.load(io.BytesIO(packed))), "shared", "a result on the Dask scheduler").state
