"""The steps that a network is a chain of. Each is a linear map with its bias and activation fused in.

A step's backward pass is given the gradient for its product, before the activation, and returns the same
for the step below: it applies that step's derivative while its own result is still in cache.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gbd._native import Backend, host
from gbd._native.layers import Activation
from gbd.engine.features import Block, DenseRows
from gbd.engine.operator import Operator
from gbd.engine.plan import Batch

Gradients = dict[int, Tensor | None]
"""By the id of each tensor that wants a gradient. Parameters' are written in place; others start as None."""


@dataclass(slots=True)
class Pass:
    """What all steps share in one run of a chain."""

    native: Backend
    batch: Batch
    wanted: Gradients


@dataclass(slots=True)
class Trace:
    """What a step's forward pass made, and what its backward pass needs."""

    result: Any
    input: Any
    scores: Any = None
    """Attention's."""


@dataclass(slots=True, kw_only=True)
class Step:
    bias: Tensor | None = None
    activation: Activation | None = None

    def forward(self, run: Pass, h: Any) -> Trace:
        raise NotImplementedError

    def backward(self, run: Pass, trace: Trace, gradient: Tensor, below: Activation | None) -> Any:
        """`below` is the activation that made this step's input."""
        raise NotImplementedError


@dataclass(slots=True)
class Project(Step):
    """The features, after dropout, times a weight."""

    weight: Tensor
    dropout: Activation | None = None

    def forward(self, run: Pass, h: None) -> Trace:
        blocks = run.batch.inputs
        if self.dropout:
            blocks = [self._dropped(run.native, block, at) for at, block in enumerate(blocks)]
        products = [self._product(run.native, block) for block in blocks]
        return Trace(products[0] if len(products) == 1 else torch.cat(products), blocks)

    def backward(self, run: Pass, trace: Trace, gradient: Tensor, below: Activation | None) -> None:
        blocks, native = trace.input, run.native
        pieces = [gradient] if len(blocks) == 1 else gradient.split(list(map(_length, blocks)))
        if (total := run.wanted.get(id(self.weight))) is not None:
            self._weight_gradient(native, blocks[0], pieces[0], total)
            for block, piece in zip(blocks[1:], pieces[1:], strict=True):
                total += self._weight_gradient(native, block, piece, torch.empty_like(total))
        last, piece = run.batch.inputs[-1], pieces[-1]
        if isinstance(last, DenseRows) and id(last.matrix) in run.wanted:
            if not last.projected:
                dropout = self._salted(len(blocks) - 1)
                piece = native.dense_product(piece, None, self.weight, True, None, dropout, None)
            if last.rows is not None and len(last.rows) < len(last.matrix):
                piece = torch.zeros_like(last.matrix).index_copy_(0, last.rows.long(), piece)
            run.wanted[id(last.matrix)] = piece

    def _product(self, native: Backend, block: Block) -> Tensor:
        if isinstance(block, Operator):
            return native.sparse_product(block.matrix, self.weight, None, None, None)
        if block.projected:
            return native.activate(block.matrix, block.rows, None, None)
        return native.dense_product(block.matrix, block.rows, self.weight, False, None, None, None)

    def _weight_gradient(self, native: Backend, block: Block, gradient: Tensor, out: Tensor) -> Tensor:
        if isinstance(block, Operator):
            return out.copy_(native.sparse_product(block.transposed, gradient, None, None, None))
        if block.projected:
            return out.zero_()
        native.weight_gradient(block.matrix, block.rows, gradient, out)
        return out

    def _dropped(self, native: Backend, block: Block, at: int) -> Block:
        if isinstance(block, Operator):  # a zero stays one, so only the stored values need a mask
            values = native.activate(block.matrix.weights[None], None, self._salted(at), None)
            dropped = block.with_weights(values[0])
            return dropped if values.is_cuda else Operator(host().drop_zeros(dropped.matrix))
        return DenseRows(native.activate(block.matrix, block.rows, self._salted(at), None), None)

    def _salted(self, block: int) -> Activation | None:
        return self.dropout and self.dropout._replace(seed=self.dropout.seed ^ block << 32)


@dataclass(slots=True)
class Multiply(Step):
    """The input times a weight."""

    weight: Tensor

    def forward(self, run: Pass, h: Tensor) -> Trace:
        return Trace(
            run.native.dense_product(h, None, self.weight, False, self.bias, self.activation, None), h
        )

    def backward(self, run: Pass, trace: Trace, gradient: Tensor, below: Activation | None) -> Tensor:
        h = trace.input
        if (out := run.wanted.get(id(self.weight))) is not None:
            run.native.weight_gradient(h, None, gradient, out)
        return run.native.dense_product(gradient, None, self.weight, True, None, below, h if below else None)


@dataclass(slots=True)
class Propagate(Step):
    """One of the batch's operators times the input, each of whose rows may be several parts side by side."""

    level: int
    parts: int = 1

    def forward(self, run: Pass, h: Tensor) -> Trace:
        if self.parts > 1:
            h = h.view(-1, h.shape[1] // self.parts)
        matrix = run.batch.operators[self.level].matrix
        return Trace(run.native.sparse_product(matrix, h, self.bias, self.activation, None), h)

    def backward(self, run: Pass, trace: Trace, gradient: Tensor, below: Activation | None) -> Tensor:
        operator, h = run.batch.operators[self.level], trace.input
        if (key := id(operator.matrix.weights)) in run.wanted:
            run.wanted[key] = run.native.entry_gradient(operator.matrix, gradient, h)
        result = run.native.sparse_product(operator.transposed, gradient, None, below, h if below else None)
        return result.view(-1, h.shape[1] * self.parts) if self.parts > 1 else result


@dataclass(slots=True)
class Attend(Step):
    """Attention over the entries of one of the batch's operators. The step below has no activation."""

    level: int
    vectors: Tensor
    dropout: Activation | None = None

    def forward(self, run: Pass, h: Tensor) -> Trace:
        matrix = run.batch.operators[self.level].matrix
        result, scores = run.native.attend(matrix, h, self.vectors, self.dropout, self.bias, self.activation)
        return Trace(result, h, scores)

    def backward(self, run: Pass, trace: Trace, gradient: Tensor, below: Activation | None) -> Tensor:
        operator, h = run.batch.operators[self.level], trace.input
        key = id(operator.matrix.weights)
        by_input, by_scores, by_weights = run.native.attend_backward(
            operator.matrix,
            h,
            self.vectors,
            self.dropout,
            operator.reversed,
            trace.scores,
            gradient,
            key in run.wanted,
        )
        if by_weights is not None:
            run.wanted[key] = by_weights
        if (out := run.wanted.get(id(self.vectors))) is not None:
            heads, width = len(out) // 2, out.shape[1]
            every_pair = h.new_empty(2 * heads, heads * width)
            run.native.weight_gradient(by_scores, None, h, every_pair)
            own_head = every_pair.view(2, heads, heads, width).diagonal(dim1=1, dim2=2)
            out.view(2, heads, width).copy_(own_head.transpose(1, 2))
        return by_input


def _length(block: Block) -> int:
    if isinstance(block, Operator):
        return len(block)
    return len(block.matrix if block.rows is None else block.rows)
