"""Where the table in a text file starts, and what stands between its cells."""

import re
from collections import Counter
from collections.abc import Set
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gbd.errors import DataError
from gbd.io.text import records

# Of those that fit equally well, the first is taken, since a comma may also be a decimal mark.
_DELIMITERS = (b"\t", b";", b"|", b",")
_SPACE = b" "
_COMMENTS = (b"#", b"%")
_MAX_TITLE_ROWS = 30


class Line(NamedTuple):
    offset: int
    record: bytes
    delimiter: bytes

    @property
    def end(self) -> int:
        return self.offset + len(self.record)

    @property
    def fields(self) -> list[str]:
        return records.fields(self.record, self.delimiter)

    def recurs_in(self, raw: bytes) -> bool:
        """Whether one of its first two values stands again further down, as a column's name would not."""
        values = b"|".join(re.escape(value.encode()) for value in self.fields[:2] if value)
        whole_cell = re.compile(rb'(?<![^\s,;|"])(?:%b)(?![^\s,;|"])' % values)
        return bool(values and whole_cell.search(raw, self.end))


def first_line(path: Path, raw: bytes, names: Set[str]) -> Line:
    """The line that has all those lower-case names, or else the first that is as wide as those below it."""
    readings = [_lines(raw, delimiter) for delimiter in (b",", *_DELIMITERS)]
    for line in (line for lines in readings for line in lines):
        if names and names <= {name.lower() for name in line.fields}:
            return line
    tables = [_regular(lines) for lines in readings[1:]]
    if not (wide := [lines for lines in tables if lines and len(lines[0].fields) > 1]):
        wide = [lines for lines in [_regular(_lines(raw, _SPACE))] if lines and len(lines[0].fields) > 1]
    lines = max(wide or tables, key=len)
    if not lines:
        raise DataError(f"{path}: the file is empty")
    # A spreadsheet pads a title with empty cells.
    return next((line for line in lines if sum(map(bool, line.fields)) > 1), lines[0])


def _lines(raw: bytes, delimiter: bytes) -> list[Line]:
    found = islice(records.records(raw, 0, delimiter), _MAX_TITLE_ROWS)
    return [Line(offset, record, delimiter) for offset, record in found if record]


def _regular(lines: list[Line]) -> list[Line]:
    """Those of the commonest width, and of equally common widths the greatest. Comments do not count."""
    lines = [line for line in lines if any(line.fields) and not line.record.startswith(_COMMENTS)]
    widths = Counter(len(line.fields) for line in lines)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    return [line for line in lines if len(line.fields) == usual]
