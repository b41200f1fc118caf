"""Chooses the extension module that serves a tensor: one for each instruction set, and one for CUDA."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

import torch

from gbd._native.data import DataKernels
from gbd._native.graphs import GraphKernels
from gbd._native.layers import LayerKernels, OperatorKernels
from gbd._native.patterns import PatternKernels
from gbd._native.statistics import StatisticsKernels
from gbd.errors import SettingError

_REBUILD = "run, in its source folder: pip install --force-reinstall --no-deps . -C cmake.define.GBD_CUDA=ON"


class Backend(GraphKernels, StatisticsKernels, LayerKernels, Protocol):
    """The kernels that every device has."""


class Host(Backend, OperatorKernels, DataKernels, PatternKernels, Protocol):
    """The kernels of the CPU, which also parses and prepares."""

    def source_hash(self) -> str:
        """Of the files under cpp/ that it was built from."""


def _module(name: str) -> Any:
    return import_module(f"{__name__}.{name}")


def instruction_sets() -> list[str]:
    """The instruction sets that this processor runs, narrowest first."""
    return _module("_core").instruction_sets()


def _cpu_module(instruction_set: str) -> Host:
    if instruction_set not in instruction_sets():
        choices = ", ".join(instruction_sets())
        raise SettingError(f"GBD_ISA is {instruction_set!r}, but this processor runs only {choices}")
    return _module("_core" if instruction_set == "baseline" else f"_core_{instruction_set}")


_host = _cpu_module(os.environ.get("GBD_ISA") or instruction_sets()[-1])


def host() -> Host:
    return _host


class _CudaVersion(NamedTuple):
    major: int
    minor: int

    @classmethod
    def of(cls, number: int) -> "_CudaVersion":
        return cls(number // 1000, number % 1000 // 10)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


@cache
def cuda() -> Backend:
    if find_spec(f"{__name__}._cuda") is None:
        raise SettingError(f"this gbd was built without CUDA; put nvcc on PATH and {_REBUILD}")
    module = _module("_cuda")
    built, driver = map(_CudaVersion.of, module.cuda_versions())
    if 0 < driver.major < built.major:  # a driver runs all of its own major version
        raise SettingError(
            f"this gbd was built with CUDA {built}, but the driver runs only CUDA {driver}; update the "
            f"driver, or put the nvcc of CUDA {driver.major} on PATH and {_REBUILD}"
        )
    return module


def backend(tensor: torch.Tensor) -> Backend:
    return cuda() if tensor.is_cuda else _host


def resolve_device(name: str | torch.device) -> torch.device:
    """The device of that name, or an error that says why gbd cannot run on it."""
    if str(name).partition(":")[0] not in ("cpu", "cuda"):
        raise SettingError(f"device must be cpu, cuda or cuda:N, not {str(name)!r}")
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise SettingError(f"device: {error}") from None
    if device.type == "cuda":
        cuda()
        if (device.index or 0) >= torch.cuda.device_count():
            raise SettingError(f"device is {name}, but torch sees {torch.cuda.device_count()} CUDA devices")
    return device


@contextmanager
def using_instruction_set(name: str) -> Iterator[None]:
    global _host
    before, _host = _host, _cpu_module(name)
    try:
        yield
    finally:
        _host = before


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep the large blocks that kernels' outputs free, for the next outputs, until the block ends."""
    module = _host
    module.reuse_memory(True)
    try:
        yield
    finally:
        module.reuse_memory(False)


def set_num_threads(count: int) -> None:
    """Set the number of threads. gbd's kernels run on torch's threads, so this sets both."""
    if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= 1024:
        raise SettingError(f"count must be a whole number of threads from 1 to 1024, not {count!r}")
    torch.set_num_threads(count)
