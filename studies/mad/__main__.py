"""Writes docs/results-mad.md and its figures, from the runs of the preset mad."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from gbd.experiments.presets import mad_published
from gbd.report import Table
from gbd.report.plots import probe_plots
from studies.pages import DOCS, markdown, means, parser, render, title
from studies.runs import merge, only, planned, runs_of, tables_in

HERE = Path(__file__).parent
PAGE, RUNS, ANOMALIES = DOCS / "results-mad.md", HERE / "runs.csv", HERE / "anomalies.json"
CELL = ["dataset", "attack", "attack.size", "attack.budget"]
CELL += ["defense", "defense.stage", "defense.quantile", "all_at_once"]

DATASETS, MODELS, SEEDS = (planned("mad-table-2", key) for key in ("dataset", "model", "seeds"))
ATTACKS = [name for name in planned("mad-table-2", "attack") if name != "sba"]
DETECTORS = planned("mad-figure-6", "defense")
MADS = ["mad-train", "mad"]
# A label with a comma is a defense without its filter, which the runs call NAME-train.
RIVALS = [
    name for name in planned("mad-table-2", "defense") if name not in ("none", "mad") and "," not in name
]
OUTCOME = "asr", "clean_accuracy"


def collect(folder: Path) -> None:
    tables = tables_in(folder, "mad")
    merge(runs_of(tables, RUNS).fillna({"defense": "none"}), RUNS, [*CELL, "model", "seed"])
    anomalies = json.loads(ANOMALIES.read_text(encoding="utf-8"))
    for table in tables:
        rounded = json.loads(json.dumps(table.probes), parse_float=lambda text: float(f"{float(text):.3g}"))
        for new, stored in zip(rounded, anomalies.get(table.name, []), strict=False):
            stored["panels"] = list((dict(stored["panels"]) | dict(new["panels"])).items())
    ANOMALIES.write_text(json.dumps(anomalies, separators=(",", ":")) + "\n", encoding="utf-8")


def read_runs() -> pd.DataFrame:
    """The cells that have every victim and seed. `usual_KEY` says that a setting is the one of Table 2."""
    runs = pd.read_csv(RUNS)
    runs = runs[runs.groupby(CELL, dropna=False).transform("size") == len(MODELS) * len(SEEDS)]
    runs = runs.rename(columns=lambda name: name.rpartition(".")[2])
    runs.loc[runs["stage"] == "train", "defense"] += "-train"
    # Only Table 2 has GTA, and it leaves the size and the budget to the attack's defaults.
    table_2 = only(runs, attack="gta", defense="mad").groupby("dataset").first()
    for key in ("size", "budget", "quantile"):
        runs[f"usual_{key}"] = runs[key].isna() | (runs[key] == runs["dataset"].map(table_2[key]))
    return runs


def usual(runs: pd.DataFrame, but: str = "", all_at_once: bool = False) -> pd.DataFrame:
    """The runs with Table 2's settings, but for one that may vary."""
    fixed = {f"usual_{key}": True for key in ("size", "budget", "quantile") if key != but}
    return only(runs, all_at_once=all_at_once, **fixed)


def grid(dataset: str, defenses: Sequence[str], columns: dict[str, pd.DataFrame]) -> str:
    """Defenses down, and the controls below them."""

    def line(name: str, defense: str, *metrics: str) -> list[str]:
        return [
            name,
            *(means(only(each, dataset=dataset, defense=defense), *metrics) for each in columns.values()),
        ]

    lines = [
        *(line(title(each), each, *OUTCOME) for each in ["none", *defenses, *MADS]),
        line("*clean model*", "none", "asr_clean_model", "clean_model_accuracy"),
        line("*untriggered, no defense*", "none", "untriggered_rate"),
        line("*untriggered, MAD*", "mad", "untriggered_rate"),
    ]
    return markdown([dataset, *columns], lines)


def against(runs: pd.DataFrame, attacks: Sequence[str], defenses: Sequence[str]) -> str:
    columns = {title(attack): only(usual(runs), attack=attack) for attack in attacks}
    return "\n\n".join(grid(dataset, defenses, columns) for dataset in DATASETS)


def varied(runs: pd.DataFrame, preset: str, key: str) -> str:
    runs = only(usual(runs, but=key), attack=planned(preset, "attack"))
    columns = {f"{key} {value}": only(runs, **{key: value}) for value in planned(preset, key)}
    return "\n\n".join(grid(dataset, [], columns) for dataset in planned(preset, "dataset"))


def undefended(runs: pd.DataFrame) -> str:
    lines = []
    for dataset in DATASETS:
        for attack in ["sba", *ATTACKS]:
            part = only(runs, dataset=dataset, attack=attack, defense="none")
            alone, together = usual(part), usual(part, all_at_once=True)
            victims = [
                ", ".join(means(only(alone, model=model, seed=seed), "asr") for seed in SEEDS)
                for model in MODELS
            ]
            edges = ", ".join(f"{each:.1f}" for each in alone.groupby("seed")["trigger_edges"].mean())
            averages = [means(alone, "asr"), means(together, "asr", "asr_all")]
            lines.append([dataset, title(attack), *victims, edges, *averages])
    headings = ["edges in a trigger", "mean", "all at once: `asr` / `asr_all`"]
    return markdown(["data set", "attack", *map(title, MODELS), *headings], lines)


def beside_published(runs: pd.DataFrame, published: dict, metric: str) -> str:
    if ("dpgba", "od") in published:  # as published, OD has no filter
        published = published | {("dpgba", "od-train"): published["dpgba", "od"]}
    lines = []
    for (attack, defense), figures in published.items():
        line = [title(attack), title(defense)]
        for dataset in DATASETS:
            ours = means(
                only(runs, dataset=dataset, attack=attack, defense=defense), metric, "clean_accuracy"
            )
            theirs = figures[mad_published.DATASETS.index(dataset)]
            line += [ours, " / ".join(f"{figure:.1f}" for figure in theirs)]
        lines.append(line)
    return markdown(
        ["attack", "defense", *(each for name in DATASETS for each in (name, "published"))], lines
    )


def detection(runs: pd.DataFrame, dataset: str) -> str:
    def entry(defense: str, attack: str) -> str:
        return means(
            only(runs, dataset=dataset, defense=defense, attack=attack), "precision", "recall", "auroc"
        )

    detectors = [name for name in [*RIVALS, "mad"] if name != "prune-ld"]  # which flags what Prune does
    lines = [[title(name), *(entry(name, attack) for attack in ATTACKS)] for name in detectors]
    return markdown([dataset, *map(title, ATTACKS)], lines)


def page() -> str:
    runs = read_runs()
    on_gcn = only(usual(runs), model="gcn")  # a detector does not depend on the victim
    return render(
        HERE,
        runs=runs,
        usual=usual(runs),
        comparison=against(runs, ATTACKS, RIVALS),
        undefended=undefended(runs),
        detection="\n\n".join(detection(on_gcn, dataset) for dataset in DATASETS),
        losplit=beside_published(on_gcn, mad_published.LOSPLIT, "asr"),
        ugba_logs=beside_published(usual(runs), mad_published.UGBA_LOGS, "asr_all"),
        ablation=against(runs, planned("mad-figure-5", "attack"), DETECTORS),
        sizes=varied(runs, "mad-table-3", "size"),
        budgets=varied(runs, "mad-table-4", "budget"),
    )


def draw_thresholds(runs: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    ticks = sorted(100 * runs["quantile"].unique())
    for dataset, panels in zip(DATASETS, figure.subplots(len(DATASETS), 2, sharex=True), strict=True):
        for panel, metric, label in zip(panels, OUTCOME, ("ASR", "accuracy"), strict=True):
            for detector in DETECTORS:
                curve = only(runs, dataset=dataset, defense=detector).groupby("quantile")[metric].mean()
                panel.plot(100 * curve.index, 100 * curve, "o-", label=title(detector))
            panel.set(title=dataset, xscale="log", xlabel="flagged (%)", ylabel=f"{label} (%)")
            panel.set_xticks(ticks, [f"{each:g}" for each in ticks])
            panel.minorticks_off()
        panels[0].set_ylim(-3, 103)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def draw() -> None:
    runs = only(
        usual(read_runs(), but="quantile"), attack=planned("mad-figure-6", "attack"), defense=DETECTORS
    )
    draw_thresholds(runs).savefig(HERE / "figure-6.png", dpi=100)
    for name, probes in json.loads(ANOMALIES.read_text(encoding="utf-8")).items():
        plot = next(probe_plots(Table(name, "", [], probes)))
        (HERE / f"{name.removeprefix('mad-')}.png").write_bytes(plot.render("png")["png"])


if __name__ == "__main__":
    if folder := parser(__doc__).parse_args().folder:
        collect(folder)
    PAGE.write_text(page(), encoding="utf-8")
    draw()
