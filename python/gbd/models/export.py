"""A network as a plain PyG module."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch_geometric import nn as pyg

from gbd.models.layers import ELU

if TYPE_CHECKING:
    from gbd.models.network import Network


class PyGModel(nn.Module):
    """Not a `pyg.Sequential`, whose constructor imports modules by name and rewrites its own class."""

    def __init__(self, network: "Network") -> None:
        super().__init__()
        design, first = network.design, network.layers[0]
        self.pools = design.task == "graph"
        self.convs = nn.ModuleList()
        for layer in network.layers:
            convolution, state = layer.to_pyg(pyg)
            convolution.load_state_dict(state)
            self.convs.append(convolution)
        self.activation = nn.ELU() if first.nonlinearity == ELU else nn.ReLU()
        self.dropout = nn.Dropout(design.dropout)
        self.input_dropout = nn.Dropout(design.dropout if first.drops_inputs and not self.pools else 0.0)
        self.classifier = nn.Linear(*network.weight.shape) if design.head else None
        if self.classifier is not None:
            self.classifier.load_state_dict({"weight": network.weight.T, "bias": network.bias})

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        x = self.input_dropout(x)
        for level, convolution in enumerate(self.convs, start=1):
            x = convolution(x, edge_index)
            if self.classifier is not None or level < len(self.convs):
                x = self.activation(x) if self.pools else self.dropout(self.activation(x))
        if self.pools:
            x = self.dropout(pyg.global_mean_pool(x, batch))
        return x if self.classifier is None else self.classifier(x)


def to_pyg(network: "Network") -> PyGModel:
    with torch.random.fork_rng(devices=[]):  # the new layers draw weights, which are then replaced
        return PyGModel(network).to(network.layers[0].weight.device).train(network.training)
