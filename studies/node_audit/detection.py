"""What the audit finds in the clean graphs, and in each attack of the `node-audit` preset.

And in an embedding of Cora, for dense features. It trains no victim, takes its attacks from the study's
folder where that has them, and merges what it finds into detection.csv.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from sklearn.decomposition import PCA

import gbd
from gbd import memo
from gbd.evaluation.node_protocols import halves
from gbd.experiments import Folder
from gbd.experiments.presets.node_audit import ATTACKS, BUDGETS, TARGET_OF_SEED
from gbd.experiments.study import choices
from gbd.kernels import top_cutoff
from gbd.methods import registry
from studies.runs import merge

CLEAN, EMBEDDED = "none", "Cora, embedded"
BY_LABEL = {each.label or each.name: each for each in choices("attack", ATTACKS)}
STORED = Path(__file__).with_name("detection.csv")
KEY = ["dataset", "attack", "seed", "budget", "features", "labels"]
Row = dict[str, Any]


def share(marks: torch.Tensor) -> float:
    return float(marks.float().mean())


@cache
def load(dataset: str) -> gbd.NodeGraph:
    """The embedding is the first 64 principal components."""
    if dataset != EMBEDDED:
        return gbd.load(dataset)
    cora = gbd.load("Cora")
    x = PCA(64, svd_solver="arpack", random_state=0).fit_transform(cora.x.numpy())
    return cora.replace(x=x, name="embedded")


def clean_rows(dataset: str) -> Iterator[Row]:
    raw = load(dataset)
    scaled = raw.replace(x=torch.nn.functional.normalize(raw.x, p=1))
    split = gbd.evaluation.prepare(raw)[1]
    for features, data in {"raw": raw, "normalised": scaled}.items():
        for labels, part in {"split": split, "all": None}.items():
            found = gbd.audit(data, part)
            yield {
                "features": features,
                "labels": labels,
                "verdict": found.verdict,
                "false_positives": share(found.guard.flags),
                "filtered_clean": share(found.guard.inspect(data)[0].scores > 1),
            }


def attack_rows(backdoor: gbd.attacks.Backdoor) -> Iterator[Row]:
    """Recall counts the trigger nodes that have an edge or, where the attack adds none, the hosts."""
    data, truth, clean = backdoor.data, backdoor.truth, backdoor.clean_data
    sought = truth.trigger_nodes[data.adjacency.degree[truth.trigger_nodes] > 0]
    sought = sought if len(sought) else truth.poisoned
    carriers = halves(clean, backdoor.clean_split)[1]
    triggered = backdoor.trigger(clean, carriers)
    if len(triggered) > len(clean):
        ends = triggered.edge_index
        carriers = ends[1, (ends[0] < len(clean)) & (ends[1] >= len(clean))]

    for labels, split in {"split": backdoor.split, "all": None}.items():
        found = gbd.audit(data, split)
        innocent = torch.ones(len(data), dtype=torch.bool)
        innocent[torch.cat([truth.poisoned, truth.trigger_nodes, *([split.test] if split else [])])] = False
        filtered = found.guard.inspect(triggered)[0].scores > 1
        yield {
            "labels": labels,
            "verdict": found.verdict,
            "right_target": found.target == truth.target,
            "recall_at_1pct_fp": share(found.scores[sought] > top_cutoff(found.scores[innocent], 0.01)),
            "recall": share(found.guard.flags[sought]),
            "host_recall": share(found.guard.flags[truth.poisoned]),
            "false_positives": share(found.guard.flags[innocent]),
            "filtered_triggered": share(filtered[carriers]),
            "filtered_clean": share(filtered[halves(clean, backdoor.clean_split)[0]]),
        }


def fitted(folder: Folder, dataset: str, label: str, seed: int, budget: int) -> gbd.attacks.Backdoor:
    choice = BY_LABEL[label]
    settings = choice.settings | {"budget": budget, "target": TARGET_OF_SEED[seed]}
    attack = registry.find("attack", choice.name)(**settings)
    with memo.using(AnyGroup(folder)):
        return attack.fit(*gbd.evaluation.prepare(load(dataset)), seed)


class AnyGroup:
    """Finds a shared result wherever the study keeps it."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def fetch(self, name: str, compute: Any) -> Any:
        kept = next(self._folder.path.glob(f"shared/*/{name}.gbd"), None)
        return self._folder.store(kept.parent.name if kept else "detection").fetch(name, compute)


def measure(folder: Folder, dataset: str, attack: str, seed: int = 0, budget: int = 0) -> None:
    if attack == CLEAN:
        rows = clean_rows(dataset)
    else:
        rows = attack_rows(fitted(folder, dataset, attack, seed, budget))
    merge(pd.DataFrame(rows).assign(dataset=dataset, attack=attack, seed=seed, budget=budget), STORED, KEY, 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Folder)
    folder = parser.parse_args().folder
    for dataset in (EMBEDDED, *BUDGETS):
        measure(folder, dataset, CLEAN)
    for seed, label, budget in product(TARGET_OF_SEED, ("spear", "mimic", "mimic, variety 4"), (10, 40)):
        measure(folder, EMBEDDED, label, seed, budget)
    for (dataset, budget), seed, label in product(BUDGETS.items(), TARGET_OF_SEED, BY_LABEL):
        measure(folder, dataset, label, seed, budget)


if __name__ == "__main__":
    main()
