"""The rows of a delimited file, with the line of each for messages."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gbd.data.limits import check_limit
from gbd.errors import DataError
from gbd.io.text import cells, records
from gbd.io.text.buffer import line_number, line_starts
from gbd.io.text.grid import Grid, shown

_BLOCK_BYTES = 1 << 20
_MAX_BLOCK_BYTES = 1 << 30


class Table(Grid):
    """The records from offset `start` on. `types` are guesses: where one fails, all is read as text."""

    def __init__(
        self,
        path: Path,
        raw: bytes,
        start: int,
        delimiter: bytes,
        types: Sequence[Any],
        names: Sequence[str] = (),
    ) -> None:
        check_limit("features", len(types))
        self.path, self.delimiter, self.names, self.width = path, delimiter, list(names), len(types)
        self._raw, self._start, self.point_is_usual = raw, start, delimiter == b","
        self._quoted = raw.find(b'"', start) >= 0
        self._padded = (
            self._quoted
            or not raw.isascii()
            or any(raw.find(space, start) >= 0 for space in {b" ", b"\t"} - {delimiter})
        )
        regular = not self._quoted or records.has_regular_quotes(self._body(), delimiter)
        self._columns = self._parse(types) if regular else None
        if self._columns is None and regular:
            self._columns = self._parse()
        if self._columns is None or self._has_empty_rows():
            self._raw = raw[:start] + records.tidy(raw[start:], delimiter)
            if not regular:
                self._check_records()
            self._read_as_text()

    def line(self, row: int) -> int:
        offset, _ = next(islice(records.records(self._raw, self._start, self.delimiter), row, None))
        return line_number(self._raw, offset)

    def line_ranges(self) -> np.ndarray:
        """[rows, 2]: the first line of each row and the one after its last, counted from 0."""
        starts = line_starts(self._raw)
        openers = np.frombuffer(self._raw, np.uint8)[starts[:-1]]
        filled = np.flatnonzero((starts[:-1] >= self._start) & ~np.isin(openers, list(b"\r\n")))
        if len(filled) == len(self):
            return np.column_stack([filled, filled + 1])
        found = records.records(self._raw, self._start, self.delimiter)  # some value has several lines
        return starts.searchsorted([[offset, offset + len(record or b"")] for offset, record in found])

    def places(self) -> np.ndarray:
        return self.line_ranges()[:, 0] + 1

    def text(self, column: int) -> Any:
        if self.is_parsed(column):
            self._read_as_text()
        values = self._columns[column]
        return pc.utf8_trim_whitespace(values) if self._padded else values

    def _body(self) -> Any:
        return pa.py_buffer(self._raw).slice(self._start)

    def _parse(self, types: Sequence[Any] = (), block: int = _BLOCK_BYTES) -> Any:
        schema = pa.schema([(str(at), kind) for at, kind in enumerate(types or [pa.string()] * self.width)])
        if self._start >= len(self._raw):
            return pa.Table.from_batches([], schema)
        # Each block costs something for each column, so wide tables get larger ones.
        block = min(max(block, 4096 * self.width), _MAX_BLOCK_BYTES)
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(self._body()),
                pyarrow.csv.ReadOptions(
                    use_threads=len(self._raw) > block, block_size=block, column_names=schema.names
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter.decode(), newlines_in_values=self._quoted),
                pyarrow.csv.ConvertOptions(check_utf8=False, column_types=schema, null_values=[]),
            )
        except pa.ArrowInvalid:
            return None

    def _read_as_text(self) -> None:
        self._columns = self._parse()
        if self._columns is None:
            self._check_records()
            self._columns = self._parse(block=len(self._raw))  # a row was longer than a block
        if self._columns is None:
            raise DataError(f"{self.path}: it has a row of over {_MAX_BLOCK_BYTES:,} bytes")

    def _has_empty_rows(self) -> bool:
        if not len(self) or any(map(self.is_parsed, range(self.width))):
            return False
        return any(cells.is_empty(chunk).any() for chunk in self.text(0).chunks)

    def _check_records(self) -> None:
        for offset, record in records.records(self._raw, self._start, self.delimiter):
            if record is None:
                cause = "a quote is not closed, or text follows a closing quote"
            elif (count := len(records.fields(record, self.delimiter))) != self.width:
                cause = f"expected {self.width} values and found {count}, in {shown(record.decode())}"
                if count > self.width and self.delimiter == b",":
                    cause += "; a value with a comma in it, such as a decimal comma, needs quotes"
            else:
                continue
            raise DataError(f"{self.path}, line {line_number(self._raw, offset)}: {cause}")
