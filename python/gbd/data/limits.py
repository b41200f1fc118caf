"""The largest data that gbd takes. Limits on unpacking stand in gbd.archive."""

from gbd.errors import DataError

LIMITS = {
    "nodes": 200_000_000,
    "edges": 2_000_000_000,
    "features": 1_000_000,
    "classes": 100_000,
}


def check_limit(what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise DataError(f"{count:,} {what} are more than the limit of {LIMITS[what]:,}")
