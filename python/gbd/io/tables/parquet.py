"""Parquet files, whose cells mean what they would in a CSV file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gbd.data.limits import check_limit
from gbd.errors import DataError
from gbd.io.text.grid import Grid

SUFFIXES = (".parquet", ".pq")
# A run of equal values packs into a few bytes, so a small file could ask for any amount of memory.
_FREE_SIZE, _MAX_SIZE_PER_BYTE = 1 << 24, 250
_EMPTY = ""


class ParquetTable(Grid):
    unit = "row"

    def __init__(self, path: Path) -> None:
        self.path, self.stored = path, _read(path)
        self.names = [name.strip() for name in self.stored.column_names]
        columns = [
            each.cast(pa.float32(), safe=False)
            if _is_number(each.type) and not each.null_count
            else self.text(at)
            for at, each in enumerate(self.stored.columns)
        ]
        self._columns = pa.table(columns, names=[str(at) for at in range(len(columns))])

    def line(self, row: int) -> int:
        return row + 1

    def places(self) -> np.ndarray:
        return np.arange(len(self)) + 1

    def text(self, column: int) -> Any:
        values = self.stored[column]
        try:
            if _is_list(values.type):
                entries = pc.binary_join(values.cast(pa.list_(pa.string())), ",")
                values = pc.binary_join_element_wise("[", entries, "]", _EMPTY)
            elif pa.types.is_floating(values.type):
                values = _plain_floats(values)
            return pc.utf8_trim_whitespace(values.cast(pa.string()).fill_null(_EMPTY))
        except pa.ArrowException:  # nested or binary values, which can then be an attribute or be ignored
            return pa.chunked_array([[repr(value) for value in self.stored[column].to_pylist()]], pa.string())

    def rewritten(self, dropped: np.ndarray, edits: Mapping[int, Mapping[int, str]]) -> bytes:
        """Without some rows, and with other values, given as text by row and column."""
        table = self.stored
        for column in {column for cells in edits.values() for column in cells}:
            changed = {row: cells[column] for row, cells in edits.items() if column in cells}
            values = _with_cells(table[column], changed)
            field = table.field(column).with_type(values.type).with_nullable(True)
            table = table.set_column(column, field, values)
        stream = pa.BufferOutputStream()
        pq.write_table(table.filter(~dropped), stream)
        return stream.getvalue().to_pybytes()


def _read(path: Path) -> Any:
    try:
        schema = pq.read_schema(path)
        # Text stays a dictionary at first, so that a long value in many rows is measured before it is copied.
        file = pq.ParquetFile(
            path, read_dictionary=[each.name for each in schema if not each.type.num_fields]
        )
        check_limit("features", file.metadata.num_columns)
        groups = [file.metadata.row_group(at) for at in range(file.metadata.num_row_groups)]
        values = sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
        _check_size(path, values + sum(group.total_byte_size for group in groups))
        table = file.read()
        _check_size(path, sum(map(_text_bytes, table.columns)))
        return _with_range_index(table.cast(schema))
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise DataError(f"{path}: not a whole Parquet file ({error})") from None


def _with_range_index(table: Any) -> Any:
    """pandas stores an index that counts up as a remark, and not as a column, even if it has a name."""
    remarks = table.schema.pandas_metadata or {}
    for index in remarks.get("index_columns", ()):
        if isinstance(index, dict) and index["name"] and index["name"] not in table.column_names:
            numbers = index["start"] + index["step"] * np.arange(len(table))
            table = table.append_column(index["name"], pa.array(numbers))
            others = json.dumps(remarks | {"index_columns": []})
            table = table.replace_schema_metadata(table.schema.metadata | {b"pandas": others})
    return table


def _text_bytes(column: Any) -> int:
    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return 0
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in column.chunks)
    return sum(pc.sum(each, min_count=0).as_py() for each in lengths)


def _check_size(path: Path, size: int) -> None:
    if size > max(_FREE_SIZE, _MAX_SIZE_PER_BYTE * path.stat().st_size):
        raise DataError(f"{path}: it unpacks to over {_MAX_SIZE_PER_BYTE} times its size, which is the limit")


def _is_number(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _is_list(kind: Any) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _plain_floats(values: Any) -> Any:
    """pandas turns a column of whole numbers with a gap into floats, and an id must not read 1e+10."""
    values = pc.if_else(pc.is_nan(values), None, values)
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return values


def _with_cells(column: Any, changed: Mapping[int, str]) -> Any:
    kind, texts = column.type, [changed[row] or None for row in sorted(changed)]
    new = pa.array([text and text.strip("[]").split(",") for text in texts] if _is_list(kind) else texts)
    try:
        if pa.types.is_dictionary(kind):
            new = new.cast(kind.value_type).dictionary_encode()
        new = new.cast(kind)
    except pa.ArrowInvalid:  # a fraction among whole numbers
        kind = pa.list_(pa.float64()) if _is_list(kind) else pa.float64()
        column, new = column.cast(kind), new.cast(kind)
    source = np.arange(len(column))
    source[sorted(changed)] = len(column) + np.arange(len(new))
    return pa.chunked_array([*column.chunks, new]).take(source)
