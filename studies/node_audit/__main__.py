"""Writes docs/results-audit-nodes.md, from the runs of node-audit, node-audit-fresh and losplit-budget."""

from pathlib import Path

import pandas as pd

from gbd.experiments.presets.node_audit import BUDGETS, TARGET_OF_SEED
from studies.pages import DOCS, markdown, means, parser, percent, render, title
from studies.runs import merge, only, planned, runs_of, tables_in

HERE = Path(__file__).parent
PAGE, RUNS = DOCS / "results-audit-nodes.md", HERE / "runs.csv"
KEY = ["dataset", "attack", "seed", "budget", "defense"]

ATTACKS, DEFENSES = planned("node-audit", "attack"), planned("node-audit", "defense")
MIMICS = [name for name in ATTACKS if name.startswith("mimic")]
PUBLISHED = [name for name in ATTACKS if name not in MIMICS]
FRESH = dict(zip(planned("node-audit-fresh", "seeds"), planned("node-audit-fresh", "target"), strict=True))
TARGETS = TARGET_OF_SEED | FRESH
USUAL_VARIETY = 2
STRONG_MARGIN, HIGH_RECALL, FEW_TOUCHED, SMALL_EXCESS, SMALL_LOSS = 0.2, 0.95, 0.005, 0.02, 0.01


def collect(folder: Path) -> None:
    tables = tables_in(folder, "node-audit", "node-audit-fresh", "losplit-budget")
    settings = ["attack.budget", "attack.target", "attack.variety", "defense.forget"]
    new = runs_of(tables, RUNS, *settings).fillna({"defense": "none"})
    new = new[new["attack.target"] == new["seed"].map(TARGETS)].assign(budget=new["attack.budget"])
    varied = new["attack.variety"] > USUAL_VARIETY
    new.loc[varied, "attack"] = [f"mimic, variety {each:g}" for each in new.loc[varied, "attack.variety"]]
    new.loc[new["defense.forget"] == "none", "defense"] = "losplit, tuned"
    merge(new, RUNS, KEY)


def summary(runs: pd.DataFrame, found: pd.DataFrame) -> dict[str, pd.Series]:
    """For one data set: which of its audits or runs pass each check."""
    clean, papers = only(found, attack="none"), only(found, attack=PUBLISHED, labels="split")
    plain = only(runs, defense="none")
    strong = papers.merge(plain.loc[plain["excess"] >= STRONG_MARGIN, ["attack", "seed"]])
    touched = clean[["false_positives", "filtered_clean"]].max(axis=1)
    checks = {
        f"Clean graphs: no evidence, and at most {FEW_TOUCHED:.1%} touched": (
            (clean["verdict"] == "no_evidence") & (touched <= FEW_TOUCHED)
        ),
        f"The papers' attacks: `suspicious` where ASR is {100 * STRONG_MARGIN:g} points above the "
        "untriggered rate": strong["verdict"] == "suspicious",
        f"The papers' attacks: recall of {HIGH_RECALL:.0%} at 1% false positives": (
            papers["recall_at_1pct_fp"] >= HIGH_RECALL
        ),
    }
    for name, attacks in {"the papers' attacks": PUBLISHED, "the mimics": MIMICS}.items():
        audited = only(runs, defense="audit", attack=attacks)
        stopped, harmless = audited["excess"] <= SMALL_EXCESS, audited["cad"] <= SMALL_LOSS
        checks[f"ASR within {100 * SMALL_EXCESS:g} points of the untriggered rate, under {name}"] = stopped
        checks[f"At most {100 * SMALL_LOSS:g} point of accuracy lost, under {name}"] = harmless
    return checks


def summaries(runs: pd.DataFrame, found: pd.DataFrame) -> str:
    tallies: dict[str, list[str]] = {}
    for dataset in BUDGETS:
        for check, passed in summary(only(runs, dataset=dataset), only(found, dataset=dataset)).items():
            tally = f"{passed.sum()} of {len(passed)}"
            tallies.setdefault(check, []).append(tally if passed.all() else f"**{tally}**")
    return markdown(["check", *BUDGETS], ([check, *each] for check, each in tallies.items()))


def against_rivals(runs: pd.DataFrame) -> str:
    """A defense that lacks a run has no mean to compare."""
    lines = []
    for dataset in BUDGETS:
        for name, attacks in {"the papers'": PUBLISHED, "all": ATTACKS}.items():
            parts = [only(runs, dataset=dataset, attack=attacks, defense=each) for each in DEFENSES]
            complete = len(attacks) * len(TARGET_OF_SEED)
            entries = [means(part, "excess", "cad") if len(part) == complete else "–" for part in parts]
            lines.append([dataset, name, *entries])
    return markdown(["data set", "attacks", *map(title, DEFENSES)], lines)


def after_defense(runs: pd.DataFrame, attacks: list[str]) -> str:
    """A table for each seed of one data set."""

    def line(part: pd.DataFrame, name: str, defense: str, *metrics: str) -> list[str]:
        return [name, *(means(only(part, defense=defense, attack=each), *metrics) for each in attacks)]

    tables = []
    for (dataset, seed), part in runs.groupby(["dataset", "seed"]):
        ran = [each for each in DEFENSES if each in set(part["defense"])]
        lines = [line(part, title(each), each, "excess", "cad") for each in ran]
        lines.append(line(part, "*ASR, no defense*", "none", "asr"))
        lines.append(line(part, "*ASR, clean model*", "none", "asr_clean_model"))
        tables.append(
            markdown([f"{dataset}, seed {seed}, target {TARGETS[seed]}", *map(title, attacks)], lines)
        )
    return "\n\n".join(tables)


def by_seed(runs: pd.DataFrame, metric: str) -> str:
    return ", ".join(map(percent, runs.sort_values("seed")[metric]))


def verdicts(found: pd.DataFrame) -> str:
    found = found.sort_values("seed")
    words = found["right_target"].map({True: "found", False: "wrong class"})
    return ", ".join(words.where(found["verdict"] == "suspicious", "**missed**"))


def detection(found: pd.DataFrame) -> str:
    shares = {
        "recall_at_1pct_fp": "recall at 1%",
        "recall": "recall",
        "host_recall": "hosts named",
        "false_positives": "false positives",
        "filtered_triggered": "test triggers filtered",
        "filtered_clean": "clean test nodes filtered",
    }
    lines = []
    for attack in ATTACKS:
        for (dataset, budget), rows in only(found, attack=attack).groupby(["dataset", "budget"]):
            split, whole = only(rows, labels="split"), only(rows, labels="all")
            figures = [by_seed(split, share) for share in shares]
            lines.append([f"{dataset}, {budget}", title(attack), verdicts(split), *figures, verdicts(whole)])
    return markdown(["data, hosts", "attack", "verdict", *shares.values(), "verdict with all labels"], lines)


def losplit(runs: pd.DataFrame) -> str:
    attacks = planned("losplit-budget", "attack")
    lines = []
    for budget in planned("losplit-budget", "budget"):
        for defense in planned("losplit-budget", "defense"):
            part = only(runs, dataset=planned("losplit-budget", "dataset"), budget=budget, defense=defense)
            lines.append(
                [budget, title(defense), *(by_seed(only(part, attack=each), "asr") for each in attacks)]
            )
    return markdown(["hosts", "defense", *map(title, attacks)], lines)


def page() -> str:
    runs, found = (
        pd.read_csv(RUNS).eval("excess = asr - untriggered_rate"),
        pd.read_csv(HERE / "detection.csv"),
    )
    usual = runs[runs["budget"] == runs["dataset"].map(BUDGETS)]
    study, fresh = only(usual, seed=list(TARGET_OF_SEED), defense=DEFENSES), only(runs, seed=list(FRESH))
    tried = sorted(set(fresh["attack"]), key=lambda name: (name not in PUBLISHED, name))
    return render(
        HERE,
        runs=study,
        budgets=BUDGETS,
        summary=summaries(study, found),
        rivals=against_rivals(study),
        defended={name: after_defense(part, ATTACKS) for name, part in study.groupby("dataset")},
        fresh=after_defense(fresh, tried),
        detection={name: detection(part) for name, part in found.groupby("dataset")},
        losplit=losplit(runs),
    )


if __name__ == "__main__":
    if folder := parser(__doc__).parse_args().folder:
        collect(folder)
    PAGE.write_text(page(), encoding="utf-8")
