"""Writes docs/audit-nodes.md, from node-audit-runs.csv and node-audit-detection.csv beside this file.

Given the folder of `gbd reproduce node-audit`, it first writes the former anew. The study may be unfinished.
"""

import argparse
from pathlib import Path

import jinja2
import pandas as pd
from long_distance import markdown, percent

from gbd.experiments import Folder
from gbd.experiments.presets.node_audit import BUDGETS, RIVALS, TARGET_OF_SEED

HERE = Path(__file__).parent
RUNS, DETECTION = HERE / "node-audit-runs.csv", HERE / "node-audit-detection.csv"
KEY = ["dataset", "attack", "seed", "defense"]
METRICS = ["asr", "untriggered_rate", "asr_clean_model", "clean_accuracy", "cad"]

PUBLISHED = {
    "sba": "SBA",
    "gta": "GTA",
    "ugba": "UGBA",
    "ugba-c": "UGBA-C",
    "dpgba": "DPGBA",
    "spear": "SPEAR",
}
ATTACKS = PUBLISHED | {"mimic": "mimic", "mimic, variety 4": "mimic, variety 4"}
DEFENSES = {"none": "none", "prune": "Prune", "prune-ld": "Prune+LD", "od": "OD", "rigbd": "RIGBD"}
DEFENSES |= {"dmgnn": "DMGNN (approx.)", "mad": "MAD", "losplit": "LoSplit", "audit": "**audit**"}


def collect(folder: Path) -> None:
    """The folder may hold other studies too."""
    runs = pd.DataFrame(Folder(folder).records()).fillna({"defense": "none"})
    usual = {"model": "gcn", "attack.size": 3, "defense.stage": "both", "defense.quantile": 0.03}
    usual |= {
        "attack.budget": runs["dataset"].map(BUDGETS),
        "attack.target": runs["seed"].map(TARGET_OF_SEED),
    }
    runs.loc[runs["attack.variety"] == 4, "attack"] = "mimic, variety 4"
    kept = runs["defense"].isin(DEFENSES) & ~runs["all_at_once"]
    for name, value in usual.items():
        kept &= runs[name].isna() | (runs[name] == value)
    runs.loc[kept, KEY + METRICS].sort_values(KEY).round(4).to_csv(RUNS, index=False)


def grid(runs: pd.DataFrame, dataset: str, seed: int) -> str:
    found = runs[(runs["dataset"] == dataset) & (runs["seed"] == seed)].set_index(["defense", "attack"])
    title = f"{dataset}, seed {seed}, target {TARGET_OF_SEED[seed]}"
    if found.empty:
        return f"{title}: not run."

    def line(name: str, defense: str, *metrics: str) -> list[str]:
        cells = (found.loc[defense, each] if (defense, each) in found.index else None for each in ATTACKS)
        return [
            name,
            *("–" if run is None else " / ".join(percent(run[m]) for m in metrics) for run in cells),
        ]

    ran = set(found.index.get_level_values("defense"))
    lines = [line(name, defense, "excess", "cad") for defense, name in DEFENSES.items() if defense in ran]
    lines += [line("*ASR, no defense*", "none", "asr"), line("*ASR, clean model*", "none", "asr_clean_model")]
    missing = ", ".join(name for defense, name in DEFENSES.items() if defense not in ran)
    return markdown([title, *ATTACKS.values()], lines) + (f"\n\nNot run: {missing}." if missing else "")


def against_rivals(runs: pd.DataFrame) -> str:
    """Each rival meets the audit on the cells that both have."""
    excess, lines = runs.pivot(index=KEY[:3], columns="defense", values="excess"), []
    for dataset in BUDGETS:
        for attacks, name in ((PUBLISHED, "published"), (ATTACKS, "all")):
            part = excess[excess.index.isin([dataset], "dataset") & excess.index.isin(attacks, "attack")]
            pairs = [part[[rival, "audit"]].dropna() for rival in RIVALS]
            if any(map(len, pairs)):
                cells = (f"{' / '.join(map(percent, p.mean()))} ({len(p)})" if len(p) else "–" for p in pairs)
                lines.append([dataset, name, *cells])
    return markdown(["data set", "attacks", *map(DEFENSES.get, RIVALS)], lines)


def clean_sets(found: pd.DataFrame) -> str:
    lines = [
        [
            dataset,
            f"{(rows['verdict'] == 'no_evidence').sum()} of {len(rows)}",
            *(f"{100 * rows[name].max():.2f}" for name in ("false_positives", "filtered_clean")),
        ]
        for dataset, rows in found[found["attack"] == "none"].groupby("dataset", sort=False)
    ]
    return markdown(["clean graph", "no evidence", "most nodes flagged (%)", "most rows filtered (%)"], lines)


def detection(found: pd.DataFrame, datasets: list[str]) -> str:
    def verdicts(rows: pd.DataFrame) -> str:
        words = rows["right_target"].map({True: "found", False: "wrong class"})
        return ", ".join(words.where(rows["verdict"] == "suspicious", "**missed**"))

    figures = ["recall_at_1pct_fp", "recall", "host_recall", "false_positives", "filtered_triggered"]
    lines = []
    for dataset in datasets:
        for attack, name in ATTACKS.items():
            rows = found[(found["dataset"] == dataset) & (found["attack"] == attack)].sort_values("seed")
            split, whole = (rows[rows["labels"] == labels] for labels in ("split", "all"))
            if len(rows):
                cells = (", ".join(map(percent, split[figure])) for figure in figures)
                lines.append([dataset, name, verdicts(split), *cells, verdicts(whole)])
    headings = [
        "verdict",
        "recall at 1%",
        "recall",
        "hosts named",
        "false positives",
        "test triggers filtered",
    ]
    return markdown(["data set", "attack", *headings, "verdict with all labels"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    if folder := parser.parse_args().folder:
        collect(folder)
    runs, found = pd.read_csv(RUNS).eval("excess = asr - untriggered_rate"), pd.read_csv(DETECTION)
    tables = {
        "grids": {each: "\n\n".join(grid(runs, each, seed) for seed in TARGET_OF_SEED) for each in BUDGETS},
        "rivals": against_rivals(runs),
        "clean": clean_sets(found),
        "development": detection(found, ["Cora"]),
        "held_out": detection(found, ["PubMed", "Computers"]),
        "done": len(runs),
        "planned": len(BUDGETS) * len(TARGET_OF_SEED) * len(ATTACKS) * len(DEFENSES),
    }
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    page = environment.from_string((HERE / "node-audit.md.jinja").read_text(encoding="utf-8"))
    (HERE.parent / "audit-nodes.md").write_text(page.render(**tables), encoding="utf-8")


if __name__ == "__main__":
    main()
