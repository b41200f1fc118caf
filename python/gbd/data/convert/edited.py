"""Data that gbd exported and a user edited. What gbd derives must follow the edit, and not go stale."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gbd.data.categories import are_numbered, category_of, value_of
from gbd.data.features import degree_one_hot
from gbd.data.graphs import Graphs

DEGREE = "node_degree"
"""Exported beside degree features: the column that each row had its 1 in, or -1 for a node added since."""


def degrees_still_are_the_features(data: Graphs, exported: Any) -> bool:
    """Whether the user has left `x` alone, but for blank or one-hot rows of new nodes."""
    x, cap = data.x.to_sparse(), data.num_features - 1

    def wrong_rows(degree: Tensor) -> Tensor:
        difference = (x - degree_one_hot(degree, cap).to_sparse()).coalesce()
        return difference.indices()[0, difference.values() != 0]

    if not len(wrong_rows(data.adjacency.degree)):
        return True
    if not isinstance(exported, Tensor) or exported.shape != (data.num_nodes,):
        return False
    added = exported < 0
    rows, values = x.indices()[0], x.values()
    is_plain = (values[added[rows]] == 1).all() and (rows[added[rows]].bincount() <= 1).all()
    return bool(is_plain and added[wrong_rows(exported.clamp(min=0))].all())


def labels_in(x: Any, names: Any, old: Any) -> Tensor | tuple[str, ...] | None:
    """The labels that the one-hot columns of `x` stand for, of the type of `old`. None if it has none."""
    if not (isinstance(x, Tensor) and not x.is_sparse and names and x.shape[1:] == (len(names),)):
        return None
    categories: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        if (category := category_of(name)) and category.rstrip("0123456789") == "label":
            categories.setdefault(category, []).append(place)
    as_numbers = isinstance(old, Tensor) or (len(old) > 0 and isinstance(old[0], Tensor))
    found = [_decoded(x, names, places, as_numbers) for places in categories.values()]
    if not found or any(column is None for column in found):
        return None
    return found[0] if len(found) == 1 else torch.stack(found, 1) if as_numbers else None


def with_appended_columns(x: Any, names: Any) -> Any:
    """Names for `x`, if a transform such as a positional encoding put columns after its one-hot labels."""
    if not (isinstance(x, Tensor) and x.dim() == 2 and names and x.shape[1] > len(names)):
        return names
    if all(labels_in(x[:, : len(names)], names, kind) is None for kind in (x, ())):
        return None
    return (*names, *(f"appended{place}" for place in range(x.shape[1] - len(names))))


def _decoded(x: Tensor, names: Sequence[str], places: list[int], as_numbers: bool) -> Any:
    block, names = x[:, places[0] : places[-1] + 1], [names[place] for place in places]
    if block.shape[1] != len(places) or (as_numbers and not are_numbered(names)):
        return None
    largest, codes = block.max(1)
    if (largest != 1).any() or block.count_nonzero() != len(block):
        return None
    values = list(map(value_of, names))
    if as_numbers:
        return torch.tensor(list(map(int, values)), device=x.device)[codes]
    return tuple(map(values.__getitem__, codes.tolist()))
