"""Files of numbers with no header, as TU and OGB have them."""

import re
from pathlib import Path
from typing import Any

import pyarrow as pa
from torch import Tensor

from gbd.errors import DataError
from gbd.io.text import cells, records
from gbd.io.text.buffer import checked_text, line_number
from gbd.io.text.grid import shown
from gbd.io.text.table import Table

_FIRST_VALUE = re.compile(rb'[^\s,;"]')
_GAP = re.compile(rb"(?<=\S) ++(?=\S)")
_LINE = re.compile(rb"[^\r\n]*")
_STARTS_WITH_NUMBER = re.compile(rb'[\s"]*[+-]?([.,]?\d|nan|inf)', re.IGNORECASE)


def read_integers(path: Path, raw: bytes, width: int | None = None) -> tuple[Tensor, Table]:
    table = read_matrix(path, raw, pa.int64())
    columns = used_columns(table)
    if width is not None and len(columns) != width:
        raise table.error(0, f"expected {width} values and found {len(columns)}")
    return table.integers(columns), table


def read_floats(path: Path, raw: bytes) -> tuple[Tensor, Table]:
    table = read_matrix(path, raw, pa.float32())
    return table.numbers(used_columns(table)), table


def read_matrix(path: Path, raw: bytes, kind: Any) -> Table:
    """The first line shows whether semicolons, commas, tabs or spaces stand between the values."""
    raw = checked_text(path, raw)
    if (value := _FIRST_VALUE.search(raw)) is None:
        raise DataError(f"{path}: the file is empty")
    start = max(raw.rfind(b"\n", 0, value.start()), raw.rfind(b"\r", 0, value.start())) + 1
    line = next(_LINE.finditer(raw, start))[0]
    if not _STARTS_WITH_NUMBER.match(line):
        where = f"{path}, line {line_number(raw, start)}"
        raise DataError(
            f"{where}: expected numbers, with no header or title, and found {shown(line.decode())}"
        )
    if b";" in line:
        delimiter = b";"
    elif re.search(rb"[^\s,] *\t\s*+[^,]", line.strip()):
        delimiter = b"\t"
    else:
        delimiter = b","
        if b"," not in line and b" " in line.strip():
            raw, line = raw[:start] + _GAP.sub(b",", raw[start:]), _GAP.sub(b",", line)
    return Table(path, raw, start, delimiter, [kind] * len(records.fields(line, delimiter)))


def used_columns(table: Table) -> range:
    """All but an empty last column, which a separator at the end of each line makes."""
    last = table.width - 1
    trailing = last > 0 and not table.is_parsed(last) and cells.is_empty(table.text(last)).all()
    return range(last if trailing else table.width)
