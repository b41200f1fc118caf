"""Import a user's class from its `module:Class` name."""

import sys
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from gbd.errors import SettingError
from gbd.experiments.cause import one_line
from gbd.registry import suggestion
from gbd.user_files import source_digest, user_modules

_imported: dict[str, tuple[Any, str]] = {}
"""What each name gave last, with the hash of its files then."""


def import_class(name: str, folder: Path) -> Any:
    """Look for the module in `folder` and the current folder too. `path/to/file.py:Class` also works."""
    module_name, _, attribute = name.rpartition(":")
    if module_name.endswith(".py"):
        folder, module_name = (folder / module_name).parent, Path(module_name).stem
    # The folders stay on the path: the module may import its neighbours later, and so must workers.
    sys.path.extend(place for place in (str(folder.resolve()), str(Path.cwd())) if place not in sys.path)
    invalidate_caches()
    try:
        _forget_if_edited(name)
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        raise SettingError(f"cannot import {name}: {one_line(error)}") from error
    wanted = folder / f"{module_name}.py"
    if wanted.is_file() and not wanted.samefile(getattr(module, "__file__", None) or sys.executable):
        raise SettingError(f"cannot import {wanted}: another module is called {module_name}; rename the file")
    if not hasattr(module, attribute):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module_name]
        raise SettingError(f"{module_name} has no class {attribute!r}{suggestion(attribute, own)}")
    code = getattr(module, attribute)
    if hasattr(code, "__qualname__"):
        _imported[name] = code, source_digest(code)
    return code


def _forget_if_edited(name: str) -> None:
    """Python would go on giving the old class to a notebook that names an edited file again."""
    if name in _imported and source_digest(code := _imported[name][0]) != _imported[name][1]:
        for module in user_modules(code).keys() - {"__main__"}:
            sys.modules.pop(module, None)
