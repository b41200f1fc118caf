"""CSV files with a header: named key columns, and any others as features or text."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from torch import Tensor

from gbd.errors import DataError
from gbd.io.text import cells, formulas, records
from gbd.io.text.buffer import checked_text, line_number
from gbd.io.text.table import Table, shown

_DELIMITERS = (b",", b";", b"\t", b"|")
_MAX_TITLE_ROWS = 30
_PLAIN_NUMBER = re.compile(r"[+-]?\.?\d[\d.eE+-]*")
_ROW_NUMBERS = ("", "unnamed: 0")  # as pandas and R write them


class Values(NamedTuple):
    numbers: Tensor | None
    names: tuple[str, ...] | None
    text: dict[str, tuple[str, ...]]


class Sheet:
    """`keys` are columns of text that mean something to the reader, in any letter case and order.

    `escaped` says that gbd wrote the file, with apostrophes that keep formulas from running.
    """

    def __init__(
        self, path: Path, raw: bytes, required: Sequence[str], keys: Sequence[str], escaped: bool
    ) -> None:
        self._escaped = escaped and b"'" in raw
        raw = checked_text(path, raw)
        offset, header, delimiter = _find_header(path, raw, required, keys)
        self.notes: list[str] = []
        self._header_line = line_number(raw, offset)
        if raw[:offset].strip():
            self.notes.append(
                f"{path.name}: skipped the lines above the header, which is line {self._header_line}"
            )
        names = records.fields(header, delimiter)
        if self._escaped:
            names = formulas.unescape(pa.array(names)).to_pylist()
        known = [name.lower() if name.lower() in keys else name for name in names]
        for name, count in Counter(known).items():
            if name and count > 1:
                raise DataError(
                    f"{path}, line {self._header_line}: the header has {shown(name)} {count} times"
                )
        self.keys = {name: at for at, name in enumerate(known) if name in keys}

        start = offset + len(header)
        _, row = next(records.records(raw, start, delimiter), (0, None))
        sample = records.fields(row, delimiter) if row and delimiter == b"," else []
        numeric = {at for at, value in enumerate(sample) if _PLAIN_NUMBER.fullmatch(value)}
        types = [
            pa.float32() if at in numeric and name and name not in keys else pa.string()
            for at, name in enumerate(known)
        ]
        self.table = Table(path, raw, start, delimiter, types, names)

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, key: str) -> bool:
        return key in self.keys

    def __getitem__(self, key: str) -> Any:
        return self._text(self.keys[key])

    def _text(self, column: int) -> Any:
        values = self.table.text(column)
        return formulas.unescape(values) if self._escaped else values

    def values(self) -> Values:
        """The columns that are no keys."""
        table, numeric, text = self.table, [], {}
        for at, name in enumerate(table.names):
            if at in self.keys.values():
                continue
            if name.lower() in _ROW_NUMBERS and (at == 0 or not name):
                self._skip_unnamed(at)
            elif table.is_parsed(at) or (len(table) and not cells.is_text(table.text(at))):
                numeric.append(at)
            else:
                text[name] = tuple(self._text(at).to_pylist())
        if text:
            listed = ", ".join(map(shown, text))
            self.notes.append(f"{table.path.name}: kept as text, not as features: column {listed}")
        if not numeric:
            return Values(None, None, text)
        return Values(table.numbers(numeric), tuple(table.names[at] for at in numeric), text)

    def _skip_unnamed(self, at: int) -> None:
        table = self.table
        if at == 0 and (table.is_parsed(0) or cells.matches(table.text(0), r"^\d+$").all()):
            self.notes.append(f"{table.path.name}: skipped the unnamed first column of row numbers")
        elif not cells.is_empty(table.text(at)).all():
            raise DataError(f"{table.path}, line {self._header_line}: column {at + 1} has values and no name")


def _find_header(
    path: Path, raw: bytes, required: Sequence[str], keys: Sequence[str]
) -> tuple[int, bytes, bytes]:
    """The first line that has the required columns under some delimiter, of which "a|b" means either."""
    nearest: tuple[int, int, list[str]] | None = None
    for delimiter in _DELIMITERS:
        for offset, record in islice(records.records(raw, 0, delimiter), _MAX_TITLE_ROWS):
            names = records.fields(record or b"", delimiter)
            present = {name.lower() for name in names}
            if record and all(present.intersection(either.split("|")) for either in required):
                return offset, record, delimiter
            score = len(present.intersection(keys))
            if any(names) and (nearest is None or score > nearest[0]):
                nearest = score, offset, names
    if nearest is None:
        raise DataError(f"{path}: the file is empty")
    wanted = " and ".join(repr(either.split("|")[0]) for either in required)
    where = f"{path}, line {line_number(raw, nearest[1])}"
    raise DataError(f"{where}: expected a header with {wanted}, and found {shown(', '.join(nearest[2]))}")
