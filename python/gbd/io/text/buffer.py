"""The bytes of a text file, and the memory to parse them in."""

import codecs
import mmap
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from gbd.errors import DataError

Text = bytes | mmap.mmap

_LARGE_BYTES = 1 << 24


def read_text(path: Path) -> Text:
    """A copy, since a mapped file that is then cut short kills the process."""
    if (size := path.stat().st_size) < _LARGE_BYTES or not hasattr(mmap, "MADV_HUGEPAGE"):
        return path.read_bytes()
    # On small pages, finding the memory would take half as long as parsing it.
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(OSError):  # a kernel may be built without huge pages
        memory.madvise(mmap.MADV_HUGEPAGE)
    with path.open("rb") as stream:
        if stream.readinto(memory) != size or stream.read(1):
            raise DataError(f"{path}: it changed while it was being read")
    return memory


@contextmanager
def modest_address_space() -> Iterator[None]:
    """Arrow's allocator reserves 1 GB of addresses on first use. Under `ulimit -v`, use the system's."""
    before = pa.default_memory_pool()
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        pa.set_memory_pool(pa.system_memory_pool())
    try:
        yield
    finally:
        pa.set_memory_pool(before)


def is_ascii(raw: Text) -> bool:
    return bool(np.frombuffer(raw, np.uint8).max(initial=0) < 128)


def line_number(raw: Text, offset: int) -> int:
    before = raw[:offset]
    return 1 + before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")


def line_starts(raw: Text) -> np.ndarray:
    """The offset of each line, and then the length of the text."""
    codes = np.frombuffer(raw, np.uint8)
    feeds, returns = codes == ord("\n"), codes == ord("\r")
    returns[:-1] &= ~feeds[1:]
    return np.concatenate([[0], np.flatnonzero((feeds | returns)[:-1]) + 1, [len(codes)]])


def checked_text(path: Path, raw: Text) -> Text:
    """UTF-8 without its byte-order mark."""
    try:
        if not is_ascii(raw):
            str(raw, "utf-8")
    except UnicodeDecodeError as error:
        line = line_number(raw, error.start)
        raise DataError(f"{path}, line {line}: the text is not UTF-8; save it as UTF-8") from None
    return raw[3:] if raw[:3] == codecs.BOM_UTF8 else raw
