"""Fingerprints of users' code, so that a stored result never outlives the class that made it.

A fingerprint covers both the files and what is loaded, since either can change without the other.
"""

import dis
import hashlib
import inspect
import sys
import uuid
from collections.abc import Iterator
from functools import cache, partial
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MethodType, NoneType
from typing import Any

from gbd._utils.user_files import home_of, is_installed, source_digest


@cache
def code_fingerprint(code: Any) -> str:
    """A hash of a class or function. It is kept until `cache_clear`, so that it holds through a study.

    Code that no file settles (a lambda, a local class, a notebook's) matches only while the object lives.
    """
    summary = hashlib.sha256((source_digest(code) if home_of(code) else _token(code)).encode())
    for part in _reached(code, (), {}):
        summary.update(repr(part).encode())
    return summary.hexdigest()[:16]


@cache
def _token(code: Any) -> str:
    return uuid.uuid4().hex


def _reached(value: Any, names: tuple[str, ...], seen: dict[Any, Any]) -> Iterator[Any]:
    """The instructions and values that `value` leads to. Of an object, only attributes in `names` count."""
    if isinstance(value, NoneType | int | float | str | bytes | range | PurePath):
        yield value
    elif hasattr(type(value), "__array__"):
        from gbd.archive import digest

        yield digest({"array": value})
    elif isinstance(value, set | frozenset):  # whose order differs between processes
        yield sorted(repr(list(_reached(each, names, {}))) for each in value)
    elif isinstance(value, tuple):
        yield len(value)
        for each in value:
            yield from _reached(each, names, seen)
    elif (key := (id(value), None if callable(value) else names)) not in seen:
        is_root, seen[key] = not seen, value  # held, so that its id is not used again
        yield getattr(value, "__qualname__", None) if callable(value) else type(value).__name__
        if isinstance(value, FunctionType):
            names = tuple(_names(value.__code__))
        yield from _reached(_parts(value, names, is_root), names, seen)


def _parts(value: Any, names: tuple[str, ...], is_root: bool) -> tuple[Any, ...]:
    match value:
        case list():
            return tuple(value)
        case dict():
            return tuple(value.items())
        case CodeType():
            return value.co_code, value.co_names, value.co_consts
        case FunctionType() if is_root or not is_installed(value.__code__.co_filename):
            read = _names(value.__code__, only=("LOAD_GLOBAL", "LOAD_NAME"))
            used = {name: value.__globals__[name] for name in read if name in value.__globals__}
            cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
            return value.__code__, value.__defaults__, value.__kwdefaults__, cells, used
        case FunctionType() | staticmethod() | classmethod():
            return (getattr(value, "__wrapped__", None),)
        case MethodType():
            return (value.__func__,)
        case property():
            return (value.fget,)
        case partial():
            return value.func, value.args, value.keywords
        case type() if is_root or _is_users(value.__module__):
            # Python and pydantic fill in special attributes lazily, so of those only functions count.
            own = (item for item in vars(value).items() if item[0][:2] != "__" or inspect.isfunction(item[1]))
            return *value.__bases__, *own
        case type():
            return ()
    if inspect.ismodule(value) and not _is_users(value.__name__):
        return ()
    attributes = getattr(value, "__dict__", {})
    return type(value), *((name, attributes[name]) for name in (*names, "__wrapped__") if name in attributes)


def _names(code: CodeType, only: tuple[str, ...] = ()) -> Iterator[str]:
    """The global names and attributes that the code mentions, or those in `only` these instructions."""
    if only:
        yield from (each.argval for each in dis.get_instructions(code) if each.opname in only)
    else:
        yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant, only)


def _is_users(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return not is_installed(file) if file else module == "__main__"
