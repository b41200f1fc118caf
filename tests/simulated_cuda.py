"""A stand-in for a CUDA device, which finds code that mixes devices on a machine that has only one.

Tensors stay on the CPU. Those sent to "cuda" have their storage marked, say that they are on cuda:0, and are
refused wherever torch or a native module would refuse a real one. Backward passes are not watched.
"""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from gbd import _native
from gbd.engine import capture as replay

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
MAY_MIX = {"copy_", "view_as", "expand_as", "reshape_as", "_has_compatible_shallow_copy_type", "__set__"}
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        if tensor.layout == torch.sparse_csr:
            return tensor.values().untyped_storage()
        return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def on_device(tensor):
    return hasattr(_storage(tensor), "simulated")


def _marked(result):
    for tensor in _tensors(result):
        _storage(tensor).simulated = True
    return result


def _is_device(value):
    return isinstance(value, torch.device | str)


class Watcher(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__" and on_device(args[0]):
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            attribute = getattr(function.__self__, "__name__", "")
            return answers[attribute] if attribute in answers else _marked(function(*args))
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, *args, **kwargs)
        if name == "_parse_to":
            return function(*args, **kwargs)
        tensors = _tensors(args, kwargs)
        there = any(map(on_device, tensors))
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", CPU
        elif there:
            self._check(name, args, tensors)
        if there and kwargs.get("generator") is not None:
            raise RuntimeError(f"{name} was given a CPU generator for a CUDA tensor")
        result = function(*args, **kwargs)
        return _marked(result) if there and name not in MAY_MIX else result

    @staticmethod
    def _check(name, args, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError("a CUDA tensor cannot be converted to numpy")
        if name in INDEXING:  # indices may be on the host, and so may what is copied into a slice
            if not on_device(args[0]) and not any(map(on_device, _tensors(args[1]))):
                return
            tensors = _tensors(args[0], args[2:] if _tensors(args[1]) else ())
        if name not in MAY_MIX and any(tensor.dim() and not on_device(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} was given tensors on two devices")

    @staticmethod
    def _moved(name, tensor, *args, device=None, **kwargs):
        target = name if name != "to" else device
        if args and _is_device(args[0]):
            target, args = args[0], args[1:]
        elif args and isinstance(args[0], Tensor):
            target, args = CUDA if on_device(args[0]) else CPU, (args[0].dtype,)
        there = on_device(tensor) if target is None else torch.device(target).type == "cuda"
        result = tensor.to(CPU, *args, **kwargs)
        result = result.clone() if there != on_device(tensor) else result
        return _marked(result) if there else result


def _watched(module, is_cuda):
    """The native module, refusing tensors of the other device."""

    def wrap(name, function):
        def call(*args):
            watching = torch._C._is_torch_function_mode_enabled()
            if watching and any(on_device(tensor) != is_cuda for tensor in _tensors(args)):
                raise ValueError(
                    f"the {'CUDA' if is_cuda else 'host'} kernel {name} was given another device"
                )
            result = function(*args)
            return _marked(result) if any(map(on_device, _tensors(args))) else result

        return call

    return SimpleNamespace(
        **{name: wrap(name, value) for name, value in vars(module).items() if callable(value)}
    )


@contextmanager
def simulated_cuda():
    kernels, fork_rng = _watched(_native.host(), is_cuda=True), torch.random.fork_rng
    with pytest.MonkeyPatch.context() as patch, Watcher():
        patch.setattr(_native, "_host", _watched(_native.host(), is_cuda=False))
        patch.setattr(_native, "cuda", lambda: kernels)
        patch.setattr(replay, "_capture", lambda stream, pool, step: step)
        patch.setattr(torch.random, "fork_rng", lambda devices=None: fork_rng([]))
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "default_generators", [torch.Generator()])
        for name in ("Stream", "graph_pool_handle"):
            patch.setattr(torch.cuda, name, Mock())
        yield
