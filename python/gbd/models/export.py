"""A network as a plain PyG module."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch_geometric import nn as pyg

from gbd._native.layers import ELU

if TYPE_CHECKING:
    from gbd.models.network import Network

# Elsewhere a new layer would draw its weights from the global generator.
_WITHOUT_WEIGHTS = torch.device("meta")


class PyGModel(nn.Module):
    """Not a `pyg.Sequential`, whose constructor imports modules by name and rewrites its own class."""

    def __init__(self, network: "Network") -> None:
        super().__init__()
        design, first = network.design, network.layers[0]
        self.pools = design.pools
        self.convs = nn.ModuleList()
        for layer in network.layers:
            with _WITHOUT_WEIGHTS:
                convolution, state = layer.to_pyg(pyg)
            self.convs.append(_filled(convolution, state, first.weight.device))
        self.activation = nn.ELU() if first.nonlinearity == ELU else nn.ReLU()
        self.dropout = nn.Dropout(design.dropout)
        self.input_dropout = nn.Dropout(design.inner_dropout * first.drops_inputs)
        self.classifier = None
        if design.head:
            head = nn.Linear(len(network.weight), design.classes, device=_WITHOUT_WEIGHTS)
            self.classifier = _filled(
                head, {"weight": network.weight.T, "bias": network.bias}, first.weight.device
            )

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor | None = None) -> Tensor:
        x = self.input_dropout(x)
        for level, convolution in enumerate(self.convs, start=1):
            x = convolution(x, edge_index)
            if self.classifier is not None or level < len(self.convs):
                x = self.activation(x) if self.pools else self.dropout(self.activation(x))
        if self.pools:
            x = self.dropout(pyg.global_mean_pool(x, batch))
        return x if self.classifier is None else self.classifier(x)


def _filled(layer: nn.Module, state: dict[str, Tensor], device: torch.device) -> nn.Module:
    layer.to_empty(device=device).load_state_dict(state)
    return layer


def to_pyg(network: "Network") -> PyGModel:
    return PyGModel(network).train(network.training)
