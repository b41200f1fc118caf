"""The labels and the split of a table."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
import torch
from torch import Tensor

from gbd.data.convert.attributes import MASKS
from gbd.data.labels import UNLABELLED, Labels, encode_text
from gbd.data.split import PART_OF_WORD, PARTS, Split
from gbd.data.tensors import first
from gbd.errors import DataError
from gbd.io.formats.gaps import unlabelling
from gbd.io.options import option
from gbd.io.tables.ids import gist
from gbd.io.tables.sheet import Sheet
from gbd.io.text import cells
from gbd.io.text.grid import listed, shown

_PARTS = {"": len(PARTS), **{word: PARTS.index(part) for word, part in PART_OF_WORD.items()}}
_LIKE_MISSING = ("-1", "na", "n/a", "nan", "null", "none", "?", "-", "unlabeled", "unlabelled")
_LIKE_LABEL = re.compile(r"label|^(y|class|target|category)$", re.IGNORECASE)
# A column is one of names if it has at least so many different values, and hardly any row shares one.
_FEWEST_NAMES, _SHARE_OF_NAMES = 6, 0.9


class Distinct(NamedTuple):
    values: list[str]
    which: Tensor
    """For each row, the place of its value."""


def distinct(column: Any) -> Distinct:
    encoded = column.combine_chunks().dictionary_encode()
    which = torch.from_numpy(cells.as_numpy(encoded.indices).astype(np.int64))
    return Distinct(encoded.dictionary.to_pylist(), which)


def find_labels(sheet: Sheet) -> None:
    """Labels under another name must not pass for a feature. If they stand alone, they are taken."""
    free = sheet.free_columns()
    like = [at for at in free if _LIKE_LABEL.search(sheet.names[at])]
    if "label" in sheet or sheet.options.label_column is not None or not like:
        return
    if len(free) > 1:
        raise DataError(
            f"{sheet.path}: it has no column 'label', but {listed(sheet.names)}. "
            f"If {shown(sheet.names[like[0]])} or another holds the labels, name it with "
            f"{option('label_column')}; or else add an empty column 'label'"
        )
    sheet.take_as("label", "label", like[0])


def no_labels(sheet: Sheet, count: int) -> Labels:
    """Data for inference has none."""
    sheet.notes.append(f"{sheet.path.name} has no column 'label'")
    return torch.full((count,), UNLABELLED), ()


def read_labels(sheet: Sheet, used: Tensor | None = None) -> Labels:
    """A row that is not marked as `used` has no label, and so adds no class."""
    if "label" not in sheet:
        return no_labels(sheet, len(sheet))
    spellings, which = distinct(
        sheet["label"] if used is None else pc.if_else(used.numpy(), sheet["label"], "")
    )
    spellings = _without_unlabelled(sheet, spellings, which)
    _refuse_names(sheet, spellings, which)
    earliest: dict[str, str] = {}
    merged = [earliest.setdefault(unicodedata.normalize("NFC", text), text) for text in spellings]
    column = f"{sheet.path}: column {shown(sheet.names[sheet.keys['label']])}"
    codes, names = encode_text(merged, column, len(sheet))
    _check_spellings(sheet, codes[which], names)
    return codes[which], names


def _without_unlabelled(sheet: Sheet, spellings: list[str], which: Tensor) -> list[str]:
    words = sheet.options.unlabelled if sheet.saved else unlabelling(sheet.options)
    meant, counts = {gist(word) for word in words}, which.bincount().tolist()
    for text, count in zip(spellings, counts, strict=True):
        if text and gist(text) in meant:
            sheet.notes.append(f"read the label {shown(text)} as no label, in {count:,} rows")
    return ["" if gist(text) in meant else text for text in spellings]


def _refuse_names(sheet: Sheet, spellings: list[str], which: Tensor) -> None:
    """Gephi, for one, calls the name that it shows for a node its label."""
    counts = [count for text, count in zip(spellings, which.bincount().tolist(), strict=True) if text]
    are_names = len(counts) >= _FEWEST_NAMES and len(counts) > _SHARE_OF_NAMES * sum(counts)
    if are_names and not sheet.saved and sheet.options.label_column is None:
        raise DataError(
            f"{sheet.path}: column {shown(sheet.names[sheet.keys['label']])} has another value in almost "
            f"every row, so it holds no classes; name one of {listed(sheet.names)} "
            f"with {option('label_column')}"
        )


def _check_spellings(sheet: Sheet, y: Tensor, names: tuple[str, ...]) -> None:
    counts = y[y >= 0].bincount(minlength=len(names)).tolist()
    commonest: dict[object, int] = {}
    for code in sorted(range(len(names)), key=lambda code: -counts[code]):
        twin = commonest.setdefault(gist(names[code]), code)
        letters = (names[code] + names[twin]).isalpha() and len(names[code]) == 1  # as in handwriting
        if twin != code and not letters:
            pair = f"{shown(names[code])} and {shown(names[twin])}"
            cause = f"the labels {pair} are ambiguous: spell them alike, or make them clearly differ"
            raise sheet.table.error(first(y == code), cause)
        if twin != code:
            sheet.notes.append(f"the labels {names[code]!r} and {names[twin]!r} are two classes")
        if names[code].lower() in _LIKE_MISSING and (names[code] != "-1" or "0" in names):
            advice = f"if it means no label, say so with {option('unlabelled')}"
            sheet.notes.append(f"the label {shown(names[code])} is a class: {advice}")


def names_parts(words: list[str]) -> bool:
    """Whether the distinct values of a column are those of a split."""
    return {_PARTS.get(word.lower()) for word in words} - {len(PARTS)} in ({0, 1}, {0, 2}, {0, 1, 2})


def read_split(sheet: Sheet) -> Split | None:
    if "split" not in sheet:
        return Split(*(_mask(sheet, key) for key in MASKS)) if sheet.keys.keys() & MASKS else None
    words, which = distinct(sheet["split"])
    part = torch.tensor([_PARTS.get(word.lower(), -1) for word in words])[which]
    if (part < 0).any():
        row = first(part < 0)
        raise sheet.table.error(row, f"split is {shown(words[which[row]])}, not train, val, test or empty")
    return Split(*(part == at for at in range(len(PARTS))))


def _mask(sheet: Sheet, key: str) -> Tensor:
    if key not in sheet:
        return torch.zeros(len(sheet), dtype=torch.bool)
    values = sheet.table.numbers([sheet.keys[key]], gaps=True).flatten().nan_to_num()
    if (odd := (values != 0) & (values != 1)).any():
        raise sheet.table.cell_error(first(odd), sheet.keys[key], "which is neither true nor false")
    return values.bool()
