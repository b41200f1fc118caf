"""Writes docs/results-audit.md, from graph-audit-runs.csv and graph-audit-detection.csv beside this file.

Given the folder of `gbd reproduce audit-graphs`, it first writes the former anew. It may be unfinished.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jinja2
import pandas as pd
from long_distance import markdown, percent

from gbd.experiments import Folder
from gbd.experiments.presets.audit import DEVELOPMENT, EVASIVE, HELD_OUT, PAPERS

HERE = Path(__file__).parent
RUNS, DETECTION = HERE / "graph-audit-runs.csv", HERE / "graph-audit-detection.csv"
CELL = ["dataset", "attack", "target", "rate", "seed"]
METRICS = ["asr", "asr_clean_model", "untriggered_rate", "clean_accuracy", "cad", "recall", "auroc"]
GROUPS = {"development": DEVELOPMENT, "held out": HELD_OUT}
FAMILIES = {"papers'": [each["label"] for each in PAPERS], "evasive": [each["label"] for each in EVASIVE]}
ATTACKS = [attack for family in FAMILIES.values() for attack in family]
DEFENSES = ["none", "subsample", "xgbd", "audit"]


def collect(folder: Path) -> None:
    runs = pd.DataFrame(Folder(folder).records()).fillna({"defense": "none"})
    if "attack.shape" in runs:
        runs["attack"] = runs["attack.shape"].fillna(runs["attack"])
    runs.loc[runs["attack.labels"] == "dirty", "attack"] += ", dirty"
    runs = runs.rename(columns={"attack.target": "target", "attack.rate": "rate"})
    runs.reindex(columns=[*CELL, "defense", *METRICS]).sort_values(CELL).round(4).to_csv(RUNS, index=False)


def clean_sets(found: pd.DataFrame) -> str:
    lines = []
    for group, datasets in GROUPS.items():
        for dataset in datasets:
            rows = found[(found["dataset"] == dataset) & (found["attack"] == "none")]
            quiet = f"{(rows['verdict'] == 'no_evidence').sum()} of {len(rows)}"
            touched = percent(rows[["false_positive_rate", "filtered_clean"]].max(axis=None))
            lines.append([group, dataset, quiet, f"{rows['evidence'].max():.0f}", touched])
    return markdown(["group", "set", "no evidence", "highest evidence", "most graphs touched, %"], lines)


def detection(found: pd.DataFrame, datasets: Sequence[str]) -> str:
    def cell(dataset: str, attack: str) -> str:
        rows = found[(found["dataset"] == dataset) & (found["attack"] == attack)]
        recall = 100 * rows["recall_at_1pct_fp"]
        figures = f"{rows['caught'].sum()}/{len(rows)}, {recall.mean():.0f} ({recall.min():.0f})"
        return figures if len(rows) else "–"

    lines = [[attack, *(cell(dataset, attack) for dataset in datasets)] for attack in ATTACKS]
    return markdown(["attack", *datasets], lines)


def totals(found: pd.DataFrame) -> str:
    lines = []
    for group, datasets in GROUPS.items():
        for family, attacks in FAMILIES.items():
            rows = found[found["dataset"].isin(datasets) & found["attack"].isin(attacks)]
            caught, reached = rows[rows["caught"]], int((rows["recall_at_1pct_fp"] >= 0.95).sum())
            means = caught[["recall", "false_positive_rate", "filtered_triggered", "filtered_clean"]].mean()
            lines.append([group, family, len(rows), len(caught), reached, *map(percent, means)])
    headings = ["group", "attacks", "cells", "caught", "with recall of 95% at 1% false positives"]
    shares = ["poisoned flagged", "clean flagged", "triggered inputs filtered", "clean inputs filtered"]
    return markdown([*headings, *(f"{name}, %" for name in shares)], lines)


def after_defense(runs: pd.DataFrame, datasets: Sequence[str]) -> str:
    lines = []
    for dataset in datasets:
        for attack in ATTACKS:
            rows = runs[(runs["dataset"] == dataset) & (runs["attack"] == attack)]
            if len(rows):
                means = rows.groupby("defense")[["asr", "asr_clean_model", "excess", "cad"]].mean()
                cells = [
                    " / ".join(map(percent, means.loc[each, ["excess", "cad"]]))
                    if each in means.index
                    else "–"
                    for each in DEFENSES
                ]
                plain = map(percent, means.loc["none", ["asr", "asr_clean_model"]])
                lines.append([dataset, attack, int((rows["defense"] == "none").sum()), *plain, *cells])
    return markdown(["set", "attack", "cells", "ASR", "clean model's ASR", *DEFENSES], lines)


def against_rivals(runs: pd.DataFrame) -> str:
    """Each rival meets the audit on the cells that both have."""
    lines = []
    for group, datasets in GROUPS.items():
        table = runs[runs["dataset"].isin(datasets)].pivot(
            index=CELL, columns="defense", values=["excess", "cad"]
        )
        for rival in DEFENSES[:-1]:
            both = table.reindex(
                columns=[(each, name) for name in (rival, "audit") for each in ("excess", "cad")]
            )
            if len(both := both.dropna()):
                lines.append([group, rival, len(both), *map(percent, both.mean())])
    return markdown(
        ["group", "rival", "cells", "its excess", "its CAD", "audit's excess", "audit's CAD"], lines
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    if folder := parser.parse_args().folder:
        collect(folder)
    runs = pd.read_csv(RUNS).eval("excess = asr - asr_clean_model")
    found = pd.read_csv(DETECTION).eval("caught = suspected_target == target")
    tables = {
        "clean": clean_sets(found),
        "totals": totals(found),
        "detection": {group: detection(found, datasets) for group, datasets in GROUPS.items()},
        "after": {group: after_defense(runs, datasets) for group, datasets in GROUPS.items()},
        "rivals": against_rivals(runs),
        "audited": int((found["attack"] != "none").sum()),
        "runs": len(runs),
    }
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    page = environment.from_string((HERE / "graph-audit.md.jinja").read_text(encoding="utf-8"))
    (HERE.parent / "results-audit.md").write_text(page.render(**tables), encoding="utf-8")


if __name__ == "__main__":
    main()
