"""Shields gbd's work from the caller's global state, and the caller's state from gbd's work."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Run as in a new process: float32, new tensors on the CPU, gradients on, and no autocast.

    Public functions take it as a decorator. It touches only what differs, since a mode slows every call.
    """
    with ExitStack() as stack:
        if (dtype := torch.get_default_dtype()) != torch.float32:
            stack.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if torch.is_inference_mode_enabled() or not torch.is_grad_enabled():
            stack.enter_context(torch.inference_mode(False))  # which also turns gradients on
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


@contextmanager
def seeded(seed: int, device: torch.device, *, needed: bool) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python, and then put them back.

    That is `needed` for users' code only. gbd's own has generators of its own, and disturbs no other thread.
    """
    if not needed:
        yield
        return
    on_cuda = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_cuda else []), ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(divmod(seed, 2**32))
        torch.default_generator.manual_seed(seed)
        if on_cuda:
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


def generator_states(device: torch.device) -> list[object]:
    """It changes whenever anything draws from a global generator."""
    of_torch = [torch.default_generator]
    if device.type == "cuda":
        of_torch.append(torch.cuda.default_generators[device.index])
    of_numpy = [np.asarray(part).tobytes() for part in np.random.get_state()]
    return [random.getstate(), *of_numpy, *(each.get_state().tolist() for each in of_torch)]
