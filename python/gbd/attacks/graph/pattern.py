"""The subgraph attack with a trigger of a given shape, such as one without triangles."""

import re
from typing import Any, Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor

from gbd._utils.words import suggestion
from gbd.archive import State
from gbd.attacks.graph.subgraph import SubgraphAttack
from gbd.data import GraphSet
from gbd.kernels import farthest_points, lowest_degree_nodes, random_nodes

_FEWEST_NODES = {"cycle": 3, "star": 2, "bipartite": 2, "small-world": 4}
_PLACEMENTS = {"random": random_nodes, "degree": lowest_degree_nodes, "ld": farthest_points}


class Pattern(SubgraphAttack):
    """A subgraph trigger of a given shape: cycle, star, bipartite, small-world, or your own edges."""

    name = "pattern"

    shape: str = "cycle"
    """cycle, star, bipartite, small-world (a ring with k // 3 shortcuts), or edges such as '0-1 1-2 0-2'."""
    placement: Literal["random", "degree", "ld"] = "random"
    """Where the trigger goes, as in the attack of that name."""

    @model_validator(mode="before")
    @classmethod
    def _size_follows_edges(cls, settings: dict[str, Any]) -> dict[str, Any]:
        shape = settings.get("shape")
        if isinstance(shape, str) and shape not in _FEWEST_NODES:
            return {"k": _node_count(_listed_edges(shape)), **settings}
        return settings

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.p != SubgraphAttack.model_fields["p"].default:
            raise ValueError("p is for random triggers, and a shape fixes the edges")
        if self.shape in _FEWEST_NODES:
            if self.k < _FEWEST_NODES[self.shape]:
                raise ValueError(f"shape {self.shape!r} needs k of at least {_FEWEST_NODES[self.shape]}")
        elif self.k != (count := _node_count(_listed_edges(self.shape))):
            raise ValueError(f"k is {self.k}, but shape has {count} nodes")
        return self

    def pattern(self, seed: int) -> Tensor:
        trigger, nodes = torch.zeros(self.k, self.k, dtype=torch.bool), torch.arange(self.k)
        if self.shape in ("cycle", "small-world"):
            trigger[nodes, nodes.roll(1)] = True
        elif self.shape in ("star", "bipartite"):
            side = 1 if self.shape == "star" else self.k // 2
            trigger[:side, side:] = True
        else:
            trigger[torch.tensor(_listed_edges(self.shape)).unbind(1)] = True
        if self.shape == "small-world":
            free = (~(trigger | trigger.T)).triu(1).nonzero()
            order = torch.randperm(len(free), generator=torch.Generator().manual_seed(seed))
            trigger[free[order[: self.k // 3]].unbind(1)] = True
        return trigger | trigger.T

    def place(self, learned: State, data: GraphSet, ids: Tensor, seed: int) -> Tensor:
        return _PLACEMENTS[self.placement](data, self.k, seed)[ids]


def _listed_edges(shape: str) -> list[tuple[int, int]]:
    pairs = [re.fullmatch(r"([0-9]+)-([0-9]+)", word) for word in shape.split()]
    if not pairs or not all(pairs):
        hint = suggestion(shape, _FEWEST_NODES)
        raise ValueError(f"shape must be a name or edges such as '0-1 1-2', not {shape!r}{hint}")
    edges = [(int(pair[1]), int(pair[2])) for pair in pairs if pair]
    if any(one == other for one, other in edges):
        raise ValueError("shape cannot join a node to itself")
    if len({node for edge in edges for node in edge}) != _node_count(edges):
        raise ValueError("shape must number its nodes from 0, with no gap")
    return edges


def _node_count(edges: list[tuple[int, int]]) -> int:
    return max(map(max, edges)) + 1
