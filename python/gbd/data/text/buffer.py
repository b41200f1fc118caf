"""The bytes of a text file."""

import codecs
import contextlib
import mmap
from pathlib import Path

import numpy as np

from gbd.errors import DataError

Text = bytes | mmap.mmap

_LARGE_BYTES = 1 << 22


def read_text(path: Path) -> Text:
    """A large file goes into huge pages where there are any: filling small ones takes longer than reading."""
    size = path.stat().st_size
    if size < _LARGE_BYTES or not hasattr(mmap, "MADV_HUGEPAGE"):
        return path.read_bytes()
    text = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(OSError):  # a kernel may be built without them
        text.madvise(mmap.MADV_HUGEPAGE)
    with path.open("rb") as stream:
        return text if stream.readinto(text) == size else text[: stream.tell()]


def is_ascii(raw: Text) -> bool:
    return bool(np.frombuffer(raw, np.uint8).max(initial=0) < 128)


def line_number(raw: Text, offset: int) -> int:
    before = raw[:offset]
    return 1 + before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")


def checked_text(path: Path, raw: Text) -> Text:
    """UTF-8 without its byte-order mark."""
    try:
        if not is_ascii(raw):
            str(raw, "utf-8")
    except UnicodeDecodeError as error:
        line = line_number(raw, error.start)
        raise DataError(f"{path}, line {line}: the text is not UTF-8; save it as UTF-8") from None
    return raw[3:] if raw[:3] == codecs.BOM_UTF8 else raw
