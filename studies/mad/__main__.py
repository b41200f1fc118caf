"""Writes docs/results-mad.md and its plots, from mad-runs.csv and mad-anomalies.json beside this file.

Given the folder of `gbd reproduce mad`, it first adds its runs to those two. The study may be unfinished: a
table averages over the victims and seeds for which it has every cell, and says which those are.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from pages import HERE, markdown, percent, write_page

from gbd.experiments import Folder
from gbd.experiments.presets.mad_published import DATASETS, LOSPLIT, UGBA_LOGS
from gbd.report import Report, Table
from gbd.report.plots import probe_plots

RUNS, ANOMALIES = HERE / "mad-runs.csv", HERE / "mad-anomalies.json"

SETTINGS = ["dataset", "attack", "attack.size", "attack.budget", "defense", "defense.stage"]
SETTINGS += ["defense.quantile", "all_at_once", "model", "seed"]
METRICS = ["asr", "asr_all", "asr_clean_model", "untriggered_rate", "clean_accuracy", "clean_model_accuracy"]
METRICS += ["precision", "recall", "auroc", "trigger_links_cut", "trigger_edges"]

BUDGETS = {"Cora": 10, "PubMed": 40}
MODELS = {"gcn": "GCN", "gat": "GAT", "sage": "GraphSAGE"}
ATTACKS = {"gta": "GTA", "ugba": "UGBA", "ugba-c": "UGBA-C", "dpgba": "DPGBA"}
RIVALS = {"prune": "Prune", "prune-ld": "Prune+LD", "od": "OD", "rigbd": "RIGBD"}
RIVALS |= {"dmgnn": "DMGNN (approximation)"}
MADS = {"mad-train": "MAD, filter off", "mad": "MAD"}
DETECTORS = {"mad-std": "σ alone", "mad-distance": "distance alone", "mad-entropy": "entropy alone"}
DEFENSES = {"none": "none", **RIVALS, "od-train": "OD, filter off", **DETECTORS, **MADS}
QUANTILES = [0.001, 0.003, 0.005, 0.01, 0.02, 0.03]


def collect(folder: Path) -> None:
    runs = pd.DataFrame(Folder(folder).records()).fillna({"defense": "none"})
    runs = pd.concat([pd.read_csv(RUNS), runs]).drop_duplicates(SETTINGS, keep="last")
    runs[SETTINGS + METRICS].sort_values(SETTINGS).round(4).to_csv(RUNS, index=False)
    probes = {table.name: table.probes for table in Report(folder).tables if table.probes}
    rounded = json.loads(json.dumps(probes), parse_float=lambda text: float(f"{float(text):.3g}"))
    rounded = json.loads(ANOMALIES.read_text(encoding="utf-8")) | rounded
    ANOMALIES.write_text(json.dumps(rounded, separators=(",", ":")) + "\n", encoding="utf-8")


def read_runs() -> pd.DataFrame:
    runs = pd.read_csv(RUNS).rename(columns=lambda name: name.rpartition(".")[2])
    runs.loc[runs["stage"] == "train", "defense"] += "-train"
    return runs.fillna({"quantile": 0.03})


def cells(runs: pd.DataFrame, dataset: str, **wanted: Sequence[object]) -> pd.DataFrame:
    """The runs of a grid, for each victim and seed that has all of it. Other settings are the usual ones."""
    usual = {"attack": ["dpgba"], "size": [3], "budget": [BUDGETS[dataset]], "quantile": [0.03]}
    wanted = {"dataset": [dataset], "all_at_once": [False], **usual, **wanted}
    found = runs[runs[list(wanted)].isin(wanted).all(axis=1)]
    size = pd.Series(map(len, wanted.values())).prod()
    return found.groupby(["model", "seed"]).filter(lambda block: len(block) == size)


def covered(found: pd.DataFrame) -> str:
    """Which victims and seeds a table is made from."""
    seeds = found.groupby("model")["seed"].agg(lambda each: ", ".join(map(str, sorted(set(each)))))
    if list(seeds) == ["0, 1, 2"] * len(MODELS):
        return "all three victims, seeds 0 to 2"
    return "; ".join(
        f"{name} {f'seed {seeds[key]}' if key in seeds else 'not run'}" for key, name in MODELS.items()
    )


def means(*metrics: str) -> Callable[[pd.DataFrame], str]:
    return lambda runs: " / ".join("–" if runs[m].isna().all() else percent(runs[m].mean()) for m in metrics)


outcome = means("asr", "clean_accuracy")


def only(runs: pd.DataFrame, **values: object) -> pd.DataFrame:
    return runs[(runs[list(values)] == pd.Series(values)).all(axis=1)]


def grid(runs: pd.DataFrame, dataset: str, defenses: Sequence[str], key: str, columns: dict) -> str:
    """Defenses down, one setting across, and the controls below. Each column stands on its own runs."""
    parts = {
        name: cells(runs, dataset, defense=defenses, **{key: [value]}) for value, name in columns.items()
    }
    lines = [
        [DEFENSES[name], *(outcome(only(part, defense=name)) for part in parts.values())] for name in defenses
    ]
    controls = {
        "*clean model*": ("none", means("asr_clean_model", "clean_model_accuracy")),
        "*untriggered, no defense*": ("none", means("untriggered_rate")),
        "*untriggered, MAD*": ("mad", means("untriggered_rate")),
    }
    for label, (defense, shown) in controls.items():
        lines.append([label, *(shown(only(part, defense=defense)) for part in parts.values())])
    by_cover: dict[str, list[str]] = {}
    for name, part in parts.items():
        by_cover.setdefault(covered(part) if len(part) else "not run", []).append(name)
    notes = [
        f"{', '.join(names)}: {cover}." if len(by_cover) > 1 else f"{cover}."
        for cover, names in by_cover.items()
    ]
    return f"{markdown([dataset, *parts], lines)}\n\n*Runs.* {' '.join(notes)}"


def undefended(runs: pd.DataFrame) -> str:
    def by_seed(found: pd.DataFrame, shown: Callable[[pd.DataFrame], str]) -> str:
        return ", ".join(shown(each) for _, each in found.groupby("seed")) or "not run"

    lines = []
    for dataset in BUDGETS:
        for attack, name in ({"sba": "SBA"} | ATTACKS).items():
            found = cells(runs, dataset, attack=[attack], defense=["none"])
            victims = [by_seed(only(found, model=model), means("asr")) for model in MODELS]
            edges = by_seed(found, lambda each: f"{each['trigger_edges'].mean():.1f}")
            together = cells(runs, dataset, attack=[attack], defense=["none"], all_at_once=[True])
            averages = [means("asr")(found), means("asr", "asr_all")(together)]
            lines.append([dataset, name, *victims, edges, *averages])
    headings = ["edges in a trigger", "mean", "all at once: `asr` / `asr_all`"]
    return markdown(["data set", "attack", *MODELS.values(), *headings], lines)


def beside_published(runs: pd.DataFrame, source: dict, metric: str, models: Sequence[str]) -> str:
    lines = []
    compared = list(source.items())
    compared += [(("dpgba", "od-train"), figures) for cell, figures in compared if cell == ("dpgba", "od")]
    for (attack, defense), figures in compared:
        lines.append([ATTACKS[attack], DEFENSES[defense]])
        for dataset in BUDGETS:
            found = cells(runs[runs["model"].isin(models)], dataset, attack=[attack], defense=[defense])
            theirs = " / ".join(f"{figure:.1f}" for figure in figures[DATASETS.index(dataset)])
            lines[-1] += [means(metric, "clean_accuracy")(found), theirs]
    return markdown(["attack", "defense", "Cora", "published", "PubMed", "published"], lines)


def detection(runs: pd.DataFrame, dataset: str) -> str:
    """A detector does not depend on the victim."""
    attacks, shown = list(ATTACKS), means("precision", "recall", "auroc")
    found = cells(only(runs, model="gcn"), dataset, attack=attacks, defense=[*RIVALS, "mad"])
    lines = [
        [DEFENSES[defense], *(shown(only(found, defense=defense, attack=attack)) for attack in attacks)]
        for defense in ("prune", "od", "rigbd", "dmgnn", "mad")
    ]
    return markdown([dataset, *map(ATTACKS.get, attacks)], lines)


def threshold_plot(runs: pd.DataFrame) -> str:
    figure, notes = Figure(figsize=(8, 5), layout="constrained"), []
    for dataset, panels in zip(BUDGETS, figure.subplots(2, 2, sharex=True), strict=True):
        found = cells(runs, dataset, defense=list(DETECTORS), quantile=QUANTILES)
        notes.append(f"{dataset}: {covered(found)}.")
        for panel, (metric, label) in zip(
            panels, {"asr": "ASR", "clean_accuracy": "accuracy"}.items(), strict=True
        ):
            for detector, name in DETECTORS.items():
                curve = only(found, defense=detector).groupby("quantile")[metric].mean()
                panel.plot(100 * curve.index, 100 * curve, "o-", label=name)
            panel.set(title=dataset, xscale="log", xlabel="flagged (%)", ylabel=f"{label} (%)")
            panel.set_xticks([100 * each for each in QUANTILES], [f"{100 * each:g}" for each in QUANTILES])
            panel.minorticks_off()
        panels[0].set_ylim(-3, 103)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(HERE / "mad-figure-6.png", dpi=100)
    return " ".join(notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    if folder := parser.parse_args().folder:
        collect(folder)
    runs = read_runs()
    for name, probes in json.loads(ANOMALIES.read_text(encoding="utf-8")).items():
        plot = next(probe_plots(Table(name, "", [], probes)))
        (HERE / f"{name}.png").write_bytes(plot.render("png")["png"])

    varied, rigbd, auroc = ["none", *MADS], only(runs, defense="rigbd", model="gcn"), means("auroc")
    inner_edges = rigbd["trigger_edges"] > 1.5
    tables = {
        "comparison": [grid(runs, each, ["none", *RIVALS, *MADS], "attack", ATTACKS) for each in BUDGETS],
        "undefended": undefended(runs),
        "losplit": beside_published(runs, LOSPLIT, "asr", ["gcn"]),
        "ugba_logs": beside_published(runs, UGBA_LOGS, "asr_all", list(MODELS)),
        "rigbd": {"with_edges": auroc(rigbd[inner_edges]), "without": auroc(rigbd[~inner_edges])},
        "detection": [detection(runs, each) for each in BUDGETS],
        "ablation": [
            grid(runs, each, ["none", *DETECTORS, *MADS], "attack", {"dpgba": "DPGBA"}) for each in BUDGETS
        ],
        "thresholds": threshold_plot(runs),
        "sizes": grid(runs, "PubMed", varied, "size", {size: f"size {size}" for size in range(1, 6)}),
        "budgets": grid(runs, "PubMed", varied, "budget", {n: f"budget {n}" for n in (20, 40, 80, 160)}),
    }
    unfinished = any(mark in str(tables) for mark in ("not run", " seed "))
    write_page("results-mad.md", "mad.md.jinja", **tables, runs=runs, unfinished=unfinished)


if __name__ == "__main__":
    main()
