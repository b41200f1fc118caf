"""The node audit beside the published defenses, against the published attacks and the evasive one."""

from collections.abc import Sequence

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


_PARTS = [
    _part("node-audit-development", "The node audit on the graph that it was developed on", ["Cora"]),
    _part("node-audit-held-out", "The node audit on held-out graphs", ["PubMed", "Computers"]),
]
PRESETS = [*_PARTS, Preset("node-audit", "The node audit against attacks and rivals", parts=_PARTS)]
