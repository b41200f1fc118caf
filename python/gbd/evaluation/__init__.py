"""Train a victim on poisoned data, and measure the attack beside its controls."""

from typing import Any, TypeVar

from gbd._utils.global_state import torch_defaults
from gbd._utils.numbers import seed_number
from gbd._utils.words import suggestion
from gbd.attacks import Backdoor
from gbd.data import Graphs, GraphSet, NodeGraph, Split
from gbd.data.graphs import check_graphs
from gbd.data.task import TASKS
from gbd.defenses import Defense
from gbd.errors import DataError, SettingError
from gbd.evaluation import graph, node_protocols
from gbd.evaluation.node import evaluate_nodes
from gbd.evaluation.scaling import with_raw_columns_scaled
from gbd.evaluation.victim import TRUSTED, Training, trained_victim
from gbd.methods.method import Method
from gbd.methods.registry import find
from gbd.training import Model, resolve_settings
from gbd.training.settings import SETTINGS

__all__ = ["evaluate", "prepare", "protocol_name"]

D = TypeVar("D", bound=GraphSet | NodeGraph)

_PREPARE: dict[str, Any] = {"graph": graph.prepare_graphs, "node": node_protocols.prepare_nodes}
_MEASURE = {"graph": graph.evaluate_graphs, "node": evaluate_nodes}


def protocol_name(data: Graphs, protocol: str | None = None) -> str:
    """The protocol's checked name or, for None, that of the usual one for the task."""
    check_graphs(data)
    known = TASKS[data.task].protocols
    if protocol is not None and protocol not in known:
        raise SettingError(f"unknown {data.task} protocol {protocol!r}{suggestion(str(protocol), known)}")
    if protocol == "own" and data.split is None:
        raise SettingError(f"protocol 'own' needs data that comes with a split, and {data.name} has none")
    return protocol or known[0]


@torch_defaults()
def prepare(data: D, seed: int = 0, protocol: str | None = None) -> tuple[D, Split]:
    """Return the data and the split of a named protocol, by default the usual one for the task.

    Feature columns with large values, such as amounts and timestamps, are scaled by their training rows.
    """
    protocol = protocol_name(data, protocol)
    data, split = _PREPARE[data.task](data, seed_number(seed), protocol)
    return with_raw_columns_scaled(data, split), split


@torch_defaults()
def evaluate(
    backdoor: Backdoor[Any],
    model: Model = "gcn",
    defense: Defense | str | None = None,
    seed: int = 0,
    *,
    all_at_once: bool = False,
    trusted: float = TRUSTED,
    **settings: Any,
) -> dict[str, Any]:
    """Train `model` on the poisoned and on the clean data, and return one flat record of JSON values.

    `model` and `settings` are those of `gbd.train`. A `defense` given by name has its default settings. The
    record holds the metrics, the attack's details, and every setting under a key such as `attack.rate` or
    `train.epochs`. With `all_at_once`, test nodes are triggered together, not one at a time; graphs never
    affect each other. A defense that repairs the victim gets the share `trusted` of the clean training
    examples.
    """
    if not isinstance(backdoor, Backdoor):
        raise TypeError(f"backdoor must come from an attack's fit(), not be a {type(backdoor).__name__}")
    seed = seed_number(seed)
    if isinstance(defense, str):
        defense = None if defense == "none" else find("defense", defense)()
    if not isinstance(defense, Defense | None):
        raise TypeError(f"defense must be a name or an object such as gbd.defenses.MAD(), not {defense!r}")
    if not len(backdoor.clean_split.test):
        raise DataError("split.test is empty, so there is nothing to measure the attack on")
    training = Training(model, seed, settings)
    victim = trained_victim(backdoor, training, defense, trusted)
    metrics = _MEASURE[backdoor.data.task](backdoor, training, victim, all_at_once) | victim.facts
    asked = resolve_settings(model, backdoor.data, **{k: v for k, v in settings.items() if k in SETTINGS})
    described = {
        **backdoor.details,
        "degree_features": backdoor.data.degree_features,
        "epochs_trained": len(victim.fit.history),
        "seed": seed,
        **_described("attack", backdoor.attack),
        "attack.seed": backdoor.seed,
        **_described("defense", defense),
        **{f"train.{name}": value for name, value in asked.items()},
        # A defense may train in its own way, or in several stages, of which this is the last.
        **{
            f"defense_train.{name}": value
            for name, value in victim.fit.settings.items()
            if value != asked.get(name)
        },
    }
    return metrics | {key: value for key, value in described.items() if key not in metrics}


def _described(role: str, method: Method | None) -> dict[str, Any]:
    if method is None:
        return {role: None}
    return {role: method.label(), **{f"{role}.{name}": value for name, value in method.settings().items()}}
