"""What the text of a cell means: words, or a number under either decimal mark."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Fail = Callable[[int, str], Exception]
"""Makes the error for the cell at a position, from the end of a sentence about it."""


def _number(mark: str, group: str) -> str:
    return rf"^[+-]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


_WITH_POINT, _WITH_COMMA = _number(".", ","), _number(",", ".")
_MEANT_AS_NUMBER = r"(?i)^(\PL*\pN(\PL*e)?\PL*|[+-]?(nan|inf|infinity)|n/?a|null|none|true|false|#.*[!?a])$"
_PLAINLY_NUMERIC = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
_DATE = r"^\d{1,4}(-\d\d?-|/\d\d?/)\d{1,4}|^\d\d?\.\d\d?\.\d{4}"
_MISSING = r"(?i)^(|#?n/?a|nan|null|none|\?)$"
ENTRY = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
"""A number in a list."""
LIST = rf"^({ENTRY}(, *{ENTRY})+|\[\s*{ENTRY}([,\s]+{ENTRY})*\s*\])$"


def as_numpy(column: Any) -> np.ndarray:
    # Through DLPack, because to_numpy() imports pandas, which takes longer than most loads.
    return np.from_dlpack(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)


def matches(cells: Any, pattern: str) -> np.ndarray:
    return as_numpy(pc.match_substring_regex(cells, pattern).cast(pa.uint8())).view(bool)


def is_empty(cells: Any) -> np.ndarray:
    return as_numpy(pc.binary_length(cells)) == 0


def is_missing(cells: Any) -> np.ndarray:
    return matches(cells, _MISSING)


def are_dates(cells: Any) -> bool:
    return bool(2 * matches(cells, _DATE).sum() > (~is_empty(cells)).sum())


def are_lists(cells: Any) -> bool:
    """Whether it starts with a list of numbers, and its lists are not all single numbers with a comma."""
    if not len(cells) or not re.match(LIST, cells[0].as_py()):
        return False
    lists = matches(cells, LIST)
    numbers = matches(cells, _WITH_POINT) | matches(cells, _WITH_COMMA)
    return bool(2 * lists.sum() > len(cells) and (lists & ~numbers).any())


def is_text(cells: Any) -> bool:
    """Whether a column holds words, as against numbers of which some may be missing or mistyped."""
    # Most columns are settled here: compiling the patterns below for each of thousands would take seconds.
    if len(cells) and all(map(_PLAINLY_NUMERIC.fullmatch, cells[:20].to_pylist())):
        return False
    numeric = (matches(cells, _MEANT_AS_NUMBER) & ~matches(cells, _DATE)).sum()
    return bool(not numeric or 2 * numeric < (~is_empty(cells)).sum())


def has_decimal_commas(cells: Any) -> bool:
    """Of cells that `parse_numbers` accepts together."""
    return bool((matches(cells, _WITH_COMMA) & ~matches(cells, _WITH_POINT)).any())


def parse_numbers(cells: Any, point_is_usual: bool, fail: Fail) -> np.ndarray:
    """float64 values. All cells must use one decimal mark, and 1,234 needs another cell to show which."""
    cells = pc.replace_substring_regex(
        pc.replace_substring_regex(cells, "(?i)^true$", "1"), "(?i)^false$", "0"
    )
    point, comma = matches(cells, _WITH_POINT), matches(cells, _WITH_COMMA)
    if (bad := ~(point | comma)).any():
        raise fail(int(bad.argmax()), "which is not a finite number")
    if not point.all() and not comma.all():
        odd, mark, other = (
            (point, "point", "comma") if comma.sum() > point.sum() else (comma, "comma", "point")
        )
        raise fail(
            int((odd & (point != comma)).argmax()), f"with a decimal {mark}, where others have a {other}"
        )
    if point.all() and comma.all() and (unsure := matches(cells, "," if point_is_usual else "[,.]")).any():
        raise fail(
            int(unsure.argmax()),
            "which is ambiguous: the mark could be a decimal mark or a thousands separator; "
            "save with commas between columns, decimal points and no thousands separators",
        )
    if point.all():
        cells = pc.replace_substring(cells, ",", "")
    else:
        cells = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    return as_numpy(pc.cast(pc.ascii_ltrim(cells, "+"), pa.float64()))
