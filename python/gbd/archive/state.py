"""Nested tensors and JSON values, as one versioned .npz file."""

import hashlib
import io
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gbd.archive.arrays import ARRAY_FLOOR_BYTES, read_arrays, write_arrays
from gbd.archive.atomic import PathLike
from gbd.errors import DataError

State = dict[str, Any]
"""Nested dicts and lists of tensors and JSON values."""

FORMAT_VERSION = 2
PREFIX = "gbd_"
HEADER = f"{PREFIX}header"
_TENSOR = "$tensor"
_LARGE_BYTES = 1 << 18
_FILLED_SHARE = 0.2


class Stored(NamedTuple):
    state: State
    version: int


class _Packer:
    """Puts each tensor into arrays once: clean and poisoned data share most of theirs."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.forms: dict[str, str] = {}
        self._seen: dict[object, tuple[np.ndarray, State]] = {}  # holding an array keeps its address taken
        self._room = ARRAY_FLOOR_BYTES

    def __call__(self, value: Any) -> Any:
        import torch

        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if not isinstance(value, torch.Tensor):
            raise DataError(f"cannot store a {type(value).__name__}, only tensors and JSON values")
        tensor = value.detach().cpu()
        if tensor.is_sparse:
            tensor = tensor.coalesce()
            return {_TENSOR: [tensor.indices(), tensor.values(), tensor.shape]}
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
        if (memory := (array.ctypes.data, array.dtype, array.shape, array.strides)) not in self._seen:
            self._seen[memory] = array, self._entry(array)
        return self._seen[memory][1]

    def _entry(self, array: np.ndarray) -> State:
        """One-hot rows and bags of words are stored without their zeros."""
        if array.dtype == np.float32 and _LARGE_BYTES <= array.nbytes <= self._room:
            filled = array.view(np.int32) != 0
            if np.count_nonzero(filled) < _FILLED_SHARE * array.size:
                self._room -= array.nbytes
                places = np.flatnonzero(filled).astype(np.int32)
                return {_TENSOR: self._add(array.take(places)), "at": self._add(places), "shape": array.shape}
        return {_TENSOR: self._add(array)}

    def _add(self, array: np.ndarray) -> str:
        self.arrays[name := f"{PREFIX}{len(self.arrays)}"] = array
        self.forms[name] = _form(array)
        return name


def _form(array: Any) -> str:
    return f"{array.dtype} {list(array.shape)}"


class _Unpacker:
    """The inverse of `_Packer`. Zeros that a file leaves out may take only so much memory."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self._arrays = arrays
        self._spread: dict[str, np.ndarray] = {}
        self._room = ARRAY_FLOOR_BYTES

    def __call__(self, entry: State) -> Any:
        import torch

        if _TENSOR not in entry:
            return entry
        if not isinstance(name := entry[_TENSOR], str):
            return torch.sparse_coo_tensor(*entry[_TENSOR], check_invariants=True).coalesce()
        if "at" in entry and name not in self._spread:
            self._room -= np.broadcast_to(np.float32(0), entry["shape"]).nbytes
            if self._room < 0:
                raise ValueError
            self._spread[name] = np.zeros(entry["shape"], np.float32)
            self._spread[name].put(self._arrays[entry["at"]], self._arrays[name])
        return torch.from_numpy(self._spread.get(name, self._arrays[name])).contiguous()


def pack_state(state: State, kind: str) -> dict[str, np.ndarray]:
    """The arrays that stand for `state` in an .npz file."""
    packer = _Packer()
    # The arrays are listed last, and so once the packer has met them all.
    header = json.dumps(
        {"kind": kind, "version": FORMAT_VERSION, "state": state, "arrays": packer.forms}, default=packer
    )
    return {**packer.arrays, HEADER: np.frombuffer(header.encode(), np.uint8)}


def unpack_state(arrays: Mapping[str, Any], kind: str, where: PathLike) -> Stored:
    """The inverse of `pack_state`, for untrusted arrays."""
    try:
        header = json.loads(arrays[HEADER].tobytes(), object_hook=_Unpacker(arrays))
        found, version, state = header["kind"], header["version"], dict(header["state"])
        forms = dict(header.get("arrays", {}))
    except (LookupError, ValueError, TypeError, AttributeError, RuntimeError, OverflowError):
        raise DataError(f"{where}: not a {kind} file written by gbd") from None
    if found != kind:
        raise DataError(f"{where}: it holds a {found}, not a {kind}")
    if version not in range(1, FORMAT_VERSION + 1):
        raise DataError(
            f"{where}: its format has version {version}, and this gbd reads 1 to {FORMAT_VERSION}"
        )
    for name, form in forms.items():  # version 1 lists none
        if arrays.get(name) is None or _form(arrays[name]) != form:
            raise DataError(f"{where}: its array {name!r} is no longer the {form} that gbd saved")
    return Stored(state, version)


def save_state(path: PathLike, state: State, kind: str) -> None:
    """Write `state` as one file. Tuples come back as lists, keys as text and tensors on the CPU."""
    write_arrays(path, pack_state(state, kind))


def state_bytes(state: State, kind: str) -> bytes:
    """What `save_state` would write."""
    stream = io.BytesIO()
    arrays: dict[str, Any] = pack_state(state, kind)
    np.savez(stream, **arrays)
    return stream.getvalue()


def check_holds_no_other(path: PathLike, kind: str) -> None:
    """Refuse to save over a file that is anything but an earlier one of that kind."""
    if not (path := Path(path).expanduser()).exists() or (path.is_file() and not path.stat().st_size):
        return
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        if json.loads(bytes(read_arrays(path, HEADER)[HEADER]))["kind"] == kind:  # type: ignore[arg-type]
            return
    raise DataError(f"{path}: it exists and is no {kind} that gbd saved; remove it or choose another path")


def load_state(path: PathLike, kind: str) -> State:
    """Read what `save_state` wrote with the same `kind`."""
    return load_stored(path, kind).state


def load_stored(path: PathLike, kind: str) -> Stored:
    """The same, with the version, for a kind whose meaning has changed."""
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
