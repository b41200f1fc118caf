"""Keeps a spreadsheet from running the text of a cell."""

from typing import Any

import pyarrow.compute as pc

from gbd._utils.formulas import FORMULA, SIGNED_NUMBER


def _is_formula(cells: Any) -> Any:
    is_number = pc.match_substring_regex(cells, f"^{SIGNED_NUMBER}$")
    return pc.and_not(pc.match_substring_regex(cells, f"^{FORMULA}"), is_number)


def escape(cells: Any) -> Any:
    """An apostrophe keeps a formula as text. Cells that look escaped get one more, to be reversible."""
    return pc.if_else(_is_formula(cells), pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def unescape(cells: Any) -> Any:
    escaped = pc.and_(_is_formula(cells), pc.starts_with(cells, "'"))
    return pc.if_else(escaped, pc.utf8_replace_slice(cells, 0, 1, ""), cells)
