"""How vulnerable is your own PyG model, on your own graphs?

python examples/attack_your_model.py [NAME OR PATH]
"""

import sys

from torch import Tensor, nn
from torch_geometric.nn import GraphConv, global_add_pool

import gbd


class MyModel(nn.Module):
    def __init__(self, num_features: int, num_classes: int) -> None:
        super().__init__()
        self.first, self.second = GraphConv(num_features, 32), GraphConv(32, 32)
        self.classifier = nn.Linear(32, num_classes)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        h = self.second(self.first(x, edge_index).relu(), edge_index).relu()
        return self.classifier(global_add_pool(h, batch))


def main(source: str = "synthetic-molecules") -> None:
    # For a PyG data set in memory: gbd.GraphSet.from_pyg(dataset)
    data, split = gbd.evaluation.prepare(gbd.load(source), seed=0)
    backdoor = gbd.attacks.LongDistance(target=1, rate=0.1, select="confidence").fit(data, split, seed=0)
    record = gbd.evaluate(backdoor, model=MyModel, seed=0, epochs=30, lr=0.003)
    for metric in ("asr", "asr_clean_model", "untriggered_rate", "clean_accuracy", "cad"):
        print(f"{metric}: {record[metric]:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
