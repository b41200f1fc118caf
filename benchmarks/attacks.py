"""Every registered attack, and the parts of the graph attacks, beside the same work in PyG and networkx."""

from collections.abc import Callable
from functools import cache, partial
from itertools import cycle
from typing import Any

import torch

import gbd
from benchmarks import graph_baselines, node_baselines
from benchmarks.harness import Comparison, Contenders, Epochs, repeated
from benchmarks.inputs import graphs_named, poisoned
from benchmarks.node_audit import spear
from benchmarks.pyg_baselines import graph_training
from gbd.attacks.graph.perturbation import adversarial_flips
from gbd.attacks.node.base import training_graph
from gbd.evaluation import prepare
from gbd.methods import registry
from gbd.training import Fit
from gbd.training.explainer import STARTING_SPREAD, node_importance

_DATA = {"graph": ("MUTAG", "NCI1"), "node": ("Cora", "PubMed"), "any": ("MUTAG", "NCI1", "Cora", "PubMed")}
_PLACEMENTS = {
    "ld": graph_baselines.farthest_with_networkx,
    "pattern": graph_baselines.farthest_with_networkx,
    "degree": graph_baselines.degree_with_networkx,
    "random": graph_baselines.random_with_networkx,
}


def cases(kind: registry.Kind) -> tuple[str, ...]:
    """Each registered method, on a small and a large data set."""
    return tuple(
        f"{each.name}, {data}" for each in registry.entries(kind).values() for data in _DATA[each.task]
    )


def method_of(kind: registry.Kind, case: str) -> tuple[Any, str]:
    """'ugba, Cora' has the method's defaults. 'ugba, Cora, epochs=30' changes one."""
    name, data, *changes = case.split(", ")
    settings = {key: int(value) for key, value in (change.split("=") for change in changes)}
    return registry.find(kind, name)(**settings), data


@cache
def surrogate(name: str) -> tuple[gbd.GraphSet, gbd.Split, Fit]:
    data, split = prepare(graphs_named(name))
    fit = gbd.train("gcn", data, split, epochs=5)
    fit.model.requires_grad_(False)
    return data, split, fit


def _graph_peer(backdoor: gbd.attacks.Backdoor) -> Contenders:
    """LIA's peer trains for as many epochs as gbd's surrogate did, and only explains: it edits no graph."""
    data, split, name = backdoor.clean_data, backdoor.clean_split, backdoor.attack.name
    graphs = data.to_pyg()
    hosts = [graphs[at] for at in backdoor.truth.poisoned.tolist()]
    if name in _PLACEMENTS:
        pattern = backdoor.learned["pattern"].triu(1).nonzero().tolist()
        return {"networkx": lambda: [graph_baselines.triggered(g, _PLACEMENTS[name], pattern) for g in hosts]}
    if name != "lia":
        return {}

    def direct() -> Callable[[int], None]:
        train = graph_training("gcn", graphs, data.num_classes, split, 32, "sparse")
        explain = graph_baselines.explainer(gbd.train("gcn", data, split, epochs=0).model.to_pyg())
        turn = cycle(hosts)
        return repeated(partial(train, 1), *[lambda: explain(next(turn))] * (len(hosts) // epochs))

    epochs = backdoor.details["surrogate_epochs_trained"]
    return {"PyG": Epochs(direct, epochs)}


def _node_peer(attack: Any, data: gbd.NodeGraph, split: gbd.Split) -> Contenders:
    """The generator alone. gbd also chooses the hosts, and DPGBA trains an autoencoder."""
    match attack.name:
        case "sba":
            return {"PyG": partial(node_baselines.sba, data, split, attack.budget)}
        case "spear":
            return {"PyG": Epochs(spear(data.name)["PyG"].build, attack.epochs)}
        case "gta" | "ugba" | "ugba-c" | "dpgba":
            epoch = partial(node_baselines.generator_epoch, attack, training_graph(data, split), split)
            return {"PyG": Epochs(lambda: repeated(epoch()), attack.epochs)}
    return {}


class Attacks(Comparison):
    operation = "Attack.fit"
    inputs = (
        *cases("attack"),
        *(f"{name}, Cora, epochs=30" for name in ("gta", "ugba")),
        "dpgba, Cora, autoencoder_epochs=1",
    )
    contenders = ("gbd", "PyG", "networkx")
    threads = 1

    @staticmethod
    def prepare(name: str) -> Contenders:
        attack, source = method_of("attack", name)
        data, split = prepare(graphs_named(source))
        if data.task == "graph":
            peers = _graph_peer(attack.fit(data, split))
        else:
            peers = _node_peer(attack.for_data(data), data, split)
        return {"gbd": partial(attack.fit, data, split), **peers}


class Triggering(Comparison):
    """A long-distance trigger in every graph, from a list of PyG graphs to another."""

    operation = "Backdoor.trigger"
    inputs = ("MUTAG", "NCI1", "DD")
    contenders = ("gbd", "networkx")
    threads = 1

    @staticmethod
    def prepare(name: str) -> Contenders:
        backdoor = poisoned(name)
        graphs, pattern = backdoor.clean_data.to_pyg(), backdoor.learned["pattern"].triu(1).nonzero().tolist()
        return {
            "gbd": lambda: backdoor.trigger(gbd.GraphSet.from_pyg(graphs)).to_pyg(),
            "networkx": lambda: [graph_baselines.triggered(g, _PLACEMENTS["ld"], pattern) for g in graphs],
        }


class Explanation(Comparison):
    """LIA's and XGBD's explainer: 100 steps on each of 60 test graphs."""

    inputs = ("NCI1", "ENZYMES")
    contenders = ("gbd", "PyG")
    threads = 1

    @staticmethod
    def prepare(name: str) -> Contenders:
        data, split, fit = surrogate(name)
        graphs = data.select(split.test[torch.randperm(len(split.test), generator=torch.Generator())[:60]])
        explain, turn = graph_baselines.explainer(fit.model.to_pyg()), cycle(graphs.to_pyg())
        return {
            "gbd": partial(
                node_importance, fit.model, graphs, STARTING_SPREAD * torch.randn(graphs.num_nodes)
            ),
            "PyG": Epochs(lambda: repeated(lambda: explain(next(turn))), len(graphs)),
        }


class Perturbation(Comparison):
    """Three adversarial flips in each test graph."""

    inputs = ("NCI1", "DD")
    contenders = ("gbd", "PyG")
    threads = 1

    @staticmethod
    def prepare(name: str) -> Contenders:
        data, split, fit = surrogate(name)
        graphs = data.select(split.test)
        flip, singles = graph_baselines.flipper(fit.model, 3), graphs.to_pyg()
        return {
            "gbd": partial(adversarial_flips, fit.model, graphs, 3),
            "PyG": lambda: list(map(flip, singles)),
        }
