from typing import Any, Protocol

from torch import Tensor


class DataKernels(Protocol):
    def merge_edges(
        self, edge_index: Tensor, nodes: int, trace: bool
    ) -> tuple[Tensor, Tensor, Tensor | None, int]:
        """Offsets, neighbours, source and the count of one-way edges, from checked int32 pairs.

        The source is None if it was not traced, or if the pairs were the entries already.
        """

    def concatenate(self, parts: list[Any], axis: int) -> tuple[Tensor, list[int]] | None:
        """`torch.cat` along axis 0 or 1, with each part's length.

        None unless the parts are dense tensors on the host, of one type, and contiguous from that axis on.
        """
