"""Checks of plain numbers."""

from numbers import Integral

from gbd.errors import SettingError


def whole_number(value: int, name: str, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {type(value).__name__}")
    if not low <= value <= high:
        raise SettingError(f"{name} must be from {low} to {high}, not {value}")
    return int(value)


def seed_number(seed: int) -> int:
    return whole_number(seed, "seed", 0, 2**64 - 1)
