"""Fingerprints of users' code, so that a stored result never outlives the class that made it.

Not cloudpickle: its bytes for a class, a tensor or a set differ between processes, so no study would resume.
"""

import dis
import hashlib
import inspect
import sys
import uuid
from collections import ChainMap
from collections.abc import Iterator
from functools import cache, partial
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType, NoneType
from typing import Any

import numpy as np
import torch

from gbd._utils.user_files import home_of, is_installed, source_digest

_READS_A_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")
_READS_AN_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST")  # a constant may go to `getattr`
_READ_EVERY_FIELD = ("__repr__", "__eq__", "__hash__")  # as a dataclass writes them


@cache
def code_fingerprint(code: Any) -> str:
    """A hash of a class or function. It is kept until `cache_clear`, so that it holds through a study.

    It covers both the files and what is loaded, since either can change without the other. Code that no
    file settles (a lambda, a local class, a notebook's) matches only while the object lives.
    """
    files = source_digest(code) if home_of(code) else _token(code)
    return hashlib.sha256(f"{files} {_LoadedCode(code).digest()}".encode()).hexdigest()[:16]


@cache
def _token(code: Any) -> str:
    return uuid.uuid4().hex


class _LoadedCode:
    """The instructions and values that a class or function leads to.

    Of an object, only the attributes that some of this code reads count: `args.hidden`, but not `args.out`.
    """

    def __init__(self, root: Any) -> None:
        self._root = root
        self._attributes: set[str] = set()

    def digest(self) -> str:
        # One function may read an attribute of what another passes to it, so walk until none is new.
        while True:
            known, summary = len(self._attributes), hashlib.sha256()
            for value in self._values(self._root, ChainMap()):
                summary.update(repr(value).encode())
            if len(self._attributes) == known:
                return summary.hexdigest()

    def _values(self, value: Any, seen: ChainMap[int, Any]) -> Iterator[Any]:
        if isinstance(value, NoneType | int | float | str | bytes | range | PurePath):
            yield value
        elif hasattr(type(value), "__array__"):
            yield _array_content(value)
        elif isinstance(value, set | frozenset):  # whose order differs between processes
            yield sorted(repr(list(self._values(each, seen.new_child()))) for each in value)
        elif isinstance(value, tuple):
            yield len(value)
            for each in value:
                yield from self._values(each, seen)
        elif id(value) not in seen:
            seen[id(value)] = value  # held, so that its id is not used again
            yield getattr(value, "__qualname__", None) if callable(value) else type(value).__name__
            yield from self._values(self._parts(value), seen)

    def _parts(self, value: Any) -> tuple[Any, ...]:
        match value:
            case list():
                return tuple(value)
            case dict():
                return tuple(value.items())
            case CodeType():
                return value.co_code, value.co_names, value.co_consts
            case FunctionType() if value is self._root or not is_installed(value.__code__.co_filename):
                return self._function_parts(value)
            case FunctionType() | staticmethod() | classmethod():
                return (getattr(value, "__wrapped__", None),)
            case MethodType():
                return (value.__func__,)
            case property():
                return (value.fget,)
            case partial():
                return value.func, value.args, value.keywords
            case type() if value is self._root or _is_users(value.__module__):
                # Python and pydantic fill in special attributes lazily, so of those only functions count.
                members = vars(value).items()
                own = {name: each for name, each in members if name[:2] != "__" or inspect.isfunction(each)}
                return value.__bases__, own
            case type():
                return ()
        if inspect.ismodule(value) and not _is_users(value.__name__):
            return ()
        attributes = getattr(value, "__dict__", {})
        read = sorted(name for name in attributes if name in self._attributes or name == "__wrapped__")
        return type(value), {name: attributes[name] for name in read}

    def _function_parts(self, function: FunctionType) -> tuple[Any, ...]:
        code, scope = function.__code__, function.__globals__
        if code.co_name not in _READ_EVERY_FIELD:
            self._attributes.update(_names(code, _READS_AN_ATTRIBUTE))
        used = {name: scope[name] for name in _names(code, _READS_A_GLOBAL) if name in scope}
        enclosed = [cell.cell_contents for cell in function.__closure__ or () if cell != CellType()]
        return code, function.__defaults__, function.__kwdefaults__, enclosed, used


def _names(code: CodeType, operations: tuple[str, ...]) -> Iterator[str]:
    """The names that these operations take, in the code and in the functions inside it."""
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _names(instruction.argval, operations)
        elif instruction.opname in operations and isinstance(instruction.argval, str):
            yield instruction.argval


def _array_content(array: Any) -> Any:
    """A value whose `repr` leaves nothing out, as that of a large array does."""
    if not isinstance(array, torch.Tensor):
        return array.tolist() if isinstance(array, np.ndarray) else array
    if array.layout != torch.strided:
        sparse = array.to_sparse().coalesce()
        return array.shape, _array_content(sparse.indices()), _array_content(sparse.values())
    flat = torch.empty(array.numel(), dtype=array.dtype, device="cpu").copy_(array.detach().flatten())
    return array.shape, array.dtype, hashlib.sha256(flat.view(torch.uint8).numpy().data).hexdigest()


def _is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return not is_installed(file) if file else module == "__main__"
