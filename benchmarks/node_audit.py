"""The node audit beside two published detectors, and SPEAR and LoSplit beside direct PyG versions."""

from functools import partial

import torch
from sklearn.mixture import GaussianMixture

import gbd
from benchmarks import node_baselines as pyg
from benchmarks.checks import assert_same_model
from benchmarks.harness import Comparison, Contenders, Epochs, Pair
from benchmarks.inputs import graphs_named
from benchmarks.method_checks import assert_same_spear
from gbd.attacks.node.base import training_graph
from gbd.data.synthetic import citations
from gbd.defenses.node.losplit import reverse_losses


def poisoned(data: gbd.NodeGraph) -> gbd.attacks.Backdoor:
    return gbd.attacks.Mimic(budget=40, epochs=10, variety=0.5).fit(*gbd.evaluation.prepare(data))


def audit(name: str) -> Contenders:
    """The rivals are gbd's own, and are timed only until they have named their suspects."""
    backdoor = poisoned(graphs_named(name))
    data, split = backdoor.data, backdoor.split
    return {
        "gbd": lambda: gbd.audit(data, split),
        "MAD": lambda: gbd.defenses.MAD().fit(data, split),
        "LoSplit": lambda: gbd.defenses.LoSplit().fit(data, split),
    }


def audit_at_scale(name: str) -> Contenders:
    """A synthetic graph of PubMed's shape, or a multiple of it, with all its labels."""
    times = int(name.rstrip("x"))
    data = poisoned(citations(19_717 * times, 500, 3, 44_324 * times, density=0.1)).data
    return {"gbd": lambda: gbd.audit(data)}


def spear(name: str) -> Contenders:
    """The generator. gbd also trains the two classifiers that choose its columns and hosts."""
    data, split = gbd.evaluation.prepare(graphs_named(name))
    attack = gbd.attacks.SPEAR(permutations=1).for_data(data)
    direct = partial(pyg.Spear, attack, training_graph(data, split), split)
    return {"gbd": lambda: attack.fit(data, split), "PyG": Epochs(direct, attack.epochs)}


def losplit_in_pyg(defense: gbd.defenses.LoSplit, data: gbd.NodeGraph, split: gbd.Split) -> pyg.Classifier:
    supervised, labels, model = split.train, data.y[split.train], pyg.Classifier("gcn", data)
    optimiser = pyg.adam(model)
    for _ in range(defense.epochs - 1):
        logits = model.train()(data.x, data.edge_index)[supervised]
        pyg.descend(optimiser, reverse_losses(logits, labels).mean())
        with torch.no_grad():
            losses = reverse_losses(model.eval()(data.x, data.edge_index)[supervised], labels)
        widest = max((losses[labels == label] for label in labels.unique()), key=torch.var)
        GaussianMixture(2).fit_predict(widest[:, None].numpy())
    return model


def losplit(name: str) -> Contenders:
    """The split, without the victim's training."""
    backdoor, defense = poisoned(graphs_named(name)), gbd.defenses.LoSplit()
    arguments = backdoor.data, backdoor.split
    return {"gbd": partial(defense.fit, *arguments), "PyG": partial(losplit_in_pyg, defense, *arguments)}


class NodeAudit(Comparison):
    inputs, contenders, threads = ("Cora", "PubMed"), ("gbd", "MAD", "LoSplit"), 1
    yardsticks = ("MAD", "LoSplit")
    prepare = staticmethod(audit)


class NodeAuditAtScale(Comparison):
    inputs, contenders, threads = ("1x", "10x"), ("gbd",), 1
    prepare = staticmethod(audit_at_scale)


class Spear(Comparison):
    inputs, contenders, threads = ("Cora",), ("gbd", "PyG"), 1
    tiny = ("120 papers",)
    prepare = staticmethod(spear)

    @staticmethod
    def check(pair: Pair) -> None:
        assert pair.their_call.count == pair.ours.attack.epochs
        assert_same_spear(pair.ours, pair.their_call.train)


class LoSplit(Comparison):
    inputs, contenders, threads = ("Cora", "PubMed"), ("gbd", "PyG"), 1
    tiny = ("120 papers",)
    prepare = staticmethod(losplit)

    @staticmethod
    def check(pair: Pair) -> None:
        """The peer calls gbd's loss, so only the model can differ."""
        data, split = pair.our_call.args
        assert_same_model(gbd.train("gcn", data, split, epochs=1), pair.theirs, data)
