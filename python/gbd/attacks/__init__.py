"""Backdoor attacks on graph and node classification."""

from gbd.attacks.base import Attack, Backdoor, Poisoning, Truth, load
from gbd.attacks.graph.placement import LIA, LongDistance, LowDegree, RandomNodes
from gbd.attacks.graph.subgraph import SubgraphAttack

__all__ = [
    "LIA",
    "Attack",
    "Backdoor",
    "LongDistance",
    "LowDegree",
    "Poisoning",
    "RandomNodes",
    "SubgraphAttack",
    "Truth",
    "load",
]
