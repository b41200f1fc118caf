"""The node attacks, the node defenses and per-target evaluation, written directly in PyG.

These do the epochs that gbd does, on dense features, with every trigger row written out. They are spared
the plain waste of the authors' programs: no loop over hosts, a fused Adam, and no matrix of host pairs.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import k_hop_subgraph

import gbd

SIZE = 3
PAIRS = torch.tril_indices(SIZE, SIZE, -1)
Epoch = Callable[[], object]


def adam(module: nn.Module, lr: float = 0.01, decay: float = 5e-4) -> torch.optim.Optimizer:
    return torch.optim.Adam(module.parameters(), lr, weight_decay=decay, fused=True)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()


class Classifier(nn.Module):
    def __init__(
        self,
        kind: str,
        data: gbd.NodeGraph,
        hidden: int = 32,
        dropout: float = 0.5,
        head: bool = False,
        self_loops: bool = True,
    ) -> None:
        super().__init__()
        features, outputs = data.num_features, hidden if head else data.num_classes
        self.kind, self.dropout = kind, dropout
        if kind == "gat":
            self.first = GATConv(features, hidden, heads=8, dropout=dropout)
            self.second = GATConv(8 * hidden, outputs, dropout=dropout)
        else:
            layer = partial(GCNConv, add_self_loops=self_loops) if kind == "gcn" else SAGEConv
            self.first, self.second = layer(features, hidden), layer(hidden, outputs)
        self.head = nn.Linear(hidden, data.num_classes) if head else None

    def layers(self, x: Tensor, *edges: Tensor) -> tuple[Tensor, Tensor]:
        if self.kind == "gat":
            hidden = F.elu(self.first(F.dropout(x, self.dropout, self.training), *edges))
        else:
            hidden = self.first(x, *edges).relu()
        return hidden, self.second(F.dropout(hidden, self.dropout, self.training), *edges)

    def forward(self, x: Tensor, *edges: Tensor) -> Tensor:
        output = self.layers(x, *edges)[1]
        return (
            output if self.head is None else self.head(F.dropout(output.relu(), self.dropout, self.training))
        )


def classifier_epoch(model: Classifier, data: gbd.NodeGraph, split: gbd.Split) -> Epoch:
    """An epoch's output is the model."""
    optimiser, best = adam(model), [0.0, None]

    def epoch() -> Classifier:
        logits = model.train()(data.x, data.edge_index)
        descend(optimiser, F.cross_entropy(logits[split.train], data.y[split.train]))
        if len(split.val):
            with torch.no_grad():
                right = (
                    model.eval()(data.x, data.edge_index)[split.val].argmax(1) == data.y[split.val]
                ).sum()
            if right > best[0]:
                best[:] = right, {name: value.clone() for name, value in model.state_dict().items()}
        return model

    return epoch


class Generator(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.hidden, self.rows = nn.Linear(features, features), nn.Linear(features, SIZE * features)
        self.pairs = nn.Linear(features, PAIRS.shape[1])

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(x).relu()
        scores = self.pairs(hidden)
        return self.rows(hidden).view(-1, x.shape[1]), (scores > 0.5) + (scores - scores.detach())


def attach(
    x: Tensor, edges: Tensor, hosts: Tensor, rows: Tensor, on: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The features, edges and edge weights with a trigger on each host. The new edges come last."""
    starts = len(x) + SIZE * torch.arange(len(hosts))
    added = torch.cat([torch.stack([hosts, starts]), (starts[:, None] + PAIRS[:, None]).flatten(1)], dim=1)
    weights = torch.cat([torch.ones(len(hosts)), on.flatten()])
    all_weights = torch.cat([torch.ones(edges.shape[1]), weights, weights])
    return torch.cat([x, rows]), torch.cat([edges, added, added.flip(0)], dim=1), all_weights


class Attacker:
    """What GTA, UGBA and DPGBA share. `attack` holds the settings. A call trains for some epochs."""

    def __init__(self, attack: Any, graph: gbd.NodeGraph, split: gbd.Split) -> None:
        self.attack, self.graph, self.split = attack, graph, split
        self.use_hosts(attack.candidates(graph, split)[: attack.budget])
        self.generator, self.surrogate = (
            Generator(graph.num_features),
            Classifier("gcn", graph, attack.hidden, 0.0),
        )
        self.optimisers = adam(self.generator, attack.lr), adam(self.surrogate, attack.lr)
        self.lowest, self.kept = torch.inf, None
        if attack.name == "dpgba":
            self.epoch = self.dpgba_epochs()
        else:
            self.epoch = self.gta_epoch if attack.name == "gta" else self.ugba_epoch

    def __call__(self, epochs: int) -> None:
        for _ in range(epochs):
            self.epoch()

    def use_hosts(self, hosts: Tensor) -> None:
        pool, train = self.attack.pool(self.graph, self.split), self.split.train
        self.hosts, self.pool, self.train = (
            hosts,
            pool[~torch.isin(pool, hosts)],
            train[~torch.isin(train, hosts)],
        )

    def miss(self, logits: Tensor, hosts: Tensor) -> Tensor:
        labels = torch.cat([self.graph.y[self.train], torch.full_like(hosts, self.attack.target)])
        return F.cross_entropy(logits[torch.cat([self.train, hosts])], labels)

    def begin_epoch(self) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor, Tensor]]:
        """Steps the surrogate. Gives the training triggers, this epoch's hosts, and their graph."""
        x, edges = self.graph.x, self.graph.edge_index
        with torch.no_grad():
            rows, on = self.generator(x[self.hosts])
        descend(
            self.optimisers[1], self.miss(self.surrogate(*attach(x, edges, self.hosts, rows, on)), self.hosts)
        )
        hosts = torch.cat([self.hosts, self.pool[torch.randperm(len(self.pool))[: self.attack.extra_hosts]]])
        return rows, hosts, attach(x, edges, hosts, *self.generator(x[hosts]))

    def gta_epoch(self) -> None:
        """The generator and the surrogate step together."""
        x, edges = self.graph.x, self.graph.edge_index
        logits = self.surrogate(*attach(x, edges, self.hosts, *self.generator(x[self.hosts])))
        for optimiser in self.optimisers:
            optimiser.zero_grad()
        self.miss(logits, self.hosts).backward()
        for optimiser in self.optimisers:
            optimiser.step()

    def ugba_epoch(self) -> None:
        _, hosts, (x, edges, weights) = self.begin_epoch()
        added = slice(-len(hosts) * (1 + PAIRS.shape[1]), None)
        ends = edges[:, added][:, weights[added] > 0]
        unlikeness = (self.attack.similarity - F.cosine_similarity(x[ends[0]], x[ends[1]])).relu().mean()
        miss = self.miss(self.surrogate(x, edges, weights), hosts)
        loss = self.attack.target_weight * miss + self.attack.similarity_weight * unlikeness
        if loss < self.lowest:
            self.lowest, self.kept = (
                loss.item(),
                [part.detach().clone() for part in self.generator.parameters()],
            )
        descend(self.optimisers[0], loss)

    def dpgba_epochs(self) -> Epoch:
        attack, real = self.attack, self.graph.x[self.pool]
        detector = nn.Sequential(
            nn.Linear(real.shape[1], attack.hidden), nn.ReLU(), nn.Linear(attack.hidden, 2)
        )
        optimiser, in_target = adam(detector, attack.lr), self.graph.y[self.train] == attack.target
        own, rivals = self.train[in_target], self.train[~in_target]

        def epoch() -> None:
            fakes, hosts, (x, *edges) = self.begin_epoch()
            labels = torch.arange(2).repeat_interleave(len(fakes))
            for _ in range(attack.detector_steps):
                rows = torch.cat([fakes, real[torch.randperm(len(real))[: len(fakes)]]])
                descend(optimiser, F.cross_entropy(detector(rows), labels))
            hidden, logits = self.surrogate.layers(x, *edges)
            chance, hidden = logits.log_softmax(1)[:, attack.target], F.normalize(hidden)
            miss = -((1 + (-chance[hosts].exp()).exp().detach()) * chance[hosts]).mean()
            suspicion = -detector(x[len(self.graph) :]).log_softmax(1)[:, 1].mean()
            ours = hidden[hosts]
            near = (ours @ hidden[own[chance[own].topk(10).indices]].T).exp()
            contrast = -(near / (near + (ours @ hidden[rivals].T).exp().sum(1, keepdim=True))).log().mean()
            together = (ours.sum(0).square().sum() - ours.square().sum()) / len(hosts) ** 2
            embedding = attack.embedding_weight * (contrast - together)
            descend(
                self.optimisers[0],
                attack.target_weight * miss + attack.detector_weight * suspicion + embedding,
            )

        return epoch


def sba(graph: gbd.NodeGraph, split: gbd.Split, budget: int) -> tuple[Tensor, Tensor, Tensor]:
    """Cuts off the test nodes, and gives random hosts one trigger of sampled rows."""
    hidden = torch.zeros(len(graph), dtype=torch.bool).index_fill(0, split.test, True)
    edges = graph.edge_index[:, ~hidden[graph.edge_index].any(0)]
    picked = (~hidden).nonzero().flatten()[torch.randperm(len(graph) - len(split.test))]
    on = (torch.rand(PAIRS.shape[1]) < 0.5).float().expand(budget, -1)
    return attach(graph.x, edges, picked[:budget], graph.x[picked[-SIZE:]].repeat(budget, 1), on)


class Spear:
    """SPEAR's generator and surrogate, on the first columns and hosts. A call trains for some epochs."""

    def __init__(self, attack: Any, graph: gbd.NodeGraph, split: gbd.Split) -> None:
        self.attack, self.graph, self.train = attack, graph, split.train
        pool, self.columns = attack.pool(graph, split), torch.arange(attack.columns)
        self.hosts, self.attacked = pool[: attack.budget], pool[: attack.budget + attack.extra_hosts]
        width = attack.hidden
        self.surrogate = Classifier("gcn", graph, width, dropout=0.0)
        self.generator = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, attack.columns))
        self.optimisers = [adam(each, attack.lr) for each in (self.surrogate, self.generator)]
        self.latest = graph.x.clone()

    def __call__(self, epochs: int) -> None:
        graph, hosts, attacked = self.graph, self.hosts, self.attacked
        for _ in range(epochs):
            self.latest[hosts[:, None], self.columns] = self.values(hosts).detach()
            descend(self.optimisers[0], self.miss(self.latest, hosts))
            x = graph.x.index_put((attacked[:, None], self.columns), self.values(attacked))
            unlikeness = (1 - F.cosine_similarity(x[attacked], graph.x[attacked])).sum() / len(graph)
            descend(self.optimisers[1], self.miss(x, attacked) + self.attack.similarity_weight * unlikeness)

    def values(self, ids: Tensor) -> Tensor:
        with torch.no_grad():
            embeddings = self.surrogate.first(self.latest, self.graph.edge_index).relu()[ids]
        if not 256 <= self.graph.num_features <= 1024:  # the authors' rule
            spread, mean = torch.std_mean(embeddings, 1, keepdim=True)
            embeddings = (embeddings - mean) / spread.where(spread > 0, 1)
        return self.generator(embeddings)

    def miss(self, x: Tensor, ids: Tensor) -> Tensor:
        counted, labels = torch.cat([ids, self.train]), self.graph.y.index_fill(0, ids, self.attack.target)
        return F.cross_entropy(self.surrogate(x, self.graph.edge_index)[counted], labels[counted])


def similar_edges(data: gbd.NodeGraph, threshold: float) -> Tensor:
    unit, (u, v) = F.normalize(data.x), data.edge_index
    return data.edge_index[:, torch.linalg.vecdot(unit[u], unit[v]) > threshold]


def without_spread_rows(data: gbd.NodeGraph, seen: Tensor, quantile: float) -> Tensor:
    spread = data.x.std(1)
    cutoff = spread[seen].quantile(1 - quantile, interpolation="higher")
    return data.edge_index[:, ~(spread > cutoff)[data.edge_index].any(0)]


def autoencoder_epoch(x: Tensor) -> Epoch:
    width = x.shape[1]
    shapes = pairwise([width, 2 * width // 3, width // 3, 2 * width // 3, width])
    layers = [layer for shape in shapes for layer in (nn.Linear(*shape), nn.ReLU())]
    network = nn.Sequential(*layers[:-1], nn.Sigmoid())
    optimiser = adam(network, 0.001, 0.0)

    def epoch() -> nn.Module:
        descend(optimiser, F.mse_loss(network(x), x))
        return network

    return epoch


@torch.no_grad()
def classify_each_triggered(
    model: Classifier, graph: gbd.NodeGraph, hosts: Tensor, rows: Tensor, on: Tensor
) -> Tensor:
    """Each host in its own two-hop subgraph, as the UGBA authors do it. This truncates the outer degrees."""
    classes = []
    for host, trigger, inner in zip(hosts.split(1), rows.split(SIZE), on.split(1), strict=True):
        nodes, edges, centre, _ = k_hop_subgraph(host, 2, graph.edge_index, True, len(graph))
        x, edges, weights = attach(graph.x[nodes], edges, centre, trigger, inner)
        classes.append(model.eval()(x, edges[:, weights > 0])[centre].argmax(1))
    return torch.cat(classes)


@torch.no_grad()
def mad_cleaned(
    encoder: Classifier, shadow: Classifier, data: gbd.NodeGraph, cutoffs: dict[str, float]
) -> Tensor:
    """The edges that stay."""
    x, edges = data.x, data.edge_index
    embeddings, chances = encoder.eval().layers(x, edges)[1].relu(), shadow.eval()(x, edges).softmax(1)
    spread = x.std(1, correction=0) > cutoffs["std"]
    confident = chances.xlogy(chances).sum(1) > cutoffs["entropy"]
    distant = (embeddings[edges[0]] - embeddings[edges[1]]).norm(dim=1) > cutoffs["distance"]
    return edges[:, ~(distant | (spread | confident)[edges].any(0))]
