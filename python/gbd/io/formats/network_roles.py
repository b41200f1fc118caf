"""What the attributes of the nodes or the edges in a GraphML or GEXF file are taken for."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gbd.data.categories import is_category
from gbd.data.convert.attributes import MASKS
from gbd.data.convert.from_networkx import as_column
from gbd.data.convert.plain_values import LABEL_NAMES, as_numbers, values_by_name
from gbd.data.labels import UNLABELLED, Labels, encode_labels
from gbd.data.node_features import Named, after_attributes, one_hot_of
from gbd.data.roles import ColumnRole, Role
from gbd.data.split import PART_OF_WORD, PARTS, Split
from gbd.errors import DataError
from gbd.io.formats.gaps import check_spelling, filled, unlabelling, without_classes
from gbd.io.formats.not_features import (
    GIVES_AWAY,
    LIKE_ID,
    SERIAL_DATES,
    are_serial_dates,
    gives_labels_away,
    is_called_a_date,
)
from gbd.io.formats.npz_names import usual_name
from gbd.io.options import ReadOptions, option
from gbd.io.text import cells
from gbd.io.text.grid import shown

# A table has a cell for each row and attribute, which a small file must not be able to make huge.
_MAX_CELLS_PER_VALUE, _ALWAYS_ALLOWED_CELLS = 100, 1 << 24


class Values:
    """The attributes of all nodes or all edges. Each leaves `free` when it gets a role."""

    def __init__(
        self, file: str, level: str, rows: Sequence[Mapping[str, Any]], locate: Callable[[int], str]
    ) -> None:
        self.file, self.level, self.count, self.locate = file, level, len(rows), locate
        self.free = {
            name: [(value.strip() or None) if isinstance(value, str) else value for value in values]
            for name, values in values_by_name(rows).items()
            if any(value is not None for value in values)
        }
        self.names = list(self.free)
        self.roles: list[ColumnRole] = []
        self.attributes: dict[str, Any] = {}

    def named(self, *names: str) -> list[str]:
        """In any letter case, unless some attribute is spelt just so."""
        lower = {name.lower() for name in names if name not in self.names}
        return [each for each in self.free if each in names or each.lower() in lower]

    def take(self, name: str, role: Role, detail: str = "") -> list[Any]:
        self.roles.append(ColumnRole(self.file, name, role, detail or f"of each {self.level}"))
        return self.free.pop(name)

    def set_aside(self, names: Iterable[str], role: Role = "attribute", detail: str = "") -> None:
        for name in names:
            self.attributes[name] = as_column(self.take(name, role, detail))

    def one(self, name: str, setting: str) -> str:
        if len(matching := self.named(name)) != 1:
            raise DataError(f"{option(setting)} names {name!r}, but {self.listing()}")
        return matching[0]

    def listing(self) -> str:
        return f"the {self.level}s have the attributes {', '.join(map(shown, self.names)) or '(none)'}"


def check_table_size(rows: Sequence[Mapping[str, Any]], defaults: Mapping[str, Any], level: str) -> None:
    names = len(set(defaults).union(*rows))
    given = len(rows) + sum(map(len, rows))
    if names * len(rows) > max(_ALWAYS_ALLOWED_CELLS, _MAX_CELLS_PER_VALUE * given):
        raise DataError(
            f"its {len(rows):,} {level}s have {names:,} attributes, and almost no values for them"
        )


def take_labels(nodes: Values, options: ReadOptions, has_captions: bool, notes: list[str]) -> Labels:
    """`has_captions` says that "label" is the text that a drawing shows beside each node."""
    if options.label_column is None:
        name = _usual_labels(nodes, has_captions)
    else:
        name = nodes.one(options.label_column, "label_column")
    if name is None:
        notes.append(f"no attribute is taken for the labels; {option('label_column')} names one")
        return torch.full((nodes.count,), UNLABELLED), ()
    values = nodes.take(name, "label")
    if any(isinstance(value, list | dict) for value in values):
        raise DataError(f"the attribute {shown(name)} holds several values for a node, and so no labels")
    labels = encode_labels(np.array(values, object), "node", f"the attribute {shown(name)}", renumber=True)
    labels = without_classes(labels, unlabelling(options), notes)
    check_spelling(labels[1], f"the attribute {shown(name)}")
    return labels


def _usual_labels(nodes: Values, has_captions: bool) -> str | None:
    spelt = [name for name in nodes.free if name.lower() in LABEL_NAMES]
    fitting = [name for name in spelt if _are_classes(nodes.free[name])]
    fitting = [name for name in fitting if not (has_captions and name == "label")]
    if len(fitting) == 1 or not spelt:
        return next(iter(fitting), None)
    how = f"{nodes.listing()}; name the one with the classes with {option('label_column')}"
    if fitting:
        raise DataError(f"each of {', '.join(map(shown, fitting))} could hold the labels: {how}")
    raise DataError(
        f"{shown(spelt[0])} seems to hold a name or a value for each node, and not its class: {how}, "
        f"or, if there is none, leave it out with {option('ignore_columns')}"
    )


def _are_classes(values: list[Any]) -> bool:
    distinct = len({repr(value) for value in values if value is not None})
    return distinct <= 1 or is_category(distinct, len(values))


def take_split(nodes: Values, options: ReadOptions) -> Split | None:
    masks = {usual_name(name): name for name in nodes.free if usual_name(name) in MASKS}
    if options.split_column is not None:
        words = [nodes.one(options.split_column, "split_column")]
        nodes.set_aside(name for name in masks.values() if name not in words)
    elif (words := nodes.named("split")) and masks:
        raise DataError(
            f"both {shown(words[0])} and {', '.join(map(shown, masks.values()))} could hold the split; "
            f"leave one out with {option('ignore_columns')}"
        )
    if words:
        return _split_from_words(nodes, words[0])
    return Split(*(_mask(nodes, masks[key]) if key in masks else () for key in MASKS)) if masks else None


def _split_from_words(nodes: Values, name: str) -> Split:
    members: dict[str, list[int]] = {part: [] for part in PARTS}
    for row, value in enumerate(nodes.take(name, "split")):
        if part := PART_OF_WORD.get(str(value).lower()):
            members[part].append(row)
        elif value is not None:
            raise DataError(
                f"{nodes.locate(row)}: {shown(name)} is {shown(str(value))}, not train, val, test or empty; "
                f"if it holds no split, leave it out with {option('ignore_columns')}"
            )
    return Split(*members.values())


def _mask(nodes: Values, name: str) -> list[int]:
    values = nodes.take(name, "split")
    if any(value not in (None, 0, 1) for value in values):
        raise DataError(f"the attribute {shown(name)} must be true or false")
    return [row for row, value in enumerate(values) if value]


def take_features(
    values: Values, options: ReadOptions, notes: list[str], y: Tensor | None = None
) -> Named | None:
    """Of the attributes that are left: numbers first, and then a column for each value of a category."""
    numbers: dict[str, np.ndarray] = {}
    categories: list[Named] = []
    for name, column in list(values.free.items()):
        if re.fullmatch(LIKE_ID, name):
            values.set_aside([name], detail="an id")
        elif (parsed := _numbers(values, name)) is not None:
            if is_called_a_date(name) and are_serial_dates(parsed):
                values.set_aside([name], detail=SERIAL_DATES)
            else:
                numbers[name] = parsed
                values.take(name, "feature")
        elif _holds_a_category(column) and y is not None and gives_labels_away(np.array(column, str), y):
            values.set_aside([name], detail=GIVES_AWAY)
        elif _holds_a_category(column):
            categories.append(one_hot_of(name, column))
            values.set_aside([name], "category")
        else:
            values.set_aside([name])
            notes.append(f"kept the {values.level} attribute {shown(name)} as it is, and not as a feature")

    def locate(row: int, column: int) -> str:
        return f"{values.locate(row)} has no value for {shown(list(numbers)[column])}"

    features = None
    if numbers:
        matrix = filled(np.column_stack(list(numbers.values())), options, locate, notes)
        features = Named(torch.from_numpy(matrix).float(), tuple(numbers))
    for encoded in categories:
        features = encoded if features is None else after_attributes(features.matrix, encoded, features.names)
    return features


def _numbers(values: Values, name: str) -> np.ndarray | None:
    """Also of numbers that are declared as text, as they are after an import from a spreadsheet."""
    column = values.free[name]
    if (numbers := as_numbers(column)) is not None:
        return numbers
    rows = [row for row, value in enumerate(column) if value is not None]
    texts = pa.array([str(column[row]) for row in rows], pa.string())
    if not rows or any(isinstance(value, list | dict) for value in column) or cells.is_text(texts):
        return None

    def fail(at: int, cause: str) -> DataError:
        return DataError(
            f"{values.locate(rows[at])}: {shown(name)} is {shown(texts[at].as_py())}, {cause}; "
            f"{option('ignore_columns')} can leave the attribute out"
        )

    numbers = np.full(len(column), np.nan)
    numbers[rows] = cells.parse_numbers(texts, True, fail)
    return numbers


def _holds_a_category(column: list[Any]) -> bool:
    if not all(value is None or isinstance(value, str) for value in column):
        return False
    kinds = set(column) - {None}
    return is_category(len(kinds), len(column)) and not cells.are_dates(pa.array(kinds))
