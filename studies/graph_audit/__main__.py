"""Writes docs/results-audit.md, from graph-audit-runs.csv and graph-audit-clean.csv beside this file.

Given the folder of `gbd reproduce audit-graphs`, it first writes the former anew; with --clean, the latter.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pages import markdown, percent, write_page

import gbd
from gbd.evaluation import prepare
from gbd.experiments import Folder
from gbd.experiments.presets.audit import DEVELOPMENT, EVASIVE, HELD_OUT, PAPERS

HERE = Path(__file__).parent
RUNS, CLEAN = HERE / "graph-audit-runs.csv", HERE / "graph-audit-clean.csv"
CELL = ["dataset", "attack", "target", "rate", "seed"]
SHARES = ["recall", "false_positive_rate", "filtered_triggered", "filtered_clean"]
METRICS = ["asr", "asr_clean_model", "untriggered_rate", "clean_accuracy", "cad", "suspected_target"]
METRICS += ["recall_at_1pct_fp", "auroc", *SHARES]
GROUPS = {"development": DEVELOPMENT, "held out": HELD_OUT}
FAMILIES = {"papers'": [each["label"] for each in PAPERS], "evasive": [each["label"] for each in EVASIVE]}
ATTACKS = [attack for family in FAMILIES.values() for attack in family]
DEFENSES = ["none", "subsample", "xgbd", "audit"]
STRONG = 0.2


def collect(folder: Path) -> None:
    runs = pd.DataFrame(Folder(folder).records()).fillna({"defense": "none"})
    runs["attack"] = runs["attack.shape"].fillna(runs["attack"])
    runs.loc[runs["attack.labels"] == "dirty", "attack"] += ", dirty"
    runs = runs.rename(columns={"attack.target": "target", "attack.rate": "rate"})
    runs[[*CELL, "defense", *METRICS]].sort_values([*CELL, "defense"]).round(4).to_csv(RUNS, index=False)


def audit_clean_sets() -> Iterator[dict[str, Any]]:
    """Each set as a user would audit it, and then the training part of each of the study's splits."""
    for name in DEVELOPMENT + HELD_OUT:
        loaded = gbd.load(name)
        for seed in (0, 30, 31, 32):
            data, split = prepare(loaded, seed) if seed else (loaded, None)
            found = gbd.audit(data, split, seed)
            touched = found.guard.filter(data).edge_offsets.diff() != data.edge_offsets.diff()
            touched[torch.tensor([suspect.index for suspect in found.suspects], dtype=torch.int64)] = True
            figures = {"evidence": found.guard.state["evidence"], "touched": float(touched.float().mean())}
            yield {"dataset": name, "seed": seed, "verdict": found.verdict, **figures}


def clean_sets(clean: pd.DataFrame) -> str:
    lines = []
    for group, datasets in GROUPS.items():
        for dataset in datasets:
            rows = clean[clean["dataset"] == dataset]
            quiet = f"{(rows['verdict'] == 'no_evidence').sum()} of {len(rows)}"
            lines.append(
                [group, dataset, quiet, f"{rows['evidence'].max():.0f}", percent(rows["touched"].max())]
            )
    return markdown(["group", "set", "no evidence", "highest evidence", "most graphs touched, %"], lines)


def totals(audits: pd.DataFrame) -> str:
    lines = []
    for group, datasets in GROUPS.items():
        for dataset in datasets:
            for family, attacks in FAMILIES.items():
                rows = audits[(audits["dataset"] == dataset) & audits["attack"].isin(attacks)]
                strong, means = rows[rows["strong"]], rows[rows["caught"]][SHARES].mean()
                counts = [f"{each['caught'].sum()}/{len(each)}" for each in (rows, strong)]
                counts.append(f"{(strong['recall_at_1pct_fp'] >= 0.95).sum()}/{len(strong)}")
                lines.append([group, dataset, family, *counts, *map(percent, means)])
    headings = ["group", "set", "attacks", "caught", "strong ones caught", "strong ones at 95% recall"]
    shares = ["poisoned flagged", "clean flagged", "triggered inputs filtered", "clean inputs filtered"]
    return markdown([*headings, *shares], lines)


def detection(audits: pd.DataFrame, datasets: Sequence[str]) -> str:
    def cell(dataset: str, attack: str) -> str:
        rows = audits[(audits["dataset"] == dataset) & (audits["attack"] == attack)]
        recall = 100 * rows["recall_at_1pct_fp"]
        return f"{rows['caught'].sum()}/{len(rows)}, {recall.mean():.0f} ({recall.min():.0f})"

    lines = [[attack, *(cell(dataset, attack) for dataset in datasets)] for attack in ATTACKS]
    return markdown(["attack", *datasets], lines)


def after_defense(runs: pd.DataFrame, by: str, names: Sequence[str]) -> str:
    """XGBD, the costliest, may lack cells, so the audit is also given on XGBD's alone."""

    def entry(rows: pd.DataFrame) -> str:
        return " / ".join(map(percent, rows[["excess", "cad"]].mean())) if len(rows) else "–"

    lines = []
    for name, rows in [*((name, runs[runs[by] == name]) for name in names), ("**all**", runs)]:
        plain, voted, xgbd, audited = (rows[rows["defense"] == each] for each in DEFENSES)
        rates = map(percent, plain[["asr", "asr_clean_model"]].mean())
        paired = [f"{len(xgbd)}/{len(plain)}", entry(xgbd), entry(audited.merge(xgbd[CELL]))]
        lines.append([name, *rates, *map(entry, (plain, voted, audited)), *paired])
    headings = [
        "ASR",
        "clean model's ASR",
        "none",
        "subsample",
        "audit",
        "XGBD's cells",
        "XGBD",
        "audit on those",
    ]
    return markdown([by.replace("dataset", "set"), *headings], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--clean", action="store_true", help="audit the clean sets again")
    options = parser.parse_args()
    if options.folder:
        collect(options.folder)
    if options.clean:
        pd.DataFrame(audit_clean_sets()).round(4).to_csv(CLEAN, index=False)

    runs = (
        pd.read_csv(RUNS).eval("excess = asr - asr_clean_model").eval("caught = suspected_target == target")
    )
    plain = runs[runs["defense"] == "none"]
    strong = (plain["asr"] - plain[["asr_clean_model", "untriggered_rate"]].max(axis=1)).round(4) >= STRONG
    audits = runs[runs["defense"] == "audit"].merge(plain[CELL].assign(strong=strong))
    parts = {group: runs[runs["dataset"].isin(datasets)] for group, datasets in GROUPS.items()}
    tables = {
        "clean": clean_sets(pd.read_csv(CLEAN)),
        "xgbd_cells": int((runs["defense"] == "xgbd").sum()),
        "totals": totals(audits),
        "detection": detection(audits, DEVELOPMENT + HELD_OUT),
        "by_attack": {group: after_defense(part, "attack", ATTACKS) for group, part in parts.items()},
        "by_set": {group: after_defense(part, "dataset", GROUPS[group]) for group, part in parts.items()},
    }
    write_page("results-audit.md", "graph-audit.md.jinja", **tables)


if __name__ == "__main__":
    main()
