"""A stack of layers, for graph or for node classification."""

from collections.abc import Callable
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from gbd._native.layers import IDENTITY, Activation
from gbd._utils.global_state import torch_defaults
from gbd.data import GraphSet, NodeGraph
from gbd.data.tensors import as_ids
from gbd.engine import chain
from gbd.engine.plan import Batch, Plan
from gbd.engine.repeatable import rows_at
from gbd.engine.steps import Multiply, Project, Propagate, Step
from gbd.errors import DataError, SettingError
from gbd.models.architecture import Architecture
from gbd.models.layers import LAYERS, Layer, linear


class Network(nn.Module):
    """Graphs: layers, mean pooling, dropout, a linear classifier. Nodes: layers with dropout between them."""

    @torch_defaults()
    def __init__(self, design: Architecture, seed: int = 0) -> None:
        super().__init__()
        self.design = design
        generator = torch.Generator().manual_seed(seed)
        layers: list[Layer] = []
        for level in range(design.layers):
            inputs = layers[-1].outputs if layers else design.features
            classes = design.classes if level == design.layers - 1 and not design.head else None
            layers.append(LAYERS[design.name](inputs, classes, design, generator))
        self.layers: Any = nn.ModuleList(layers)
        if design.head:
            self.weight, self.bias = linear(layers[-1].outputs, design.classes, generator)

    @property
    def depth(self) -> int:
        """The number of hops that a node's output depends on."""
        return self.design.layers

    @torch_defaults()
    def plan(
        self,
        data: GraphSet | NodeGraph,
        *,
        compress: bool = True,
        ids: Any = None,
        degree: Tensor | None = None,
    ) -> Plan:
        """Prepare the data for any network of this kind and depth.

        `compress` merges the equal nodes of a graph set; `ids` then limits the plan to those graphs.
        `degree` gives each node's number of neighbours in a larger graph that this one is cut from.
        """
        if (data.task, data.num_features) != (self.design.task, self.design.features):
            raise DataError(
                f"the model classifies {self.design.task}s from {self.design.features} features, "
                f"but the data has {data.task}s with {data.num_features}"
            )
        ids = None if ids is None else as_ids(ids, len(data), "ids")
        return Plan(data, self.layers[0], self.depth, compress=compress, ids=ids, degree=degree)

    def steps(self, clock: Tensor | None = None, seed: int = 0, *, depth: int | None = None) -> list[Step]:
        """The chain, or its first `depth` layers; with dropout if a `clock` gives the step to draw for."""
        design, salts = self.design, count(seed << 8 & 2**64 - 1)
        rate, inner_rate = (0.0, 0.0) if clock is None else (design.dropout, design.inner_dropout)

        def activation(nonlinearity: int, rate: float) -> Activation | None:
            return (
                Activation(nonlinearity, rate, next(salts) % 2**64, clock) if nonlinearity or rate else None
            )

        steps: list[Step] = []
        for level, layer in enumerate(self.layers[:depth]):
            if level:
                steps.append(Multiply(layer.weight))
            else:
                steps.append(Project(layer.weight, activation(IDENTITY, inner_rate * layer.drops_inputs)))
            hidden = design.head or level < design.layers - 1
            after = activation(layer.nonlinearity, inner_rate) if hidden else None
            steps += layer.steps(level, after, activation(IDENTITY, inner_rate))
        if depth is None and design.pools:
            steps.append(Propagate(design.layers, activation=activation(IDENTITY, rate)))
        if depth is None and design.head:
            steps.append(Multiply(self.weight, bias=self.bias))
        return steps

    def forward(
        self,
        batch: Batch,
        x: Tensor | None = None,
        edge_weight: Tensor | None = None,
        layer: int | None = None,
        *,
        projected: Tensor | None = None,
    ) -> Tensor:
        """The logits of a batch or, for nodes, the activations of a `layer`, counted from 1.

        `x` stands in for the features of the data's last `len(x)` nodes, and `projected` for their product
        with `layers[0].weight`. `edge_weight` goes with the data's `edge_index`. All three take gradients.
        """
        self._check_inputs(batch, x, edge_weight, projected)
        if layer is not None and (self.design.pools or not 1 <= layer <= self.depth):
            raise SettingError(f"layer must be from 1 to {self.depth}, in a network for nodes")
        drops = self.training and self.design.dropout > 0
        if projected is not None and drops and self.layers[0].drops_inputs:
            raise SettingError("projected rows cannot take GAT's input dropout: give x, or call eval()")
        parameters: list[Tensor] = list(self.parameters())
        clock = torch.randint(2**62, (1,), device=parameters[0].device) if drops else None
        varied = batch.varied(x, projected, edge_weight)
        result = chain.differentiable(self.steps(clock, depth=layer), varied, parameters)
        return result if layer is None else rows_at(result, batch.places(layer))

    def aggregations(self, batch: Batch, by_logits: Callable[[Tensor], Tensor]) -> list[chain.Aggregated]:
        """From the last layer down: what each one's nodes send and what they sum, and a gradient for both.

        `by_logits` turns the logits, without dropout, into a loss's gradient for them. Not for GAT.
        """
        return chain.aggregations(self.steps(), batch, by_logits)

    def _check_inputs(
        self, batch: Batch, x: Tensor | None, edge_weight: Tensor | None, projected: Tensor | None
    ) -> None:
        if not isinstance(batch, Batch):
            raise TypeError("a Network takes network.plan(data).batch(ids); for PyG's inputs, use to_pyg()")
        for field in ("name", "task", "features", "layers", "self_loops"):
            ours, theirs = getattr(self.design, field), getattr(batch.plan.layer.design, field)
            if ours != theirs:
                raise SettingError(f"batch was planned for a network with {field} {theirs!r}, not {ours!r}")
        inputs, outputs = self.layers[0].weight.shape
        for name, value, row in (
            ("x", x, (inputs,)),
            ("projected", projected, (outputs,)),
            ("edge_weight", edge_weight, ()),
        ):
            if value is None:
                continue
            if not isinstance(value, Tensor) or value.dtype != torch.float32 or value.is_sparse:
                raise TypeError(f"{name} must be a dense float32 tensor")
            if row and value.shape[1:] != row:
                raise DataError(f"{name} must have shape [rows, {row[0]}], not {list(value.shape)}")

    @torch_defaults()
    def to_pyg(self) -> nn.Module:
        """The same model, of PyG's and torch's layers alone: `module(x, edge_index, batch=None)`."""
        from gbd.models.export import to_pyg

        return to_pyg(self)
