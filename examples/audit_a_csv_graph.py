"""Audit a CSV graph, clean it, and guard a model at inference.

python examples/audit_a_csv_graph.py OUT
"""

import sys
from pathlib import Path

import gbd


def main(out: Path) -> None:
    # A stand-in for data from elsewhere: a synthetic graph that has been poisoned.
    graph, split = gbd.evaluation.prepare(gbd.load("synthetic-citations"), seed=0)
    backdoor = gbd.attacks.GTA(target=1, epochs=40).fit(graph, split, seed=0)
    out.mkdir(parents=True, exist_ok=True)
    gbd.save(backdoor.data, out / "received", "csv")

    found = gbd.audit(gbd.load(out / "received"))
    print(f"{found.verdict}: {found.summary}")
    gbd.save(found.cleaned, out / "cleaned", "csv")
    found.guard.save(out / "guard.gbd")

    cleaned = gbd.load(out / "cleaned")
    fit = gbd.train("gcn", cleaned, gbd.Split.stratified(cleaned.y, (0.8, 0.2)))
    guard = gbd.defenses.load(out / "guard.gbd")

    victims = split.test[graph.y[split.test] != 1][:50]
    incoming = backdoor.trigger(graph, victims)
    for name, seen in (("unguarded", incoming), ("guarded", guard.filter(incoming))):
        print(f"{name}: {(fit.predict(seen, victims).argmax(1) == 1).float().mean():.0%} sent to the target")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
