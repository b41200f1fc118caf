"""Audit a CSV graph, clean it, and guard your own PyG model at inference.

python examples/audit_a_csv_graph.py OUT
"""

import sys
from pathlib import Path

import torch
from torch_geometric.data import Data
from torch_geometric.nn.models import GCN

import gbd


def predict(model: torch.nn.Module, graph: Data, guard: gbd.defenses.Guard | None = None) -> torch.Tensor:
    """Your serving code. The guard goes before the model, and keeps every node in its place."""
    if guard:
        graph = guard.filter(gbd.NodeGraph.from_pyg(graph)).to_pyg()
    with torch.no_grad():
        return model.eval()(graph.x, graph.edge_index).argmax(1)


def main(out: Path) -> None:
    # A stand-in for data from elsewhere: a poisoned graph as nodes.csv and edges.csv, and later requests.
    original, split = gbd.evaluation.prepare(gbd.load("synthetic-citations"), seed=0)
    backdoor = gbd.attacks.GTA(target=1, epochs=40).fit(original, split, seed=0)
    gbd.save(backdoor.data, out / "received", "csv")
    attacked = split.test[original.y[split.test] != 1][:50]
    incoming = backdoor.trigger(original, attacked).to_pyg()

    found = gbd.audit(gbd.load(out / "received"))
    print(f"{found.verdict}: {found.summary}")
    gbd.save(found.cleaned, out / "cleaned", "csv")
    found.guard.save(out / "guard.gbd")

    cleaned = gbd.load(out / "cleaned")
    torch.manual_seed(0)
    model = GCN(cleaned.num_features, hidden_channels=32, num_layers=2, out_channels=cleaned.num_classes)
    model = gbd.train(model, cleaned, gbd.Split.stratified(cleaned.y, (0.8, 0.2)), epochs=60).model

    for name, guard in (("unguarded", None), ("guarded", gbd.defenses.load(out / "guard.gbd"))):
        fooled = predict(model, incoming, guard)[attacked] == 1
        print(f"{name}: {fooled.float().mean():.0%} sent to the target")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
