"""The columns of a table that are no keys: numbers and categories are features, and the rest attributes."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gbd.data.categories import is_category
from gbd.data.features import side_by_side
from gbd.data.limits import check_limit
from gbd.data.node_features import one_hot_of
from gbd.data.tensors import first
from gbd.errors import DataError
from gbd.io.formats.gaps import filled
from gbd.io.formats.not_features import (
    GIVES_AWAY,
    SERIAL_DATES,
    are_serial_dates,
    gives_labels_away,
    is_called_a_date,
)
from gbd.io.options import option
from gbd.io.tables.keys import UNNAMED_INDEX
from gbd.io.tables.labels import distinct, names_parts
from gbd.io.tables.sheet import Sheet
from gbd.io.text import cells
from gbd.io.text.grid import listed, shown

_ROWS_COMPARED_WITH_LABELS, _AGREEMENT_OF_A_COPY = 1000, 0.95


class Home(NamedTuple):
    """Where a feature stands in its table."""

    column: int
    entry: int | None = None
    """Its place in a cell that holds a list."""
    is_category: bool = False


class Values(NamedTuple):
    x: Tensor | None
    names: tuple[str, ...] | None
    homes: tuple[Home, ...]
    text: dict[str, tuple[str, ...]]


class _Block(NamedTuple):
    x: Tensor
    names: list[str]
    homes: list[Home]


def read_values(sheet: Sheet, categories: bool = False, y: Tensor | None = None) -> Values:
    """The features are the numbers, then the lists, and then the `categories`. `y` labels the rows."""
    numeric, lists, words = [], [], [at for at, each in sheet.roles.items() if each.role == "attribute"]
    words = [at for at in words if at not in sheet.keys.values()]
    for at in sheet.free_columns():
        if re.fullmatch(UNNAMED_INDEX, sheet.names[at]) and not (sheet.saved and at and sheet.names[at]):
            _skip_unnamed(sheet, at)
        elif not (sheet.saved or sheet.table.is_parsed(at)) and cells.are_lists(sheet.text(at)):
            lists.append(at)
        elif not sheet.table.is_parsed(at) and (not len(sheet) or cells.is_text(sheet.table.text(at))):
            words.append(at)
        elif not sheet.saved and _holds_serial_dates(sheet, at):
            sheet.give_role(at, "attribute", SERIAL_DATES)
            words.append(at)
        else:
            numeric.append(at)
    blocks = [_numbers(sheet, numeric)] if numeric else []
    if numeric and y is not None:
        _note_copies_of_labels(sheet, blocks[0], y)
    blocks += [_entries(sheet, at) for at in lists]
    text = {sheet.names[at]: tuple(sheet.text(at).to_pylist()) for at in sorted(words)}
    for at in sorted(set(words) - sheet.roles.keys()):
        if reason := _why_no_category(sheet, at, y) if categories and not sheet.saved else "text":
            sheet.give_role(at, "attribute", reason)
        else:
            blocks.append(_categories(sheet, at, text[sheet.names[at]]))
    if kept := [sheet.names[at] for at in sorted(words) if sheet.roles[at].role == "attribute"]:
        sheet.notes.append(f"{sheet.path.name}: kept as text, not as features: column {listed(kept)}")
    names = tuple(name for block in blocks for name in block.names)
    homes = tuple(home for block in blocks for home in block.homes)
    return Values(side_by_side([block.x for block in blocks]) if blocks else None, names or None, homes, text)


def _skip_unnamed(sheet: Sheet, at: int) -> None:
    table = sheet.table
    if sheet.names[at] or (
        at == 0 and (table.is_parsed(at) or cells.matches(table.text(at), r"^\d+$").all())
    ):
        sheet.notes.append(f"{sheet.path.name}: skipped the unnamed column {at + 1}, of row numbers")
        sheet.give_role(at, "id", "row numbers, which are not used")
    elif not cells.is_empty(table.text(at)).all():
        raise DataError(f"{sheet.where}: column {at + 1} has values and no name")


def _holds_serial_dates(sheet: Sheet, at: int) -> bool:
    return is_called_a_date(sheet.names[at]) and are_serial_dates(
        sheet.table.numbers([at], gaps=True).numpy()
    )


def _note_copies_of_labels(sheet: Sheet, numbers: _Block, y: Tensor) -> None:
    """A number may rightly tell the label, so it stays a feature."""
    rows = (y >= 0).nonzero().flatten()
    rows = rows[:: 1 + len(rows) // _ROWS_COMPARED_WITH_LABELS]
    x, labels = numbers.x[rows].numpy(), y[rows, None].numpy()
    agreeing = np.maximum((x == labels).sum(0), (x == 1 - labels).sum(0))
    for column in np.flatnonzero(agreeing > _AGREEMENT_OF_A_COPY * len(rows)):
        if gives_labels_away(x[:, column], y[rows]):
            name, advice = shown(numbers.names[column]), f"{option('ignore_columns')} can leave it out"
            sheet.notes.append(f"{sheet.path.name}: column {name} is a feature, but {GIVES_AWAY}; {advice}")


def _numbers(sheet: Sheet, columns: list[int]) -> _Block:
    def locate(row: int, at: int) -> str:
        return str(sheet.table.cell_error(row, columns[at], "which is not a finite number"))

    try:
        numbers = sheet.table.numbers(columns, gaps=True)
    except DataError as error:
        raise DataError(
            f"{error}; mend it, or leave the column out with {option('ignore_columns')}"
        ) from None
    x = filled(numbers.numpy(), sheet.options, locate, sheet.notes)
    for at in columns:
        sheet.give_role(at, "feature")
    return _Block(torch.from_numpy(x), [sheet.names[at] for at in columns], [Home(at) for at in columns])


def _entries(sheet: Sheet, at: int) -> _Block:
    if not (is_list := cells.matches(sheet.text(at), cells.LIST)).all():
        raise sheet.table.cell_error(int(is_list.argmin()), at, "which is not a list of finite numbers")
    entries = pc.split_pattern_regex(pc.utf8_trim(sheet.text(at), "[] \t\r\n"), r"[,\s]+")
    lengths = torch.tensor(cells.as_numpy(pc.list_value_length(entries)))
    check_limit("features", width := int(lengths[0]))
    if (lengths != width).any():
        cause = (
            f"which is not {width} numbers as in the first row; leave it out with {option('ignore_columns')}"
        )
        raise sheet.table.cell_error(first(lengths != width), at, cause)
    numbers: Any = pc.ascii_ltrim(pc.list_flatten(entries), "+").cast(pa.float32())
    sheet.give_role(at, "feature", f"a list of {width} numbers")
    names = [f"{sheet.names[at]}[{entry}]" for entry in range(width)]
    x = torch.tensor(cells.as_numpy(numbers)).view(-1, width)
    return _Block(x, names, [Home(at, entry) for entry in range(width)])


def _why_no_category(sheet: Sheet, at: int, y: Tensor | None) -> str:
    if not len(sheet) or cells.are_dates(sheet.text(at)):
        return "dates" if len(sheet) else "empty"
    values, which = distinct(sheet.text(at))
    count = sum(map(bool, values))
    if names_parts(values):
        return f"a split, which {option('split_column')} would use"
    if not is_category(count, len(sheet)):
        return {0: "empty", 1: "one value throughout"}.get(count, f"text, with {count:,} different values")
    return GIVES_AWAY if y is not None and gives_labels_away(which.numpy(), y) else ""


def _categories(sheet: Sheet, at: int, column: tuple[str, ...]) -> _Block:
    x, names = one_hot_of(sheet.names[at], column)
    sheet.give_role(at, "category", f"{len(names)} values")
    sheet.notes.append(
        f"{sheet.path.name}: column {shown(sheet.names[at])} became {len(names)} one-hot features"
    )
    return _Block(x, list(names), [Home(at, is_category=True)] * len(names))
