"""How far an epoch is from the processor's limits: python -m benchmarks.limits [PATTERN].

Each kernel call is given the longer of two times: its multiply-adds at the best rate that a dense product
in cache reaches, and, if its arrays outgrow the cache, one pass over them at the rate of summing an array.
"""

import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.measure import duration, measure
from benchmarks.training import Training, our_training
from gbd import _native

CACHE_BYTES = 32 << 20


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple):
        for part in value:
            yield from tensors_in(part)


def live_columns(h: Tensor, rows: Tensor | None) -> int:
    """The dense products skip a column of zeros."""
    return int((h if rows is None else h[rows]).any(0).sum())


def multiply_adds(kernel: str, arguments: tuple[Any, ...], result: Any) -> int:
    if kernel == "dense_product":
        return result.numel() * live_columns(arguments[0], arguments[1])
    if kernel == "weight_gradient":
        return arguments[2].numel() * live_columns(arguments[0], arguments[1])
    passes = {"sparse_product": 1, "attend": 1, "attend_backward": 2}.get(kernel)
    return passes * len(arguments[0][1]) * arguments[1].shape[1] if passes else 0


class Meter:
    """Stands in for the native module, and adds up the least time of each call."""

    def __init__(self) -> None:
        self.native, self.seconds = _native.host(), 0.0
        h, w, large = torch.ones(1536, 128), torch.ones(128, 64), torch.ones(1 << 27)
        product = partial(self.native.dense_product, h, None, w, False, None, None, None)
        self.rate = h.numel() * 64 / measure(product).seconds
        self.bandwidth = large.nbytes / measure(large.sum).seconds

    def __getattr__(self, kernel: str) -> Any:
        return partial(self.call, kernel)

    def call(self, kernel: str, *arguments: Any) -> Any:
        result = getattr(self.native, kernel)(*arguments)
        moved = sum(tensor.nbytes for tensor in tensors_in((arguments, result)))
        if kernel in ("dense_product", "weight_gradient", "activate") and arguments[1] is not None:
            moved -= (len(arguments[0]) - len(arguments[1])) * arguments[0][0].nbytes  # rows not picked
        memory = moved / self.bandwidth if moved > CACHE_BYTES else 0
        self.seconds += max(multiply_adds(kernel, arguments, result) / self.rate, memory)
        return result

    def least_seconds(self, train: partial, epochs: int) -> float:
        self.seconds = 0
        with patch.object(_native, "_host", self):
            train(epochs=epochs)
        return self.seconds


def main() -> None:
    torch.set_num_threads(1)
    meter = Meter()
    print(f"{2 * meter.rate / 1e9:.0f} GFLOP/s, {meter.bandwidth / 1e9:.0f} GB/s")
    print("| input | least time for the whole training |\n| --- | --- |")
    for case in filter(re.compile("".join(sys.argv[1:])).search, Training.inputs):
        train = our_training(case)
        first, two = meter.least_seconds(train, 1), meter.least_seconds(train, 2)
        print(f"| {case} | {duration(first + (two - first) * (train.keywords['epochs'] - 1))} |", flush=True)


if __name__ == "__main__":
    main()
