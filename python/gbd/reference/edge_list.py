"""From node pairs to the entries of an undirected graph."""

from collections.abc import Sequence


def merge_edges(pairs: Sequence[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """The sorted entries, each with the first pair that gives it, or else the first that is its reverse."""
    source: dict[tuple[int, int], int] = {}
    for at, (u, v) in enumerate(pairs):
        source.setdefault((u, v), at)
    for at, (u, v) in enumerate(pairs):
        source.setdefault((v, u), at)
    return dict(sorted(source.items()))
