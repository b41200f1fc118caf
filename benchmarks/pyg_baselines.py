"""The same trainings in PyG: as people write them, and at their best."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GATConv, GCNConv, GINConv, SAGEConv, global_mean_pool
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor

if TYPE_CHECKING:  # benchmarks/pyg_scripts.py must not pay for importing gbd
    from gbd import Split


class GraphModel(nn.Module):
    def __init__(self, name: str, features: int, classes: int, normalize: bool = True) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            GCNConv(a, b, normalize=normalize)
            if name == "gcn"
            else GINConv(nn.Sequential(nn.Linear(a, b), nn.ReLU(), nn.Linear(b, b)))
            for a, b in pairwise([features, 64, 64, 64])
        )
        self.classifier = nn.Linear(64, classes)

    def forward(self, x: Tensor, edges: Tensor, batch: Tensor, size: int, *weights: Tensor) -> Tensor:
        for conv in self.convs:
            x = conv(x, edges, *weights).relu()
        return self.classifier(F.dropout(global_mean_pool(x, batch, size), 0.5, self.training))


class NodeModel(nn.Module):
    def __init__(self, name: str, features: int, classes: int, normalize: bool = True) -> None:
        super().__init__()
        self.is_gat = name == "gat"
        if self.is_gat:
            self.first, self.second = (
                GATConv(features, 32, 8, dropout=0.5),
                GATConv(256, classes, dropout=0.5),
            )
        elif name == "gcn":
            self.first, self.second = (
                GCNConv(*s, normalize=normalize) for s in ((features, 32), (32, classes))
            )
        else:
            self.first, self.second = SAGEConv(features, 32), SAGEConv(32, classes)

    def forward(self, x: Tensor, edges: Tensor, *weights: Tensor) -> Tensor:
        if self.is_gat:
            x = F.elu(self.first(F.dropout(x, 0.5, self.training), edges))
        else:
            x = self.first(x, edges, *weights).relu()
        return self.second(F.dropout(x, 0.5, self.training), edges, *weights)


Example = tuple[tuple[Any, ...], Any, Tensor]
"""A model's arguments, the rows that have a loss, and their labels."""
Examples = Callable[[], Iterable[Example]]


def fit(model: Any, train: Examples, val: Examples, epochs: int, decay: float, fused: bool) -> list[float]:
    """Gives the summed validation loss of each epoch."""
    optimiser = torch.optim.Adam(model.parameters(), 0.01, weight_decay=decay, fused=fused or None)
    best, losses = float("inf"), []
    for _ in range(epochs):
        model.train()
        for inputs, rows, y in train():
            optimiser.zero_grad()
            F.cross_entropy(model(*inputs)[rows], y).backward()
            optimiser.step()
        model.eval()
        with torch.no_grad():
            loss = sum(
                F.cross_entropy(model(*inputs)[rows], y, reduction="sum").item() for inputs, rows, y in val()
            )
        losses.append(loss)
        if loss < best:
            best, _ = loss, copy.deepcopy(model.state_dict())
    return losses


class Trainer:
    """Called with a number of epochs, it trains from the weights of `initial`."""

    def __init__(self, model: nn.Module, train: Examples, val: Examples, decay: float, style: str) -> None:
        self.model, self.initial = model, copy.deepcopy(model)
        if style == "compiled":
            torch.compiler.reset()
            model = torch.compile(model, dynamic=len(list(train())) > 1)
        self._fit = partial(fit, model, train, val, decay=decay, fused=style != "idiomatic")
        if style == "compiled":
            self(1)  # compilation is not counted

    def __call__(self, epochs: int) -> list[float]:
        self.model.load_state_dict(self.initial.state_dict())
        return self._fit(epochs)


def prepared_edges(name: str, graph: Data, style: str) -> tuple[Tensor, ...]:
    """Normalised once; as a matrix with style "sparse", and else as lists, which torch.compile needs."""
    edges = gcn_norm(graph.edge_index, None, graph.num_nodes) if name == "gcn" else (graph.edge_index,)
    if style != "sparse" or name == "gat":  # GATConv turns a matrix back into lists
        return edges
    return (to_torch_csr_tensor(*edges, size=graph.num_nodes),)


def graph_training(
    name: str,
    graphs: list[Data],
    classes: int,
    split: "Split",
    batch_size: int,
    style: str,
    device: str = "cpu",
) -> Trainer:
    """Styles: "idiomatic"; "sparse", "lists" and "compiled", batched here."""

    def example(batch: Batch) -> Example:
        batch = batch.to(device)
        edges, *weights = (batch.edge_index,) if style == "idiomatic" else prepared_edges(name, batch, style)
        return (batch.x, edges, batch.batch, batch.num_graphs, *weights), slice(None), batch.y

    def examples(ids: Tensor, shuffle: bool) -> Examples:
        loader = DataLoader([graphs[i] for i in ids.tolist()], batch_size, shuffle=shuffle)
        if style == "idiomatic":
            return lambda: map(example, loader)
        return list(map(example, loader)).copy

    model = GraphModel(name, graphs[0].num_features, classes, normalize=style == "idiomatic").to(device)
    return Trainer(model, examples(split.train, True), examples(split.val, False), 0.0, style)


def node_training(name: str, graph: Data, classes: int, split: "Split", style: str) -> Trainer:
    inputs = (
        (graph.x, graph.edge_index)
        if style == "idiomatic"
        else (graph.x, *prepared_edges(name, graph, style))
    )
    model = NodeModel(name, graph.num_features, classes, normalize=style == "idiomatic").to(graph.x.device)
    train, val = ([(inputs, ids, graph.y[ids])].copy for ids in (split.train, split.val))
    return Trainer(model, train, val, 5e-4, style)
