"""Set a grid, or a list of facts, for the terminal."""

from collections.abc import Mapping
from typing import Any

from gbd._utils.printable import printable
from gbd.report.grids import Grid
from gbd.report.table import as_text


def as_plain(grid: Grid) -> str:
    widths = [max(map(len, column)) for column in zip(grid.header, *grid.lines, strict=True)]

    def set_line(cells: list[str]) -> str:
        padded = (
            cell.ljust(width) if place < grid.labels else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        return "  ".join(padded).rstrip()

    body = map(set_line, [grid.header, ["-" * width for width in widths], *grid.lines])
    return "\n".join(map(printable, filter(None, [grid.caption, *body, *grid.notes])))


def as_facts(facts: Mapping[str, Any]) -> str:
    """A name and its value on each line. A list or a mapping goes on to further lines."""
    width = max(map(len, facts)) + 2
    lines = []
    for name, value in facts.items():
        if isinstance(value, Mapping):
            value = [f"{key}: {each}" for key, each in value.items()]
        for place, each in enumerate(value if isinstance(value, list | tuple) else [value]):
            lines.append(f"{'' if place else name.replace('_', ' '):<{width}}{as_text(each)}")
    return "\n".join(lines)
