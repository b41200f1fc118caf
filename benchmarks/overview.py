"""Prints the table of docs/performance.md, in a few minutes: python -m benchmarks.overview."""

import argparse
import re
import warnings
from collections.abc import Iterator

from benchmarks import attacks, commands, containers, defenses, evaluation, files, kernels, training
from benchmarks.harness import Comparison
from benchmarks.measure import duration
from benchmarks.table import compare

_BUDGET_SECONDS = 0.15
_HEADER = ("operation", "interface", "input", "gbd", "peak MB", "fastest peer", "ratio")

ROWS: dict[type[Comparison], tuple[str, ...]] = {
    training.Training: training.OTHER_CASES,
    training.Prediction: ("NCI1 gcn", "PubMed gcn"),
    evaluation.Evaluation: ("NCI1", "Cora"),
    attacks.Attacks: (
        "ld, MUTAG",
        "ld, NCI1",
        "lia, NCI1",
        "sba, PubMed",
        "gta, Cora, epochs=30",
        "ugba, Cora, epochs=30",
    ),
    attacks.Triggering: ("NCI1",),
    defenses.Defenses: (
        "mad, Cora",
        "mad, PubMed",
        "prune, PubMed",
        "od, Cora, epochs=10",
        "rigbd, Cora",
        "xgbd, MUTAG",
    ),
    defenses.Audit: ("MUTAG",),
    defenses.Filter: ("PubMed",),
    defenses.Voting: ("MUTAG", "NCI1"),
    kernels.Placement: ("NCI1", "DD"),
    kernels.LowestDegree: ("NCI1",),
    kernels.RandomNodes: ("NCI1",),
    kernels.ErTrigger: ("5 nodes",),
    kernels.Insertion: ("NCI1",),
    kernels.Subsampling: ("NCI1",),
    kernels.Attachment: ("169,343 nodes",),
    kernels.Pruning: ("169,343 nodes",),
    kernels.RowStd: ("169,343 x 128",),
    kernels.EdgeDistance: ("1,166,243 edges, 169,343 x 32",),
    kernels.EdgeCosine: ("10,556 edges, 2,708 x 1,433",),
    kernels.Entropy: ("169,343 x 40",),
    kernels.Cutoff: ("2,315,598 scores",),
    containers.SetFromPyg: ("MUTAG", "NCI1", "DD"),
    containers.SetToPyg: ("NCI1",),
    containers.GraphFromPyg: ("PubMed",),
    containers.GraphToPyg: ("PubMed",),
    containers.SetFromNetworkx: ("ENZYMES",),
    containers.SetToNetworkx: ("ENZYMES",),
    containers.SetFromScipy: ("NCI1",),
    containers.GraphFromEdges: ("169,343 nodes, 1,166,243 edges",),
    containers.GraphSelect: ("169,343 nodes",),
    containers.Stratified: ("1,000,000 labels",),
    files.FirstLoad: ("MUTAG", "NCI1", "PubMed", "Computers"),
    files.CsvLoad: ("CSV, 1,000,000 nodes, text ids",),
    files.NpzLoad: ("npz, NCI1",),
    files.Save: ("npz, NCI1", "csv, NCI1", "tu, NCI1"),
    files.BackdoorSave: ("NCI1",),
    files.BackdoorLoad: ("NCI1",),
    commands.Commands: (
        "--help",
        "info NCI1",
        "run --dataset MUTAG --attack ld --epochs 20 --patience none",
        "audit poisoned:MUTAG",
        "report records:MUTAG",
        "demo",
    ),
}
# Left to `python -m benchmarks.table`: two yardsticks that are no peers, and two peers that take long.
_PEERS = r"^(?!pandas|import torch|sum$|PyG compiled)"


def _lines(comparison: type[Comparison], name: str) -> Iterator[tuple[str, ...]]:
    """A second line if the fastest peer does only a part of the work, and another does all of it."""
    (_, ours), *others = compare(comparison, name, _PEERS, budget=_BUDGET_SECONDS, sample=True).items()
    if comparison is commands.Commands:
        command, _, rest = name.partition(" ")
        start = f"`gbd {command}`", "command", rest
    else:
        start = f"`{comparison.operation}`", "Python", name
    start += duration(ours.seconds), f"{ours.megabytes:.0f}"
    for peer, cost in sorted(others, key=lambda other: other[1]):
        ratio = cost.seconds / ours.seconds
        yield *start, peer, f"{ratio:.{0 if ratio >= 9.95 else 1}f}x"
        if not peer.endswith(" only"):
            return
        start = ("",) * len(start)
    if not others:
        yield *start, "none", ""


def _print(cells: tuple[str, ...]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", help="only comparisons whose name matches")
    chosen = re.compile(parser.parse_args().k)
    warnings.filterwarnings("ignore", "Sparse")  # torch's, about the peers' sparse matrices
    _print(_HEADER)
    _print(("---",) * len(_HEADER))
    for comparison, names in ROWS.items():
        for name in names if chosen.search(comparison.__name__) else ():
            for line in _lines(comparison, name):
                _print(line)


if __name__ == "__main__":
    main()
