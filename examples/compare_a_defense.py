"""A new defense in one file, compared with MAD on saved attacks, as a LaTeX table.

python examples/compare_a_defense.py OUT [DATASET]
"""

import sys
from pathlib import Path

import gbd
from gbd.archive import State
from gbd.defenses import Defense, Signal, View


class Crowded(Defense):
    """Cut off the nodes that have far more non-zero features than is usual."""

    task = "node"
    factor: float = 5.0

    def learn(self, view: View) -> State:
        return {"usual": view.data.x.count_nonzero(1).median()}

    def inspect(self, state: State, data: gbd.NodeGraph) -> list[Signal]:
        crowding = data.x.count_nonzero(1) / state["usual"]
        return [Signal("many non-zero features", crowding, crowding > self.factor)]

    def reach(self) -> int:
        return 0  # it reads no edges, so triggers can be tested in batches


def main(out: Path, dataset: str = "synthetic-citations") -> None:
    data, attacks = gbd.load(dataset), out / "attacks"
    attacks.mkdir(parents=True, exist_ok=True)
    for seed in (0, 1):
        backdoor = gbd.attacks.GTA(target=1, epochs=40).fit(*gbd.evaluation.prepare(data, seed), seed)
        backdoor.save(attacks / f"gta-{seed}.gbd")

    study = {"backdoor": str(attacks), "defense": ["none", "mad", Crowded]}
    gbd.report.Report(gbd.experiments.sweep(study, out=out / "results")).write(out / "report")
    print((out / "report" / "tables.tex").read_text(encoding="utf-8"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
