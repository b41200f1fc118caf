"""Fingerprints of users' code, so that a stored result never outlives the class that made it."""

import ast
import hashlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_PACKAGE = Path(__file__).resolve().parent


def is_builtin(code: Any) -> bool:
    return code.__module__.partition(".")[0] == "gbd"


def source_files(code: Any) -> dict[str, Path]:
    """The file that defines a class or function, and the user's own modules that it reaches, by name."""
    found: dict[str, Path] = {}
    home = sys.modules.get(code.__module__)
    waiting = [home] if home else []
    while waiting:
        module = waiting.pop()
        path = _source_of(module)
        if path and module.__name__ not in found and (module is home or not _is_installed(path)):
            found[module.__name__] = path
            waiting.extend(_modules_used_by(module))
    return found


def code_fingerprint(code: Any) -> str:
    """A hash that changes with the class or function, its file, or the user's modules that it uses."""
    summary = hashlib.sha256()
    for path in sorted(source_files(code).values(), key=Path.read_bytes):
        summary.update(path.read_bytes())
    # What is loaded counts too: a notebook has no file, and a file may change after its import.
    for owner in getattr(code, "__mro__", [code]):
        if owner.__module__ == code.__module__:
            for member in vars(owner).values() if inspect.isclass(owner) else [owner]:
                function = inspect.unwrap(member) if callable(member) else member
                if inspect.isfunction(function) and function.__module__ == code.__module__:
                    summary.update(repr(list(_instructions(function.__code__))).encode())
    return summary.hexdigest()[:16]


def _instructions(code: CodeType) -> Iterator[Any]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
        else:  # a set's order differs between processes
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant


def _source_of(module: ModuleType) -> Path | None:
    file = vars(module).get("__file__")
    return Path(file).resolve() if file and file.endswith(".py") and Path(file).is_file() else None


def _modules_used_by(module: ModuleType) -> Iterator[ModuleType]:
    """Those named by its import statements, wherever in the file they stand."""
    path = _source_of(module)
    assert path is not None
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = (module.__package__ or "").rsplit(".", node.level - 1)[0] if node.level else None
            base = ".".join(filter(None, [package, node.module]))
            names = [base, *(f"{base}.{alias.name}" for alias in node.names)]
        else:
            continue
        yield from (sys.modules[name] for name in names if name in sys.modules)


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [_PACKAGE, *(Path(folder).resolve() for folder in folders)]


def _is_installed(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in _library_folders())
