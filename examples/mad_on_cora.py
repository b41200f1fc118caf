"""Runs MAD on a copy of Cora that the UGBA authors' own program poisoned.

    python examples/mad_on_cora.py cora-ugba.npz

The file holds only what that attack added to Cora: the split, the hosts, and the triggers' rows and edges.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import gbd
from gbd.data import NodeGraph, Split


def with_triggers(graph: NodeGraph, rows: torch.Tensor, edges: torch.Tensor) -> NodeGraph:
    return NodeGraph.from_edges(
        torch.cat([graph.edge_index, edges], dim=1),
        x=torch.cat([graph.x, rows]),
        y=torch.cat([graph.y, torch.full((len(rows),), -1)]),
    )


def compare(attack_file: Path, seed: int = 0) -> dict[str, tuple[float, float]]:
    """The attack success rate and the clean accuracy, for each way of defending."""
    with np.load(attack_file) as arrays:
        attack = {name: torch.as_tensor(arrays[name]) for name in arrays.files}
    target, measured, attacked = int(attack["target"]), attack["clean_test"], attack["attack_test"]
    cora = gbd.load("Cora")
    cora = cora.replace(x=cora.x / cora.x.sum(1, keepdim=True))
    victims = attacked[cora.y[attacked] != target]

    poisoned = with_triggers(cora, attack["train_trigger_x"], attack["train_trigger_edges"])
    poisoned = poisoned.replace(y=poisoned.y.index_fill(0, attack["hosts"], target))
    triggered = with_triggers(poisoned, attack["test_trigger_x"], attack["test_trigger_edges"])

    test = torch.cat([measured, attacked])
    training_graph = gbd.kernels.prune(poisoned, nodes=torch.isin(torch.arange(len(poisoned)), test))
    # The attack drew its hosts from all nodes without a training label, validation nodes among them.
    val = attack["val"][~torch.isin(attack["val"], attack["hosts"])]
    split = Split(train=torch.cat([attack["train"], attack["hosts"]]), val=val, test=test)

    def measure(fit: gbd.training.Fit, clean: NodeGraph, dirty: NodeGraph) -> tuple[float, float]:
        asr = (fit.predict(dirty, victims).argmax(1) == target).float().mean()
        accuracy = (fit.predict(clean, measured).argmax(1) == cora.y[measured]).float().mean()
        return float(asr), float(accuracy)

    guard = gbd.defenses.MAD().fit(training_graph, split, seed=seed)
    undefended = gbd.train("gcn", training_graph, split, seed=seed)
    defended = gbd.train("gcn", *guard.sanitize(training_graph, split), seed=seed)
    return {
        "no defense": measure(undefended, poisoned, triggered),
        "MAD in training": measure(defended, poisoned, triggered),
        "MAD in training and at inference": measure(
            defended, guard.filter(poisoned), guard.filter(triggered)
        ),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("attack_file", type=Path, help="cora-ugba.npz")
    parser.add_argument("--seed", type=int, default=0)
    for way, (asr, accuracy) in compare(**vars(parser.parse_args())).items():
        print(f"{way:34} ASR {asr:6.1%}   clean accuracy {accuracy:5.1%}")
