"""SPEAR, a backdoor that overwrites a few features of its hosts and adds no node or edge."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from gbd.archive import State
from gbd.attacks.node.base import HostAttack, dense_rows, sample, training_graph
from gbd.attacks.node.generator import Weights
from gbd.attacks.node.spear_columns import column_importance
from gbd.attacks.node.surrogate import WEIGHT_DECAY
from gbd.attacks.node.ugba import turns
from gbd.data import NodeGraph, Split
from gbd.data.entries import with_entries
from gbd.errors import SettingError
from gbd.kernels import entropy
from gbd.models import build
from gbd.models.layers import linear
from gbd.models.rectified import FeatureRows, affine
from gbd.training import Adam, Fit, train
from gbd.tuning import TUNED, Amount, Count


class SPEAR(HostAttack):
    """Overwrite the most important features of uncertain nodes, with values that a generator learns."""

    name = "spear"
    defaults: ClassVar[Mapping[str, Any]] = {
        "budget": (10, 40, 160, 565, None),
        "columns": (30, 10, 15, 5, 10),
        "background": (32, 128, 128, 2048, 32),
        "hidden": (80, 64, 64, 80, 64),
        "lr": (0.0002, 0.01, 0.005, 0.001, 0.001),
        "target_weight": (1.0, 1.0, 2.0, 1.0, 1.0),
        "similarity_weight": (0.1, 0.1, 0.15, 0.0, 0.1),
        "epochs": (200, 400, 200, 800, 200),
        "extra_hosts": (512, 512, 512, 256, 512),
    }

    columns: Count = TUNED
    """The number of features that a trigger overwrites."""
    background: Count = TUNED
    """The number of rows that fill in hidden features, when their importance is estimated."""
    permutations: int = Field(default=1024, ge=1)
    """That estimate stops after this many random orders of the features."""
    hidden: Count = TUNED
    """The width of the surrogate and of the generator."""
    lr: Amount = TUNED
    """The learning rate of the attacker's networks."""
    target_weight: Amount = TUNED
    """The weight of the loss that makes triggers work."""
    similarity_weight: Amount = TUNED
    """The weight of the loss that keeps a triggered row like the original."""
    epochs: Count = TUNED
    """Training epochs of the generator."""
    extra_hosts: Count = TUNED
    """Further nodes, drawn afresh in each epoch, on which the generator's triggers must work too."""

    def check(self, data: NodeGraph, split: Split) -> None:
        super().check(data, split)
        if (columns := self.for_data(data).columns) > data.num_features:
            raise SettingError(f"columns is {columns}, but data has only {data.num_features} features")

    def hosts(self, graph: NodeGraph, split: Split, seed: int) -> Tensor:
        """The least certain nodes of each predicted class in turn. Those of the target class come last."""
        candidates = self.candidates(graph, split)
        logits = train("gcn", graph, split, seed).predict(graph, candidates)
        order, classes = entropy(logits).argsort(descending=True, stable=True), logits.argmax(1)
        order = order[turns(classes[order]).argsort(stable=True)]
        order = order[(classes[order] == self.target).argsort(stable=True)]
        return candidates[order[: self.budget]].sort().values

    @torch.no_grad()
    def trigger(self, learned: State, data: NodeGraph, ids: Tensor, seed: int) -> NodeGraph:
        weights = {name: part.to(data.device) for name, part in learned["weights"].items()}
        embeddings = Fit.from_state(learned["surrogate"]).predict(data, ids, layer=1)
        values = _generated(weights, embeddings, data.num_features)
        x = with_entries(data.x, ids, learned["columns"].to(data.device), values)
        return data.trusted_replace(x=x, feature_source="given")

    def learn(self, data: NodeGraph, split: Split, seed: int) -> State:
        graph, generator = training_graph(data, split), torch.Generator().manual_seed(seed)
        importance = column_importance(graph, split, self.background, self.permutations, seed)
        columns = importance.topk(self.columns).indices.sort().values
        hosts, pool = self.hosts(graph, split, seed), self.pool(graph, split)
        pool = pool[~torch.isin(pool, hosts)]
        fresh = (*linear(self.hidden, self.hidden, generator), *linear(self.hidden, self.columns, generator))
        weights = {
            name: part.detach().to(graph.device).requires_grad_()
            for name, part in zip(("hidden", "hidden_bias", "out", "out_bias"), fresh, strict=True)
        }
        optimiser = Adam(weights.values(), self.lr, WEIGHT_DECAY)
        surrogate = _Surrogate(self, graph, split, columns, seed)

        lowest, kept = torch.inf, {}
        values = surrogate.originals[hosts]
        for epoch in range(self.epochs):
            values = _generated(
                weights, surrogate.embeddings(hosts, hosts, values), graph.num_features
            ).detach()
            surrogate.step(hosts, values)
            attacked = torch.cat([hosts, sample(pool, self.extra_hosts, generator)])
            draft = _generated(weights, surrogate.embeddings(attacked, hosts, values), graph.num_features)
            unlikeness = (1 - surrogate.cosines(attacked, draft)).sum() / len(graph)
            loss = self.target_weight * surrogate.loss(attacked, draft) + self.similarity_weight * unlikeness
            if not loss.isfinite():
                raise SettingError(
                    f"the generator's loss is not finite in epoch {epoch}: lower the attack's lr"
                )
            if loss < lowest:
                lowest = loss.item()
                kept = {
                    "weights": {name: part.detach().clone() for name, part in weights.items()},
                    "surrogate": Fit(surrogate.network, [], {}).to_state(),
                }
            optimiser.zero_grad()
            loss.backward(inputs=optimiser.parameters)
            optimiser.step()
        return {"hosts": hosts, "columns": columns, **kept}


class _Surrogate:
    """A GCN without dropout. A trigger is a small correction to its product of features and first weight."""

    def __init__(self, attack: SPEAR, graph: NodeGraph, split: Split, columns: Tensor, seed: int) -> None:
        self.network = build("gcn", graph, seed, hidden=attack.hidden, dropout=0.0)
        self.originals = graph.x.index_select(1, columns).to_dense()
        self._graph, self._train, self._target, self._columns = graph, split.train, attack.target, columns
        self._weight: Tensor = self.network.layers[0].weight
        self._optimiser = Adam(self.network.parameters(), attack.lr, WEIGHT_DECAY)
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


def _generated(weights: Weights, embeddings: Tensor, features: int) -> Tensor:
    if not 256 <= features <= 1024:  # the authors' rule, which picks out Cora and ogbn-arxiv
        spread = embeddings.std(1, keepdim=True).nan_to_num()
        embeddings = (embeddings - embeddings.mean(1, keepdim=True)) / spread.where(spread > 0, 1)
    hidden = torch.addmm(weights["hidden_bias"], embeddings, weights["hidden"]).relu()
    return torch.addmm(weights["out_bias"], hidden, weights["out"])
