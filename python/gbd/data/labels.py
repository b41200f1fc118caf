"""From users' labels to class indices, and the names that bring the labels back."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gbd.data.limits import LIMITS, check_limit
from gbd.data.task import TASKS
from gbd.data.tensors import as_array, as_tensor, bounds
from gbd.errors import DataError

UNLABELLED = -1

Labels = tuple[Tensor, tuple[str, ...]]

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,3})?", re.ASCII)


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def as_number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def encode_labels(values: Any, task: str, name: str = "y", *, renumber: bool = False) -> Labels:
    """Class indices and class names.

    Labels that can be class indices stay as they are, unless `renumber` is set. Others are numbered in
    sorted order. NaN, None and empty text mean unlabelled, and so does -1 for a node.
    """
    if not isinstance(values, Tensor):
        values = as_array(values, name)
        if values.dtype.kind in "OUS":
            items = _vector(values, name).tolist()
            if any(isinstance(item, str | bytes) for item in items):
                return encode_text([_as_text(item) for item in items], name)
            values = [np.nan if item is None else item for item in items]
    y = _vector(as_tensor(values, name), name)
    if not renumber and y.dtype == torch.int64 and len(y):
        low, high = bounds(y)
        if low >= (UNLABELLED if TASKS[task].minus_one_is_unlabelled else 0) and high < LIMITS["classes"]:
            return y, numbered(high + 1)
    known = y == y
    if TASKS[task].minus_one_is_unlabelled:
        known &= y.double() != UNLABELLED
    if y.is_floating_point() and (odd := known & (y != y.long())).any():
        raise _regression(name, y[odd][0].item())
    classes, codes = torch.unique(y[known].long(), return_inverse=True)
    check_limit("classes", len(classes))
    if not renumber and len(classes) and classes[0] >= 0 and classes[-1] < LIMITS["classes"]:
        codes, names = classes[codes], numbered(int(classes[-1]) + 1)
    else:
        names = tuple(map(str, classes.tolist()))
    return torch.full_like(y, UNLABELLED, dtype=torch.int64).masked_scatter_(known, codes), names


def encode_text(labels: Sequence[str | None], name: str = "y", rows: int = 0) -> Labels:
    """Text labels in sorted order, or in that of their values. `rows` is how many there were with repeats."""
    names = sorted({label for label in labels if label})
    numbers = {label: value for label in names if (value := as_number(label)) is not None}
    if len(numbers) == len(names):
        names.sort(key=numbers.__getitem__)
        fractional = [label for label in names if numbers[label] != numbers[label].to_integral_value()]
        # A few fractions may be names, such as doses. Mostly distinct ones are measurements.
        if fractional and len(names) > min(20, max(2, (rows or len(labels)) // 2)):
            raise _regression(name, fractional[0])
    check_limit("classes", len(names))
    index: dict[str | None, int] = {label: code for code, label in enumerate(names)}
    return torch.tensor([index.get(label, UNLABELLED) for label in labels], dtype=torch.int64), tuple(names)


def _as_text(label: Any) -> str | None:
    if label is None or label != label:
        return None
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def _vector(y: Any, name: str) -> Any:
    if y.ndim > 2 or (y.ndim == 2 and y.shape[1] != 1):
        raise DataError(
            f"{name} has shape {list(y.shape)}: multi-label data is not supported; "
            "give one class for each node or graph (of one-hot rows, the argmax)"
        )
    return y.reshape(-1)


def _regression(name: str, value: object) -> DataError:
    return DataError(f"{name} has the label {value}, which is no class: regression data is not supported")
