"""The names of one-hot columns: "label=Br" is the value Br of the category label."""

from collections.abc import Sequence

MAX_CATEGORIES = 100


def is_category(distinct: int, rows: int) -> bool:
    """Whether a column of text holds a few values that recur, as against a name or a remark for each row."""
    return 1 < distinct <= min(MAX_CATEGORIES, rows // 2)


def name_of(category: str, value: object) -> str:
    return f"{category}={value}"


def category_of(name: str) -> str | None:
    category, is_value, _ = name.partition("=")
    return category if is_value and category else None


def value_of(name: str) -> str:
    return name.partition("=")[2]


def are_numbered(names: Sequence[str]) -> bool:
    """Whether the values are whole numbers, as in TU files, and not words."""
    return all(value_of(name).removeprefix("-").isdecimal() for name in names)
