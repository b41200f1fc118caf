"""Fingerprints of users' code, so that a stored result never outlives the class that made it."""

import ast
import hashlib
import inspect
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType
from typing import Any


def is_builtin(code: Any) -> bool:
    return code.__module__.partition(".")[0] == "gbd"


@cache
def code_fingerprint(code: Any) -> str:
    """A hash that changes with a class or function, its file, or the user's modules that the file imports.

    Code that no file settles (a lambda, a local class, a notebook's) gets a token that is never used again.
    """
    home = _home(code)
    if home is None:
        return uuid.uuid4().hex[:16]
    summary = hashlib.sha256(code.__qualname__.encode())
    for source in sorted(path.read_bytes() for path in {home, *user_modules(code).values()}):
        summary.update(source)
    # What is loaded counts too, as the file may have been edited since its import.
    for member in vars(code).values() if inspect.isclass(code) else [code]:
        if inspect.isfunction(member) and member.__code__.co_filename == inspect.getfile(code):
            summary.update(repr(list(_instructions(member.__code__))).encode())
    return summary.hexdigest()[:16]


def user_modules(code: Any) -> dict[str, Path]:
    """The files, by module name, that `code` needs and that belong to no installed package."""
    home = _home(code)
    if home is None or _is_installed(home):
        return {}
    found = {code.__module__: home}
    waiting = [code.__module__, *_imported_names(code.__module__, home)]
    while waiting:
        for name, path in _files_along(waiting.pop()):
            if name not in found:
                found[name] = path
                waiting.extend(_imported_names(name, path))
    return found


def _home(code: Any) -> Path | None:
    if "<" in getattr(code, "__qualname__", "<") or inspect.ismethod(code):
        return None
    file = getattr(sys.modules.get(code.__module__), "__file__", None)
    return Path(file).resolve() if file and file.endswith(".py") and Path(file).is_file() else None


def _imported_names(module: str, path: Path) -> Iterator[str]:
    """Every name in the file's import statements, those inside functions too."""
    package = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            yield from (".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names)


def _files_along(dotted: str) -> Iterator[tuple[str, Path]]:
    """The user's files that importing `a.b.c` would run, found without running them."""
    parts = dotted.split(".")
    folders = sys.path
    for depth, part in enumerate(parts, start=1):
        spec = PathFinder.find_spec(part, folders)
        if spec is None:
            return
        if spec.origin:
            path = Path(spec.origin).resolve()
            if path.suffix != ".py" or _is_installed(path):
                return
            yield ".".join(parts[:depth]), path
        folders = list(spec.submodule_search_locations or [])


def _instructions(code: CodeType) -> Iterator[Any]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
        else:  # a set's order differs between processes
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(__file__).resolve().parent, *(Path(folder).resolve() for folder in folders)]


def _is_installed(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _library_folders())
