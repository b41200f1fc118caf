"""The columns that an audit does not look at, and in which a trigger would go unnoticed."""

from gbd.data import Graphs
from gbd.data.categories import category_of
from gbd.data.node_features import ATTRIBUTES
from gbd.data.roles import ColumnRole


def unseen_columns(data: Graphs) -> list[ColumnRole]:
    unseen = [column for column in data.columns if column.is_unseen]
    if ATTRIBUTES in data.node_attrs and all(column.name != ATTRIBUTES for column in unseen):
        detail = f"features is {data.feature_source!r}"
        unseen.append(ColumnRole("", ATTRIBUTES, "attribute", detail))
    return unseen + [ColumnRole("", name, "feature", "of the edges") for name in _edge_columns(data)]


def _edge_columns(data: Graphs) -> list[str]:
    """The one-hot features of a category count as the one column that they came from."""
    if data.edge_attr is None or not data.edge_attr.shape[1]:
        return []
    names = data.edge_feature_names or ["edge_attr"]
    return list(dict.fromkeys(category_of(name) or name for name in names))
