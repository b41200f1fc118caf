"""Carry out runs on Dask, with no shared file system.

Data, users' modules and shared results lie in the scheduler's metadata, which outlives any worker. A run
returns the shared results that it computed, so that the folder has them for a later sweep.
"""

import importlib
import io
import logging
import pickle
import sys
import tempfile
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from gbd.archive import atomic_write, pack_state, unpack_state
from gbd.data import Graphs
from gbd.errors import GbdError, SettingError
from gbd.experiments.cause import one_line
from gbd.experiments.folder import Folder, Outcome
from gbd.experiments.run import Bench, Run, failure
from gbd.experiments.sources import Source, Sources
from gbd.memo import State
from gbd.provenance import user_modules

try:
    import distributed
except ImportError:
    raise SettingError('scheduler needs Dask: install gbd with its "cluster" extra') from None

# A user's model is built under torch's global seed, so two runs must not share a process at one time.
_one_at_a_time = threading.Lock()


def run_on_cluster(
    runs: Sequence[Run], sources: Sources, folder: Folder, address: str, threads: int
) -> Iterator[tuple[Run, Outcome]]:
    """Yield each run as it ends. Dask gives a dead worker's run to another."""
    modules = _module_files(runs)
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GbdError(f"no Dask scheduler answers at {address}: {one_line(error)}") from None
    sweep = f"gbd-{uuid.uuid4().hex}"
    # Dask logs a lost connection as tracebacks; it reaches the user as one error.
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL), client:
        try:
            _publish(client, sweep, runs, sources, folder, modules)
            futures = {}
            for run, turn in _in_turns(runs):
                job = partial(_perform, sweep, pickle.dumps(run), run.ingredients(), threads)
                futures[client.submit(job, key=f"{sweep}-{run.id}", priority=-turn)] = run
            for future in distributed.as_completed(futures, loop=client.loop):
                run = futures.pop(future)
                yield run, _collect(future, run, folder)
        finally:
            if client.status == "running":
                client.set_metadata([sweep], None)


def _module_files(runs: Sequence[Run]) -> dict[str, bytes]:
    """The user's own modules, by their path within an import root."""
    files = {}
    for code in {code for run in runs for code in run.user_code().values()}:
        if code.__module__ == "__main__" or "<" in code.__qualname__:
            raise SettingError(
                f"to run on a cluster, {code.__name__} must be at the top of a module of its own"
            )
        for name, path in user_modules(code).items():
            inside = "/__init__.py" if path.name == "__init__.py" else ".py"
            files[name.replace(".", "/") + inside] = path.read_bytes()
    return dict(sorted(files.items()))


def _publish(
    client: Any, sweep: str, runs: Sequence[Run], sources: Sources, folder: Folder, modules: dict[str, bytes]
) -> None:
    client.set_metadata([sweep, "modules"], modules)
    for source in {run.source.key: run.source for run in runs}.values():
        content = sources(source)
        packed = content.read_bytes() if source.saved else _pack(content.to_state())
        client.set_metadata([sweep, "sources", source.key], packed)
    for group in {run.group for run in runs}:
        for file in folder.store(group).files():
            client.set_metadata([sweep, group, file.stem], file.read_bytes())


def _in_turns(runs: Sequence[Run]) -> Iterator[tuple[Run, int]]:
    """One run of each group in turn, so that few workers wait for the same shared result."""
    turns: Counter[str] = Counter()
    for run in runs:
        turns[run.group] += 1
        yield run, turns[run.group]


def _collect(future: Any, run: Run, folder: Folder) -> Outcome:
    try:
        outcome, computed = future.result()
    except distributed.CancelledError:
        raise GbdError("the Dask scheduler was lost; the same command finishes the rest") from None
    except Exception as error:
        return failure(run, one_line(error))
    for name, packed in computed.items():
        with atomic_write(folder.store(run.group).file(name)) as scratch:
            scratch.write_bytes(packed)
    return outcome


def _perform(
    sweep: str, pickled: bytes, expected: dict[str, str], threads: int
) -> tuple[Outcome, dict[str, bytes]]:
    """On a worker. The run comes pickled because its classes can be imported only once they are unpacked."""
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
            # The lock is a lease, so that of a dead worker runs out.
            with distributed.Lock("-".join(keys)):
                if (packed := client.get_metadata(keys, None)) is None:
                    packed = self._remote.computed[name] = _pack(compute())
                    client.set_metadata(keys, packed)
        return _unpack(packed)


def _pack(state: State) -> bytes:
    """The bytes that `save_state` would write."""
    stream = io.BytesIO()
    arrays: dict[str, Any] = pack_state(state, "shared")
    np.savez(stream, **arrays)
    return stream.getvalue()


def _unpack(packed: bytes) -> State:
    return unpack_state(dict(np.load(io.BytesIO(packed))), "shared", "a result on the Dask scheduler")
