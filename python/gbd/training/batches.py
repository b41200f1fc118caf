"""Batches for any model: the plan that cuts them, and their sizes where no gradient is taken."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from gbd.data import GraphSet, NodeGraph
from gbd.models import Network
from gbd.training.modules import ModulePlan

# Larger batches have more equal nodes, but their activations outgrow the cache.
_NODES_IN_A_BATCH = 1 << 13


def plan_for(model: nn.Module, data: GraphSet | NodeGraph, ids: Tensor) -> Any:
    return model.plan(data, ids=ids) if isinstance(model, Network) else ModulePlan(model, data)


def inference_batches(plan: Any, data: GraphSet | NodeGraph, ids: Tensor) -> Iterator[Any]:
    """Batches that cover `ids` in order."""
    if not len(ids):
        return
    sizes = [len(ids)]
    if isinstance(data, GraphSet):
        ends = data.node_offsets.diff()[ids].cumsum(0)
        sizes = torch.unique_consecutive(ends // _NODES_IN_A_BATCH, return_counts=True)[1].tolist()
    yield from map(plan.cut, plan.rows(ids).split(sizes))
