"""What `gbd.data.describe` says, set for the terminal."""

from collections.abc import Mapping
from typing import Any

from gbd._utils.printable import printable
from gbd._utils.words import abridged
from gbd.data.roles import ColumnRole
from gbd.report.grids import Grid
from gbd.report.text import as_facts, as_plain

_MOST_ALIKE = 12
"""Columns of one file, role and detail. More than so many share a line."""
_NAMED_IN_A_GROUP = 4


def as_text(facts: Mapping[str, Any]) -> str:
    text = as_facts({name: value for name, value in facts.items() if name != "columns"})
    columns = [ColumnRole(**column) for column in facts["columns"]]
    return f"{text}\n\n{as_plain(_columns_grid(columns))}" if columns else text


def _columns_grid(columns: list[ColumnRole]) -> Grid:
    names_by_kind: dict[ColumnRole, list[str]] = {}
    for column in columns:
        names_by_kind.setdefault(column._replace(name=""), []).append(column.name)
    shown = []
    for column in columns:
        alike = names_by_kind[column._replace(name="")]
        if len(alike) <= _MOST_ALIKE:
            shown.append(column)
        elif column.name == alike[0]:
            shown.append(column._replace(name=abridged(alike, _NAMED_IN_A_GROUP)))
    header, lines = ["file", "column", "role", "detail"], [list(map(printable, each)) for each in shown]
    notes = ["--json lists every column."] if len(shown) < len(columns) else []
    return Grid(f"Columns: {len(columns):,}", header, lines, len(header), notes)
