"""Import a user's class from its `module:Class` name."""

import sys
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from gbd.errors import SettingError
from gbd.registry import suggestion


def import_class(name: str, folder: Path) -> Any:
    """Look for the module in `folder` and the current folder too. `path/to/file.py:Class` also works."""
    module_name, _, attribute = name.rpartition(":")
    if module_name.endswith(".py"):
        folder, module_name = (folder / module_name).parent, Path(module_name).stem
    # The folders stay on the path: the module may import its neighbours later, and so must workers.
    sys.path.extend(place for place in (str(folder.resolve()), str(Path.cwd())) if place not in sys.path)
    invalidate_caches()
    try:
        module = import_module(module_name)
    except (Exception, SystemExit) as error:
        raise SettingError(f"cannot import {name}: {type(error).__name__}: {error}") from error
    wanted = folder / f"{module_name}.py"
    if wanted.is_file() and not wanted.samefile(getattr(module, "__file__", None) or sys.executable):
        raise SettingError(f"cannot import {wanted}: another module is called {module_name}; rename the file")
    if not hasattr(module, attribute):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module_name]
        raise SettingError(f"{module_name} has no class {attribute!r}{suggestion(attribute, own)}")
    return getattr(module, attribute)
