"""Judge a placement as a whole, by what is left when its edges go.

A trigger's nodes are then as far apart as any, and have their usual degrees. A native motif leaves a hole.
"""

from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from gbd.archive import State
from gbd.data import GraphSet
from gbd.data.chunks import chunks
from gbd.data.tensors import gather_ranges
from gbd.defenses.audit.graph_decoys import plant
from gbd.defenses.audit.graph_edges import describe
from gbd.defenses.audit.graph_network import fit_network, log_odds, with_halves
from gbd.defenses.audit.graph_patterns import match
from gbd.kernels import prune

CANDIDATES = 6
_NATIVE_PLACEMENTS = 4096
_DECOYS = 2048
_STEPS = 800
_NATIVE_SHIFT = 2.0
PLAINLY_PLANTED = 2.5
_CHUNK_NODES = 1 << 19


def trigger_entries(graphs: GraphSet, weights: Tensor, nodes: Tensor, pattern: Tensor) -> Tensor:
    """A mask of the entries that the pattern takes up on `nodes` [n, k], at most one row for each graph.

    It may be only a part of a large trigger, so the plainly planted edges of those graphs are added.
    """
    place = torch.full((graphs.num_nodes,), -1)
    place[nodes] = torch.arange(len(pattern)).expand_as(nodes)
    one, other = place[graphs.edge_index]
    hosts = torch.zeros(len(graphs), dtype=torch.bool).index_fill_(0, graphs.batch[nodes[:, 0]], True)
    plain = (weights > PLAINLY_PLANTED) & hosts.repeat_interleave(graphs.edge_offsets.diff())
    return plain | (one >= 0) & (other >= 0) & pattern[one, other]


def fit_placement_network(
    graphs: GraphSet, habits: State, weights: Tensor, pattern: Tensor, generator: Generator
) -> State:
    """Decoys of this pattern, against the placements in the data that look most like them."""
    decoys, planted = plant(graphs, pattern[None], _DECOYS, generator)
    planted = planted[(planted >= 0).all(1)]
    means, natives = match(graphs, weights + _NATIVE_SHIFT, pattern, CANDIDATES)
    natives = natives[means > -torch.inf]
    natives = natives[torch.randperm(len(natives), generator=generator)[:_NATIVE_PLACEMENTS]]
    rows = torch.cat(
        [
            *_rows(decoys, torch.zeros(decoys.edge_index.shape[1]), planted, pattern, habits),
            *_rows(graphs, weights, natives, pattern, habits),
        ]
    )
    half = torch.cat(
        [decoys.y[decoys.batch[planted[:, 0]]], with_halves(graphs).y[graphs.batch[natives[:, 0]]]]
    )
    truth = torch.arange(len(half)) < len(planted)
    pairs = rows.shape[1]
    return fit_network(
        rows.flatten(0, 1), half.repeat_interleave(pairs), truth.repeat_interleave(pairs), _STEPS, generator
    )


def best_placements(
    graphs: GraphSet, habits: State, weights: Tensor, pattern: Tensor, network: State
) -> tuple[Tensor, Tensor]:
    """Each graph's score, or -inf, and the nodes [graphs, k] of the placement that has it."""
    scores, nodes = match(graphs, weights, pattern, CANDIDATES)
    found = scores > -torch.inf
    if found.any():
        parts = _rows(graphs, weights, nodes[found], pattern, habits)
        scores[found] += torch.cat(
            [log_odds(network, rows.flatten(0, 1)).view(len(rows), -1).mean(1) for rows in parts]
        )
    scores, best = scores.max(1)
    return scores, nodes[torch.arange(len(graphs)), best]


def _rows(
    graphs: GraphSet, weights: Tensor, placements: Tensor, pattern: Tensor, habits: State
) -> Iterator[Tensor]:
    """[placements, pairs, columns]: each pair of a placement's nodes, before and after its edges go."""
    one, other = torch.triu_indices(len(pattern), len(pattern), 1)
    owners = graphs.batch[placements[:, 0]]
    for part in chunks(graphs.node_offsets.diff()[owners], _CHUNK_NODES):
        copies = graphs.select(owners[part])
        nodes = placements[part] + (copies.node_offsets[:-1] - graphs.node_offsets[owners[part]])[:, None]
        pairs = torch.stack([nodes[:, one].flatten(), nodes[:, other].flatten()])
        copied_weights = weights[gather_ranges(graphs.edge_offsets, owners[part])[0]]
        remains = prune(copies, edges=trigger_entries(copies, copied_weights, nodes, pattern))
        columns = [torch.cat(list(describe(each, pairs, habits))) for each in (copies, remains)]
        linked = pattern[one, other].repeat(len(part))[:, None].float()
        yield torch.cat([*columns, linked], 1).view(len(part), len(one), -1)
