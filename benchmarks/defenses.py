"""Every registered defense, the audit and a guard's work at inference, beside direct PyG versions."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any

import torch
from torch_geometric.utils import dropout_edge

import gbd
from benchmarks import graph_baselines
from benchmarks import node_baselines as pyg
from benchmarks.attacks import cases, method_of, surrogate
from benchmarks.harness import Comparison, Contenders, Epochs, repeated
from benchmarks.inputs import poisoned
from benchmarks.node_audit import losplit


def _peer(defense: Any, backdoor: gbd.attacks.Backdoor) -> Callable[[], object] | None:
    """A peer in `Epochs` is spared all but those: it trains or explains, and scores nothing."""
    data, supervised = backdoor.data, gbd.Split(backdoor.split.train)

    def training(*models: pyg.Classifier) -> Epochs:
        epochs = [pyg.classifier_epoch(model, data, supervised) for model in models]
        return Epochs(partial(repeated, *epochs), defense.epochs)

    match defense.name:
        case "prune" | "prune-ld":
            return partial(pyg.similar_edges, data, defense.threshold)
        case "mad-std":
            return partial(pyg.without_spread_rows, data, defense.quantile)
        case "mad" | "mad-distance" | "mad-entropy":
            settings = {"distance": {"head": True}, "entropy": {"dropout": 0.0}}
            return training(
                *(pyg.Classifier("gcn", data, **settings[n]) for n in defense.detectors if n in settings)
            )
        case "rigbd":
            return training(pyg.Classifier("gcn", data, defense.hidden))
        case "od":
            seen = torch.ones(len(data), dtype=torch.bool).index_fill(0, backdoor.split.test, False)
            return Epochs(lambda: repeated(pyg.autoencoder_epoch(data.x[seen])), defense.epochs)
        case "losplit":
            return losplit(data.name)["PyG"]
        case "xgbd":
            graphs = data.select(supervised.train)
            explain = graph_baselines.explainer(gbd.train("gin", data, supervised, epochs=0).model.to_pyg())
            turn = cycle(graphs.to_pyg())
            return Epochs(lambda: repeated(lambda: explain(next(turn))), len(graphs))
    return None


class Defenses(Comparison):
    """From the poisoned data to the cleaned."""

    operation = "Defense.fit"
    inputs = (*cases("defense"), "od, Cora, epochs=10")
    contenders = ("gbd", "PyG")
    threads = 1

    @staticmethod
    def prepare(name: str) -> Contenders:
        defense, source = method_of("defense", name)
        backdoor = poisoned(source)
        data, split, peer = backdoor.data, backdoor.split, _peer(defense.for_data(backdoor.data), backdoor)
        return {"gbd": lambda: defense.fit(data, split).sanitize(data, split)} | (
            {"PyG": peer} if peer else {}
        )


class Audit(Comparison):
    """No other tool does this. benchmarks/audit.py and node_audit.py set it beside gbd's own detectors."""

    operation = "audit"
    inputs = ("MUTAG", "NCI1", "Cora", "PubMed")

    @staticmethod
    def prepare(name: str) -> Contenders:
        return {"gbd": partial(gbd.audit, poisoned(name).data)}


class Filter(Comparison):
    """MAD at inference."""

    operation = "Guard.filter"
    inputs = ("Cora", "PubMed")
    contenders = ("gbd", "PyG")
    threads = 1

    @staticmethod
    def prepare(name: str) -> Contenders:
        backdoor, defense = poisoned(name), gbd.defenses.MAD(epochs=5)
        data, guard = backdoor.data, defense.fit(backdoor.data, backdoor.split)
        models = pyg.Classifier("gcn", data, head=True), pyg.Classifier("gcn", data, dropout=0.0)
        return {
            "gbd": lambda: guard.filter(data.replace(x=data.x.view_as(data.x))),  # so that no cache helps
            "PyG": partial(pyg.mad_cleaned, *models, data, defense.quantile),
        }


class Voting(Comparison):
    """20 samples of each test graph. The peer drops edges independently, in one batch made beforehand."""

    operation = "Guard.predict"
    inputs = ("MUTAG", "NCI1", "DD")
    contenders = ("gbd", "PyG")
    threads = 1

    @staticmethod
    def prepare(name: str) -> Contenders:
        data, split, fit = surrogate(name)
        guard, graphs = gbd.defenses.Subsample().fit(data, split), data.select(split.test)
        module, batch = fit.model.to_pyg(), graphs.to_pyg_batch()

        @torch.no_grad()
        def votes() -> torch.Tensor:
            samples = (dropout_edge(batch.edge_index, 0.2, force_undirected=True)[0] for _ in range(20))
            return torch.stack([module(batch.x, edges, batch.batch).argmax(1) for edges in samples]).mode(0)[
                0
            ]

        return {"gbd": partial(guard.predict, fit, graphs), "PyG": votes}
