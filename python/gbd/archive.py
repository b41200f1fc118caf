"""Files that appear whole or not at all, and that hold arrays and JSON but never code."""

import hashlib
import json
import math
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from gbd.errors import DataError

State = dict[str, Any]
"""Nested dicts and lists of tensors and JSON values."""

PathLike = str | os.PathLike[str]

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 32 << 30
# Real text packs 3 to 50 times, and real arrays of few ones far more. Any ratio is allowed up to a floor.
MAX_PACKING_RATIO = 250
TEXT_FLOOR_BYTES, ARRAY_FLOOR_BYTES = 16 << 20, 512 << 20
MAX_MEMBERS = 10_000

PREFIX = "gbd_"
HEADER = f"{PREFIX}header"
_TENSOR = "$tensor"


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which is renamed to `path` if the block succeeds."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


@contextmanager
def open_zip(path: PathLike, floor: int = TEXT_FLOOR_BYTES) -> Iterator[zipfile.ZipFile]:
    """Open a zip whose members stay inside it and unpack to a sane size."""
    limit = min(MAX_UNPACKED_BYTES, max(floor, MAX_PACKING_RATIO * os.path.getsize(path)))
    try:
        with zipfile.ZipFile(path) as archive:
            _check_members(archive.infolist(), path)
            unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > limit:
                raise DataError(
                    f"{path}: it unpacks to {unpacked:,} bytes; the limit for its size is {limit:,}"
                )
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as error:
        raise DataError(f"{path}: not a complete zip file; it is cut off or damaged ({error})") from None


def _check_members(members: list[zipfile.ZipInfo], path: PathLike) -> None:
    if len(members) > MAX_MEMBERS:
        raise DataError(f"{path}: its {len(members):,} members are more than the limit of {MAX_MEMBERS:,}")
    for member in members:
        place = PureWindowsPath(member.filename)  # splits at both kinds of slash
        if place.anchor or ".." in place.parts or not member.filename:
            raise DataError(f"{path}: its member {member.filename!r} would unpack outside its folder")
        # zipfile cannot bound the memory that the other methods take.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DataError(f"{path}: it is encrypted or not packed with deflate; unpack it first")
        if member.header_offset < 0:
            raise zipfile.BadZipFile("a member starts before the file")


def read_array(stream: IO[bytes], size: int, where: str) -> np.ndarray | None:
    """Read a .npy stream of `size` bytes. None stands for Python objects, which are never unpickled."""
    npy = np.lib.format
    try:
        major, _ = npy.read_magic(stream)
        shape, _, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stream)
        if dtype.hasobject:
            return None
        claimed, held = math.prod(shape) * max(dtype.itemsize, 1), size - stream.tell()
        if claimed > held:
            raise ValueError(f"its header claims {claimed:,} bytes, and it holds {held:,}")
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    except (ValueError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        raise DataError(f"{where}: not a complete NumPy array: {error}") from None
    return array.astype(dtype.newbyteorder("="), copy=False)


def read_arrays(path: PathLike) -> dict[str, np.ndarray | None]:
    """The arrays of an .npz file, as `read_array` gives them."""
    arrays = {}
    with open_zip(path, ARRAY_FLOOR_BYTES) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                name = member.filename.removesuffix(".npy")
                arrays[name] = read_array(stream, member.file_size, f"{path}, array {name!r}")
    return arrays


def pack_state(state: State, kind: str) -> dict[str, np.ndarray]:
    """The arrays that stand for `state` in an .npz file."""
    import torch

    arrays: dict[str, np.ndarray] = {}

    def stash(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if not isinstance(value, torch.Tensor):
            raise DataError(f"cannot store a {type(value).__name__}, only tensors and JSON values")
        tensor = value.detach().cpu()
        if tensor.is_sparse:
            tensor = tensor.coalesce()
            return {_TENSOR: [tensor.indices(), tensor.values(), tensor.shape]}
        name = f"{PREFIX}{len(arrays)}"
        arrays[name] = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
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


def write_arrays(path: PathLike, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file atomically, whatever the path's suffix."""
    with atomic_write(path) as scratch, scratch.open("wb") as stream:
        np.savez(stream, **arrays)


def save_state(path: PathLike, state: State, kind: str) -> None:
    """Write `state` as one file. Tuples come back as lists, keys as text and tensors on the CPU."""
    write_arrays(path, pack_state(state, kind))


def load_state(path: PathLike, kind: str) -> State:
    """Read what `save_state` wrote with the same `kind`."""
    if not (path := Path(path).expanduser()).is_file():
        raise DataError(f"{path}: no such file")
    return unpack_state(read_arrays(path), kind, path)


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
