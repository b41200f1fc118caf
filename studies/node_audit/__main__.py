"""Writes docs/results-audit-nodes.md, from node-audit-runs.csv and node-audit-detection.csv beside this file.

Given the folder of the presets node-audit, node-audit-fresh and losplit-budget, it first writes the former.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
from pages import HERE, markdown, percent, write_page

from gbd.experiments import Folder
from gbd.experiments.presets.node_audit import BUDGETS, RIVALS, TARGET_OF_SEED

RUNS, DETECTION = HERE / "node-audit-runs.csv", HERE / "node-audit-detection.csv"
KEY = ["dataset", "attack", "seed", "budget", "defense"]
METRICS = ["asr", "untriggered_rate", "asr_clean_model", "clean_accuracy", "cad", "recall", "verdict"]
FRESH_SEED, FRESH_TARGET, EMBEDDED = 2, 1, "Cora, embedded"

PUBLISHED = {name: name.upper() for name in ("sba", "gta", "ugba", "ugba-c", "dpgba", "spear")}
EVASIVE = {name: name for name in ("mimic", "mimic, variety 4")}
ATTACKS = PUBLISHED | EVASIVE
DEFENSES = {"none": "none", "prune": "Prune", "prune-ld": "Prune+LD", "od": "OD", "rigbd": "RIGBD"}
DEFENSES |= {"dmgnn": "DMGNN (approx.)", "mad": "MAD", "losplit": "LoSplit", "audit": "**audit**"}


def collect(folder: Path) -> None:
    """The folder may hold other studies too."""
    runs = pd.DataFrame(Folder(folder).records()).fillna({"defense": "none"})
    usual = {"model": "gcn", "attack.size": 3, "defense.stage": "both", "defense.quantile": 0.03}
    usual["attack.target"] = runs["seed"].map(TARGET_OF_SEED | {FRESH_SEED: FRESH_TARGET})
    kept = runs["defense"].isin(DEFENSES) & ~runs["all_at_once"]
    for name, value in usual.items():
        kept &= runs[name].isna() | (runs[name] == value)
    runs = runs[kept].rename(columns={"attack.budget": "budget"})
    runs.loc[runs["attack.variety"] > 2, "attack"] += runs["attack.variety"].map(", variety {:g}".format)
    runs.loc[runs["defense.forget"] == "none", "defense"] += ", tuned"
    runs[KEY + METRICS].sort_values(KEY).round(4).to_csv(RUNS, index=False)


def shown(table: pd.DataFrame, key: object, *metrics: str) -> str:
    return " / ".join(percent(table.loc[key][metric]) for metric in metrics) if key in table.index else "–"


def complete_means(runs: pd.DataFrame) -> pd.DataFrame:
    """For each defense that has run against every attack."""
    groups = runs.groupby("defense")[["excess", "cad"]]
    return groups.mean()[groups.size() == groups.size()["none"]]


def grid(runs: pd.DataFrame, title: str, attacks: dict[str, str]) -> str:
    found = runs.set_index(["defense", "attack"])

    def line(name: str, defense: str, *metrics: str) -> list[str]:
        return [name, *(shown(found, (defense, each), *metrics) for each in attacks)]

    ran = set(runs["defense"])
    lines = [line(name, defense, "excess", "cad") for defense, name in DEFENSES.items() if defense in ran]
    lines += [line("*ASR, no defense*", "none", "asr"), line("*ASR, clean model*", "none", "asr_clean_model")]
    return markdown([title, *attacks.values()], lines)


def grids(runs: pd.DataFrame) -> str:
    return "\n\n".join(
        grid(part, f"{dataset}, seed {seed}, target {TARGET_OF_SEED[seed]}", ATTACKS)
        for (dataset, seed), part in runs.groupby(["dataset", "seed"])
    )


def against_rivals(runs: pd.DataFrame) -> str:
    lines = []
    for dataset in BUDGETS:
        for attacks, name in ((PUBLISHED, "the papers'"), (ATTACKS, "all")):
            part = runs[(runs["dataset"] == dataset) & runs["attack"].isin(attacks)]
            cells = (shown(complete_means(part), defense, "excess", "cad") for defense in DEFENSES)
            lines.append([dataset, name, *cells])
    return markdown(["data set", "attacks", *DEFENSES.values()], lines)


def aims(runs: pd.DataFrame, found: pd.DataFrame) -> str:
    """A column for each data set. Each entry counts what meets the aim."""

    def tally(met: pd.Series) -> str:
        return f"{met.sum()} of {len(met)}" if met.all() else f"**{met.sum()} of {len(met)}**"

    def column(runs: pd.DataFrame, found: pd.DataFrame) -> dict[str, str]:
        clean, papers = (
            found[found["attack"] == "none"],
            found.query("labels == 'split' and attack in @PUBLISHED"),
        )
        strong = papers.merge(runs.query("defense == 'none' and excess >= 0.2")[["attack", "seed"]])
        touched = clean[["false_positives", "filtered_clean"]].max(axis=1)
        entries = {
            "Clean graphs: no evidence, and at most 0.5% touched": tally(
                (clean["verdict"] == "no_evidence") & (touched <= 0.005)
            ),
            "The papers' attacks: `suspicious` where ASR is 20 points above the untriggered rate": tally(
                strong["verdict"] == "suspicious"
            ),
            "The papers' attacks: recall of 95% at 1% false positives": tally(
                papers["recall_at_1pct_fp"] >= 0.95
            ),
        }
        for name, attacks in (("the papers' attacks", PUBLISHED), ("the mimics", EVASIVE)):
            part = runs[(runs["defense"] == "audit") & runs["attack"].isin(attacks)]
            entries[f"ASR within 2 points of the untriggered rate, under {name}"] = tally(
                part["excess"] <= 0.02
            )
            entries[f"At most 1 point of accuracy lost, under {name}"] = tally(part["cad"] <= 0.01)
        excess = complete_means(runs)["excess"]
        best = excess.filter(RIVALS).nsmallest(1)
        entries["Mean ASR above the untriggered rate: under 2, or at most half the best rival's"] = "; ".join(
            [percent(excess["audit"]), *(f"{DEFENSES[name]} {percent(mean)}" for name, mean in best.items())]
        )
        return entries

    table = pd.DataFrame(
        {name: column(*(each[each["dataset"] == name] for each in (runs, found))) for name in BUDGETS}
    )
    return markdown(["aim", *table], table.itertuples())


def detection(found: pd.DataFrame, datasets: Iterable[str]) -> str:
    def verdicts(rows: pd.DataFrame) -> str:
        words = rows["right_target"].map({True: "found", False: "wrong class"})
        return ", ".join(words.where(rows["verdict"] == "suspicious", "**missed**"))

    figures = {
        "recall_at_1pct_fp": "recall at 1%",
        "recall": "recall",
        "host_recall": "hosts named",
        "false_positives": "false positives",
        "filtered_triggered": "test triggers filtered",
        "filtered_clean": "clean test nodes filtered",
    }
    lines = []
    for dataset in datasets:
        for attack, name in ATTACKS.items():
            cells = found[(found["dataset"] == dataset) & (found["attack"] == attack)].sort_values("seed")
            for budget, rows in cells.groupby("budget"):
                split, whole = (rows[rows["labels"] == labels] for labels in ("split", "all"))
                shares = (", ".join(map(percent, split[figure])) for figure in figures)
                lines.append([f"{dataset}, {budget}", name, verdicts(split), *shares, verdicts(whole)])
    return markdown(["data, hosts", "attack", "verdict", *figures.values(), "verdict with all labels"], lines)


def losplit(runs: pd.DataFrame) -> str:
    names = {"none": "none", "losplit": "LoSplit", "losplit, tuned": "LoSplit, tuned", "audit": "audit"}
    attacks = ["gta", "ugba", "dpgba", "spear"]
    asr = (
        runs[runs["dataset"] == "Cora"].set_index(["budget", "defense", "attack", "seed"])["asr"].sort_index()
    )
    lines = [
        [budget, name, *(", ".join(map(percent, asr[budget, defense, attack])) for attack in attacks)]
        for budget in (10, 40)
        for defense, name in names.items()
    ]
    return markdown(["hosts", "defense", *map(ATTACKS.get, attacks)], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    if folder := parser.parse_args().folder:
        collect(folder)
    runs, found = pd.read_csv(RUNS).eval("excess = asr - untriggered_rate"), pd.read_csv(DETECTION)
    usual = (runs["budget"] == runs["dataset"].map(BUDGETS)) & runs["defense"].isin(DEFENSES)
    study, fresh = runs[usual & (runs["seed"] != FRESH_SEED)], runs[runs["seed"] == FRESH_SEED]
    tried = {"sba": "SBA", **EVASIVE, "mimic, variety 8": "mimic, variety 8"}
    write_page(
        "results-audit-nodes.md",
        "node-audit.md.jinja",
        done=len(study),
        planned=len(BUDGETS) * len(TARGET_OF_SEED) * len(ATTACKS) * len(DEFENSES),
        aims=aims(study, found),
        rivals=against_rivals(study),
        grids={name: grids(part) for name, part in study.groupby("dataset")},
        fresh=grid(fresh, f"PubMed, seed {FRESH_SEED}, target {FRESH_TARGET}", tried),
        detection={name: detection(found, [name]) for name in (*BUDGETS, EMBEDDED)},
        losplit=losplit(runs),
    )


if __name__ == "__main__":
    main()
