"""How the peers of the attacks and the defenses are compared with gbd."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Data

import gbd
from benchmarks import node_baselines
from benchmarks.checks import assert_close, assert_equal, assert_same_graph, copy_weights
from gbd.attacks import Backdoor
from gbd.training import Fit
from gbd.training.explainer import STARTING_SPREAD, node_importance


def assert_same_trigger(clean: gbd.GraphSet, ours: list[Data], theirs: list[Data], pattern: Tensor) -> None:
    """The nodes are drawn. So on each side a graph gains the pattern among k nodes, and nothing else."""
    k, edges = len(pattern), int(pattern.sum())
    for before, *both in zip(clean.to_pyg(), ours, theirs, strict=True):
        for after in both:
            old, new = (set(map(tuple, graph.edge_index.T.tolist())) for graph in (before, after))
            changed = {node for edge in old ^ new for node in edge}
            assert len(changed) == k
            assert sum(u in changed and v in changed for u, v in new) == edges
            assert_equal((after.x, after.y), (before.x, before.y))


def assert_same_mask(explain: Any, network: Any, graphs: gbd.GraphSet, lr: float = 0.01) -> None:
    """`explain()` gives PyG's explanation of the first graph. Both sides start from the same draw."""
    first = graphs.select([0])
    torch.manual_seed(0)
    start = STARTING_SPREAD * torch.randn(first.num_nodes)
    torch.manual_seed(0)
    assert_close(explain().node_mask.flatten(), node_importance(network, first, start, lr=lr), atol=1e-3)


@torch.no_grad()
def fill(module: nn.Module, tensors: list[Tensor]) -> None:
    """gbd's dense layers, as weight, bias, weight and so on, into torch's."""
    for ours, theirs in zip(tensors, module.parameters(), strict=True):
        assert ours.t().shape == theirs.shape
        theirs.copy_(ours.t())


def assert_same_sba(ours: Backdoor, theirs: tuple[Tensor, Tensor, Tensor]) -> None:
    """Hosts and rows are drawn. Each side cuts off the test nodes, and links one trigger to each host."""
    x, edges, _ = theirs
    nodes = len(ours.clean_data)
    assert x.shape == ours.data.x.shape
    our_edges = ours.data.edge_index
    assert_same_graph(our_edges[:, (our_edges < nodes).all(0)], edges[:, (edges < nodes).all(0)])
    hosts = edges[0, (edges[0] < nodes) & (edges[1] >= nodes)]
    assert len(hosts) == len(hosts.unique()) == len(ours.truth.poisoned)


def assert_same_generator(ours: Backdoor, attacker: node_baselines.Attacker) -> None:
    """From the same weights and hosts, the peer's epochs end at the triggers that gbd's do."""
    attack, graph, hosts = ours.attack, attacker.graph, ours.truth.poisoned
    untrained = attack.model_copy(update={"lr": 0.0}).fit(ours.clean_data, ours.clean_split)
    start, nodes = untrained.learned["weights"], range(attack.size)
    rows = [torch.cat([start[f"node{at}{part}"] for at in nodes], dim=-1) for part in ("", "_bias")]
    fill(
        attacker.generator,
        [start["hidden"], start["hidden_bias"], *rows, start["pairs"], start["pairs_bias"]],
    )
    copy_weights(gbd.models.build("gcn", graph, hidden=attack.hidden), attacker.surrogate)
    attacker.use_hosts(hosts)
    attacker(attack.epochs)
    if attacker.kept:
        fill(attacker.generator, [part.t() for part in attacker.kept])
    with torch.no_grad():
        triggers = attacker.generator(graph.x[hosts])
    x, edges, weights = node_baselines.attach(graph.x, graph.edge_index, hosts, *triggers)
    assert_close(x, ours.data.x, atol=1e-4)
    assert_same_graph(ours.data, edges[:, weights > 0])


def assert_same_spear(ours: Backdoor, attacker: node_baselines.Spear) -> None:
    """With gbd's weights, the peer writes gbd's values into the hosts."""
    learned, hosts = ours.learned, ours.truth.poisoned
    fill(attacker.generator, list(learned["weights"].values()))
    copy_weights(Fit.from_state(learned["surrogate"]).model, attacker.surrogate)
    assert_close(attacker.values(hosts), ours.data.x[hosts[:, None], learned["columns"]])
    attacker(1)
