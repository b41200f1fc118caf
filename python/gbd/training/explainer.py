"""GNNExplainer's node masks, for many graphs at once.

Each node's features are scaled by the sigmoid of a logit. Adam lowers the cross-entropy of the model's own
prediction, plus the mean and the mean entropy of the graph's mask. No term joins two graphs and Adam works
element by element, so a batch gives what its graphs give one by one. The constants are PyG's.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from gbd.data import GraphSet
from gbd.data.chunks import chunks
from gbd.engine import Adam, reusing_memory
from gbd.models import Network

STARTING_SPREAD = 0.1
_SIZE_WEIGHT = 1.0
_ENTROPY_WEIGHT = 0.1
# On a processor, a chunk's activations should stay in cache; a GPU wants few, large launches.
_CHUNK_NODES = {"cpu": 2048, "cuda": 1 << 20}


@reusing_memory()
def node_importance(
    network: Network, data: GraphSet, start: Tensor, steps: int = 100, lr: float = 0.01
) -> Tensor:
    """How much each node matters to the prediction for its graph, from 0 to 1, given the starting logits."""
    importance = torch.empty_like(start)
    for ids in chunks(data.node_offsets.diff(), _CHUNK_NODES[data.device.type]):
        nodes = data.nodes_of(ids)
        importance[nodes] = _explain(network, data.select(ids), start[nodes], steps, lr)
    return importance


def lowest_nodes(data: GraphSet, scores: Tensor, k: int) -> Tensor:
    """The local ids of each graph's k nodes of lowest score, lowest first, then -1 if it runs out."""
    order = scores.argsort(stable=True)
    order = order[data.batch[order].argsort(stable=True)]
    starts = data.node_offsets[data.batch]
    rank = torch.arange(data.num_nodes, device=data.device) - starts
    nodes, low = order.new_full((len(data), k), -1), rank < k
    nodes[data.batch[low], rank[low]] = (order - starts)[low]
    return nodes


def _explain(network: Network, graphs: GraphSet, logits: Tensor, steps: int, lr: float) -> Tensor:
    batch = network.plan(graphs, compress=False).batch()
    # Scaling a row commutes with the first layer's weight, so that product is taken once.
    projected = graphs.x @ network.layers[0].weight.detach()
    predicted = network(batch).argmax(1)
    optimizer = Adam([logits], lr)
    # The penalties average over the nodes that the first step finds to matter.
    penalty_share = torch.zeros_like(logits)
    for step in range(steps):
        mask = logits.sigmoid()
        masked = (projected * mask[:, None]).requires_grad_()
        with torch.enable_grad():
            loss = cross_entropy(network(batch, projected=masked), predicted, reduction="sum")
        by_mask = torch.autograd.grad(loss, masked)[0].mul_(projected).sum(1)
        if step == 0:
            matters = by_mask != 0
        # The entropy's derivative with respect to the mask is minus the logit.
        by_mask.addcmul_(penalty_share, _SIZE_WEIGHT - _ENTROPY_WEIGHT * logits)
        logits.grad = by_mask.mul_(mask).mul_(1 - mask)
        optimizer.step()
        if step == 0:
            counts = torch.bincount(graphs.batch[matters], minlength=len(graphs))
            penalty_share = matters / counts.clamp(min=1)[graphs.batch]
    return logits.sigmoid() * matters
