"""The subgraph attacks, which differ only in where the trigger goes."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from gbd.archive import State
from gbd.attacks.graph.streams import Stream
from gbd.attacks.graph.subgraph import SubgraphAttack
from gbd.attacks.graph.surrogate import ask_surrogate
from gbd.data import GraphSet
from gbd.kernels import farthest_points, lowest_degree_nodes, random_nodes
from gbd.models import Network
from gbd.training.explainer import STARTING_SPREAD, lowest_nodes, node_importance


class RandomNodes(SubgraphAttack):
    """A subgraph trigger on random nodes."""

    name = "random"

    def place(self, learned: State, data: GraphSet, ids: Tensor, seed: int) -> Tensor:
        return random_nodes(data, self.k, seed)[ids]


class LowDegree(SubgraphAttack):
    """A subgraph trigger on the nodes of lowest degree."""

    name = "degree"

    def place(self, learned: State, data: GraphSet, ids: Tensor, seed: int) -> Tensor:
        return lowest_degree_nodes(data, self.k, seed)[ids]


class LongDistance(SubgraphAttack):
    """A subgraph trigger on nodes that are far apart."""

    name = "ld"

    def place(self, learned: State, data: GraphSet, ids: Tensor, seed: int) -> Tensor:
        return farthest_points(data, self.k, seed)[ids]


class LIA(SubgraphAttack):
    """A subgraph trigger on the nodes that GNNExplainer finds least important."""

    name = "lia"
    places_by_surrogate = True

    explainer_steps: int = Field(default=100, ge=1)
    """GNNExplainer's number of steps."""
    explainer_lr: float = Field(default=0.01, gt=0)
    """GNNExplainer's learning rate."""

    def place(self, learned: State, data: GraphSet, ids: Tensor, seed: int) -> Tensor:
        graphs, steps, lr = data.select(ids), self.explainer_steps, self.explainer_lr

        def explain(network: Network) -> Tensor:
            # Drawn for the whole set, so that a graph's nodes do not depend on which others are triggered.
            noise = Stream.EXPLAINER.generator(seed).standard_normal(data.num_nodes, np.float32)
            start = torch.from_numpy(noise).to(data.device)[data.nodes_of(ids)]
            return node_importance(network, graphs, STARTING_SPREAD * start, steps, lr)

        importance = ask_surrogate(
            "importance", learned["surrogate"], data, ids, explain, seed=seed, steps=steps, lr=lr
        )
        return lowest_nodes(graphs, importance, self.k)
