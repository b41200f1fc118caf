"""Small data and quick settings for the tests of node attacks and defenses."""

from functools import cache

import gbd
from gbd.data.synthetic import citations
from gbd.methods import registry

TARGET = 2
QUICK = {
    "sba": {},
    "gta": {"epochs": 40},
    "ugba": {"epochs": 40},
    "ugba-c": {"epochs": 40},
    "dpgba": {"epochs": 40, "hidden": 16, "lr": 0.01, "detector_steps": 2, "autoencoder_epochs": 5},
}
DEFENSES = {
    "prune": gbd.defenses.Prune(),
    "prune-ld": gbd.defenses.PruneLD(threshold=0.02),
    "od": gbd.defenses.OD(epochs=30),
    "rigbd": gbd.defenses.RIGBD(epochs=100, hidden=16),
    "dmgnn": gbd.defenses.DMGNN(graphs=6),
    "mad": gbd.defenses.MAD(epochs=50, quantile=0.08),
}


@cache
def prepared(nodes=400, protocol=None):
    return gbd.evaluation.prepare(citations(nodes, features=64, classes=4, density=0.12), 0, protocol)


def attack(name, **settings):
    return registry.find("attack", name)(**{"target": TARGET, "budget": 8, **QUICK[name], **settings})


@cache
def backdoor(name, nodes=400):
    return attack(name).fit(*prepared(nodes), seed=1)
