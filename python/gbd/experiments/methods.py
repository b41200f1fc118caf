"""Turn a study's choices into attacks, defenses and models, and hand each setting to its owner."""

import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from gbd._utils.words import suggestion
from gbd.attacks import Attack
from gbd.defenses import Defense
from gbd.errors import SettingError
from gbd.experiments import options
from gbd.experiments.plugins import import_class
from gbd.experiments.study import Choice
from gbd.methods import registry
from gbd.methods.method import Method
from gbd.methods.tuning import Tuned
from gbd.models import model_name

_BASES = {"attack": Attack, "defense": Defense}


def resolve_method(role: registry.Kind, choice: Choice, folder: Path) -> Choice:
    """The same choice with its class in place of its name, or None for no defense."""
    given = choice.name
    if role == "defense" and (given is None or str(given).lower() == "none"):
        return Choice(None, {}, choice.label)
    if isinstance(given, Method):
        chosen = {name: getattr(given, name) for name in given.model_fields_set}
        return resolve_method(role, Choice(type(given), chosen | choice.settings, choice.label), folder)
    if isinstance(given, str):
        given = import_class(given, folder) if ":" in given else registry.find(role, given)
    base = _BASES[role]
    if not (inspect.isclass(given) and issubclass(given, base)):
        raise SettingError(
            f"{role} must be a name or a subclass of gbd.{role}s.{base.__name__}, not {given!r}"
        )
    if inspect.isabstract(given):
        raise SettingError(f"{given.label()} must define {' and '.join(sorted(given.__abstractmethods__))}")
    return Choice(given, choice.settings, choice.label)


def resolve_model(choice: Choice, folder: Path) -> Choice:
    for key in choice.settings.keys() - options.TRAINING.keys():
        raise SettingError(f"a model has no setting {key!r}{suggestion(key, options.TRAINING)}")
    given = choice.name
    if isinstance(given, str) and ":" in given:
        given = import_class(given, folder)
    elif isinstance(given, str):
        try:
            given = model_name(given)
        except SettingError as error:
            raise SettingError(f"{error} (or name your own as module:Class)") from None
    if not (isinstance(given, str) or inspect.isclass(given) or inspect.isfunction(given)):
        raise SettingError(
            "model must be a name, or a class or function that takes (num_features, num_classes), "
            f"not a {type(given).__name__}; each run builds its own, under its seed"
        )
    return Choice(given, choice.settings, choice.label)


def route(keys: Iterable[str], methods: Mapping[str, list[Choice]]) -> dict[str, tuple[str, str]]:
    """The role and the field that each key sets. `attack_epochs` is the attack's field `epochs`."""
    fields = {
        role: dict.fromkeys(name for choice in chosen if choice.name for name in choice.name.model_fields)
        for role, chosen in methods.items()
    }
    routes: dict[str, tuple[str, str]] = {}
    for key in keys:
        found = [(role, key) for role in fields if key in fields[role]]
        role, _, field = key.partition("_")
        if not found and field in fields.get(role, ()):
            found = [(role, field)]
        if not found:
            raise SettingError(_explain_unknown(key, fields))
        if len(found) > 1:
            raise SettingError(
                f"the attack and the defense both have {key}; say attack_{key} or defense_{key}"
            )
        if found[0] in routes.values():
            raise SettingError(f"the {found[0][0]}'s {found[0][1]} is given twice")
        routes[key] = found[0]
    return routes


def build(role: registry.Kind, choice: Choice, shared: Mapping[str, Any], data: Any) -> Any:
    """The method with its own settings, and with those of the whole study that it has."""
    if choice.name is None:
        return None
    fields = choice.name.model_fields
    settings = {name: value for name, value in shared.items() if name in fields} | choice.settings
    for name, value in settings.items():
        if value == "none" and name in fields and NoneType in get_args(fields[name].annotation):
            settings[name] = None  # TOML has no null
    method = choice.name(**settings)
    if not method.suits(data):
        suited = [name for name, entry in registry.entries(role).items() if entry.task in ("any", data.task)]
        raise SettingError(
            f"the {role} {method.label()} is for {method.task} classification, and {data.name} for "
            f"{data.task} classification; choose from {', '.join(suited)}"
        )
    # A defense's own `for_data` waits for a run's training data, as this holds the test part too.
    return Tuned.for_data(method, data) if role == "defense" else method.for_data(data)


def _explain_unknown(key: str, fields: Mapping[str, Iterable[str]]) -> str:
    for role in options.ROLES:
        field = key.removeprefix(f"{role}_")
        if owners := [name for name, entry in registry.entries(role).items() if field in entry.settings]:
            return f"{key} is a setting of the {role} {', '.join(owners)}, which this study does not run"
    known = [*options.GENERAL, *options.RUNNER, *(name for names in fields.values() for name in names)]
    return f"unknown key {key!r}{suggestion(key, known)}"
