"""Which source files a user's class needs, found without running them.

`sys.modules` misses an import inside a function, and `modulefinder` fails on a folder with no `__init__.py`.
"""

import ast
import hashlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def home_of(code: Any) -> Path | None:
    """The file that defines a class or function at its top level."""
    if "<" in getattr(code, "__qualname__", "<") or inspect.ismethod(code):
        return None
    file = getattr(sys.modules.get(code.__module__), "__file__", None)
    return Path(file).resolve() if file and file.endswith(".py") and Path(file).is_file() else None


def user_modules(code: Any) -> dict[str, Path]:
    """The files, by module name, that `code` needs and that belong to no installed package."""
    home = home_of(code)
    if home is None or is_installed(home):
        return {}
    found = {code.__module__: home}
    waiting = [code.__module__, *_imported_names(code.__module__, home)]
    while waiting:
        for name, path in _files_along(waiting.pop()):
            if name not in found:
                found[name] = path
                waiting.extend(_imported_names(name, path))
    return found


def source_digest(code: Any) -> str:
    """A hash of those files or, for installed code, of its whole package."""
    package = getattr(sys.modules.get(code.__module__.partition(".")[0]), "__path__", [])
    installed = (file for folder in package for file in Path(folder).rglob("*.py"))
    files = {home_of(code), *(user_modules(code).values() or installed)}
    return hashlib.sha256(b"".join(sorted(file.read_bytes() for file in files if file))).hexdigest()


@cache
def is_installed(file: str | Path) -> bool:
    """Whether it belongs to Python, to gbd or to an installed package."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    inside = Path(file).resolve().is_relative_to
    return str(file).startswith("<frozen") or any(
        inside(folder.resolve()) for folder in (Path(__file__).parents[1], *map(Path, folders))
    )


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
    """The user's files that importing `a.b.c` would run."""
    parts = dotted.split(".")
    folders: list[str] = []
    for depth, part in enumerate(parts, start=1):
        try:  # an editable install may be on no path, and only `find_spec` asks its finder
            spec = find_spec(part) if depth == 1 else PathFinder.find_spec(part, folders)
        except ValueError:  # a script, which has no spec
            return
        if spec is None:
            return
        if spec.origin:
            path = Path(spec.origin).resolve()
            if path.suffix != ".py" or is_installed(path):
                return
            yield ".".join(parts[:depth]), path
        folders = list(spec.submodule_search_locations or [])
