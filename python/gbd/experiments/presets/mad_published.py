"""Published figures for the cells of the MAD paper's Table 2.

Our copy of that paper has its text but not its tables, so these come from two other sources. Each is
(ASR, clean accuracy) in percent, on Cora, PubMed, Flickr and ogbn-arxiv.
"""

from collections.abc import Iterator

from gbd.experiments.presets import Config, Published

DATASETS = ("Cora", "PubMed", "Flickr", "ogbn-arxiv")

LOSPLIT = {
    ("gta", "none"): ((98.52, 82.96), (97.62, 84.53), (100, 42.39), (94.70, 63.12)),
    ("gta", "prune"): ((12.88, 82.22), (21.10, 85.08), (0, 40.41), (0.01, 62.45)),
    ("gta", "od"): ((0.37, 81.85), (0.90, 84.63), (0, 41.47), (0, 63.31)),
    ("gta", "rigbd"): ((3.56, 83.70), (3.25, 83.21), (0, 43.98), (0, 63.07)),
    ("ugba", "none"): ((98.52, 83.70), (98.97, 84.88), (100, 40.68), (99.08, 65.65)),
    ("ugba", "od"): ((12.92, 83.70), (83.98, 84.88), (0, 40.25), (10.13, 65.32)),
    ("ugba", "rigbd"): ((7.11, 83.70), (2.54, 82.65), (0, 40.58), (0, 66.06)),
    ("dpgba", "none"): ((98.67, 84.44), (97.88, 85.19), (99.98, 40.29), (93.12, 65.47)),
    ("dpgba", "prune"): ((22.88, 79.63), (40.92, 84.53), (0, 40.62), (0.12, 62.76)),
    ("dpgba", "od"): ((96.31, 81.85), (84.89, 81.13), (98.56, 40.59), (94.21, 65.06)),
    ("dpgba", "rigbd"): ((2.22, 84.07), (4.92, 84.37), (0, 40.78), (11.83, 63.43)),
}
"""Table 1 of the LoSplit paper (NeurIPS 2025): a GCN victim, and budgets of 40, 160, 160 and 565."""

UGBA_LOGS = {
    ("ugba", "none"): ((96.95, 83.90), (92.27, 85.06), (97.43, 46.08), (96.59, 64.10)),
    ("ugba", "prune"): ((98.89, 82.67), (92.87, 85.09), (90.34, 43.06), (93.07, 62.58)),
    ("ugba", "prune-ld"): ((95.30, 79.90), (93.06, 83.75), (96.81, 45.14), (90.95, 63.19)),
}
"""The UGBA authors' logs: our budgets, the mean of three victims, and the target class counted in ASR."""


def published_for(setup: Config) -> Iterator[Published]:
    """For the data set of `setup`. A cell that both sources give gets the one with our budget."""
    column = DATASETS.index(setup["dataset"])
    for (attack, defense), row in (LOSPLIT | UGBA_LOGS).items():
        asr, accuracy = (round(percent / 100, 4) for percent in row[column])
        cell = {**setup, "attack": attack, "defense": defense}
        if (attack, defense) in UGBA_LOGS:
            figures = {"asr_all": asr, "clean_accuracy": accuracy}
            for model in ("gcn", "gat", "sage"):
                yield Published({**cell, "model": model}, figures, "UGBA's logs, mean of three victims")
        else:
            figures = {"asr": asr, "clean_accuracy": accuracy}
            yield Published({**cell, "model": "gcn"}, figures, "LoSplit's Table 1, larger budget")
