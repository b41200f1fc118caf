"""The attributes of networkx's nodes and edges, from a graph in memory or in a file, as columns."""

from collections.abc import Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

LABEL_NAMES = ("label", "y", "class", "target")
ID_NAMES = ("id", "node_id", "node_key", "edge_id", "edge id", "edgeid")


def values_by_name(rows: Sequence[Mapping[Any, Any]]) -> dict[str, list[Any]]:
    """With None where a row lacks the attribute."""
    return {str(key): [row.get(key) for row in rows] for key in dict.fromkeys(chain.from_iterable(rows))}


def as_numbers(values: Sequence[Any]) -> np.ndarray | None:
    """float64, with NaN for None, if the values are plain numbers or truth values."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds or not all(issubclass(kind, Real | np.bool_) for kind in kinds):
        return None
    try:
        return np.array(values, np.float64)
    except OverflowError:
        return None
