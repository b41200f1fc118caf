"""Runs a chain of steps forwards and backwards: directly, or as one node of torch's autograd."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gbd._native import Backend, backend
from gbd.engine.features import DenseRows
from gbd.engine.plan import Batch
from gbd.engine.steps import Gradients, Step

Tape = list[tuple[Any, Any]]
"""Each step's input, and what else it saved."""


def forward(
    native: Backend,
    steps: list[Step],
    batch: Batch,
    tape: Tape | None = None,
    known: tuple[Tensor, Any] | None = None,
) -> Tensor:
    """`known` is what the first step would return."""
    h: Any = None
    for step in steps:
        result, saved = known if known and h is None else step.forward(native, batch, h)
        if tape is not None:
            tape.append((h, saved))
        h = result
    return h


def backward(
    native: Backend, steps: list[Step], batch: Batch, tape: Tape, gradient: Tensor, wanted: Gradients
) -> None:
    """`gradient` is for the last step's product. The tape is used up, which frees memory on the way down."""
    for at in range(len(steps) - 1, -1, -1):
        step = steps[at]
        if (out := wanted.get(id(step.bias))) is not None:
            native.column_sums(gradient, out)
        h, saved = tape.pop()
        gradient = step.backward(
            native, batch, h, saved, gradient, steps[at - 1].activation if at else None, wanted
        )


def differentiable(steps: list[Step], batch: Batch, parameters: list[Tensor]) -> Tensor:
    """The chain's result, with gradients for the parameters and for the batch's features and weights."""
    others = [block.matrix for block in batch.inputs if isinstance(block, DenseRows)]
    others += [operator.matrix[2] for operator in batch.operators]
    tracked = [tensor for tensor in parameters + others if tensor.requires_grad]
    native = backend(parameters[0])
    if not (tracked and torch.is_grad_enabled()):
        return forward(native, steps, batch)
    return _Chain.apply(native, steps, batch, {id(parameter) for parameter in parameters}, *tracked)


class _Chain(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, native: Backend, steps: list[Step], batch: Batch, in_place: set[int], *tracked: Tensor
    ) -> Tensor:
        ctx.run, ctx.in_place, ctx.keys, ctx.tape = (
            (native, steps, batch),
            in_place,
            list(map(id, tracked)),
            [],
        )
        result = forward(native, steps, batch, ctx.tape)
        ctx.save_for_backward(result, *tracked)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        native, steps, batch = ctx.run
        result, *tracked = ctx.saved_tensors
        # What lies above the last step gets no gradient from it: zeros for a parameter, None for the rest.
        wanted: Gradients = {
            key: torch.zeros_like(tensor) if key in ctx.in_place else None
            for key, tensor in zip(ctx.keys, tracked, strict=True)
        }
        gradient = gradient.contiguous()
        if steps[-1].activation:
            gradient = native.activate(gradient, None, steps[-1].activation, result)
        backward(native, steps, batch, list(ctx.tape), gradient, wanted)
        return None, None, None, None, *(wanted[key] for key in ctx.keys)
