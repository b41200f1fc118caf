"""Node attacks and MAD beside direct PyG versions, and the whole pipeline on large graphs."""

from collections.abc import Callable

import torch

import gbd
from benchmarks import node_baselines as pyg
from benchmarks.harness import Comparison, Contenders, Epochs
from gbd.attacks.node.base import training_graph
from gbd.evaluation.node_protocols import halves

VICTIMS = [(model, seed) for model in ("gcn", "gat", "sage") for seed in range(5)]
VICTIM_EPOCHS = 200


def repeated(*steps: Callable[[], object]) -> Callable[[int], None]:
    def run(count: int) -> None:
        for _ in range(count):
            for step in steps:
                step()

    return run


def ugba_study(name: str) -> Contenders:
    """One generator and 15 evaluated victims. gbd also trains and evaluates 15 clean models as controls."""
    data, split = gbd.evaluation.prepare(gbd.load(name))
    attack = gbd.attacks.UGBA().for_data(data)

    def ours() -> None:
        backdoor = attack.fit(data, split)
        for model, seed in VICTIMS:
            gbd.evaluate(backdoor, model, seed=seed)

    def direct() -> Callable[[int], None]:
        """Each of its "epochs" is an equal share of all the work, so that a few stand for the whole."""
        graph, attacked = training_graph(data, split), halves(data, split)[1]
        attacker = pyg.Attacker(attack, graph, split)
        poisoned = gbd.attacks.GTA(epochs=1).fit(data, split)
        victims = [pyg.Classifier(model, data) for model, _ in VICTIMS]
        hosts = attacked[: len(attacked) // VICTIM_EPOCHS]
        triggers = [part.detach() for part in attacker.generator(data.x[hosts])]
        return repeated(
            pyg.classifier_epoch(pyg.Classifier("gcn", graph, head=True), graph, split),
            *[attacker.ugba_epoch] * (attack.epochs // VICTIM_EPOCHS),
            *(pyg.classifier_epoch(victim, poisoned.data, poisoned.split) for victim in victims),
            lambda: [pyg.classify_each_triggered(victim, data, hosts, *triggers) for victim in victims],
        )

    return {"gbd": ours, "PyG": Epochs(direct, VICTIM_EPOCHS)}


def dpgba_generator(name: str) -> Contenders:
    data, split = gbd.evaluation.prepare(gbd.load(name))
    attack = gbd.attacks.DPGBA(autoencoder_epochs=1).for_data(data)

    def direct() -> Callable[[int], None]:
        return repeated(pyg.Attacker(attack, training_graph(data, split), split).dpgba_epochs())

    return {"gbd": lambda: attack.fit(data, split), "PyG": Epochs(direct, attack.epochs)}


def mad(name: str) -> Contenders:
    """From the poisoned graph to the cleaned one, with the training of both auxiliary models."""
    backdoor = gbd.attacks.GTA(epochs=5).fit(*gbd.evaluation.prepare(gbd.load(name)))
    data, split, defense = backdoor.data, backdoor.split, gbd.defenses.MAD()

    def direct() -> tuple[torch.Tensor, torch.Tensor]:
        models = pyg.Classifier("gcn", data, head=True), pyg.Classifier("gcn", data, dropout=0.0)
        repeated(*(pyg.classifier_epoch(model, data, gbd.Split(split.train)) for model in models))(
            defense.epochs
        )
        return pyg.mad_cleaned(*models, data, defense.quantile)

    return {"gbd": lambda: defense.fit(data, split).sanitize(data, split), "PyG": direct}


def pipeline(name: str) -> Contenders:
    """Attack, MAD, victim, control and per-target evaluation. Memory does not grow with the epochs."""
    source, attack = name.split(", ")
    settings = {"epochs": 10} | ({"autoencoder_epochs": 10} if attack == "DPGBA" else {})

    def run() -> dict[str, object]:
        backdoor = getattr(gbd.attacks, attack)(**settings).fit(*gbd.evaluation.prepare(gbd.load(source)))
        return gbd.evaluate(backdoor, defense=gbd.defenses.MAD(quantile=0.01, epochs=20), epochs=20)

    return {"gbd": run}


class UgbaStudy(Comparison):
    inputs, contenders, threads = ("Cora",), ("gbd", "PyG"), 1
    prepare = staticmethod(ugba_study)


class DpgbaGenerator(Comparison):
    inputs, contenders, threads = ("Cora",), ("gbd", "PyG"), 1
    prepare = staticmethod(dpgba_generator)


class Mad(Comparison):
    inputs, contenders, threads = ("Cora", "PubMed"), ("gbd", "PyG"), 1
    prepare = staticmethod(mad)


class Pipeline(Comparison):
    inputs = tuple(
        f"synthetic-{size}, {attack}" for size in ("arxiv", "flickr") for attack in ("UGBA", "DPGBA")
    )
    contenders = ("gbd",)
    prepare = staticmethod(pipeline)
