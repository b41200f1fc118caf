"""Train a victim on poisoned data, and measure the attack beside its controls."""

from typing import Any

from gbd.attacks import Backdoor
from gbd.data import Graphs, GraphSet, NodeGraph, Split
from gbd.defenses import Defense
from gbd.errors import DataError, SettingError
from gbd.evaluation import graph, node_protocols
from gbd.evaluation.node import evaluate_nodes
from gbd.method import Method
from gbd.registry import suggestion

__all__ = ["evaluate", "prepare", "protocol_name"]


def protocol_name(data: Graphs, protocol: str | None = None) -> str:
    """The protocol's checked name or, for None, that of the usual one for the task."""
    if not isinstance(data, Graphs):
        raise TypeError(f"data must be a GraphSet or a NodeGraph, not {type(data).__name__}")
    known = graph.PROTOCOLS if data.task == "graph" else node_protocols.PROTOCOLS
    if protocol is not None and protocol not in known:
        raise SettingError(f"unknown {data.task} protocol {protocol!r}{suggestion(str(protocol), known)}")
    if protocol == "own" and data.split is None:
        raise SettingError(f"protocol 'own' needs data that comes with a split, and {data.name} has none")
    return protocol or known[0]


def prepare(data: GraphSet | NodeGraph, seed: int = 0, protocol: str | None = None) -> tuple[Any, Split]:
    """Return the data and the split of a named protocol, by default the usual one for the task."""
    protocol = protocol_name(data, protocol)
    if isinstance(data, GraphSet):
        return graph.prepare_graphs(data, seed, protocol)
    return node_protocols.prepare_nodes(data, seed, protocol)


def evaluate(
    backdoor: Backdoor,
    model: Any = "gcn",
    defense: Defense | None = None,
    seed: int = 0,
    *,
    all_at_once: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train `model` on the poisoned and on the clean data, and return one flat record of JSON values.

    `model` and `settings` are those of `gbd.train`. The record holds the metrics, the attack's details, and
    every setting under a key such as `attack.rate` or `train.epochs`. With `all_at_once`, test nodes are
    triggered together, not one at a time; graphs never affect each other.
    """
    if not isinstance(backdoor, Backdoor):
        raise TypeError(f"backdoor must come from an attack's fit(), not be a {type(backdoor).__name__}")
    if not isinstance(defense, Defense | None):
        raise TypeError(f"defense must be an object such as gbd.defenses.MAD(), not {defense!r}")
    if not len(backdoor.clean_split.test):
        raise DataError("split.test is empty, so there is nothing to measure the attack on")
    if backdoor.data.task == "graph":
        metrics, victim = graph.evaluate_graphs(backdoor, model, defense, seed, **settings)
    else:
        metrics, victim = evaluate_nodes(backdoor, model, defense, seed, all_at_once=all_at_once, **settings)
    described = {
        **backdoor.details,
        "degree_features": backdoor.data.degree_features,
        "epochs_trained": len(victim.history),
        "seed": seed,
        **_described("attack", backdoor.attack),
        "attack.seed": backdoor.seed,
        **_described("defense", defense),
        **{f"train.{name}": value for name, value in victim.settings.items()},
    }
    return metrics | {key: value for key, value in described.items() if key not in metrics}


def _described(role: str, method: Method | None) -> dict[str, Any]:
    if method is None:
        return {role: None}
    return {role: method.label(), **{f"{role}.{name}": value for name, value in method.settings().items()}}
