"""The attack that wires one fixed pattern among some nodes of each poisoned graph."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor

from gbd.archive import State
from gbd.attacks.base import Attack, Poisoning
from gbd.attacks.graph.perturbation import adversarial_flips, apply_flips, check_sizes
from gbd.attacks.graph.selection import choose, share
from gbd.attacks.graph.surrogate import ask_surrogate, fit_surrogate
from gbd.data import GraphSet, Split
from gbd.errors import SettingError
from gbd.kernels import er_trigger, insert_trigger


class SubgraphAttack(Attack):
    """A subclass says where the trigger goes, in `place`. It may also replace `pattern`."""

    task = "graph"
    places_by_surrogate: ClassVar[bool] = False

    target: int = Field(default=1, ge=0)
    """The class that a trigger should cause, as an index into the sorted labels."""
    rate: float = Field(default=0.1, gt=0, le=1)
    """The share of graphs to poison."""
    rate_of: Literal["training", "target"] = "training"
    """What the rate is a share of: all training graphs, or those of the target class."""
    k: int = Field(default=5, ge=2, le=1024)
    """The number of nodes in the trigger."""
    p: float = Field(default=0.8, gt=0, le=1)
    """The probability of each of the trigger's edges."""
    select: Literal["random", "confidence", "high-confidence", "forgetting"] = "random"
    """Which graphs to poison: any, those that the surrogate is least or most sure of, or forgets most."""
    labels: Literal["clean", "dirty"] = "clean"
    """Poison graphs of the target class, or poison the others and relabel them."""
    replace: bool = True
    """Remove the edges that the trigger's nodes had among themselves."""
    perturb: Literal["none", "train", "always"] = "none"
    """Flip edges adversarially before inserting the trigger: in training alone, or at test time too."""
    perturb_rate: float = Field(default=0.1, gt=0, le=1)
    """The flips for each graph, as a share of the mean number of nodes."""
    surrogate_epochs: int = Field(default=200, ge=1)
    """The most epochs that the attacker's own GCN trains for."""

    @abstractmethod
    def place(self, learned: State, data: GraphSet, ids: Tensor, seed: int) -> Tensor:
        """int64 [len(ids), k]: distinct local ids in each of those graphs, then -1 if it runs out."""

    def pattern(self, seed: int) -> Tensor:
        """The trigger's symmetric bool [k, k] adjacency."""
        return er_trigger(self.k, self.p, seed)

    def check(self, data: GraphSet, split: Split) -> None:
        super().check(data, split)
        labels = data.y[split.train]
        eligible, budget = self._eligible(labels), self._budget(labels)
        if budget == 0:
            raise SettingError(f"rate {self.rate} poisons none of the {len(labels)} training graphs")
        if budget > eligible.sum():
            side = "in" if self.labels == "clean" else "outside"
            raise SettingError(
                f"rate {self.rate} asks for {budget} graphs, but only {int(eligible.sum())} training graphs "
                f"are {side} the target class {self.target}"
            )
        if self.perturb != "none":
            sizes = data.node_offsets.diff()
            check_sizes(sizes[split.train][eligible])
            if self.perturb == "always":
                check_sizes(sizes[split.test])
            if self._flips(sizes[split.train]) == 0:
                raise SettingError(f"perturb_rate {self.perturb_rate} gives no flip in graphs this small")

    def learn(self, data: GraphSet, split: Split, seed: int) -> State:
        labels, sizes = data.y[split.train], data.node_offsets.diff()[split.train]
        learned: State = {"pattern": self.pattern(seed), "flips": self._flips(sizes)}
        priority = torch.zeros_like(labels)
        if self.select != "random" or self.perturb != "none" or self.places_by_surrogate:
            surrogate = fit_surrogate(data, split, seed, self.surrogate_epochs)
            learned["surrogate"] = surrogate["fit"]
            priority = {
                "random": priority,
                "confidence": -surrogate["confidence"],
                "high-confidence": surrogate["confidence"],
                "forgetting": surrogate["forgetting"],
            }[self.select].to(data.device)
        chosen = choose(priority, self._eligible(labels), sizes < self.k, self._budget(labels), seed)
        return {**learned, "hosts": split.train[chosen].sort().values}

    def poison(self, learned: State, data: GraphSet, split: Split, seed: int) -> Poisoning:
        hosts = learned["hosts"].to(data.device)
        poisoned, nodes = self._implant(learned, data, hosts, seed, perturb=self.perturb != "none")
        if self.labels == "dirty":
            poisoned = poisoned.replace(y=data.y.index_fill(0, hosts, self.target))
        details = {
            "poisoned_graphs": len(hosts),
            "small_graphs": int((nodes < 0).any(1).sum()),
            "trigger_edges": int(learned["pattern"].triu(1).sum()),
            "surrogate_epochs_trained": len(learned["surrogate"]["history"]) if "surrogate" in learned else 0,
            **visibility(data.select(hosts), poisoned.select(hosts)),
        }
        trigger_nodes = (nodes + data.node_offsets[hosts, None])[nodes >= 0]
        return Poisoning(poisoned, split, hosts, trigger_nodes, details)

    def trigger(self, learned: State, data: GraphSet, ids: Tensor, seed: int) -> GraphSet:
        return self._implant(learned, data, ids, seed, perturb=self.perturb == "always")[0]

    def _implant(
        self, learned: State, data: GraphSet, ids: Tensor, seed: int, *, perturb: bool
    ) -> tuple[GraphSet, Tensor]:
        if perturb:
            graphs, budget = data.select(ids), learned["flips"]
            flips = ask_surrogate(
                "flips",
                learned["surrogate"],
                data,
                ids,
                lambda network: adversarial_flips(network, graphs, budget),
                budget=budget,
            )
            data = apply_flips(data, ids, flips)
        nodes = self.place(learned, data, ids, seed)
        everywhere = nodes.new_full((len(data), self.k), -1).index_copy_(0, ids, nodes)
        return insert_trigger(
            data, everywhere, learned["pattern"].to(data.device), replace=self.replace
        ), nodes

    def _eligible(self, labels: Tensor) -> Tensor:
        return (labels == self.target) == (self.labels == "clean")

    def _budget(self, labels: Tensor) -> int:
        return share(
            self.rate, len(labels) if self.rate_of == "training" else int((labels == self.target).sum())
        )

    def _flips(self, sizes: Tensor) -> int:
        return share(self.perturb_rate, int(sizes.sum())) // len(sizes)


def visibility(before: GraphSet, after: GraphSet) -> dict[str, Any]:
    """The mean number of edges that each graph had, gained and lost."""
    old, new = (graphs.edge_index[0] * before.num_nodes + graphs.edge_index[1] for graphs in (before, after))
    kept = int(torch.isin(old, new, assume_unique=True).sum())
    return {
        "edges_before": before.num_edges / len(before),
        "edges_added": (len(new) - kept) / 2 / len(before),
        "edges_removed": (len(old) - kept) / 2 / len(before),
    }
