"""Repeating work as a CUDA graph. A step on small data costs its launches and little else."""

from collections.abc import Callable, Hashable
from functools import partial
from threading import Lock
from typing import Any

import torch

Work = Callable[[], None]
"""It reads and writes tensors that outlive it, and never waits for the device."""

# torch waits for the whole device before a capture, which fails if another thread is in one.
_ONE_CAPTURE = Lock()


class Recorder:
    """`capture(work)` records work without running it, and returns what runs it."""

    def __init__(self, capture: Callable[[Work], Work]) -> None:
        self._capture = capture
        self._replays: dict[Hashable, Work] = {}

    def run(self, key: Hashable, work: Work) -> None:
        """Do the work. After the first call with a key, that call's work is replayed."""
        if replay := self._replays.get(key):
            replay()
        else:
            work()  # which also loads its kernels, and gets what it needs from the host
            self._replays[key] = self._capture(work)


def recorder_for(device: torch.device) -> Recorder | None:
    """None unless the device is a GPU."""
    if device.type != "cuda":
        return None
    # The graphs run one at a time and keep no result, so they can share their memory.
    return Recorder(partial(_capture, torch.cuda.Stream(device), torch.cuda.graph_pool_handle()))


def _capture(stream: torch.cuda.Stream, pool: Any, work: Work) -> Work:
    graph = torch.cuda.CUDAGraph()
    with (
        _ONE_CAPTURE,
        torch.cuda.device(stream.device),
        torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"),
    ):
        work()
    return graph.replay
