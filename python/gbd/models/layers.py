"""GCN, GIN, GraphSAGE and GAT layers. Weights are stored [inputs, outputs], and initialised as in PyG.

Every layer multiplies by `weight` first, while there are fewest rows, and then runs its `steps`.
"""

import math
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor, nn

from gbd import engine
from gbd._native.layers import ELU, RECTIFY, RELU, Activation
from gbd.engine.neighbourhood import Messages
from gbd.engine.repeatable import rows_at
from gbd.engine.steps import Attend, Multiply, Propagate, Step
from gbd.models.architecture import Architecture


def uniform(bound: float, generator: Generator, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))


def linear(inputs: int, outputs: int, generator: Generator) -> tuple[nn.Parameter, nn.Parameter]:
    weight, bias = engine.linear(inputs, outputs, generator)
    return nn.Parameter(weight), nn.Parameter(bias)


def glorot(inputs: int, outputs: int, generator: Generator) -> nn.Parameter:
    return uniform(math.sqrt(6 / (inputs + outputs)), generator, inputs, outputs)


class Layer(nn.Module):
    """`classes` is the width of a layer that gives logits, and None for a hidden one."""

    nonlinearity: ClassVar[int] = RELU
    parts: ClassVar[int] = 1
    reads_own_entry: ClassVar[bool] = False
    drops_inputs: ClassVar[bool] = False

    weight: nn.Parameter
    bias: nn.Parameter

    def __init__(self, inputs: int, classes: int | None, design: Architecture, generator: Generator) -> None:
        super().__init__()
        self.design, self.inputs = design, inputs
        self.outputs = classes or design.hidden * design.heads
        self.initialise(classes is not None, generator)

    def initialise(self, last: bool, generator: Generator) -> None:
        raise NotImplementedError

    def coefficients(self, messages: Messages) -> tuple[Tensor, Tensor]:
        """The operator's weights: for each node's own entry, and for each message."""
        raise NotImplementedError

    def steps(self, level: int, activation: Activation | None, dropout: Activation | None) -> list[Step]:
        return [Propagate(level, self.parts, bias=self.bias, activation=activation)]

    def to_pyg(self, layers: Any) -> tuple[nn.Module, dict[str, Tensor]]:
        """The same layer from `torch_geometric.nn`, and its state."""
        raise NotImplementedError


class GCN(Layer):
    def initialise(self, last: bool, generator: Generator) -> None:
        self.weight = glorot(self.inputs, self.outputs, generator)
        self.bias = nn.Parameter(torch.zeros(self.outputs))

    def coefficients(self, messages: Messages) -> tuple[Tensor, Tensor]:
        own = torch.full_like(messages.unseen, self.design.self_loops)
        own[messages.receiver[messages.receiver == messages.sender]] = 0  # it has a loop already
        degree = own + messages.unseen + messages.total(messages.weight)
        scale = torch.where(degree > 0, degree, 1).rsqrt() * (degree > 0)
        edges = rows_at(scale, messages.receiver).mul_(rows_at(scale, messages.sender))
        return own * scale * scale, edges.mul_(messages.weight)

    def to_pyg(self, layers: Any) -> tuple[nn.Module, dict[str, Tensor]]:
        layer = layers.GCNConv(self.inputs, self.outputs, add_self_loops=self.design.self_loops)
        return layer, {"lin.weight": self.weight.T, "bias": self.bias}


class GIN(Layer):
    """Linear, ReLU, linear, with ε = 0. The sum commutes with the first linear map."""

    def initialise(self, last: bool, generator: Generator) -> None:
        self.weight, self.inner_bias = linear(self.inputs, self.design.hidden, generator)
        self.outer_weight, self.bias = linear(self.design.hidden, self.outputs, generator)

    def coefficients(self, messages: Messages) -> tuple[Tensor, Tensor]:
        return torch.ones_like(messages.unseen), messages.weight

    def steps(self, level: int, activation: Activation | None, dropout: Activation | None) -> list[Step]:
        return [
            Propagate(level, bias=self.inner_bias, activation=RECTIFY),
            Multiply(self.outer_weight, bias=self.bias, activation=activation),
        ]

    def to_pyg(self, layers: Any) -> tuple[nn.Module, dict[str, Tensor]]:
        hidden = self.design.hidden
        mlp = nn.Sequential(nn.Linear(self.inputs, hidden), nn.ReLU(), nn.Linear(hidden, self.outputs))
        inner = {"nn.0.weight": self.weight.T, "nn.0.bias": self.inner_bias}
        outer = {"nn.2.weight": self.outer_weight.T, "nn.2.bias": self.bias}
        return layers.GINConv(mlp), {**inner, **outer, "eps": self.bias.new_zeros(1)}


class SAGE(Layer):
    """`weight` is the matrix for the node itself beside the one for the mean of its neighbours."""

    parts = 2

    def initialise(self, last: bool, generator: Generator) -> None:
        self.weight, _ = linear(self.inputs, 2 * self.outputs, generator)
        self.bias = uniform(max(self.inputs, 1) ** -0.5, generator, self.outputs)

    def coefficients(self, messages: Messages) -> tuple[Tensor, Tensor]:
        degree = messages.unseen + messages.total(messages.weight)
        degree = torch.where(degree > 0, degree, 1)
        return torch.ones_like(messages.unseen), messages.weight / rows_at(degree, messages.receiver)

    def to_pyg(self, layers: Any) -> tuple[nn.Module, dict[str, Tensor]]:
        own, neighbours = self.weight.T.chunk(2)
        state = {"lin_r.weight": own, "lin_l.weight": neighbours, "lin_l.bias": self.bias}
        return layers.SAGEConv(self.inputs, self.outputs), state


class GAT(Layer):
    """Heads are concatenated; a layer that gives logits has one. An edge weight is a multiplicity."""

    nonlinearity = ELU
    reads_own_entry = True
    drops_inputs = True

    def initialise(self, last: bool, generator: Generator) -> None:
        self.heads = 1 if last else self.design.heads
        width = self.outputs // self.heads
        self.weight = glorot(self.inputs, self.outputs, generator)
        self.vectors = uniform(math.sqrt(6 / (self.heads + width)), generator, 2 * self.heads, width)
        self.bias = nn.Parameter(torch.zeros(self.outputs))

    def coefficients(self, messages: Messages) -> tuple[Tensor, Tensor]:
        return torch.ones_like(messages.unseen), messages.weight * (messages.receiver != messages.sender)

    def steps(self, level: int, activation: Activation | None, dropout: Activation | None) -> list[Step]:
        return [Attend(level, self.vectors, dropout, bias=self.bias, activation=activation)]

    def to_pyg(self, layers: Any) -> tuple[nn.Module, dict[str, Tensor]]:
        layer = layers.GATConv(
            self.inputs, self.outputs // self.heads, self.heads, dropout=self.design.inner_dropout
        )
        sources, targets = self.vectors[None].chunk(2, dim=1)
        return layer, {"lin.weight": self.weight.T, "att_src": sources, "att_dst": targets, "bias": self.bias}


LAYERS: dict[str, type[Layer]] = {"gcn": GCN, "gin": GIN, "sage": SAGE, "gat": GAT}
