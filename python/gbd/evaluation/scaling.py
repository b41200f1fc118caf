"""Scale raw columns, such as amounts, counts and timestamps, on which a victim would learn nothing."""

from typing import TypeVar

import torch
from torch import Tensor

from gbd._utils.words import abridged
from gbd.data import Graphs, Split
from gbd.data.node_features import ATTRIBUTES
from gbd.data.scales import (
    LARGEST_SMALL_VALUE,
    Scale,
    in_blocks,
    large_columns,
    placeholders,
    scaled,
    scales_in,
)

D = TypeVar("D", bound=Graphs)

_LARGEST_CODE = 1000
"""A matrix of integers from 0 to this is taken for codes, such as OGB's atoms, which a module looks up."""
_NAMED_COLUMNS = 10


def with_raw_columns_scaled(data: D, split: Split) -> D:
    """The training rows alone decide which columns are scaled, and how."""
    if _needs_no_scaling(data):
        return data
    training = data.x.index_select(0, data.nodes_of(split.train.to(data.device)))
    if not len(raw := large_columns(training)):
        return data
    names = list(data.feature_names or placeholders(data.num_features))
    listed = abridged([names[column] for column in raw.tolist()], _NAMED_COLUMNS)
    for columns in in_blocks(training, raw):
        medians, spreads = _medians_and_spreads(training.index_select(1, columns).to_dense().double())
        for column, median, spread in zip(columns.tolist(), medians.tolist(), spreads.tolist(), strict=True):
            names[column] = Scale(names[column], median, spread).name
    scales = scales_in(tuple(names))  # as rounded in the names, and so as new data will get them
    x = scaled(data.x, {column: scales[column] for column in raw.tolist()})
    attributes = dict(data.node_attrs)
    if data.feature_source == "both" and isinstance(held := attributes.get(ATTRIBUTES), Tensor):
        attributes[ATTRIBUTES] = x.narrow_copy(1, 0, held.shape[1])  # they are the first columns
    return data.trusted_replace(
        x=x,
        feature_names=tuple(names),
        node_attrs=attributes,
        notes=(*data.notes, f"scaled these feature columns by their training rows: {listed}"),
        integer_fields=tuple(field for field in data.integer_fields if field != "x"),
    )


def _needs_no_scaling(data: Graphs) -> bool:
    """A quick answer for most data."""
    values = data.x.values() if data.x.is_sparse else data.x
    if data.feature_source in ("labels", "degree") or not values.numel():
        return True
    low, high = map(float, values.aminmax())
    are_codes = "x" in data.integer_fields and low >= 0 and high <= _LARGEST_CODE
    return are_codes or max(-low, high) <= LARGEST_SMALL_VALUE


def _medians_and_spreads(training: Tensor) -> tuple[Tensor, Tensor]:
    """The spread is the median distance from the median, among the values that differ from it."""
    median = training.median(0).values
    distance = (training - median).abs()
    spread = distance.masked_fill(distance == 0, torch.nan).nanmedian(0).values
    return median, spread.where(~spread.isnan(), median.abs())  # a constant column has none
