"""Scaled feature columns. Each is named by its formula, so whatever was fitted on it can scale new data."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from gbd.data.entries import with_entries
from gbd.data.graphs import Graphs
from gbd.errors import DataError

LARGEST_SMALL_VALUE = 10
"""Shares, embeddings and standardised columns stay within it, and scaled ones are cut off there."""
_CELLS_AT_ONCE = 1 << 23
_NUMBER = r"-?\d[\d.]*(?:e[+-]\d+)?"
_FORMULA = re.compile(rf"asinh\(\((.*) - ({_NUMBER})\) / ({_NUMBER})\)", re.DOTALL)


class Scale(NamedTuple):
    """Linear near the median, and logarithmic in the tails. With the median 0, zeros stay."""

    column: str
    median: float
    spread: float

    @property
    def name(self) -> str:
        return f"asinh(({self.column} - {self.median:.9g}) / {self.spread:.9g})"

    def undone(self, values: Tensor) -> Tensor:
        return (values.double().sinh() * self.spread + self.median).float()


class RawColumn(NamedTuple):
    place: int
    scale: Scale


def placeholders(width: int) -> tuple[str, ...]:
    """Names for features that had none, and so are still matched by place."""
    return tuple(f"x[{place}]" for place in range(width))


@lru_cache(maxsize=8)
def scales_in(names: tuple[str, ...]) -> dict[int, Scale]:
    found = {place: _FORMULA.fullmatch(name) for place, name in enumerate(names) if name.startswith("asinh(")}
    return {
        place: Scale(match[1], float(match[2]), float(match[3])) for place, match in found.items() if match
    }


def go_by_place(own: Sequence[str] | None, names: tuple[str, ...]) -> bool:
    """Whether data with the features `own` is matched to scaled features by place."""
    if own is None or not (scales := scales_in(names)):
        return own is None
    unscaled = tuple(scales[place].column if place in scales else name for place, name in enumerate(names))
    return unscaled == placeholders(len(names))


def raw_columns(data: Graphs, names: tuple[str, ...]) -> dict[int, RawColumn]:
    """For each scaled column among `names`, by its place there, the column of `data` that is still raw."""
    scales, own = scales_in(names), data.matched_names
    if not scales or own == names:
        return {}
    if not go_by_place(own, names):
        places = {name: place for place, name in enumerate(own or ())}
        return {
            at: RawColumn(places[each.column], each) for at, each in scales.items() if each.column in places
        }
    if data.num_features != len(names) or scales_in(own or ()):
        return {}
    columns = data.x.index_select(1, torch.tensor(list(scales), device=data.device))
    if own is None and not len(large_columns(columns)):
        raise DataError(
            "the training data was scaled, and this data has no feature_names and only small values, so "
            "it may be raw or scaled; if it is raw, name its columns, or else use the prepared data's names"
        )
    return {place: RawColumn(place, scale) for place, scale in scales.items()}


def large_columns(x: Tensor) -> Tensor:
    if not x.is_sparse:
        return (x.abs() > LARGEST_SMALL_VALUE).any(0).nonzero().flatten()
    x = x.coalesce()
    return x.indices()[1, x.values().abs() > LARGEST_SMALL_VALUE].unique()


def in_blocks(x: Tensor, columns: Tensor) -> Sequence[Tensor]:
    """So many of those columns at a time as may be made dense."""
    return columns.split(max(1, _CELLS_AT_ONCE // max(len(x), 1)))


def scaled(x: Tensor, scales: Mapping[int, Scale]) -> Tensor:
    result, every_row = x, torch.arange(len(x), device=x.device)
    for columns in in_blocks(x, torch.tensor(list(scales), device=x.device)):
        block = x.index_select(1, columns).to_dense().double()
        median, spread = block.new_tensor([scales[column][1:] for column in columns.tolist()]).T
        block = ((block - median) / spread).asinh_().clamp_(-LARGEST_SMALL_VALUE, LARGEST_SMALL_VALUE)
        result = with_entries(result, every_row, columns, block.float())
    return result
