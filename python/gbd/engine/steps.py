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


@dataclass(slots=True, kw_only=True)
class Step:
    bias: Tensor | None = None
    activation: Activation = None

    def forward(self, native: Backend, batch: Batch, h: Any) -> tuple[Tensor, Any]:
        """The result, and whatever else the backward pass needs."""
        raise NotImplementedError

    def backward(
        self,
        native: Backend,
        batch: Batch,
        h: Any,
        saved: Any,
        gradient: Tensor,
        below: Activation,
        wanted: Gradients,
    ) -> Any:
        raise NotImplementedError


@dataclass(slots=True)
class Project(Step):
    """The features, after dropout, times a weight."""

    weight: Tensor
    dropout: Activation = None

    def forward(self, native: Backend, batch: Batch, h: None) -> tuple[Tensor, list[Block]]:
        blocks = batch.inputs
        if self.dropout:
            blocks = [self._dropped(native, block, at) for at, block in enumerate(blocks)]
        products = [self._product(native, block) for block in blocks]
        return products[0] if len(products) == 1 else torch.cat(products), blocks

    def backward(
        self,
        native: Backend,
        batch: Batch,
        h: None,
        saved: list[Block],
        gradient: Tensor,
        below: Activation,
        wanted: Gradients,
    ) -> None:
        pieces = [gradient] if len(saved) == 1 else gradient.split([_length(block) for block in saved])
        if (total := wanted.get(id(self.weight))) is not None:
            self._weight_gradient(native, saved[0], pieces[0], total)
            for block, piece in zip(saved[1:], pieces[1:], strict=True):
                total += self._weight_gradient(native, block, piece, torch.empty_like(total))
        last, piece = batch.inputs[-1], pieces[-1]
        if isinstance(last, DenseRows) and id(last.matrix) in wanted:
            if not last.projected:
                dropout = self._salted(len(saved) - 1)
                piece = native.dense_product(piece, None, self.weight, True, None, dropout, None)
            if last.rows is not None and len(last.rows) < len(last.matrix):
                piece = torch.zeros_like(last.matrix).index_copy_(0, last.rows.long(), piece)
            wanted[id(last.matrix)] = piece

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
            values = native.activate(block.matrix[2][None], None, self._salted(at), None)
            dropped = block.with_weights(values[0])
            return dropped if values.is_cuda else Operator(host().drop_zeros(dropped.matrix))
        return DenseRows(native.activate(block.matrix, block.rows, self._salted(at), None), None)

    def _salted(self, block: int) -> Activation:
        if self.dropout is None:
            return None
        kind, rate, seed, clock = self.dropout
        return kind, rate, seed ^ block << 32, clock


@dataclass(slots=True)
class Multiply(Step):
    """The input times a weight."""

    weight: Tensor

    def forward(self, native: Backend, batch: Batch, h: Tensor) -> tuple[Tensor, None]:
        return native.dense_product(h, None, self.weight, False, self.bias, self.activation, None), None

    def backward(
        self,
        native: Backend,
        batch: Batch,
        h: Tensor,
        saved: None,
        gradient: Tensor,
        below: Activation,
        wanted: Gradients,
    ) -> Tensor:
        if (out := wanted.get(id(self.weight))) is not None:
            native.weight_gradient(h, None, gradient, out)
        return native.dense_product(gradient, None, self.weight, True, None, below, h if below else None)


@dataclass(slots=True)
class Propagate(Step):
    """One of the batch's operators times the input, each of whose rows may be several parts side by side."""

    level: int
    parts: int = 1

    def forward(self, native: Backend, batch: Batch, h: Tensor) -> tuple[Tensor, Tensor]:
        if self.parts > 1:
            h = h.view(-1, h.shape[1] // self.parts)
        return native.sparse_product(
            batch.operators[self.level].matrix, h, self.bias, self.activation, None
        ), h

    def backward(
        self,
        native: Backend,
        batch: Batch,
        h: Tensor,
        saved: Tensor,
        gradient: Tensor,
        below: Activation,
        wanted: Gradients,
    ) -> Tensor:
        operator = batch.operators[self.level]
        if id(operator.matrix[2]) in wanted:
            wanted[id(operator.matrix[2])] = native.entry_gradient(operator.matrix, gradient, saved)
        result = native.sparse_product(operator.transposed, gradient, None, below, saved if below else None)
        return result.view(h.shape) if self.parts > 1 else result


@dataclass(slots=True)
class Attend(Step):
    """Attention over the entries of one of the batch's operators. The step below has no activation."""

    level: int
    vectors: Tensor
    dropout: Activation = None

    def forward(self, native: Backend, batch: Batch, h: Tensor) -> tuple[Tensor, Tensor]:
        matrix = batch.operators[self.level].matrix
        return native.attend(matrix, h, self.vectors, self.dropout, self.bias, self.activation)

    def backward(
        self,
        native: Backend,
        batch: Batch,
        h: Tensor,
        saved: Tensor,
        gradient: Tensor,
        below: Activation,
        wanted: Gradients,
    ) -> Tensor:
        operator = batch.operators[self.level]
        key = id(operator.matrix[2])
        by_input, by_scores, by_weights = native.attend_backward(
            operator.matrix, h, self.vectors, self.dropout, operator.reversed, saved, gradient, key in wanted
        )
        if by_weights is not None:
            wanted[key] = by_weights
        if (out := wanted.get(id(self.vectors))) is not None:
            heads, width = len(out) // 2, out.shape[1]
            native.weight_gradient(by_scores, None, h, every_pair := h.new_empty(2 * heads, heads * width))
            own_head = every_pair.view(2, heads, heads, width).diagonal(dim1=1, dim2=2)
            out.view(2, heads, width).copy_(own_head.transpose(1, 2))
        return by_input


def _length(block: Block) -> int:
    if isinstance(block, Operator):
        return len(block.matrix[0]) - 1
    return len(block.matrix if block.rows is None else block.rows)
