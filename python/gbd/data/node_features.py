"""The `features` setting: which of a set's node labels, attributes and degrees the models see."""

from typing import Any, TypeVar

import torch
from torch import Tensor

from gbd.data.columns import Column
from gbd.data.features import degree_one_hot, one_hot
from gbd.data.graphs import Graphs
from gbd.data.labels import encode_text
from gbd.data.tensors import bounds
from gbd.errors import SettingError

FEATURES = ("labels", "attributes", "both", "degree")
LABELS, ATTRIBUTES = "node_labels", "node_attributes"
# Up to here, unused values between the labels get a column too, so that widths equal PyG's.
_MAX_LABEL_SPAN = 1000

AnyGraphs = TypeVar("AnyGraphs", bound=Graphs)


def encode_categories(labels: Column) -> Tensor:
    """One-hot columns for text labels, or for each column of integer ones."""
    if isinstance(labels, tuple):
        codes, names = encode_text(labels, LABELS)
        return one_hot(codes.where(codes >= 0, len(names)), len(names) + bool((codes < 0).any()))
    parts, width = [], 0
    for column in labels.unsqueeze(-1).flatten(1).unbind(1):
        low, high = bounds(column)
        codes = column - low if high - low < _MAX_LABEL_SPAN else column.unique(return_inverse=True)[1]
        parts.append(codes + width)
        width += int(codes.max()) + 1
    return one_hot(torch.stack(parts, 1), width)


def side_by_side(left: Tensor, right: Tensor) -> Tensor:
    if left.is_sparse or right.is_sparse:
        return torch.cat([left.to_sparse(), right.to_sparse()], 1).coalesce()
    return torch.cat([left, right], 1)


def feature_fields(labels: Column | None, attributes: Tensor | None, source: str) -> dict[str, Any]:
    """`x` from that source, and as node attributes whatever `x` does not hold as it is."""
    x = attributes if source in ("attributes", "given") else None
    if labels is not None and source in ("labels", "both"):
        x = encode_categories(labels)
        if attributes is not None and source == "both":
            x = side_by_side(attributes, x)
    held = {LABELS: labels, ATTRIBUTES: None if x is attributes else attributes}
    return {"x": x, "node_attrs": {key: value for key, value in held.items() if value is not None}}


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
    fields = feature_fields(*sources_of(data), source)
    others = {key: column for key, column in data.node_attrs.items() if key != ATTRIBUTES}
    return data.replace(
        x=degree_one_hot(data.adjacency.degree) if source == "degree" else fields["x"],
        node_attrs={**others, **fields["node_attrs"]},
        feature_source=source,
        feature_names=None,
    )
