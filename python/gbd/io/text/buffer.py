"""The bytes of a text file: their encoding and their lines."""

import codecs
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from charset_normalizer import from_bytes

from gbd.errors import DataError

UTF_8 = "utf_8"
_WINDOWS_ENCODINGS = ["utf_16", "cp1252"]


class Decoded(NamedTuple):
    text: bytes
    """As UTF-8."""
    encoding: str
    """What the file has."""

    def as_in_file(self, text: bytes) -> bytes:
        return text if self.encoding == UTF_8 else text.decode().encode(self.encoding)


def line_number(raw: bytes, offset: int) -> int:
    before = raw[:offset]
    return 1 + before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")


def line_starts(raw: bytes) -> np.ndarray:
    """The offset of each line, and then the length of the text."""
    codes = np.frombuffer(raw, np.uint8)
    feeds, returns = codes == ord("\n"), codes == ord("\r")
    returns[:-1] &= ~feeds[1:]
    return np.concatenate([[0], np.flatnonzero((feeds | returns)[:-1]) + 1, [len(codes)]])


def decoded(path: Path, raw: bytes) -> Decoded:
    try:
        if not raw.isascii():
            raw.decode()
    except UnicodeDecodeError as error:
        # Names and numbers are no prose, so the library is not to judge how odd the text looks.
        match = from_bytes(raw, cp_isolation=_WINDOWS_ENCODINGS, threshold=math.inf).best()
        if match is None:
            line = line_number(raw, error.start)
            cause = "the text is not UTF-8, UTF-16 or Windows-1252; save it as UTF-8"
            raise DataError(f"{path}, line {line}: {cause}") from None
        return Decoded(str(match).encode(), match.encoding)
    return Decoded(raw, UTF_8)


def checked_text(path: Path, raw: bytes) -> bytes:
    """UTF-8 without its byte-order mark."""
    return decoded(path, raw).text.removeprefix(codecs.BOM_UTF8)
