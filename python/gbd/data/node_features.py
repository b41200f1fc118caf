"""The `features` setting: which of a set's node labels, attributes and degrees the models see."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from gbd.data.categories import name_of
from gbd.data.columns import Column
from gbd.data.features import as_features, degree_one_hot, from_rows, one_hot, side_by_side
from gbd.data.graphs import Graphs
from gbd.data.labels import encode_text
from gbd.data.tensors import bounds
from gbd.errors import SettingError

FEATURES = ("labels", "attributes", "both", "degree")
LABELS, ATTRIBUTES = "node_labels", "node_attributes"
EDGE_LABELS = "edge_labels"
# Up to here, unused values between the labels get a column too, so that widths equal PyG's.
_MAX_LABEL_SPAN = 1000

AnyGraphs = TypeVar("AnyGraphs", bound=Graphs)


class Named(NamedTuple):
    """A matrix, and the names of its columns."""

    matrix: Tensor
    names: tuple[str, ...]


def encode_categories(labels: Column) -> Named:
    """One-hot columns for text labels, or for each column of integer ones, named as in "label=Br"."""
    if isinstance(labels, tuple):
        codes, values = encode_text(labels, LABELS)
        names = [name_of("label", value) for value in (*values, *[""] * bool((codes < 0).any()))]
        return Named(one_hot(codes.where(codes >= 0, len(values)), len(names)), tuple(names))
    columns, parts, names = labels.unsqueeze(-1).flatten(1).unbind(1), [], []
    for number, column in enumerate(columns):
        low, high = bounds(column)
        if high - low < _MAX_LABEL_SPAN:
            present, codes = torch.arange(high - low + 1) + low, column - low
        else:
            present, codes = column.unique(return_inverse=True)
        parts.append(codes + len(names))
        category = "label" if len(columns) == 1 else f"label{number}"
        names += [name_of(category, value) for value in present.tolist()]
    return Named(one_hot(torch.stack(parts, 1), len(names)), tuple(names))


def one_hot_of(category: str, column: Sequence[str | None], values: Sequence[str] = ()) -> Named:
    """A column for each of its own or the given values, named as in "country=DE". Other cells have zeros."""
    places = {value: place for place, value in enumerate(values or sorted(filter(None, set(column))))}
    codes = torch.tensor([places.get(value or "", -1) for value in column])
    rows = (codes >= 0).nonzero().flatten()
    x = from_rows(rows, torch.ones_like(rows), codes[rows], torch.ones(len(rows)), (len(column), len(places)))
    return Named(x, tuple(name_of(category, value) for value in places))


def after_attributes(attributes: Tensor | None, labels: Named, names: Sequence[str] | None = None) -> Named:
    """The attributes, with those names or else numbered, and then the one-hot labels."""
    if attributes is None:
        return labels
    names = (*(names or (f"attribute{at}" for at in range(attributes.shape[1]))), *labels.names)
    return Named(side_by_side([attributes, labels.matrix]), names)


def feature_fields(
    labels: Column | None, attributes: Tensor | None, source: str, names: tuple[str, ...] | None = None
) -> dict[str, Any]:
    """`x` from that source, and as node attributes whatever `x` does not hold as it is.

    `names` are those of the attributes.
    """
    x = attributes if source in ("attributes", "given") else None
    if labels is not None and source in ("labels", "both"):
        x, names = after_attributes(
            attributes if source == "both" else None, encode_categories(labels), names
        )
    held = {LABELS: labels, ATTRIBUTES: None if x is attributes else attributes}
    return {
        "x": x,
        "feature_names": None if x is None else names,
        "node_attrs": {key: value for key, value in held.items() if value is not None},
    }


def sources_of(data: Graphs) -> tuple[Column | None, Tensor | None]:
    """The node labels and the node attributes that the data has."""
    labels, attributes = data.node_attrs.get(LABELS), data.node_attrs.get(ATTRIBUTES)
    if data.feature_source in ("given", "attributes"):
        attributes = data.x
    if isinstance(labels, Tensor) and (labels.dtype != torch.int64 or not labels.numel()):
        labels = None
    return labels, attributes if isinstance(attributes, Tensor) and attributes.dim() == 2 else None


def feature_choices(data: Graphs) -> list[str]:
    labels, attributes = (source is not None for source in sources_of(data))
    possible = (labels, attributes, labels and attributes, True)
    return [choice for choice, is_possible in zip(FEATURES, possible, strict=True) if is_possible]


def with_features(data: AnyGraphs, source: str) -> AnyGraphs:
    if source not in (choices := feature_choices(data)):
        raise SettingError(f"features is {source!r}, but {data.name} offers only: {', '.join(choices)}")
    if source == data.feature_source or (source, data.feature_source) == ("attributes", "given"):
        return data
    names = data.feature_names if data.feature_source in ("given", "attributes") else None
    fields = feature_fields(*sources_of(data), source, names)
    others = {key: column for key, column in data.node_attrs.items() if key != ATTRIBUTES}
    return data.trusted_replace(
        x=degree_one_hot(data.adjacency.degree) if source == "degree" else as_features(fields["x"], "x"),
        node_attrs={**others, **fields["node_attrs"]},
        feature_source=source,
        feature_names=fields["feature_names"],
    )
