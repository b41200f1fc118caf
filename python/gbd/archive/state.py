"""Nested tensors and JSON values, as one versioned .npz file."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gbd.archive.arrays import read_arrays, write_arrays
from gbd.archive.atomic import PathLike
from gbd.errors import DataError

State = dict[str, Any]
"""Nested dicts and lists of tensors and JSON values."""

FORMAT_VERSION = 1
PREFIX = "gbd_"
HEADER = f"{PREFIX}header"
_TENSOR = "$tensor"


def pack_state(state: State, kind: str) -> dict[str, np.ndarray]:
    """The arrays that stand for `state` in an .npz file."""
    import torch

    arrays: dict[str, np.ndarray] = {}
    names: dict[object, str] = {}  # clean and poisoned data share most of their tensors

    def stash(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if not isinstance(value, torch.Tensor):
            raise DataError(f"cannot store a {type(value).__name__}, only tensors and JSON values")
        tensor = value.detach().cpu()
        if tensor.is_sparse:
            tensor = tensor.coalesce()
            return {_TENSOR: [tensor.indices(), tensor.values(), tensor.shape]}
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        memory = array.ctypes.data, array.dtype, array.shape, array.strides
        name = names.setdefault(memory, f"{PREFIX}{len(arrays)}")
        arrays.setdefault(name, array)
        return {_TENSOR: name}

    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, "state": state}, default=stash)
    return {**arrays, HEADER: np.frombuffer(header.encode(), np.uint8)}


def unpack_state(arrays: Mapping[str, Any], kind: str, where: PathLike) -> State:
    """The inverse of `pack_state`, for untrusted arrays."""
    import torch

    def fetch(entry: dict[str, Any]) -> Any:
        if _TENSOR not in entry:
            return entry
        if isinstance(entry[_TENSOR], str):
            return torch.from_numpy(arrays[entry[_TENSOR]]).contiguous()
        return torch.sparse_coo_tensor(*entry[_TENSOR], check_invariants=True).coalesce()

    try:
        header = json.loads(arrays[HEADER].tobytes(), object_hook=fetch)
        found, version, state = header["kind"], header["version"], dict(header["state"])
    except (KeyError, ValueError, TypeError, AttributeError, RuntimeError):
        raise DataError(f"{where}: not a {kind} file written by gbd") from None
    if found != kind:
        raise DataError(f"{where}: it holds a {found}, not a {kind}")
    if version != FORMAT_VERSION:
        raise DataError(f"{where}: its format has version {version}, and this gbd reads {FORMAT_VERSION}")
    return state


def save_state(path: PathLike, state: State, kind: str) -> None:
    """Write `state` as one file. Tuples come back as lists, keys as text and tensors on the CPU."""
    write_arrays(path, pack_state(state, kind))


def load_state(path: PathLike, kind: str) -> State:
    """Read what `save_state` wrote with the same `kind`."""
    if not (path := Path(path).expanduser()).is_file():
        raise DataError(f"{path}: no such file")
    return unpack_state(read_arrays(path, PREFIX), kind, path)


def digest(state: State) -> str:
    """A hex hash of the content of `state`, on whatever device it lies."""
    import torch

    hasher = hashlib.sha256()

    def absorb(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value.tolist() if isinstance(value, np.ndarray) else repr(value)
        if value.is_sparse:
            return [value.indices(), value.values(), value.shape]
        if value.numel():
            hasher.update(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        return [str(value.dtype), value.shape]

    hasher.update(json.dumps(state, default=absorb, sort_keys=True).encode())
    return hasher.hexdigest()[:32]
