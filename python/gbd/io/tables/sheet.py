"""A table from a text or Parquet file, with the columns that are its keys."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gbd.data.labels import as_number
from gbd.data.roles import ColumnRole, Role
from gbd.errors import DataError
from gbd.io.formats.folder import refuse_web_page
from gbd.io.formats.not_features import LIKE_ID
from gbd.io.options import ReadOptions, option
from gbd.io.tables import parquet
from gbd.io.tables.header import Line, first_line
from gbd.io.tables.keys import Key, columns_called, found_by_name
from gbd.io.text import formulas, records
from gbd.io.text.buffer import checked_text, line_number
from gbd.io.text.grid import Grid, listed, shown
from gbd.io.text.table import Table

_PLAIN_NUMBER = re.compile(r"[+-]?\.?\d[\d.eE+-]*")


class MissingKey(DataError):
    """A table lacks a column that its kind must have."""


class MissingLabels(DataError):
    """No table has the column that `label_column` names."""


class Sheet:
    """`node_ids` are those that a table of edges may hold, by which its first line is told from a header.

    `saved` says that gbd wrote the file. Its names and cells then mean only what they say, and apostrophes
    keep formulas from running.
    """

    table: Grid

    def __init__(
        self, path: Path, keys: Sequence[Key], options: ReadOptions, saved: bool = False, node_ids: Any = None
    ) -> None:
        self.options, self.saved, self._node_ids, self._escaped = options, saved, node_ids, False
        own = [key._replace(spellings=()) for key in keys if not key.name.endswith("_mask")]
        self._wanted = own if saved else keys
        self.notes: list[str] = []
        self.keys: dict[str, int] = {}
        self.roles: dict[int, ColumnRole] = {}
        self.path, self.where = path, str(path)
        refuse_web_page(path)
        if path.suffix.lower() in parquet.SUFFIXES:
            self.table = parquet.ParquetTable(path)
            self._assign(self.table.names, has_header=True)
        else:
            self.table = self._text_table(checked_text(path, path.read_bytes()))

    def __len__(self) -> int:
        return len(self.table)

    def __contains__(self, key: str) -> bool:
        return key in self.keys

    def __getitem__(self, key: str) -> Any:
        return self.text(self.keys[key])

    def text(self, column: int) -> Any:
        values = self.table.text(column)
        return formulas.unescape(values) if self._escaped else values

    def give_role(self, column: int, role: Role, detail: str = "") -> None:
        self.roles[column] = ColumnRole(self.path.name, self.names[column], role, detail)

    def take_as(self, key: str, role: Role, column: int) -> None:
        """Make a column a key that its name did not make it."""
        self.keys[key] = column
        self.give_role(column, role)
        self.notes.append(f"{self.path.name}: read column {shown(self.names[column])} as the {key}")

    def free_columns(self) -> list[int]:
        return [at for at in range(len(self.names)) if at not in self.roles]

    def _text_table(self, raw: bytes) -> Table:
        required = {(key.chosen or key.name).lower() for key in self._wanted if key.required}
        line = first_line(self.path, raw, set() if any(map(str.isdecimal, required)) else required)
        number, names = line_number(raw, line.offset), line.fields
        self.where, self._escaped = f"{self.path}, line {number}", self.saved and b"'" in raw
        if self._escaped:
            names = formulas.unescape(pa.array(names)).to_pylist()
        has_header = required <= {name.lower() for name in names} and not any(map(str.isdecimal, required))
        has_header = has_header or not self._is_data(line, raw)
        if not has_header:
            names = [f"column {at + 1}" for at in range(len(names))]
            self.notes.append(f"{self.path.name}: it has no header, so its rows start on line {number}")
        elif raw[: line.offset].strip():
            self.notes.append(f"{self.path.name}: skipped the lines above the header, which is line {number}")
        self._assign(names, has_header)

        start = line.end if has_header else line.offset
        _, row = next(records.records(raw, start, line.delimiter), (0, None))
        sample = records.fields(row, line.delimiter) if row and line.delimiter == b"," else []
        numeric = {at for at, value in enumerate(sample) if _PLAIN_NUMBER.fullmatch(value)}
        types = [
            pa.float32() if at in numeric and name and at not in self.roles else pa.string()
            for at, name in enumerate(names)
        ]
        return Table(self.path, raw, start, line.delimiter, types, names)

    def _is_data(self, line: Line, raw: bytes) -> bool:
        """Whether a first line without the names of the keys is a row like those below it."""
        fields, keys = line.fields, [key for key in self._wanted if key.required]
        if not fields[0] or any(key.place is None or key.chosen == "0" for key in keys):
            return False
        if len(keys) == 1:  # an id and then numbers, unless those count up, as years and pandas' names do
            numbers = [number for each in fields[1:] if (number := as_number(each)) is not None]
            count_up = len(numbers) > 1 and all(later == one + 1 for one, later in pairwise(numbers))
            is_named = re.fullmatch("|".join(keys[0].spellings), fields[0])
            are_names = is_named or (count_up and as_number(fields[0]) is None and keys[0].chosen != "1")
            return not are_names and 0 < len(numbers) == len(fields) - 1
        if all(as_number(each) is not None for each in fields[:2]):
            return True
        if self._node_ids is not None:
            return bool(pc.any(pc.is_in(self._node_ids, pa.array(fields[:2]))).as_py())
        return all((key.chosen or "").isdecimal() for key in keys) or line.recurs_in(raw)

    def _assign(self, names: list[str], has_header: bool) -> None:
        """Give the keys their columns, and set aside the columns that are not to be features."""
        self.names, own = names, {key.name for key in self._wanted}
        for name, count in Counter(name.lower() if name.lower() in own else name for name in names).items():
            if name and count > 1:
                raise DataError(f"{self.where}: the header has {shown(name)} {count} times")
        for key in self._wanted:
            if key.chosen is not None and (found := columns_called(key.chosen, names)):
                self._set(key, found[0])
        for name in self.options.ignore_columns:
            for at in set(columns_called(name, names)) - self.roles.keys():
                self.give_role(at, "ignored")
        free = {at: names[at] for at in self.free_columns() if names[at] or at == 0}
        named = found_by_name(self._wanted, free, self.where)
        for key in self._wanted:
            if key.name not in named:
                continue
            # Without is_train beside it, a column such as is_valid is a fact about the node.
            if "train_mask" in named or not (
                key.role == "split" and names[named[key.name]][:2].lower() == "is"
            ):
                self._set(key, named[key.name])
        self._require_keys(has_header)
        for at in [] if self.saved else self.free_columns():
            if names[at].lower() in own:
                self.give_role(at, "attribute", f"another column was chosen as the {names[at].lower()}")
            elif re.fullmatch(LIKE_ID, names[at]):
                self.give_role(at, "attribute", "an id")

    def _require_keys(self, has_header: bool) -> None:
        # Two columns that must hold the ids of known nodes leave no doubt.
        by_place = not has_header or (self._node_ids is not None and len(self.names) == 2)
        for key in self._wanted:
            if not key.required or key.name in self.keys:
                continue
            if by_place and key.chosen is None and key.place in self.free_columns():
                self._set(key, int(key.place or 0))
                continue
            advice = f"; name it with {option(key.option)}, by name or by number from 1" if key.option else ""
            expected = f"expected a header with {shown(key.chosen or key.name)}"
            raise MissingKey(f"{self.where}: {expected}, and found {listed(self.names)}{advice}")

    def _set(self, key: Key, column: int) -> None:
        if column in self.keys.values():
            raise DataError(f"{self.where}: column {shown(self.names[column])} was given two roles")
        self.keys[key.name] = column
        self.give_role(column, key.role)


def check_options_were_used(sheets: Sequence[Sheet], labelled: Sequence[Sheet]) -> None:
    """A misspelt column must not pass in silence. `labelled` are the sheets that may hold labels."""
    options, names = sheets[0].options, [name for sheet in sheets for name in sheet.names]
    for key in ("label", "split", "id"):
        setting, among = f"{key}_column", sheets if key == "id" else labelled
        if (chosen := getattr(options, setting)) is not None and not any(key in each for each in among):
            has = listed([name for sheet in among for name in sheet.names])
            kind = MissingLabels if key == "label" else DataError
            raise kind(f"{option(setting)} is {shown(chosen)}, but the columns are {has}")
    for name in options.ignore_columns:
        if not any(columns_called(name, sheet.names) for sheet in sheets):
            raise DataError(
                f"{option('ignore_columns')} has {shown(name)}, but the columns are {listed(names)}"
            )


def reading_of(sheets: Sequence[Sheet], *notes: str) -> dict[str, Any]:
    """The fields of a container that say how its tables were read."""
    return {
        "notes": [*notes, *(note for sheet in sheets for note in sheet.notes)],
        "columns": tuple(sheet.roles[at] for sheet in sheets for at in sorted(sheet.roles)),
        "repeats": sheets[0].options.repeats,
        "each_edge_once": sheets[0].saved,
    }
