"""New data, with its features in the order of the data that something was fitted on."""

from collections.abc import Sequence
from typing import TypeVar

import torch

from gbd.data.graphs import Graphs
from gbd.errors import DataError

D = TypeVar("D", bound=Graphs)


def aligned(data: D, names: Sequence[str] | None) -> D:
    """With its features in the order of `names`. Where either has no names, they are matched by place."""
    if names is None or data.feature_names in (None, tuple(names)):
        return data
    places = {name: place for place, name in enumerate(data.feature_names or ())}
    if missing := [name for name in names if name not in places]:
        raise DataError(f"data has no feature {missing[0]!r}, which the training data had")
    if not len(places) == len(set(names)) == len(names) == data.num_features:
        raise DataError("data must have each feature of the training data once, and no other")
    x = data.x.index_select(1, torch.tensor([places[name] for name in names], device=data.device))
    return data.trusted_replace(x=x.coalesce() if x.is_sparse else x, feature_names=tuple(names))
