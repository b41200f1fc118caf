"""Files that appear whole or not at all, and that hold arrays and JSON but never code."""

from gbd.archive.atomic import PathLike, atomic_write
from gbd.archive.state import State, digest, load_state, pack_state, save_state, unpack_state

__all__ = [
    "PathLike",
    "State",
    "atomic_write",
    "digest",
    "load_state",
    "pack_state",
    "save_state",
    "unpack_state",
]
