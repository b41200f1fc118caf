"""The training operators on dense matrices. Whole layers are checked against PyG's."""

import numpy as np
from numpy.typing import NDArray


def nonlinearity(values: NDArray, kind: int) -> NDArray:
    """None, ReLU or ELU."""
    return [values, np.maximum(values, 0), np.where(values < 0, np.expm1(np.minimum(values, 0)), values)][
        kind
    ]


def nonlinearity_slope(outputs: NDArray, kind: int) -> NDArray:
    """The derivative where the nonlinearity gave `outputs`."""
    return np.where(outputs > 0, 1.0, [1.0, 0.0, outputs + 1][kind])


def product(a: NDArray, h: NDArray, bias: NDArray, kind: int) -> NDArray:
    return nonlinearity(a @ h + bias, kind)


def row_classes(a: NDArray, input_classes: NDArray) -> NDArray:
    """Rows are of one class if they give each class of inputs the same weight. Numbered as first met."""
    merged = a @ np.eye(input_classes.max(initial=0) + 1)[input_classes]
    seen: dict[tuple[float, ...], int] = {}
    return np.array([seen.setdefault(tuple(row), len(seen)) for row in merged], dtype=int)


def cut(a: NDArray, rows: NDArray) -> tuple[NDArray, NDArray]:
    """Those rows without the columns that none of them reads, and the columns that are left."""
    read = np.flatnonzero(a[rows].any(axis=0))
    return a[rows][:, read], read


def cut_padded(
    a: NDArray, node_offsets: NDArray, graphs: NDArray, parts: int, room: int
) -> tuple[NDArray, NDArray, NDArray]:
    """For those graphs and `room` nodes: their blocks of `a`, their mean pooling, and their nodes."""
    layer, pooling, nodes = np.zeros((room, room * parts)), np.zeros((len(graphs), room)), np.zeros(room, int)
    top = 0
    for at, graph in enumerate(graphs):
        first, end = node_offsets[graph : graph + 2]
        bottom = top + end - first
        layer[top:bottom, top * parts : bottom * parts] = a[first:end, first * parts : end * parts]
        pooling[at, top:bottom] = 1 / max(end - first, 1)
        nodes[top:bottom] = range(first, end)
        top = bottom
    return layer, pooling, nodes
