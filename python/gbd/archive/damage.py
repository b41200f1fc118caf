"""Refusing a stored state that is whole as a file, but has wrong shapes or values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gbd.archive.atomic import PathLike
from gbd.errors import DataError


@contextmanager
def refusing_damage(path: PathLike, kind: str) -> Iterator[None]:
    """Whatever goes wrong in building from a state, or in trying it out, is the file's fault."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError) as error:
        cause = error if isinstance(error, DataError) else repr(error)
        raise DataError(f"{path} is not a complete {kind}: {cause}") from error


def check_no_nan(value: Any, name: str) -> None:
    """NaN passes every cut-off, so that a filter would let all through."""
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            check_no_nan(each, f"{name}.{key}")
    elif value.isnan().any() if hasattr(value, "isnan") else value != value:
        raise DataError(f"{name} has NaN")
