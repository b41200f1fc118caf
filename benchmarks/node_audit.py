"""The node audit beside two published detectors, and SPEAR and LoSplit beside direct PyG versions."""

from collections.abc import Callable

import torch
from sklearn.mixture import GaussianMixture
from torch import nn
from torch.nn import functional as F

import gbd
from benchmarks import node_baselines as pyg
from benchmarks.harness import Comparison, Contenders, Epochs, repeated
from gbd.attacks.node.base import training_graph
from gbd.data.synthetic import citations
from gbd.defenses.node.losplit import reverse_losses


def poisoned(data: gbd.NodeGraph) -> gbd.attacks.Backdoor:
    return gbd.attacks.Mimic(budget=40, epochs=10, variety=0.5).fit(*gbd.evaluation.prepare(data))


def audit(name: str) -> Contenders:
    """The rivals are gbd's own, and are timed only until they have named their suspects."""
    backdoor = poisoned(gbd.load(name))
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
    data, split = gbd.evaluation.prepare(gbd.load(name))
    attack = gbd.attacks.SPEAR(permutations=1).for_data(data)

    def direct() -> Callable[[int], None]:
        graph, width = training_graph(data, split), attack.hidden
        pool, columns = attack.pool(graph, split), torch.arange(attack.columns)
        hosts, attacked = pool[: attack.budget], pool[: attack.budget + attack.extra_hosts]
        surrogate = pyg.Classifier("gcn", graph, width, dropout=0.0)
        generator = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, attack.columns))
        optimisers, latest = [pyg.adam(each, attack.lr) for each in (surrogate, generator)], graph.x.clone()

        def values(ids: torch.Tensor) -> torch.Tensor:
            with torch.no_grad():
                embeddings = surrogate.first(latest, graph.edge_index).relu()[ids]
            return generator(F.layer_norm(embeddings, (width,)))

        def loss(x: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
            counted, labels = torch.cat([ids, split.train]), graph.y.index_fill(0, ids, attack.target)
            return F.cross_entropy(surrogate(x, graph.edge_index)[counted], labels[counted])

        def epoch() -> None:
            latest[hosts[:, None], columns] = values(hosts).detach()
            pyg.descend(optimisers[0], loss(latest, hosts))
            x = graph.x.index_put((attacked[:, None], columns), values(attacked))
            unlikeness = (1 - F.cosine_similarity(x[attacked], graph.x[attacked])).sum() / len(graph)
            pyg.descend(optimisers[1], loss(x, attacked) + attack.similarity_weight * unlikeness)

        return repeated(epoch)

    return {"gbd": lambda: attack.fit(data, split), "PyG": Epochs(direct, attack.epochs)}


def losplit(name: str) -> Contenders:
    """The split, without the victim's training."""
    backdoor, defense = poisoned(gbd.load(name)), gbd.defenses.LoSplit()
    data, supervised = backdoor.data, backdoor.split.train
    labels = data.y[supervised]

    def direct() -> None:
        model = pyg.Classifier("gcn", data)
        optimiser = pyg.adam(model)
        for _ in range(defense.epochs - 1):
            logits = model.train()(data.x, data.edge_index)[supervised]
            pyg.descend(optimiser, reverse_losses(logits, labels).mean())
            with torch.no_grad():
                losses = reverse_losses(model.eval()(data.x, data.edge_index)[supervised], labels)
            widest = max((losses[labels == label] for label in labels.unique()), key=torch.var)
            GaussianMixture(2).fit_predict(widest[:, None].numpy())

    return {"gbd": lambda: defense.fit(data, backdoor.split), "PyG": direct}


class NodeAudit(Comparison):
    inputs, contenders, threads = ("Cora", "PubMed"), ("gbd", "MAD", "LoSplit"), 1
    prepare = staticmethod(audit)


class NodeAuditAtScale(Comparison):
    inputs, contenders, threads = ("1x", "10x"), ("gbd",), 1
    prepare = staticmethod(audit_at_scale)


class Spear(Comparison):
    inputs, contenders, threads = ("Cora",), ("gbd", "PyG"), 1
    prepare = staticmethod(spear)


class LoSplit(Comparison):
    inputs, contenders, threads = ("Cora", "PubMed"), ("gbd", "PyG"), 1
    prepare = staticmethod(losplit)
