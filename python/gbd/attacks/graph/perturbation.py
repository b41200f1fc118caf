"""Adversarial edge flips, which are meant to weaken a graph's own evidence for its class.

Flips are int64 [graphs, budget, 3]: two local node ids, then 1 to add their edge or 0 to remove it. A graph
with no flip left has rows of -1.
"""

import torch
from torch import Tensor

from gbd.data import Adjacency, GraphSet
from gbd.data.chunks import chunks
from gbd.data.tensors import gather_ranges
from gbd.errors import DataError
from gbd.kernels import insert_trigger
from gbd.models import Network

MAX_NODES = 3000
"""Every pair of a graph's nodes takes a gradient, so memory grows with the square of this."""
_CHUNK_PAIRS = 1 << 20


def check_sizes(sizes: Tensor) -> None:
    if len(sizes) and (largest := int(sizes.max())) > MAX_NODES:
        raise DataError(f"perturb takes graphs of up to {MAX_NODES} nodes, and one has {largest}")


def adversarial_flips(network: Network, graphs: GraphSet, budget: int) -> Tensor:
    """One at a time, the flips with the largest gradient of the loss under each graph's label.

    No pair is flipped twice, and no node loses its last neighbour.
    """
    sizes = graphs.node_offsets.diff()
    check_sizes(sizes)
    if (graphs.y < 0).any():
        raise DataError("perturb needs the label of every graph that it changes")
    flips = sizes.new_full((len(graphs), budget, 3), -1)
    for ids in chunks(sizes.square(), _CHUNK_PAIRS):
        flips[ids] = _greedy_flips(network, graphs.select(ids), budget)
    return flips


def apply_flips(data: GraphSet, ids: Tensor, flips: Tensor) -> GraphSet:
    """`data` with those flips in the graphs `ids`."""
    edge = ~torch.eye(2, dtype=torch.bool, device=data.device)
    for turn in flips.unbind(1):
        for adds, pattern in enumerate([torch.zeros_like(edge), edge]):
            nodes = turn.new_full((len(data), 2), -1)
            nodes[ids] = turn[:, :2].where(turn[:, 2:] == adds, -1)
            data = insert_trigger(data, nodes, pattern)
    return data


def _greedy_flips(network: Network, graphs: GraphSet, budget: int) -> Tensor:
    # In the complete graphs, with each node paired with itself too, the real edges have weight 1.
    complete = _complete(graphs)
    u, v = complete.edge_index
    owner = graphs.batch[u]
    first_node = graphs.node_offsets[owner]

    def place(rows: Tensor, columns: Tensor) -> Tensor:
        return complete.adjacency.offsets[rows] + columns - graphs.node_offsets[graphs.batch[rows]]

    mirror, everything = place(v, u), torch.arange(len(graphs), device=graphs.device)
    batch = network.plan(complete, compress=False).batch()
    flips, untouched = u.new_full((len(graphs), budget, 3), -1), u < v
    for turn in range(budget):
        present = u == v
        present[place(*graphs.edge_index)] = True
        weights = present.float().requires_grad_()
        with torch.enable_grad():
            logits = network(
                batch, x=graphs.x.to_dense() if graphs.degree_features else None, edge_weight=weights
            )
            loss = torch.nn.functional.cross_entropy(logits, graphs.y, reduction="sum")
        (gradient,) = torch.autograd.grad(loss, weights)
        gain = (gradient + gradient[mirror]) * (1 - 2 * present.float())
        leaf = graphs.adjacency.degree == 1
        allowed = untouched & ~(present & (leaf[u] | leaf[v]))
        best = _first_best(gain, allowed, owner, len(graphs))
        ends = torch.stack([u[best], v[best]], 1) - first_node[best, None]
        flips[owner[best], turn] = torch.cat([ends, ~present[best, None]], 1)
        untouched[best] = False
        graphs = apply_flips(graphs, everything, flips[:, turn : turn + 1])
    return flips


def _complete(graphs: GraphSet) -> GraphSet:
    neighbors, offsets = gather_ranges(graphs.node_offsets, graphs.batch)
    return graphs.trusted_replace(
        adjacency=Adjacency.trusted(offsets, neighbors.int()), edge_attr=None, edge_attrs={}
    )


def _first_best(gain: Tensor, allowed: Tensor, owner: Tensor, count: int) -> Tensor:
    """For each graph that has an allowed pair, the first of those with the highest gain."""
    gain = gain.where(allowed, -torch.inf)
    highest = gain.new_full((count,), -torch.inf).scatter_reduce_(0, owner, gain, "amax")
    tied = (allowed & (gain == highest[owner])).nonzero()[:, 0]
    return tied[owner[tied].diff(prepend=owner.new_tensor([-1])) > 0]
