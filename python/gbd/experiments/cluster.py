"""Carry out runs on Dask, with no shared file system.

Data, users' modules and shared results lie in the scheduler's metadata, which outlives any worker. A run
returns the shared results that it computed, so that the folder has them for a later sweep.
"""

import logging
import pickle
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from gbd._utils.user_files import user_modules
from gbd.archive import atomic_write
from gbd.errors import GbdError, SettingError
from gbd.experiments.cause import one_line
from gbd.experiments.folder import Folder, Outcome
from gbd.experiments.run import Run, failure
from gbd.experiments.sources import Sources

try:
    import distributed

    from gbd.experiments.cluster_worker import pack, perform
except ImportError:
    raise SettingError('scheduler needs Dask: install gbd with its "cluster" extra') from None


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
                job = partial(perform, sweep, pickle.dumps(run), run.ingredients(), threads)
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
        packed = content.read_bytes() if source.saved else pack(content.to_state())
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
