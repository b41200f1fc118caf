"""Reads Planetoid's pickles without calling anything that they name.

Each of the few allowed globals stands for a class that only records its arguments. Not even NumPy's
constructors run, because a pickle could make them allocate terabytes or take bytes for pointers.
"""

import io
import pickle
import re
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gbd.errors import DataError

# The names in the original files, and those that today's Python, NumPy and SciPy write for the same things.
_ALLOWED = {
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray._reconstruct",
    "scipy.sparse.csr.csr_matrix",
    "scipy.sparse._csr.csr_matrix",
    "collections.defaultdict",
    "__builtin__.list",
    "builtins.list",
    "_codecs.encode",
}
_UNUSED_OPCODES = (
    pickle.DICT,
    pickle.ADDITEMS,
    pickle.FROZENSET,
    pickle.BYTEARRAY8,
    pickle.EXT1,
    pickle.EXT2,
    pickle.EXT4,
)
# The published lists of neighbours: an empty defaultdict, and then only integers, lists, and memo indices
# below 2**20 that are never fetched. Python's unpickler would take longer over them than over all else.
_NEIGHBOUR_LISTS = re.compile(
    rb"\x80\x02ccollections\ndefaultdict\nq.c__builtin__\nlist\nq.\x85(?:q.)?R"
    rb"(?P<items>(?:M..|[]a(esu]|r..[\0-\x0f]\0|[Kq].|J....)*+\.)",
    re.DOTALL,
)
_LOADERS: dict[int, Any] = pickle._Unpickler.dispatch


class Inert:
    args: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state


# The C unpickler sizes its memo by the largest index in the file, which five bytes can set to 2**32.
class _Unpickler(pickle._Unpickler):
    stack: list[Any]
    dispatch: ClassVar[dict[int, Any]] = {
        code: load for code, load in _LOADERS.items() if bytes([code]) not in _UNUSED_OPCODES
    }

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            named = f"{module}.{name}"[:80]
            raise DataError(f"refused: the pickle names the global {named!r}, which could run code")
        return (lambda *_: {}) if name == "defaultdict" else Inert

    def _set_item(self) -> None:
        _check_keys(self.stack[-2:-1])
        _LOADERS[pickle.SETITEM[0]](self)

    def _set_items(self) -> None:
        _check_keys(self.stack[::2])
        _LOADERS[pickle.SETITEMS[0]](self)

    dispatch[pickle.SETITEM[0]], dispatch[pickle.SETITEMS[0]] = _set_item, _set_items


def _check_keys(keys: list[Any]) -> None:
    """Hashing nested tuples can take exponential time, and large integers can be made to collide."""
    if not all(type(key) is str or (type(key) is int and abs(key) < 1 << 32) for key in keys):
        raise DataError("the pickle has a key that is neither a node id nor text")


def unpickle(path: Path) -> Any:
    raw = path.read_bytes()
    try:
        if lists := _NEIGHBOUR_LISTS.fullmatch(raw):
            return pickle.loads(pickle.EMPTY_DICT + lists["items"])
        return _Unpickler(io.BytesIO(raw), encoding="latin1").load()
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except Exception as error:  # pickle documents no closed list of errors for bad input
        raise DataError(
            f"{path}: not a complete pickle; it is cut off or damaged ({type(error).__name__})"
        ) from None


def as_array(value: Any, path: Path) -> np.ndarray:
    """The numeric array that an `Inert` stands for."""
    match getattr(value, "state", None):
        case (_, tuple(shape), Inert(args=(str(code), *_), state=(_, str(order), *_)), fortran, content):
            content = content.args[0] if isinstance(content, Inert) and content.args else content
            if re.fullmatch(r"[<>|](b1|[iu][1248]|f[248])", order + code):
                try:
                    buffer = content.encode("latin1") if isinstance(content, str) else content
                    return np.frombuffer(buffer, order + code).reshape(shape, order="F" if fortran else "C")
                except (ValueError, TypeError, OverflowError):
                    raise DataError(f"{path}: an array's bytes do not fit its shape") from None
    raise DataError(f"{path}: expected an array of numbers")
