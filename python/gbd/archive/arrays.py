"""Zip and NumPy files, of which no claimed size or path is trusted."""

import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import PureWindowsPath
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from gbd.archive.atomic import PathLike, atomic_write
from gbd.errors import DataError

MAX_UNPACKED_BYTES = 32 << 30
# Real text packs 3 to 50 times, and real arrays of few ones far more. Any ratio is allowed up to a floor.
MAX_PACKING_RATIO = 250
TEXT_FLOOR_BYTES, ARRAY_FLOOR_BYTES = 16 << 20, 512 << 20
MAX_MEMBERS = 10_000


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


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and the type of a .npy stream."""
    npy = np.lib.format
    major, _ = npy.read_magic(stream)
    shape, _, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stream)
    return shape, dtype


def read_array(stream: IO[bytes], size: int, where: str) -> np.ndarray | None:
    """Read a .npy stream of `size` bytes. None stands for Python objects, which are never unpickled."""
    try:
        shape, dtype = read_header(stream)
        if dtype.hasobject:
            return None
        claimed, held = math.prod(shape) * max(dtype.itemsize, 1), size - stream.tell()
        if claimed > held:
            raise ValueError(f"its header claims {claimed:,} bytes, and it holds {held:,}")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        raise DataError(f"{where}: not a complete NumPy array: {error}") from None
    return array.astype(dtype.newbyteorder("="), copy=False)


def read_arrays(path: PathLike, prefix: str = "") -> dict[str, np.ndarray | None]:
    """The arrays of an .npz file whose names start so, as `read_array` gives them."""
    arrays = {}
    with open_zip(path, ARRAY_FLOOR_BYTES) as archive:
        for member in (each for each in archive.infolist() if each.filename.startswith(prefix)):
            with archive.open(member) as stream:
                name = member.filename.removesuffix(".npy")
                arrays[name] = read_array(stream, member.file_size, f"{path}, array {name!r}")
    return arrays


def write_arrays(path: PathLike, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file atomically, whatever the path's suffix."""
    with atomic_write(path) as scratch, scratch.open("wb") as stream:
        np.savez(stream, **arrays)
