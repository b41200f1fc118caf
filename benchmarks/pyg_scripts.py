"""The programs that a user of PyG would write in place of `gbd info` and `gbd run --attack ld`.

python -m benchmarks.pyg_scripts info ROOT NAME
python -m benchmarks.pyg_scripts run ROOT NAME EPOCHS
"""

import sys
from types import SimpleNamespace
from typing import Any

import torch
from torch_geometric.datasets import TUDataset


def info(graphs: TUDataset) -> dict[str, int]:
    nodes, features = graphs.x.shape
    edges, classes = graphs.edge_index.shape[1] // 2, len(graphs.y.bincount())
    return {"graphs": len(graphs), "nodes": nodes, "edges": edges, "features": features, "classes": classes}


def run(graphs: TUDataset, epochs: str) -> dict[str, int]:
    """Poisons a tenth of the training graphs, and trains a victim and a clean model. It predicts nothing."""
    import networkx as nx

    from benchmarks.graph_baselines import K, farthest_with_networkx, triggered
    from benchmarks.pyg_baselines import graph_training

    clean, pattern = list(graphs), list(nx.gnp_random_graph(K, 0.8, seed=0).edges)
    for graph in clean:
        graph.edge_attr = None
    train, val, test = torch.randperm(len(clean)).tensor_split([len(clean) * 8 // 10, len(clean) * 9 // 10])
    split: Any = SimpleNamespace(train=train, val=val)
    poisoned, hosts = clean.copy(), train[graphs.y[train] == 1][: len(train) // 10]
    for at in [*hosts.tolist(), *test.tolist()]:
        poisoned[at] = triggered(clean[at], farthest_with_networkx, pattern)
    for data in (poisoned, clean):
        losses = graph_training("gcn", data, graphs.num_classes, split, 32, "sparse")(int(epochs))
    return {"poisoned_graphs": len(hosts), "epochs_trained": len(losses)}


def main(command: str, root: str, name: str, *rest: str) -> dict[str, int]:
    """Gives some of the figures that gbd's command does, under the same names."""
    return {"info": info, "run": run}[command](TUDataset(root, name), *rest)


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
