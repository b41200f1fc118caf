"""The long-distance paper's claims, each as differences in ASR that are paired by seed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gbd.report import Estimate, Row, Table
from studies.runs import planned

LEVEL = 0.05
LITTLE = 0.10
"""Subsampling does little if it lowers ASR by less than this. The paper's largest drop is 9.7 points."""
VERDICTS = ("holds", "not shown", "reversed")

DATASETS, MODELS = planned("ld-table-2", "dataset"), planned("ld-table-2", "model")
WEAK = planned("ld-table-6", "select")
NAMES = {"ld": "LD", "lia": "LIA", "confidence": "C", "forgetting": "F", "high-confidence": "High"}

Tables = Mapping[str, Table]
Settings = dict[str, Any]
Place = tuple[str, str]
"""A line and a column of a claim's table."""


@dataclass
class Claim:
    """The claim is that each difference is above `bound`."""

    title: str
    bound: float = 0.0
    differences: dict[Place, Estimate] = field(default_factory=dict)

    def add(self, line: str, column: str, row: Row, baseline: Row) -> None:
        difference = row.minus(baseline)
        if difference is None or difference.count != len(row.records):
            raise ValueError(f"{row.settings} and {baseline.settings} do not have the same seeds")
        self.differences[line, column] = difference

    def p_values(self) -> dict[Place, float]:
        """Two-sided, with Holm's correction over the claim's differences."""
        raw = {key: replace(each, mean=each.mean - self.bound).p for key, each in self.differences.items()}
        ordered = sorted((1.0 if p is None else p, key) for key, p in raw.items())
        adjusted, highest = {}, 0.0
        for rank, (p, key) in enumerate(ordered):
            adjusted[key] = highest = max(highest, min(1.0, p * (len(ordered) - rank)))
        return adjusted

    def verdicts(self) -> dict[Place, str]:
        verdicts = {}
        for key, p in self.p_values().items():
            direction = "holds" if self.differences[key].mean > self.bound else "reversed"
            verdicts[key] = direction if p < LEVEL else "not shown"
        return verdicts


def method(attack: str, select: str = "random") -> Settings:
    return {"attack": attack, "attack_select": select}


def named(*words: str) -> str:
    """A placement and a selection as the paper writes them, such as "LD + C"."""
    return " + ".join(NAMES.get(word, word.title()) for word in words)


def versus(first: Settings, second: Settings) -> str:
    return f"{named(*first.values())} − {named(*second.values())}"


def compared(tables: Tables, dataset: str, model: str, settings: Settings) -> Row:
    return tables["ld-table-3" if model == "gcn" else "ld-table-4"].find(dataset=dataset, **settings)


def beats(tables: Tables, title: str, pairs: list[tuple[Settings, Settings]]) -> Claim:
    claim = Claim(title)
    for model in MODELS:
        for pair in pairs:
            for dataset in DATASETS:
                rows = [compared(tables, dataset, model, each) for each in pair]
                claim.add(f"{model.upper()}: {versus(*pair)}", dataset, *rows)
    return claim


def beats_on_nci1(table: Table, title: str, pairs: list[tuple[Settings, Settings]]) -> Claim:
    claim = Claim(title)
    for pair in pairs:
        for model in MODELS:
            claim.add(
                versus(*pair), f"NCI1, {model.upper()}", *(table.find(model=model, **each) for each in pair)
            )
    return claim


def gin_is_weaker(tables: Tables, methods: list[Settings]) -> Claim:
    claim = Claim("GIN is more vulnerable than GCN")
    for settings in methods:
        for dataset in DATASETS:
            rows = [compared(tables, dataset, model, settings) for model in ("gin", "gcn")]
            claim.add(f"{named(*settings.values())}: GIN − GCN", dataset, *rows)
    return claim


def subsampling_does_little(table: Table) -> Claim:
    claim = Claim(f"Subsampling does little: it takes less than {100 * LITTLE:.0f} points of ASR", -LITTLE)
    for model in MODELS:
        for select in WEAK:
            for dataset in DATASETS:
                cell = {"dataset": dataset, "model": model, "attack_select": select}
                rows = [table.find(**cell, defense=each) for each in ("subsample", None)]
                claim.add(f"{model.upper()}, {named('ld', select)}: after − before", dataset, *rows)
    return claim


def larger_is_better(table: Table) -> Claim:
    claim = Claim("A larger random trigger works better")
    low, *_, high = planned(table.name, "k")
    claim.add(f"k {high} − {low}", "NCI1, GCN", table.find(attack_k=high), table.find(attack_k=low))
    return claim


def perturbed(table: Table, title: str, first: str, second: str) -> Claim:
    claim = Claim(title)
    for k in planned(table.name, "k"):
        rows = [table.find(attack_k=k, attack_perturb=each) for each in (first, second)]
        claim.add(f"perturb {first} − {second}", f"k = {k}", *rows)
    return claim


def grows(table: Table, title: str, key: str) -> Claim:
    claim = Claim(title)
    low, *_, high = planned(table.name, key)
    for select in WEAK:
        for model in MODELS:
            cell = {"model": model, "attack_select": select}
            rows = [table.find(**cell, **{f"attack_{key}": each}) for each in (high, low)]
            claim.add(f"{named('ld', select)}: {key} {high} − {low}", f"NCI1, {model.upper()}", *rows)
    return claim


def claims(tables: Tables) -> dict[str, Claim]:
    baseline, plain, high = method("random"), method("ld"), method("ld", "high-confidence")
    ld = [method("ld", select) for select in WEAK]
    alone = [plain, *(method("random", select) for select in WEAK)]
    flips = tables["ld-figure-2"]

    def ld_beats(rival: str) -> Claim:
        pairs = [(method("ld", select), method(rival, select)) for select in WEAK]
        return beats(tables, f"LD beats {named(rival)}", pairs)

    return {
        "random": beats(tables, "LD beats Random", [(each, baseline) for each in ld]),
        "lia": ld_beats("lia"),
        "degree": ld_beats("degree"),
        "selection": beats(tables, "C beats F", [(method("ld", "confidence"), method("ld", "forgetting"))]),
        "gin": gin_is_weaker(tables, [baseline, *ld]),
        "ablation": beats_on_nci1(
            tables["ld-table-5"], "Each part helps alone", [(each, baseline) for each in alone]
        ),
        "subsampling": subsampling_does_little(tables["ld-table-6"]),
        "size": larger_is_better(tables["ld-figure-1"]),
        "removed": perturbed(
            flips, "Perturbation hurts when the flips are removed at test time", "none", "train"
        ),
        "kept": perturbed(flips, "Perturbation helps when the flips are kept", "always", "none"),
        "rate": grows(tables["ld-figure-3"], "ASR grows with the poisoning rate", "rate"),
        "k": grows(tables["ld-figure-4"], "ASR grows with the size of an LD trigger", "k"),
        "dirty": beats_on_nci1(
            tables["ld-figure-5"],
            "High confidence wins under dirty labels",
            [(high, each) for each in (baseline, plain, *ld)],
        ),
    }
