"""Studies: their configuration, their runner and their stored records."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gbd.experiments import presets
    from gbd.experiments.exports import export
    from gbd.experiments.folder import Folder
    from gbd.experiments.runner import Results, Sweep, sweep

__all__ = ["Folder", "Results", "Sweep", "export", "presets", "sweep"]

_HOMES = {"Folder": "folder", "export": "exports", **dict.fromkeys(["Results", "Sweep", "sweep"], "runner")}


def _load(name: str) -> Any:
    # Loaded on first use: the command line's help and the reports need no torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "presets":
        return import_module(f"{__name__}.presets")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


if not TYPE_CHECKING:
    __getattr__ = _load
