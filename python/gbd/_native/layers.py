"""The training operators of layers.hpp, padding.hpp and operators.hpp in cpp/core."""

from typing import NamedTuple, Protocol

from torch import Tensor

SparseMatrix = tuple[Tensor, Tensor, Tensor, int]
"""The fields of a `Csr`, as the kernels take and give them."""
Reversed = tuple[Tensor, Tensor, Tensor]
"""The offsets and indices of a transpose, and each entry's place in the original."""

IDENTITY, RELU, ELU = range(3)


class Csr(NamedTuple):
    offsets: Tensor
    indices: Tensor
    weights: Tensor
    columns: int


class Activation(NamedTuple):
    """A nonlinearity, and then dropout. Its mask is hashed from the `seed` and the step in `clock`."""

    nonlinearity: int
    dropout: float = 0.0
    seed: int = 0
    clock: Tensor | None = None


RECTIFY = Activation(RELU)


class LayerKernels(Protocol):
    def sparse_product(
        self,
        a: SparseMatrix,
        h: Tensor,
        bias: Tensor | None,
        activation: Activation | None,
        gate: Tensor | None,
        /,
    ) -> Tensor: ...
    def dense_product(
        self,
        h: Tensor,
        rows: Tensor | None,
        w: Tensor,
        transposed: bool,
        bias: Tensor | None,
        activation: Activation | None,
        gate: Tensor | None,
        /,
    ) -> Tensor: ...
    def activate(
        self, h: Tensor, rows: Tensor | None, activation: Activation | None, gate: Tensor | None, /
    ) -> Tensor: ...
    def weight_gradient(self, h: Tensor, rows: Tensor | None, gradient: Tensor, out: Tensor, /) -> None: ...
    def column_sums(self, gradient: Tensor, out: Tensor, /) -> None: ...
    def entry_gradient(self, a: SparseMatrix, gradient: Tensor, h: Tensor, /) -> Tensor: ...
    def attend(
        self,
        a: SparseMatrix,
        z: Tensor,
        vectors: Tensor,
        dropout: Activation | None,
        bias: Tensor | None,
        activation: Activation | None,
        /,
    ) -> tuple[Tensor, Tensor]: ...
    def attend_backward(
        self,
        a: SparseMatrix,
        z: Tensor,
        vectors: Tensor,
        dropout: Activation | None,
        reversed: Reversed,
        scores: Tensor,
        gradient: Tensor,
        for_weights: bool,
        /,
    ) -> tuple[Tensor, Tensor, Tensor | None]: ...
    def cross_entropy(self, logits: Tensor, y: Tensor, totals: Tensor, differentiate: bool, /) -> Tensor: ...
    def adam(
        self, weights: Tensor, gradient: Tensor, moments: Tensor, rate: float, decay: float, clock: Tensor, /
    ) -> None: ...
    def cut_padded(
        self, a: SparseMatrix, reversed: Reversed, parts: int, layout: Tensor, nodes: int, entries: int, /
    ) -> tuple[SparseMatrix, SparseMatrix, Tensor, SparseMatrix, SparseMatrix, Tensor]:
        """The layer's matrix, transpose and places; the pooling's matrix and transpose; the nodes."""


class OperatorKernels(Protocol):
    def reuse_memory(self, on: bool, /) -> None: ...
    def drop_zeros(self, a: SparseMatrix, /) -> SparseMatrix: ...
    def mark_nonzeros(self, x: Tensor, /) -> tuple[Tensor, Tensor]: ...
    def copy_nonzeros(self, x: Tensor, offsets: Tensor, marks: Tensor, /) -> tuple[Tensor, Tensor]: ...
    def refine(
        self,
        a: SparseMatrix,
        rows: Tensor,
        classes: Tensor | None,
        parts: int,
        keep_first: bool,
        hash_mask: int,
        /,
    ) -> tuple[Tensor, Tensor, Tensor, int, Tensor]: ...
    def take_rows(self, a: SparseMatrix, rows: Tensor, /) -> SparseMatrix: ...
    def cut(
        self, a: SparseMatrix, rows: Tensor, parts: int, ordered: bool, /
    ) -> tuple[SparseMatrix, Tensor]: ...
    def transpose(self, a: SparseMatrix, /) -> SparseMatrix: ...
    def reverse(self, a: SparseMatrix, /) -> Reversed: ...
