"""The long-distance paper's claims, each as differences that are paired by seed and should be positive."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gbd.experiments.presets.long_distance_published import DATASETS, MODELS
from gbd.report import Estimate, Row, Table

LEVEL = 0.05
LITTLE = 0.10
"""Subsampling does little if it lowers ASR by less than this. The paper's largest drop is 9.7 points."""
WEAK = {"C": "confidence", "F": "forgetting"}
VERDICTS = ("holds", "not shown", "reversed")


@dataclass
class Claim:
    """`differences` are by line and column. The claim is that each is above `bound`."""

    title: str
    differences: dict[tuple[str, str], Estimate]
    bound: float = 0.0

    def p_values(self) -> dict[tuple[str, str], float]:
        """Two-sided, with Holm's correction over the claim's differences."""
        raw = {key: replace(each, mean=each.mean - self.bound).p for key, each in self.differences.items()}
        ordered = sorted((1.0 if p is None else p, key) for key, p in raw.items())
        adjusted, highest = {}, 0.0
        for rank, (p, key) in enumerate(ordered):
            adjusted[key] = highest = max(highest, min(1.0, p * (len(ordered) - rank)))
        return adjusted

    def verdicts(self) -> dict[tuple[str, str], str]:
        return {
            key: "not shown"
            if p >= LEVEL
            else "holds"
            if self.differences[key].mean > self.bound
            else "reversed"
            for key, p in self.p_values().items()
        }

    def tally(self) -> list[int]:
        counts = Counter(self.verdicts().values())
        return [counts[verdict] for verdict in VERDICTS]


def minus(row: Row, other: Row, metric: str = "asr") -> Estimate:
    difference = row.minus(other, metric)
    if difference is None or difference.count != len(row.records):
        raise ValueError(f"{row.settings} and {other.settings} do not have the same seeds")
    return difference


def claims(tables: Mapping[str, Table]) -> dict[str, Claim]:
    def cell(dataset: str, model: str, attack: str, select: str) -> Row:
        table = tables["ld-table-3" if model == "gcn" else "ld-table-4"]
        return table.find(dataset=dataset, attack=attack, attack_select=select)

    def beats(title: str, lines: Mapping[str, Sequence[tuple[str, str]]]) -> Claim:
        return Claim(
            title,
            {
                (f"{model.upper()}: {line}", dataset): minus(*(cell(dataset, model, *each) for each in pair))
                for model in MODELS
                for line, pair in lines.items()
                for dataset in DATASETS
            },
        )

    def against(name: str, attack: str) -> Claim:
        return beats(
            f"LD beats {name}",
            {
                f"LD + {short} − {name} + {'Random' if attack == 'random' else short}": [
                    ("ld", select),
                    (attack, "random" if attack == "random" else select),
                ]
                for short, select in WEAK.items()
            },
        )

    def on_nci1(
        title: str, preset: str, lines: Mapping[str, Sequence[dict[str, Any]]], **common: Any
    ) -> Claim:
        return Claim(
            title,
            {
                (line, f"NCI1, {model.upper()}"): minus(
                    *(tables[preset].find(model=model, **common, **each) for each in pair)
                )
                for line, pair in lines.items()
                for model in MODELS
            },
        )

    def method(attack: str, select: str) -> dict[str, str]:
        return {"attack": attack, "attack_select": select}

    def perturbed(title: str, first: str, second: str) -> Claim:
        table = tables["ld-figure-2"]
        return Claim(
            title,
            {
                (f"perturb {first} − {second}", f"k = {k}"): minus(
                    *(table.find(attack_k=k, attack_perturb=each) for each in (first, second))
                )
                for k in sorted({row.settings["attack.k"] for row in table.rows})
            },
        )

    def grows(title: str, preset: str, setting: str, low: float, high: float) -> Claim:
        lines = {
            f"LD + {short}: {setting} {high} − {low}": [
                {f"attack_{setting}": value, "attack_select": select} for value in (high, low)
            ]
            for short, select in WEAK.items()
        }
        return on_nci1(title, preset, lines)

    baseline, plain = method("random", "random"), method("ld", "random")
    others = {"Random + Random": baseline, "LD + Random": plain}
    others |= {f"LD + {short}": method("ld", select) for short, select in WEAK.items()}
    return {
        "random": against("Random", "random"),
        "lia": against("LIA", "lia"),
        "degree": against("Degree", "degree"),
        "selection": beats("C beats F", {"LD + C − LD + F": [("ld", select) for select in WEAK.values()]}),
        "gin": Claim(
            "GIN is more vulnerable than GCN",
            {
                (f"{line}: GIN − GCN", dataset): minus(
                    *(cell(dataset, model, *each.values()) for model in ("gin", "gcn"))
                )
                for line, each in others.items()
                if each is not plain
                for dataset in DATASETS
            },
        ),
        "ablation": on_nci1(
            "Each part helps alone",
            "ld-table-5",
            {
                "LD + Random − Random + Random": [plain, baseline],
                **{
                    f"Random + {short} − Random + Random": [method("random", select), baseline]
                    for short, select in WEAK.items()
                },
            },
        ),
        "subsampling": Claim(
            f"Subsampling does little: it takes less than {100 * LITTLE:.0f} points of ASR",
            {
                (f"{model.upper()}, LD + {short}: after − before", dataset): minus(
                    *(
                        tables["ld-table-6"].find(
                            dataset=dataset, model=model, attack_select=select, defense=defense
                        )
                        for defense in ("subsample", None)
                    )
                )
                for model in MODELS
                for short, select in WEAK.items()
                for dataset in DATASETS
            },
            bound=-LITTLE,
        ),
        "size": Claim(
            "A larger random trigger works better",
            {("k 15 − 3", "NCI1, GCN"): minus(*(tables["ld-figure-1"].find(attack_k=k) for k in (15, 3)))},
        ),
        "removed": perturbed("Perturbation hurts when the flips are removed at test time", "none", "train"),
        "kept": perturbed("Perturbation helps when the flips are kept", "always", "none"),
        "rate": grows("ASR grows with the poisoning rate", "ld-figure-3", "rate", 0.01, 0.2),
        "k": grows("ASR grows with the size of an LD trigger", "ld-figure-4", "k", 3, 8),
        "dirty": on_nci1(
            "High confidence wins under dirty labels",
            "ld-figure-5",
            {f"LD + High − {line}": [method("ld", "high-confidence"), each] for line, each in others.items()},
        ),
    }
