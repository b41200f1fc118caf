"""The rows of a delimited file, with the line of each for messages."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import torch
from torch import Tensor

from gbd.data.limits import check_limit
from gbd.errors import DataError
from gbd.io.text import cells, records
from gbd.io.text.buffer import line_number, line_starts

_BLOCK_BYTES = 1 << 20
_MAX_BLOCK_BYTES = 1 << 30


def shown(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


class Table:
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
        self._raw, self._start = raw, start
        self._quoted = raw.find(b'"', start) >= 0
        self._padded = (
            self._quoted
            or not raw.isascii()
            or any(raw.find(space, start) >= 0 for space in {b" ", b"\t"} - {delimiter})
        )
        regular = not self._quoted or records.has_regular_quotes(self._body(), delimiter)
        self._columns: Any = self._parse(types) if regular else None
        if self._columns is None and regular:
            self._columns = self._parse()
        if self._columns is None or self._has_empty_rows():
            self._raw = raw[:start] + records.tidy(raw[start:], delimiter)
            if not regular:
                self._check_records()
            self._read_as_text()

    def __len__(self) -> int:
        return self._columns.num_rows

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

    def locate(self, row: int) -> str:
        return f"{self.path}, line {self.line(row)}"

    def error(self, row: int, cause: str) -> DataError:
        return DataError(f"{self.locate(row)}: {cause}")

    def is_parsed(self, column: int) -> bool:
        """Whether the column was read as numbers at once."""
        return self._columns[column].type != pa.string()

    def text(self, column: int) -> Any:
        """A column as Arrow strings, without the spaces around them."""
        if self.is_parsed(column):
            self._read_as_text()
        values = self._columns[column]
        return pc.utf8_trim_whitespace(values) if self._padded else values

    def numbers(self, columns: Sequence[int]) -> Tensor:
        """float32 [rows, columns], all finite."""
        values = self._matrix(columns, pa.float32())
        if values is None or not values.sum().isfinite():
            values = self._from_text(columns).float()
            self._require(values.isfinite(), columns, "which is too large for float32")
        return values

    def integers(self, columns: Sequence[int]) -> Tensor:
        """int64 [rows, columns]."""
        values = self._matrix(columns, pa.int64())
        if values is None:
            values = self._from_text(columns)
            self._require(
                (values == values.round()) & (values.abs() < 2**53), columns, "which is not an integer"
            )
        return values.long()

    def _matrix(self, columns: Sequence[int], kind: Any) -> Tensor | None:
        chosen = self._columns.select(columns)
        if not len(self) or set(chosen.schema.types) != {kind}:
            return None
        blocks = [np.asarray(memoryview(block.to_tensor())) for block in chosen.to_batches() if len(block)]
        return torch.from_numpy(np.concatenate(blocks))

    def _from_text(self, columns: Sequence[int]) -> Tensor:
        if not len(self) or not columns:
            return torch.zeros(len(self), len(columns), dtype=torch.float64)
        text = pa.chunked_array([chunk for column in columns for chunk in self.text(column).chunks])
        values = cells.parse_numbers(
            text,
            self.delimiter == b",",
            lambda at, cause: self._cell_error(at % len(self), columns[at // len(self)], cause),
        )
        return torch.from_numpy(values.reshape(len(columns), len(self)).T.copy())

    def _require(self, good: Tensor, columns: Sequence[int], cause: str) -> None:
        if not good.all():
            row, at = (~good).nonzero()[0].tolist()
            raise self._cell_error(row, columns[at], cause)

    def _cell_error(self, row: int, column: int, cause: str) -> DataError:
        name = shown(self.names[column]) if self.names else column + 1
        value = self.text(column)[row].as_py()
        if not value:
            return self.error(row, f"column {name} is empty: a missing value (NaN) cannot be used")
        return self.error(row, f"column {name} has {shown(value)}, {cause}")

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
