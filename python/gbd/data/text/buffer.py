"""The bytes of a text file."""

import codecs
import mmap
from pathlib import Path

import numpy as np

from gbd.errors import DataError

Text = bytes | mmap.mmap

_LARGE_BYTES = 1 << 24


def read_text(path: Path) -> Text:
    """A large file is mapped, because finding fresh memory for a copy can take as long as parsing it."""
    with path.open("rb") as stream:
        if path.stat().st_size < _LARGE_BYTES:
            return stream.read()
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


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
