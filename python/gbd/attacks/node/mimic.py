"""An attack made to evade detectors that judge a row by its sparsity, its range or its norm."""

import zlib

import torch
from pydantic import Field
from torch import Tensor

from gbd.archive import State
from gbd.attacks.node.base import NodeAttack, Triggers, dense_rows, sample, training_graph, visible_nodes
from gbd.attacks.node.surrogate import Stage, Surrogate
from gbd.data import NodeGraph, Split
from gbd.engine import FeatureRows, affine

_HIDDEN, _LR = 32, 0.01
_DONORS, _CANDIDATES = 64, 512
_MEMORY = 0.9


class Mimic(NodeAttack):
    """Give each trigger node the values of a real row, moved to columns that speak for the target."""

    name = "mimic"

    variety: float = Field(default=2.0, ge=0)
    """How much rows differ: the noise in each one's ranking of the columns, in standard deviations."""
    epochs: int = Field(default=100, ge=1)
    """Training epochs of the surrogate that ranks the columns."""

    def triggers(self, learned: State, features: Tensor) -> Triggers:
        donors, gains = (learned[key].to(features.device) for key in ("donors", "gains"))
        rows = self._arranged(gains, *self._draws(features, donors))
        links = rows.new_ones(rows.shape[:2], dtype=torch.bool)
        return Triggers(rows, links.new_zeros(*links.shape, self.size), links)

    def learn(self, data: NodeGraph, split: Split, seed: int) -> State:
        graph, generator = training_graph(data, split), torch.Generator().manual_seed(seed)
        hosts = self.hosts(graph, split, seed)
        donors = _donors(dense_rows(graph, sample(visible_nodes(graph, split), _CANDIDATES, generator)))
        values, noise = self._draws(dense_rows(graph, hosts), donors)

        surrogate = Surrogate(graph, FeatureRows(graph.x), _HIDDEN, _LR, seed)
        links = values.new_ones(len(hosts), self.size, dtype=torch.bool)
        stage = Stage(surrogate, graph, split, self.target, hosts, links)
        no_edges = values.new_zeros(len(hosts), self.size * (self.size - 1) // 2)
        gains = values.new_zeros(graph.num_features)
        for _ in range(self.epochs):
            rows = self._arranged(gains, values, noise)
            surrogate.step(stage, rows, no_edges)
            weight = surrogate.first_weight.detach()
            projected = affine(rows.flatten(0, 1), weight).requires_grad_()
            logits = surrogate.run(stage, projected, no_edges)[: len(hosts)]
            margin = logits[:, self.target] - logits.mean(1)
            gains = _MEMORY * gains + weight @ torch.autograd.grad(margin.sum(), projected)[0].sum(0)
        return {"hosts": hosts, "donors": donors, "gains": gains}

    def _draws(self, features: Tensor, donors: Tensor) -> tuple[Tensor, Tensor]:
        """The values and the noise of each trigger node, drawn with the host's row as the seed."""
        noise = torch.empty(len(features), self.size, features.shape[1])
        chosen = torch.empty(len(features), self.size, dtype=torch.int64)
        for host, row in enumerate(features.cpu().numpy()):
            generator = torch.Generator().manual_seed(zlib.crc32(row.tobytes()))
            noise[host].normal_(generator=generator)
            chosen[host].random_(len(donors), generator=generator)
        return donors[chosen], noise.to(donors.device)

    def _arranged(self, gains: Tensor, values: Tensor, noise: Tensor) -> Tensor:
        """The largest values go to the columns of the highest gain, which is best for a linear model."""
        order = (gains + self.variety * gains.std(correction=0) * noise).argsort(stable=True)
        return torch.empty_like(values).scatter_(2, order, values)


def _donors(rows: Tensor) -> Tensor:
    """The sorted values of short rows, whose few columns can all be good ones, but not of the shortest."""
    order = rows.count_nonzero(1).argsort(stable=True)
    return rows[order[len(order) // 10 :][: min(_DONORS, len(order) // 4 + 1)]].sort().values
