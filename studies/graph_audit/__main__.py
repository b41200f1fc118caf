"""Writes docs/results-audit.md, from the runs of the preset audit-graphs."""

from pathlib import Path

import pandas as pd

from gbd.experiments.presets.audit import DEVELOPMENT, EVASIVE, HELD_OUT, PAPERS
from studies.pages import DOCS, markdown, means, parser, percent, render
from studies.runs import merge, only, planned, runs_of, tables_in

HERE = Path(__file__).parent
PAGE, RUNS = DOCS / "results-audit.md", HERE / "runs.csv"
CELL = ["dataset", "attack", "target", "rate", "seed"]

ATTACKS = planned("audit-graphs", "attack")
FAMILIES = {"papers'": [each["label"] for each in PAPERS], "evasive": [each["label"] for each in EVASIVE]}
GROUPS = {"development": DEVELOPMENT, "held out": HELD_OUT}
GROUP_OF = {dataset: group for group, datasets in GROUPS.items() for dataset in datasets}
STRONG_MARGIN, HIGH_RECALL = 0.2, 0.95


def collect(folder: Path) -> None:
    settings = ["attack.shape", "attack.labels", "attack.target", "attack.rate"]
    new = runs_of(tables_in(folder, "audit-graphs"), RUNS, *settings)
    new["attack"] = new["attack.shape"].astype(object).fillna(new["attack"])
    new.loc[new["attack.labels"] == "dirty", "attack"] += ", dirty"
    new = new.assign(target=new["attack.target"], rate=new["attack.rate"]).fillna({"defense": "none"})
    merge(new, RUNS, [*CELL, "defense"])


def read_runs() -> pd.DataFrame:
    runs = (
        pd.read_csv(RUNS).eval("excess = asr - asr_clean_model").eval("caught = suspected_target == target")
    )
    plain = only(runs, defense="none")
    margin = plain["asr"] - plain[["asr_clean_model", "untriggered_rate"]].max(axis=1)
    return runs.merge(plain[CELL].assign(strong=margin.round(4) >= STRONG_MARGIN))


def tally(met: pd.Series) -> str:
    return f"{met.sum()}/{len(met)}"


def clean_sets() -> str:
    lines = []
    for dataset, rows in pd.read_csv(HERE / "clean.csv").groupby("dataset", sort=False):
        quiet = f"{len(only(rows, verdict='no_evidence'))} of {len(rows)}"
        highest = [f"{rows['evidence'].max():.0f}", percent(rows["touched"].max())]
        lines.append([GROUP_OF[dataset], dataset, quiet, *highest])
    return markdown(["group", "set", "no evidence", "highest evidence", "most graphs touched, %"], lines)


def totals(audits: pd.DataFrame) -> str:
    shares = {
        "recall": "poisoned flagged",
        "false_positive_rate": "clean flagged",
        "filtered_triggered": "triggered inputs filtered",
        "filtered_clean": "clean inputs filtered",
    }
    lines = []
    for dataset, group in GROUP_OF.items():
        for family, attacks in FAMILIES.items():
            rows = only(audits, dataset=dataset, attack=attacks)
            strong, caught = only(rows, strong=True), only(rows, caught=True)
            counts = map(
                tally, [rows["caught"], strong["caught"], strong["recall_at_1pct_fp"] >= HIGH_RECALL]
            )
            lines.append([group, dataset, family, *counts, *(means(caught, share) for share in shares)])
    counted = ["caught", "strong ones caught", f"strong ones at {HIGH_RECALL:.0%} recall"]
    return markdown(["group", "set", "attacks", *counted, *shares.values()], lines)


def detection(audits: pd.DataFrame) -> str:
    def entry(dataset: str, attack: str) -> str:
        rows = only(audits, dataset=dataset, attack=attack)
        recall = 100 * rows["recall_at_1pct_fp"]
        return f"{tally(rows['caught'])}, {recall.mean():.0f} ({recall.min():.0f})"

    lines = [[attack, *(entry(dataset, attack) for dataset in GROUP_OF)] for attack in ATTACKS]
    return markdown(["attack", *GROUP_OF], lines)


def excess_and_cad(runs: pd.DataFrame) -> str:
    return " / ".join(map(percent, runs[["excess", "cad"]].mean())) if len(runs) else "–"


def outcomes(runs: pd.DataFrame) -> dict[str, str]:
    """XGBD, the costliest, lacks cells, so the audit is also given on XGBD's alone."""
    plain, xgbd = only(runs, defense="none"), only(runs, defense="xgbd")
    complete = [name for name in planned("audit-graphs", "defense") if name != "xgbd"]
    return {
        "ASR": means(plain, "asr"),
        "clean model's ASR": means(plain, "asr_clean_model"),
        **{name: excess_and_cad(only(runs, defense=name)) for name in complete},
        "XGBD's cells": f"{len(xgbd)}/{len(plain)}",
        "XGBD": excess_and_cad(xgbd),
        "audit on those": excess_and_cad(only(runs, defense="audit").merge(xgbd[CELL])),
    }


def after_defense(runs: pd.DataFrame, heading: str, lines: dict[str, pd.DataFrame]) -> str:
    entries = {name: outcomes(rows) for name, rows in {**lines, "**all**": runs}.items()}
    return markdown(
        [heading, *entries["**all**"]], ([name, *each.values()] for name, each in entries.items())
    )


def page() -> str:
    runs = read_runs()
    audits = only(runs, defense="audit")
    defended = {}
    for group, datasets in GROUPS.items():
        part = only(runs, dataset=datasets)
        defended[group] = [
            after_defense(part, "attack", {each: only(part, attack=each) for each in ATTACKS}),
            after_defense(part, "set", {each: only(part, dataset=each) for each in datasets}),
        ]
    tables = {"clean": clean_sets(), "totals": totals(audits), "detection": detection(audits)}
    return render(HERE, runs=runs, audits=audits, strong_margin=STRONG_MARGIN, defended=defended, **tables)


if __name__ == "__main__":
    if folder := parser(__doc__).parse_args().folder:
        collect(folder)
    PAGE.write_text(page(), encoding="utf-8")
