"""From users' arrays to tensors, and the index arithmetic of packed ranges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gbd.errors import DataError


def as_array(value: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:
        raise DataError(f"{name} has rows of unequal length") from None


def as_tensor(value: Any, name: str) -> Tensor:
    """A tensor of real numbers, which may share memory with `value`."""
    if not isinstance(value, Tensor):
        array = as_array(value, name)
        if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
            raise DataError(f"{name} must hold numbers, not {array.dtype}")
        dtype = np.int64 if array.dtype.kind == "u" else array.dtype.newbyteorder("=")
        if min(array.strides, default=0) < 0:  # an axis of length 1 counts as contiguous even so
            array = array.copy()
        value = torch.from_numpy(np.require(array, dtype, ["C", "W", "A"]))
    if value.is_complex():
        raise DataError(f"{name} must hold real numbers, not {value.dtype}")
    if value.is_inference() and not torch.is_inference_mode_enabled():  # autograd could not save it
        return value.clone()
    return value.detach() if value.requires_grad else value


def as_integers(value: Any, name: str) -> Tensor:
    """An int64 tensor. Floats are taken where they are whole."""
    tensor = as_tensor(value, name)
    if tensor.dtype == torch.bool:
        raise DataError(f"{name} must hold integers, not booleans")
    whole = tensor.long()
    if tensor.is_floating_point() and (whole != tensor).any():
        raise DataError(f"{name} must hold integers, and has {tensor[whole != tensor][0].item()}")
    return whole


def bounds(values: Tensor) -> tuple[int, int]:
    """The least and the greatest of some integers."""
    low, high = torch.aminmax(values)
    return int(low), int(high)


def check_range(ids: Tensor, start: int, stop: int, name: str) -> None:
    if ids.numel():
        low, high = bounds(ids)
        if low < start or high >= stop:
            raise DataError(f"{name} has {low if low < start else high}, outside {start} to {stop - 1}")


def as_ids(value: Any, count: int, name: str) -> Tensor:
    """Positions among `count` things, from a list of them or from a boolean mask."""
    tensor = as_tensor(value, name)
    if tensor.dim() != 1:
        raise DataError(f"{name} must have one dimension, not shape {list(tensor.shape)}")
    if tensor.dtype == torch.bool:
        if len(tensor) != count:
            raise DataError(f"{name} is a mask of length {len(tensor)}, not {count}")
        return tensor.nonzero().view(-1)
    ids = as_integers(tensor, name)
    check_range(ids, 0, count, name)
    return ids.contiguous()


def check_offsets(offsets: Tensor, total: int, name: str) -> None:
    if offsets.dtype != torch.int64 or offsets.dim() != 1 or not offsets.is_contiguous():
        raise DataError(f"{name} must be a contiguous int64 vector")
    values = offsets.cpu().numpy()
    if not len(values) or values[0] != 0 or values[-1] != total or (values[1:] < values[:-1]).any():
        raise DataError(f"{name} must rise from 0 to {total}")


def offsets_of(sizes: Tensor) -> Tensor:
    offsets = sizes.new_zeros(len(sizes) + 1, dtype=torch.int64)
    torch.cumsum(sizes, 0, out=offsets[1:])
    return offsets


def owners(offsets: Tensor) -> Tensor:
    """For each item of packed ranges, the range that it lies in."""
    return torch.repeat_interleave(offsets.diff())


def gather_ranges(offsets: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    """The items of ranges `ids`, and their offsets when packed anew."""
    starts = offsets[ids]
    packed = offsets_of(offsets[ids + 1] - starts)
    items = (starts - packed[:-1]).index_select(0, owners(packed))
    return items.add_(torch.arange(len(items), device=items.device)), packed


def float_zeros(shape: Sequence[int], device: torch.device) -> Tensor:
    """NumPy asks for huge pages and torch does not, so its large arrays fill several times sooner."""
    if device.type == "cpu":
        return torch.from_numpy(np.zeros(shape, np.float32))
    return torch.zeros(shape, dtype=torch.float32, device=device)


def same_bits(one: Tensor, other: Tensor) -> bool:
    """Of dense tensors. Unlike `torch.equal`, it tells 0.0 from -0.0, and NaN equals itself."""
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    bits = {2: torch.int16, 4: torch.int32, 8: torch.int64}.get(one.element_size(), one.dtype)
    return one.is_set_to(other) or one.view(bits).equal(other.view(bits))


def first(mask: Tensor) -> int:
    """Where a mask that has a true entry is first true."""
    return int(mask.to(torch.uint8).argmax())
