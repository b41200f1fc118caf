"""From loose arrays to the fields of a container, with a note of whatever was changed."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from gbd.data.adjacency import Merged, as_edge_index, merge_edges
from gbd.data.columns import Columns, copied, rows_differ, take
from gbd.data.features import are_integers, as_features, degree_one_hot
from gbd.data.labels import UNLABELLED, encode_labels
from gbd.data.published import published_as
from gbd.data.tensors import as_integers, first
from gbd.errors import DataError, SettingError

Repeats = Literal["refuse", "first"]


def check_repeats(repeats: str) -> None:
    if repeats not in ("refuse", "first"):
        raise SettingError(f"repeats must be 'refuse' or 'first', not {repeats!r}")


def assemble(
    task: str,
    edge_index: Any,
    num_nodes: int,
    num_labels: int,
    *,
    x: Any = None,
    y: Any = None,
    class_names: Sequence[str] | None = None,
    edge_attr: Any = None,
    edge_attrs: Columns | None = None,
    repeats: Repeats = "refuse",
    locate_edge: Callable[[int], str] = "edge {}".format,
    each_edge_once: bool = False,
    copy: bool = True,
    notes: Sequence[str] = (),
    **fields: Any,
) -> dict[str, Any]:
    """With `class_names`, `y` holds class indices. `locate_edge` words a pair's place for messages.

    `each_edge_once` says that one direction is known to stand for both, so mirroring needs no note.
    `copy=False` says that nothing else holds the arrays, so that they cannot change under the container.
    """
    check_repeats(repeats)
    notes, features = list(notes), {"x": x, "edge_attr": edge_attr}
    fields.setdefault("integer_fields", tuple(name for name, each in features.items() if are_integers(each)))
    edge_index = as_edge_index(edge_index)
    edge_data = dict(edge_attrs or {})
    if edge_attr is not None:
        edge_data["edge_attr"] = as_features(edge_attr, "edge_attr").to_dense()
    for name, column in edge_data.items():
        if len(column) != edge_index.shape[1]:
            raise DataError(f"{name} has {len(column)} rows for {edge_index.shape[1]} edges")

    merged = merge_edges(edge_index, num_nodes, trace=bool(edge_data))
    if merged.repeated:
        notes.append(f"merged {merged.repeated:,} repeated edges")
        notes += _check_values(edge_index, merged, edge_data, repeats, locate_edge)
    if merged.one_way and not each_edge_once:
        notes.append(f"made {merged.one_way:,} one-way edges symmetric")
    edge_data = take(edge_data, merged.source)

    if x is not None:
        x = as_features(x, "x")
    if copy:  # the edges' rows have been copied into their new order
        x, fields = copied(x), copied(fields)
    if x is None or not x.shape[1]:
        x = degree_one_hot(merged.adjacency.degree)
        fields["feature_source"] = "degree"
        notes.append("no node features: using one-hot degree features")

    if y is None:
        y, class_names = torch.full((num_labels,), UNLABELLED), class_names or ()
    elif class_names is None:
        y, class_names = encode_labels(y, task)
    return {
        "published": published_as(merged.adjacency, x.shape[1], len(class_names)),
        **{key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()},
        "adjacency": merged.adjacency.to(x.device),
        "x": x,
        "y": as_integers(y, "y").to(x.device, copy=True).contiguous(),
        "class_names": tuple(class_names),
        "edge_attr": edge_data.pop("edge_attr", None),
        "edge_attrs": edge_data,
        "notes": tuple(notes),
    }


def _check_values(
    edge_index: Tensor, merged: Merged, edge_data: Columns, repeats: Repeats, locate: Callable[[int], str]
) -> list[str]:
    """Merging must not drop values unless the user asked for it."""
    if not edge_data:
        return []
    place = edge_index.new_tensor([[merged.adjacency.num_nodes], [1]], dtype=torch.int64)
    entries = torch.searchsorted((merged.adjacency.edge_index * place).sum(0), (edge_index * place).sum(0))
    kept = merged.source[entries]
    dropped = (kept != torch.arange(len(kept), device=kept.device)).nonzero().view(-1)
    lost = torch.stack([rows_differ(column, dropped, kept[dropped]) for column in edge_data.values()]).any(0)
    if not lost.any():
        return []
    if repeats == "first":
        return [f"kept the first values of {int(lost.sum()):,} repeated edges whose values differ"]
    pair = int(dropped[first(lost)])
    raise DataError(
        f"{locate(pair)} repeats {locate(int(kept[pair]))} with other values; "
        "combine them, or set repeats='first'"
    )
