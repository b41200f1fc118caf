"""Studies from the papers, with their published figures. Each module here lists its own in `PRESETS`."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from gbd._utils.words import suggestion
from gbd.errors import SettingError

if TYPE_CHECKING:
    from gbd.attacks import Backdoor

__all__ = ["Preset", "Probe", "Published", "available", "find"]

Config = Mapping[str, Any]


@dataclass(frozen=True)
class Published:
    """A paper's figures, as fractions by metric, for the one cell of a study that `config` describes."""

    config: Config
    figures: Mapping[str, float]
    source: str
    spreads: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Probe:
    """A plot of something that records do not hold, measured on each attack that `config` describes.

    `measure` gives the `(x, y)` values of each named series.
    """

    title: str
    config: Config
    measure: "Callable[[Backdoor], Mapping[str, tuple[Sequence[Any], Sequence[float]]]]"
    style: Literal["line", "scatter", "bar"]
    x_label: str
    y_label: str


@dataclass(frozen=True)
class Preset:
    """One table or figure of a paper, or, through `parts`, several.

    Each study is a mapping with a study file's keys. `quick` overrides keys of each in the quick mode.
    """

    name: str
    title: str
    studies: Sequence[Config] = ()
    published: Sequence[Published] = ()
    probes: Sequence[Probe] = ()
    quick: Config = field(default_factory=dict)
    parts: Sequence["Preset"] = ()


def available() -> dict[str, Preset]:
    """Every preset, by name."""
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {preset.name: preset for module in modules for preset in getattr(module, "PRESETS", ())}


def find(name: str) -> Preset:
    """The preset of that name."""
    known = available()
    if name.lower() not in known:
        raise SettingError(f"unknown preset {name!r}{suggestion(name, known)}")
    return known[name.lower()]
