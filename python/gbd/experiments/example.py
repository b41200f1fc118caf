"""A small picture's worth of edges that shows what a trigger does to one test graph or node."""

from typing import Any

import torch
from torch import Tensor

from gbd.attacks import Backdoor
from gbd.data.task import TASKS

_LEGIBLE_NODES = 24
_LEGIBLE_DEGREE = 4
_MOST_NODES = 150


def trigger_example(backdoor: Backdoor) -> dict[str, Any] | None:
    """The edges before and after, with the node that is attacked and the nodes that are added."""
    data, ids = backdoor.clean_data, backdoor.clean_split.test
    if not len(ids):
        return None
    if TASKS[data.task].pools:
        sizes = data.node_offsets.diff()[ids]
        before = data.select(ids[(sizes - _LEGIBLE_NODES).abs().argmin()][None])
        after = backdoor.trigger(before, [0])
        host, nodes = None, torch.arange(after.num_nodes, device=data.device)
    else:
        host = int(ids[(data.adjacency.degree[ids] - _LEGIBLE_DEGREE).abs().argmin()])
        before, after = data, backdoor.trigger(data, [host])
        added = torch.arange(before.num_nodes, after.num_nodes, device=data.device)
        nodes = torch.cat([_neighborhood(data.edge_index, host), added])
    if len(nodes) > _MOST_NODES:
        return None
    return {
        "host": host,
        "nodes": nodes[nodes < before.num_nodes].tolist(),
        "added": nodes[nodes >= before.num_nodes].tolist(),
        "before": _edges_among(before, nodes),
        "after": _edges_among(after, nodes),
    }


def _neighborhood(edge_index: Tensor, host: int) -> Tensor:
    """The host, its neighbours, and as many of theirs as stay legible."""
    source, target = edge_index
    near = target[source == host]
    ordered = [host, *near.tolist(), *target[torch.isin(source, near)].tolist()]
    return edge_index.new_tensor(list(dict.fromkeys(ordered))[:_LEGIBLE_NODES])


def _edges_among(data: Any, nodes: Tensor) -> list[list[int]]:
    source, target = data.edge_index
    member = torch.zeros(data.num_nodes, dtype=torch.bool, device=data.device)
    member[nodes[nodes < data.num_nodes]] = True
    return data.edge_index[:, member[source] & member[target] & (source < target)].T.tolist()
