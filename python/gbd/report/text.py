"""Set a grid for the terminal, or for LaTeX."""

from collections.abc import Mapping
from typing import Any

from gbd.report.grids import Grid
from gbd.report.summary import as_text

_LATEX = str.maketrans(
    {
        **{char: f"\\{char}" for char in "&%$#_{}"},
        **{char: f"{{{char}}}" for char in "[]*`"},  # these would join a preceding \\ or form a ligature
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "†": r"\dag{}",
    }
)


def as_plain(grid: Grid) -> str:
    widths = [max(map(len, column)) for column in zip(grid.header, *grid.lines, strict=True)]

    def set_line(cells: list[str]) -> str:
        padded = (
            cell.ljust(width) if place < grid.labels else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        return "  ".join(padded).rstrip()

    body = map(set_line, [grid.header, ["-" * width for width in widths], *grid.lines])
    return "\n".join(filter(None, [grid.caption, *body, *grid.notes]))


def as_latex(grid: Grid) -> str:
    """A table for the booktabs and adjustbox packages."""

    def set_line(cells: list[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

    caption = " ".join([f"{grid.caption}." if grid.caption else "", *grid.notes]).strip()
    alignment = "l" * grid.labels + "r" * (len(grid.header) - grid.labels)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption.translate(_LATEX)}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.9\textheight}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        set_line(grid.header),
        r"\midrule",
        *map(set_line, grid.lines),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines)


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
