"""How vulnerable is your own PyG model, on your own data? For a set of graphs, or for the nodes of one.

python examples/attack_your_model.py [NAME OR PATH]...
"""

import sys

from torch import Tensor, nn
from torch_geometric.nn import GCNConv, GraphConv, global_add_pool

import gbd


class GraphModel(nn.Module):
    def __init__(self, num_features: int, num_classes: int) -> None:
        super().__init__()
        self.first, self.second = GraphConv(num_features, 32), GraphConv(32, 32)
        self.classifier = nn.Linear(32, num_classes)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        h = self.second(self.first(x, edge_index).relu(), edge_index).relu()
        return self.classifier(global_add_pool(h, batch))


class NodeModel(nn.Module):
    def __init__(self, num_features: int, num_classes: int) -> None:
        super().__init__()
        self.first, self.second = GCNConv(num_features, 32), GCNConv(32, num_classes)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.second(self.first(x, edge_index).relu(), edge_index)


def measure(data: gbd.GraphSet | gbd.NodeGraph) -> None:
    data, split = gbd.evaluation.prepare(data, seed=0)
    if data.task == "graph":
        backdoor = gbd.attacks.LongDistance(target=1, rate=0.1, select="confidence").fit(data, split, seed=0)
        record = gbd.evaluate(backdoor, model=GraphModel, seed=0, epochs=30, lr=0.003)
    else:
        backdoor = gbd.attacks.GTA(target=1, epochs=40).fit(data, split, seed=0)
        record = gbd.evaluate(backdoor, model=NodeModel, seed=0, epochs=60)
    for metric in ("asr", "asr_clean_model", "untriggered_rate", "clean_accuracy", "cad"):
        print(f"{data.task} {metric}: {record[metric]:.1%}")


if __name__ == "__main__":
    # For PyG data in memory: gbd.GraphSet.from_pyg(dataset), or gbd.NodeGraph.from_pyg(dataset[0])
    for source in sys.argv[1:] or ["synthetic-molecules", "synthetic-citations"]:
        measure(gbd.load(source))
