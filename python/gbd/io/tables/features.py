"""The columns of a table that are no keys: numbers and categories become features, and the rest attributes."""

import re
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gbd.data.categories import is_category
from gbd.data.node_features import one_hot_of
from gbd.data.features import filled, side_by_side
from gbd.data.limits import check_limit
from gbd.data.tensors import first
from gbd.errors import DataError
from gbd.io.options import option
from gbd.io.tables.keys import listed
from gbd.io.tables.labels import distinct, names_parts
from gbd.io.tables.sheet import Sheet
from gbd.io.text import cells
from gbd.io.text.grid import shown

_ROW_NUMBERS = ("", "unnamed: 0", "__index_level_0__")  # as pandas and R write them
_LIKE_DATE = re.compile(r"(?i:(.*[ _])?(date|day|created|updated|joined|opened|born)([ _].*)?|.*[ _](at|on))|.*Date")
_SERIAL_DATES = range(10_000, 73_051)  # the days from 1927 to 2099, as a spreadsheet counts them
_FEWEST_ROWS_FOR_A_COPY = 50  # among fewer, a category may agree with the labels by chance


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
        if sheet.names[at].lower() in _ROW_NUMBERS and (at == 0 or sheet.names[at] != "Unnamed: 0"):
            _skip_unnamed(sheet, at)
        elif not (sheet.saved or sheet.table.is_parsed(at)) and cells.are_lists(sheet.text(at)):
            lists.append(at)
        elif not sheet.table.is_parsed(at) and (not len(sheet) or cells.is_text(sheet.table.text(at))):
            words.append(at)
        elif not sheet.saved and _are_serial_dates(sheet, at):
            sheet.give_role(at, "attribute", "dates, as a spreadsheet's serial numbers")
            words.append(at)
        else:
            numeric.append(at)
    blocks = [_numbers(sheet, numeric)] if numeric else []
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
    table, is_index = sheet.table, at == 0 or bool(sheet.names[at])
    if is_index and (table.is_parsed(at) or cells.matches(table.text(at), r"^\d+$").all()):
        sheet.notes.append(f"{sheet.path.name}: skipped the unnamed first column of row numbers")
        sheet.give_role(at, "id", "row numbers, which are not used")
    elif not cells.is_empty(table.text(at)).all():
        raise DataError(f"{sheet.where}: column {at + 1} has values and no name")


def _are_serial_dates(sheet: Sheet, at: int) -> bool:
    """A date means the same whether or not its cell was formatted as one."""
    if not _LIKE_DATE.fullmatch(sheet.names[at]):
        return False
    days = sheet.table.numbers([at], gaps=True)
    return not ((days < _SERIAL_DATES.start) | (days >= _SERIAL_DATES.stop)).any()


def _numbers(sheet: Sheet, columns: list[int]) -> _Block:
    x, rule = sheet.table.numbers(columns, gaps=True), sheet.options.missing
    gaps = x.isnan().sum(0).tolist() if x.sum().isnan() else [0] * len(columns)
    if any(gaps) and rule == "refuse":
        row, at = x.isnan().nonzero()[0].tolist()
        advice = f"; set {option('missing')} to zero or median, or leave it out with {option('ignore_columns')}"
        raise sheet.table.cell_error(row, columns[at], "which is not a finite number", advice)
    for at, count in zip(columns, gaps, strict=True):
        sheet.give_role(at, "feature", f"{count:,} missing values filled with {rule}" if count else "")
    if any(gaps):
        sheet.notes.append(f"{sheet.path.name}: filled {sum(gaps):,} missing values with {rule}")
        x = filled(x, rule)
    return _Block(x, [sheet.names[at] for at in columns], [Home(at) for at in columns])


def _entries(sheet: Sheet, at: int) -> _Block:
    entries = pc.split_pattern_regex(pc.utf8_trim(sheet.text(at), "[] \t\r\n"), r"[,\s]+")
    lengths = torch.tensor(cells.as_numpy(pc.list_value_length(entries)))
    check_limit("features", width := int(lengths[0]))
    if (lengths != width).any():
        cause = f"which is not {width} numbers as in the first row; leave it out with {option('ignore_columns')}"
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
    if y is not None and (y >= 0).sum() >= _FEWEST_ROWS_FOR_A_COPY and y.max() > 0:
        pairs = (y * len(values) + which)[y >= 0]
        if len(pairs.unique()) == len(which[y >= 0].unique()):
            return "it gives the label away"
    return ""


def _categories(sheet: Sheet, at: int, column: tuple[str, ...]) -> _Block:
    x, names = one_hot_of(sheet.names[at], column)
    sheet.give_role(at, "category", f"{len(names)} values")
    sheet.notes.append(f"{sheet.path.name}: column {shown(sheet.names[at])} became {len(names)} one-hot features")
    return _Block(x, list(names), [Home(at, is_category=True)] * len(names))
