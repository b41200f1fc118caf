"""A new defense in one file, compared with MAD on saved attacks, as a LaTeX table.

python examples/compare_a_defense.py OUT [DATASET]

The command line can use the class and the saved attacks too:
gbd run --backdoor OUT/attacks --defense none,mad,examples/compare_a_defense.py:Crowded --out results
"""

import sys
from pathlib import Path
from typing import Any

import gbd
from gbd.defenses import Defense, Signal, View


class Crowded(Defense):
    """Cut off the nodes that have far more non-zero features than is usual."""

    task = "node"
    factor: float = 5.0

    def learn(self, view: View) -> dict[str, Any]:
        return {"usual": view.data.x.count_nonzero(1).median()}

    def inspect(self, state: dict[str, Any], data: gbd.NodeGraph) -> list[Signal]:
        crowding = data.x.count_nonzero(1) / state["usual"]
        return [Signal("many non-zero features", crowding, crowding > self.factor)]

    def reach(self) -> int:
        return 0  # it reads no edges, so triggers can be tested in batches


def main(out: Path, dataset: str = "synthetic-citations") -> None:
    attacks = {"dataset": dataset, "attack": "gta", "target": 1, "attack_epochs": 40, "seeds": "0-1"}
    gbd.experiments.sweep(attacks, save_attacks=out / "attacks")

    defenses = {"backdoor": out / "attacks", "defense": ["none", "mad", Crowded]}
    table = gbd.report.Report(gbd.experiments.sweep(defenses, out=out / "results")).latex()
    (out / "table.tex").write_text(table, encoding="utf-8")
    print(table)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
