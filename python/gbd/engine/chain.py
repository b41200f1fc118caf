"""Runs a chain of steps forwards and backwards: directly, or as one node of torch's autograd."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gbd._native import backend
from gbd.engine.features import DenseRows
from gbd.engine.plan import Batch
from gbd.engine.steps import Gradients, Pass, Propagate, Step, Trace

Tape = list[Trace]


def forward(steps: list[Step], run: Pass, tape: Tape | None = None, first: Trace | None = None) -> Tensor:
    """`first` is the first step's trace, if that is known."""
    h: Any = None
    for step in steps:
        trace = first if first and h is None else step.forward(run, h)
        h = trace.result
        if tape is not None:
            tape.append(Trace(None, trace.input, trace.scores))  # the next step keeps the result if it must
    return h


def backward(steps: list[Step], run: Pass, tape: Tape, gradient: Tensor) -> None:
    """`gradient` is for the last step's product. The tape is used up, which frees memory on the way down."""
    for at in range(len(steps) - 1, -1, -1):
        step = steps[at]
        if (out := run.wanted.get(id(step.bias))) is not None:
            run.native.column_sums(gradient, out)
        gradient = step.backward(run, tape.pop(), gradient, steps[at - 1].activation if at else None)


def differentiable(steps: list[Step], batch: Batch, parameters: list[Tensor]) -> Tensor:
    """The chain's result, with gradients for the parameters and for the batch's features and weights."""
    others = [block.matrix for block in batch.inputs if isinstance(block, DenseRows)]
    others += [operator.matrix.weights for operator in batch.operators]
    tracked = [tensor for tensor in parameters + others if tensor.requires_grad]
    run = Pass(backend(parameters[0]), batch, {})
    if not (tracked and torch.is_grad_enabled()):
        return forward(steps, run)
    return _Chain.apply(steps, run, set(map(id, parameters)), *tracked)


class Aggregated(NamedTuple):
    """A layer's `summed = operator @ sent`, with a loss's gradient for both."""

    sent: Tensor
    summed: Tensor
    by_sent: Tensor
    by_summed: Tensor


@torch.no_grad()
def aggregations(steps: list[Step], batch: Batch, by_logits: Callable[[Tensor], Tensor]) -> list[Aggregated]:
    """From the last layer down. `by_logits` gives the loss's gradient for the logits."""
    run = Pass(backend(batch.operators[0].matrix.weights), batch, {})
    tape: Tape = []
    gradient, found = by_logits(forward(steps, run, tape)), []
    for at in range(len(steps) - 1, 0, -1):
        step, sent = steps[at], tape[at].input
        by_input = step.backward(run, tape[at], gradient, steps[at - 1].activation)
        if isinstance(step, Propagate) and step.level < batch.plan.depth:
            summed = run.native.sparse_product(batch.operators[step.level].matrix, sent, None, None, None)
            found.append(Aggregated(sent, summed, by_input, gradient))
        gradient = by_input
    return found


class _Chain(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, steps: list[Step], run: Pass, parameters: set[int], *tracked: Tensor) -> Tensor:
        ctx.steps, ctx.run, ctx.parameters, ctx.keys = steps, run, parameters, list(map(id, tracked))
        ctx.tape = []
        result = forward(steps, run, ctx.tape)
        ctx.save_for_backward(result, *tracked)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        result, *tracked = ctx.saved_tensors
        # What lies above the last step gets no gradient from it: zeros for a parameter, None for the rest.
        wanted: Gradients = {
            key: torch.zeros_like(tensor) if key in ctx.parameters else None
            for key, tensor in zip(ctx.keys, tracked, strict=True)
        }
        run, gradient = Pass(ctx.run.native, ctx.run.batch, wanted), gradient.contiguous()
        if activation := ctx.steps[-1].activation:
            gradient = run.native.activate(gradient, None, activation, result)
        backward(ctx.steps, run, list(ctx.tape), gradient)
        return None, None, None, *(wanted[key] for key in ctx.keys)
