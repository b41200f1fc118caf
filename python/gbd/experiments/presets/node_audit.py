"""The node audit beside the published defenses, against the published attacks and the evasive one."""

from collections.abc import Sequence
from typing import Any

from gbd.experiments.presets import Preset

ATTACKS = [
    "sba",
    "gta",
    "ugba",
    "ugba-c",
    "dpgba",
    "spear",
    "mimic",
    {"name": "mimic", "variety": 4, "label": "mimic, variety 4"},
]
RIVALS = ["prune", "prune-ld", "od", "rigbd", "dmgnn", "mad", "losplit"]
BUDGETS = {"Cora": 10, "PubMed": 40, "Computers": 40}
TARGET_OF_SEED = {0: 0, 1: 2}


def _part(name: str, title: str, datasets: Sequence[str]) -> Preset:
    studies = [
        {
            "dataset": dataset,
            "budget": BUDGETS[dataset],
            "attack": ATTACKS,
            "defense": ["none", *RIVALS, "audit"],
            "seeds": seed,
            "target": target,
        }
        for dataset in datasets
        for seed, target in TARGET_OF_SEED.items()
    ]
    return Preset(name, title, studies, quick={"seeds": 0, "target": 0, "defense": ["none", "audit"]})


# The rate, epochs and weight that LoSplit's authors tuned for each attack on Cora.
_LOSPLIT_TUNED = {
    "gta": (0.01, 10, 0.3),
    "ugba": (0.01, 15, 0.2),
    "dpgba": (0.01, 15, 1.0),
    "spear": (0.008, 10, 0.05),
}


def _losplit_budget() -> Preset:
    def tuned(lr: float, epochs: int, relabel: float) -> dict[str, Any]:
        settings = {"lr": lr, "epochs": epochs, "relabel": relabel, "forget": "none"}
        return {"name": "losplit", **settings, "label": "losplit, tuned"}

    studies = [
        {
            "dataset": "Cora",
            "budget": [10, 40],
            "attack": attack,
            "defense": ["none", "losplit", tuned(*settings), "audit"],
            "seeds": seed,
            "target": target,
        }
        for attack, settings in _LOSPLIT_TUNED.items()
        for seed, target in TARGET_OF_SEED.items()
    ]
    return Preset("losplit-budget", "LoSplit at our budget and at its paper's", studies)


_PARTS = [
    _part("node-audit-development", "The node audit on the graph that it was developed on", ["Cora"]),
    _part("node-audit-held-out", "The node audit on held-out graphs", ["PubMed", "Computers"]),
]
_FRESH = {
    "dataset": "PubMed",
    "attack": ["sba", {"name": "mimic", "variety": [2, 4, 8]}],
    "defense": ["none", "prune", "audit"],
    "seeds": 2,
    "target": 1,
}
PRESETS = [
    *_PARTS,
    Preset("node-audit", "The node audit against attacks and rivals", parts=_PARTS),
    Preset("node-audit-fresh", "The node audit with a seed and a target that it never met", [_FRESH]),
    _losplit_budget(),
]
