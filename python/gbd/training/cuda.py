"""Graph classification on a GPU, where a step on small graphs costs its launches and little else.

Batches are padded to a few shapes. The whole step, from cutting the batch to Adam, is captured once for each
shape as a CUDA graph. After that the host only points it at the next ids.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gbd.data import Graphs, GraphSet
from gbd.training.padding import Capacity, PaddedBatches
from gbd.training.stepper import Stepper

Step = Callable[[], None]


class Replay:
    """`capture(step)` records a step without running it, and returns what runs it."""

    def __init__(self, stepper: Stepper, data: GraphSet, capture: Callable[[Step], Step]) -> None:
        self._stepper, self._y, self._capture = stepper, data.y, capture
        self._batches = PaddedBatches(stepper.network, data)
        self._captured: dict[tuple[int, Capacity], tuple[Tensor, Step]] = {}

    def run(self, order: Tensor, batch_size: int) -> None:
        """One epoch, over the graphs in that order."""
        for ids, capacity in zip(order.split(batch_size), self._capacities(order, batch_size), strict=True):
            if known := self._captured.get((len(ids), capacity)):
                slot, replay = known
                slot.copy_(ids)
                replay()
            else:
                step = partial(self._step, slot := ids.clone(), capacity)
                step()  # which also loads its kernels, before the capture
                self._captured[len(ids), capacity] = slot, self._capture(step)

    def _capacities(self, order: Tensor, batch_size: int) -> list[Capacity]:
        """For each batch, the powers of two above its numbers of nodes and entries."""
        sizes = self._batches.sizes[:, order.cpu()]
        batch = torch.arange(len(order)) // batch_size
        totals = sizes.new_zeros(2, int(batch[-1]) + 1).index_add_(1, batch, sizes).T.tolist()
        return [Capacity(1 << nodes.bit_length(), 1 << entries.bit_length()) for nodes, entries in totals]

    def _step(self, ids: Tensor, capacity: Capacity) -> None:
        self._stepper.step(self._batches.cut(ids, capacity), self._y[ids])


def replay_for(stepper: Any, data: Graphs) -> Replay | None:
    """None unless one of gbd's own models is to be trained on dense graph data on a GPU."""
    if not (
        isinstance(stepper, Stepper)
        and isinstance(data, GraphSet)
        and data.x.is_cuda
        and not data.x.is_sparse
    ):
        return None
    # The graphs run one at a time and keep no result, so they can share their memory.
    return Replay(
        stepper, data, partial(_capture, torch.cuda.Stream(data.device), torch.cuda.graph_pool_handle())
    )


def _capture(stream: torch.cuda.Stream, pool: Any, step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    with (
        torch.cuda.device(stream.device),
        torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"),
    ):
        step()
    return graph.replay
