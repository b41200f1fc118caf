"""Scale raw columns, such as amounts, counts and timestamps, on which a victim would learn nothing."""

from typing import Any, TypeVar

import torch
from torch import Tensor

from gbd._utils.words import abridged
from gbd.data import Graphs, Split
from gbd.data.entries import with_entries
from gbd.data.node_features import ATTRIBUTES

D = TypeVar("D", bound=Graphs)

_LARGEST_SMALL_VALUE = 10
"""Shares, embeddings and standardised columns stay below it."""
_LARGEST_CODE = 1000
"""A matrix of integers from 0 to this is taken for codes, such as OGB's atoms, which a module looks up."""
_CELLS_AT_ONCE = 1 << 23
_NAMED_COLUMNS = 10


def with_raw_columns_scaled(data: D, split: Split) -> D:
    """The training rows alone decide which columns are scaled, and how."""
    if _needs_no_scaling(data):
        return data
    rows = data.nodes_of(split.train.to(data.device))
    x, raw = data.x, _large_columns(data.x.index_select(0, rows))
    if not len(raw):
        return data
    every_row = torch.arange(len(x), device=data.device)
    for columns in raw.split(max(1, _CELLS_AT_ONCE // len(x))):
        block = data.x.index_select(1, columns).to_dense().double()
        x = with_entries(x, every_row, columns, _scaled(block, block[rows]).float())
    return data.trusted_replace(x=x, **_fields_that_follow(data, x, raw.tolist()))


def _needs_no_scaling(data: Graphs) -> bool:
    """A quick answer for most data."""
    values = data.x.values() if data.x.is_sparse else data.x
    if data.feature_source in ("labels", "degree") or not values.numel():
        return True
    low, high = map(float, values.aminmax())
    are_codes = "x" in data.integer_fields and low >= 0 and high <= _LARGEST_CODE
    return are_codes or max(-low, high) <= _LARGEST_SMALL_VALUE


def _large_columns(x: Tensor) -> Tensor:
    if not x.is_sparse:
        return (x.abs() > _LARGEST_SMALL_VALUE).any(0).nonzero().flatten()
    x = x.coalesce()
    return x.indices()[1, x.values().abs() > _LARGEST_SMALL_VALUE].unique()


def _scaled(block: Tensor, training: Tensor) -> Tensor:
    """asinh((value - median) / spread), which is linear near the median and logarithmic in the tails.

    A column that is mostly zeros has the median 0, and so keeps its zeros.
    """
    median = training.median(0).values
    distance = (training - median).abs()
    spread = distance.masked_fill(distance == 0, torch.nan).nanmedian(0).values
    spread = spread.where(~spread.isnan(), median.abs())  # a constant column has none
    return ((block - median) / spread).asinh()


def _fields_that_follow(data: Graphs, x: Tensor, columns: list[int]) -> dict[str, Any]:
    names = data.feature_names
    listed = abridged([names[column] if names else str(column) for column in columns], _NAMED_COLUMNS)
    fields: dict[str, Any] = {
        "notes": (*data.notes, f"scaled these feature columns by their training rows: {listed}"),
        "integer_fields": tuple(field for field in data.integer_fields if field != "x"),
    }
    if names:  # so that what is fitted on this data refuses raw data, and does not misjudge it
        scaled = set(columns)
        fields["feature_names"] = tuple(
            f"{name} (scaled)" if column in scaled else name for column, name in enumerate(names)
        )
    attributes = data.node_attrs.get(ATTRIBUTES)
    if data.feature_source == "both" and isinstance(attributes, Tensor):  # they are the first columns
        fields["node_attrs"] = {**data.node_attrs, ATTRIBUTES: x.narrow_copy(1, 0, attributes.shape[1])}
    return fields
