"""torch's linear layer on gbd's dense products."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from gbd._native import backend


def matmul(h: Tensor, weight: Tensor, bias: Tensor | None = None, *, transposed: bool = False) -> Tensor:
    """`h @ weight + bias`, or with `weight.T`, for float32 matrices. All three take gradients."""
    return _Product.apply(h.contiguous(), weight.contiguous(), bias, transposed)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        flat = matmul(input.reshape(-1, self.in_features), self.weight, self.bias, transposed=True)
        return flat if input.dim() == 2 else flat.view(*input.shape[:-1], self.out_features)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, h: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
        ctx.save_for_backward(h, weight)
        ctx.transposed = transposed
        return backend(h).dense_product(h, None, weight, transposed, bias, None, None)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        h, weight = ctx.saved_tensors
        native, gradient = backend(h), gradient.contiguous()
        by_input = by_weight = by_bias = None
        if ctx.needs_input_grad[0]:
            by_input = native.dense_product(gradient, None, weight, not ctx.transposed, None, None, None)
        if ctx.needs_input_grad[1]:
            left, right = (gradient, h) if ctx.transposed else (h, gradient)
            native.weight_gradient(left, None, right, by_weight := torch.empty_like(weight))
        if ctx.needs_input_grad[2]:
            native.column_sums(gradient, by_bias := h.new_empty(gradient.shape[1]))
        return by_input, by_weight, by_bias, None
