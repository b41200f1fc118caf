"""A user's PyG module, behind the interface that the loop knows from gbd's own networks."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from gbd.data import Adjacency, GraphSet, NodeGraph
from gbd.data.tensors import as_ids
from gbd.errors import SettingError

Inputs = tuple[tuple[Any, ...], dict[str, Any], Tensor | slice, int]
"""The module's arguments, the rows of its output that are asked for, and how many it must give."""

_PYG_CACHES = ("_cached_edge_index", "_cached_adj_t", "_cached_x", "_cached_h")


class ModulePlan:
    """Builds the arguments that `forward` names: `(data)`, or `(x, edge_index)` and perhaps more."""

    def __init__(self, module: nn.Module, data: GraphSet | NodeGraph) -> None:
        self.data = data
        named = _named_parameters(module)
        required = [p.name for p in named if p.default is p.empty]
        self.takes_data = len(required) == 1 and "edge_index" not in (p.name for p in named)
        self.fields = {p.name: field for p in named[2:] if (field := self._field_for(p, named))}
        self.dtype = next(module.parameters()).dtype

    def _field_for(self, parameter: inspect.Parameter, named: list[inspect.Parameter]) -> str | None:
        name, required = parameter.name, parameter.default is parameter.empty
        if name == "edge_attr" and self.data.edge_attr is not None:
            return name
        if name in ("edge_attr", "edge_weight") and required:
            return "nothing"
        only_guess = required and parameter is named[2] and "batch" not in (p.name for p in named)
        if self.data.task == "graph" and (name == "batch" or only_guess):
            return "batch"
        if required:
            raise SettingError(
                f"the model's forward needs {name!r}; gbd gives x, edge_index, edge_attr and batch"
            )
        return None

    def rows(self, ids: Any) -> Tensor:
        return as_ids(ids, len(self.data), "ids").to(self.data.device)

    def cut(self, rows: Tensor) -> Inputs:
        part = self.data.select(rows) if isinstance(self.data, GraphSet) else _copy_of(self.data)
        wanted = slice(None) if isinstance(part, GraphSet) else rows
        x = part.x.to_dense().to(self.dtype)
        if self.takes_data:
            whole = part.to_pyg_batch() if isinstance(part, GraphSet) else part.to_pyg()
            whole.x, whole.y = x, None
            return (whole,), {}, wanted, len(part)
        named = {name: getattr(part, field, None) for name, field in self.fields.items()}
        return (x, part.edge_index), named, wanted, len(part)


def _copy_of(graph: NodeGraph) -> NodeGraph:
    """A module may work in place, so it never gets the caller's own tensors."""
    return graph.trusted_replace(
        x=graph.x.clone(),
        edge_attr=None if graph.edge_attr is None else graph.edge_attr.clone(),
        adjacency=Adjacency.trusted(graph.adjacency.offsets, graph.adjacency.neighbors),  # its own edge_index
    )


def forget_graph(module: nn.Module) -> None:
    """PyG's `cached=True` layers answer for the first graph that they saw, and would never see a trigger."""
    for layer in module.modules():
        if stored := [name for name in vars(layer) if name in _PYG_CACHES]:
            vars(layer).update(dict.fromkeys(stored), cached=False)


def _named_parameters(module: nn.Module) -> list[inspect.Parameter]:
    from torch_geometric.nn import Sequential  # slow to import, and gbd's own models need none of PyG

    if isinstance(module, Sequential):  # its forward takes *args
        return [
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD)
            for name in module.signature.param_dict
        ]
    parameters = inspect.signature(module.forward).parameters.values()
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def run_module(module: nn.Module, inputs: Inputs) -> Tensor:
    arguments, named, wanted, rows = inputs
    logits = module(*arguments, **named)
    if not isinstance(logits, Tensor) or logits.dim() != 2 or len(logits) != rows:
        found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise SettingError(
            f"the model must return a row of logits for each graph or node, [{rows}, classes], not {found}"
        )
    return logits[wanted].float().contiguous()


def check_classes(logits: int, classes: int) -> None:
    if logits != classes:
        raise SettingError(f"the model gives {logits} logits, but the data has {classes} classes")


class ModuleStepper:
    """`Stepper` for any module, on torch's autograd and Adam."""

    def __init__(self, module: nn.Module, lr: float, weight_decay: float, data: GraphSet | NodeGraph) -> None:
        self.module, self.classes = module, data.num_classes
        self.optimiser = torch.optim.Adam(module.parameters(), lr, weight_decay=weight_decay, fused=True)
        self.totals = torch.zeros(2, dtype=torch.float64, device=data.device)

    def step(self, batch: Inputs, y: Tensor, loss: Callable[[Tensor], Tensor] | None = None) -> None:
        self.optimiser.zero_grad()
        logits = run_module(self.module if self.module.training else self.module.train(), batch)
        check_classes(logits.shape[1], self.classes)
        value = cross_entropy(logits, y) if loss is None else loss(logits)
        value.backward()
        self.optimiser.step()
        self.totals[0] += value.detach() * len(y)

    @torch.no_grad()
    def logits(self, batch: Inputs) -> Tensor:
        return run_module(self.module.eval(), batch)

    def snapshot(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self.module.state_dict().items()}

    def restore(self, snapshot: dict[str, Tensor]) -> None:
        self.module.load_state_dict(snapshot)
