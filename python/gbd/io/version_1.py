"""Data in version 1 of the stored formats, where one-hot labels had no names, and no set was `published`."""

from typing import TypeVar

from torch import Tensor

from gbd.archive import digest
from gbd.data.graphs import Graphs
from gbd.data.node_features import EDGE_LABELS, Named, after_attributes, encode_categories, sources_of
from gbd.data.published import published_as

D = TypeVar("D", bound=Graphs)


def as_then(plain: D) -> D:
    """What version 1 read from the files that now give `plain`."""
    if plain.feature_source == "labels":
        plain = plain.trusted_replace(feature_names=None)
    if isinstance(plain.edge_attrs.get(EDGE_LABELS), Tensor):
        plain = plain.trusted_replace(edge_feature_names=None)
    return plain


def upgraded(data: D) -> D:
    """With names for the features that its labels still give exactly."""
    labels, attributes = sources_of(data)
    if data.feature_names is None and data.feature_source in ("labels", "both") and labels is not None:
        named = after_attributes(
            attributes if data.feature_source == "both" else None, encode_categories(labels)
        )
        data = data.trusted_replace(feature_names=_names_of(data.x, named))
    edge_attr, edge_labels = data.edge_attr, data.edge_attrs.get(EDGE_LABELS)
    if data.edge_feature_names is None and edge_attr is not None and _are_integers(edge_labels):
        encoded = encode_categories(edge_labels)  # type: ignore[arg-type]
        named = after_attributes(edge_attr[:, : -len(encoded.names)], encoded)
        data = data.trusted_replace(edge_feature_names=_names_of(edge_attr, named))
    if data.name.startswith("synthetic-"):
        return data.trusted_replace(published="synthetic-citations")
    return data.trusted_replace(published=published_as(data.adjacency, data.num_features, data.num_classes))


def _are_integers(column: object) -> bool:
    return isinstance(column, Tensor) and column.numel() > 0 and not column.is_floating_point()


def _names_of(x: Tensor, named: Named) -> tuple[str, ...] | None:
    return named.names if digest({"": x}) == digest({"": named.matrix}) else None
