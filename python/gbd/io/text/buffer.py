"""The bytes of a text file: their encoding and their lines."""

import codecs
from pathlib import Path

import numpy as np

from gbd.errors import DataError


def line_number(raw: bytes, offset: int) -> int:
    before = raw[:offset]
    return 1 + before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")


def line_starts(raw: bytes) -> np.ndarray:
    """The offset of each line, and then the length of the text."""
    codes = np.frombuffer(raw, np.uint8)
    feeds, returns = codes == ord("\n"), codes == ord("\r")
    returns[:-1] &= ~feeds[1:]
    return np.concatenate([[0], np.flatnonzero((feeds | returns)[:-1]) + 1, [len(codes)]])


def checked_text(path: Path, raw: bytes) -> bytes:
    """UTF-8 without its byte-order mark."""
    try:
        if not raw.isascii():
            raw.decode()
    except UnicodeDecodeError as error:
        line = line_number(raw, error.start)
        raise DataError(f"{path}, line {line}: the text is not UTF-8; save it as UTF-8") from None
    return raw.removeprefix(codecs.BOM_UTF8)
