"""What a format cannot hold, kept beside it so that saving loses nothing.

The writer reads its own files back and stores each field that came back different. The reader puts those
fields back only if the files still read the same, so extras can never be attached to edited data.
"""

from pathlib import Path
from typing import Any

from torch import Tensor

from gbd.archive import State, digest
from gbd.archive.state import Stored
from gbd.data.graphs import Graphs
from gbd.data.tensors import same_bits
from gbd.errors import DataError
from gbd.io import version_1

FILE = "extras.gbd"
KIND = "data extras"


def difference(data: Graphs, plain: Graphs) -> State:
    read_back = plain.content()
    fields = {key: value for key, value in data.content().items() if not _same(value, read_back[key])}
    if data.integer_fields:
        fields["integer_fields"] = data.integer_fields
    return {"plain": plain.fingerprint if fields else None, "fields": fields}


def _same(one: Any, other: Any) -> bool:
    """Whether the digests would be equal. Comparing bytes is several times quicker than hashing them."""
    if one is other or one is None or other is None:
        return one is other
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if all(isinstance(part, Tensor) and not part.is_sparse for part in (one, other)):
        return same_bits(one, other)
    return digest({"": one}) == digest({"": other})


def restore(plain: Graphs, extras: Stored, path: Path) -> Graphs:
    fields = extras.state.get("fields")
    if not isinstance(fields, dict):
        raise DataError(f"{path}: not a {KIND} file written by gbd")
    if not fields:
        return plain
    is_old = extras.version == 1
    base = version_1.as_then(plain) if is_old else plain
    if extras.state.get("plain") != base.fingerprint:
        lost = ", ".join(fields)
        note = f"it was edited after gbd saved it, or read with options, so its stored {lost} are not used"
        return plain.trusted_replace(notes=(*plain.notes, note))
    data = type(plain).from_state({**base.to_state(), **fields})
    return version_1.upgraded(data) if is_old else data
