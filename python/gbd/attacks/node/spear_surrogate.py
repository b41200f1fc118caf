"""The GCN that SPEAR's generator is trained against."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gbd.attacks.node.base import dense_rows
from gbd.attacks.node.surrogate import WEIGHT_DECAY
from gbd.data import NodeGraph, Split
from gbd.engine import FeatureRows, affine
from gbd.models import build
from gbd.training import Adam


class ColumnSurrogate:
    """A GCN without dropout. A trigger is a small correction to its product of features and first weight."""

    def __init__(
        self, graph: NodeGraph, split: Split, target: int, columns: Tensor, hidden: int, lr: float, seed: int
    ) -> None:
        self.network = build("gcn", graph, seed, hidden=hidden, dropout=0.0)
        self.originals = graph.x.index_select(1, columns).to_dense()
        self._graph, self._train, self._target, self._columns = graph, split.train, target, columns
        self._weight: Tensor = self.network.layers[0].weight
        self._optimiser = Adam(self.network.parameters(), lr, WEIGHT_DECAY)
        self._plan = self.network.plan(graph)
        self._features = FeatureRows(graph.x)[torch.arange(len(graph))]
        self._projected = affine(self._features, self._weight)

    @torch.no_grad()
    def embeddings(self, ids: Tensor, hosts: Tensor, values: Tensor) -> Tensor:
        return self._run(ids, hosts, values, self._projected, layer=1)

    def loss(self, hosts: Tensor, values: Tensor, learns: bool = False) -> Tensor:
        """Over the supervised nodes and the triggered `hosts`, which are labelled as the target."""
        others = self._train[~torch.isin(self._train, hosts)]
        projected = self._projected if learns else self._projected.detach()
        logits = self._run(torch.cat([hosts, others]), hosts, values, projected)
        return cross_entropy(logits, torch.cat([torch.full_like(hosts, self._target), self._graph.y[others]]))

    def step(self, hosts: Tensor, values: Tensor) -> None:
        self._optimiser.zero_grad()
        self.loss(hosts, values, learns=True).backward()
        self._optimiser.step()
        self._projected = affine(self._features, self._weight)

    def cosines(self, hosts: Tensor, values: Tensor) -> Tensor:
        """Between each host's row with and without its trigger."""
        old, whole = self.originals[hosts], dense_rows(self._graph, hosts).square().sum(1)
        rest = (whole - old.square().sum(1)).clamp(min=0)
        lengths = (whole * (rest + values.square().sum(1))).clamp(min=1e-16).sqrt()
        return (rest + (old * values).sum(1)) / lengths

    def _run(
        self, ids: Tensor, hosts: Tensor, values: Tensor, projected: Tensor, layer: int | None = None
    ) -> Tensor:
        projected = projected.index_add(
            0, hosts, (values - self.originals[hosts]) @ self._weight[self._columns]
        )
        return self.network(self._plan.batch(ids), layer=layer, projected=projected)
