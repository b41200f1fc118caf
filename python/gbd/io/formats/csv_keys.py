"""The columns of a CSV graph that name things: ids, labels and parts of the split."""

import re
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gbd.data.labels import UNLABELLED, Labels, as_number, encode_text
from gbd.data.split import PARTS, Split
from gbd.data.tensors import first
from gbd.errors import DataError
from gbd.io.text import cells
from gbd.io.text.sheet import Sheet
from gbd.io.text.table import shown

_PARTS = {"train": 0, "training": 0, "val": 1, "valid": 1, "validation": 1, "test": 2, "": 3}
_LIKE_MISSING = ("-1", "na", "n/a", "nan", "null", "none", "?", "-")
_LIKE_LABEL = re.compile(r"label|^(y|class|target|category)$", re.IGNORECASE)
_MAX_ID_BYTES = 2**31 - 1  # of one Arrow string array
_SCOPE_END = "\x1f"


def find(names: Any, *queries: Any) -> Tensor:
    """int32 [columns, rows]: where each value of the query columns first occurs in `names`, or -1."""
    # One call for all columns, so that Arrow builds its table of names once.
    values = pa.chunked_array([chunk for column in queries for chunk in column.chunks], pa.string())
    positions = pc.index_in(values, names)
    if positions.null_count:  # filling imports pandas, which takes longer than most loads
        positions = positions.fill_null(-1)
    return torch.tensor(cells.as_numpy(positions)).view(len(queries), len(queries[0]))


def find_known(sheet: Sheet, names: Any, home: str, *queries: Any) -> Tensor:
    """Like `find`, where an unknown name is an error. Accents may be composed in only one file."""
    positions = find(names, *queries)
    if positions.numel() and positions.min() < 0:
        composed = find(*(pc.utf8_normalize(column, "NFC") for column in (names, *queries)))
        positions = positions.where(positions >= 0, composed)
        if positions.min() < 0:
            row = first((positions < 0).any(0))
            name = queries[first(positions[:, row] < 0)][row].as_py()
            raise sheet.table.error(row, f"unknown {home.format(_own(name))}{_near_miss(name, names)}")
    return positions


def scoped(graph: Tensor, ids: Any) -> Any:
    """Ids that are distinct across graphs, from ids that are distinct within each."""
    return pc.binary_join_element_wise(pc.cast(pa.array(graph.numpy()), pa.string()), ids, _SCOPE_END)


def _own(name: str) -> str:
    return shown(name.split(_SCOPE_END, 1)[-1])


def _near_miss(name: str, names: Any) -> str:
    wanted = _gist(name)
    twin = next((other for other in names[:100_000].to_pylist() if _gist(other) == wanted), None)
    return "" if twin is None else f"; it has {_own(twin)}, and ids are compared as text"


def _gist(text: str) -> object:
    """What spellings of one thing have in common."""
    scope, _, own = text.rpartition(_SCOPE_END)
    folded = unicodedata.normalize("NFKC", own).casefold().rstrip(".\0")
    return scope, folded if (number := as_number(folded)) is None else number


def check_ids(sheet: Sheet, ids: Any, keys: Any = None, advice: str = "") -> None:
    """No id is empty, and no key repeated. The keys are the ids unless given."""
    if not len(sheet):
        raise DataError(f"{sheet.table.path}: it has a header and no rows")
    if (empty := cells.is_empty(ids)).any():
        raise sheet.table.error(int(empty.argmax()), "the id is empty")
    keys = ids if keys is None else keys
    if keys.nbytes > _MAX_ID_BYTES:
        raise DataError(f"{sheet.table.path}: its ids take more than the limit of {_MAX_ID_BYTES:,} bytes")
    (earliest,) = find(keys, keys)
    if (repeated := earliest != torch.arange(len(ids), dtype=torch.int32)).any():
        row = first(repeated)
        also = sheet.table.line(int(earliest[row]))
        raise sheet.table.error(
            row, f"repeated id {_own(ids[row].as_py())}, which line {also} has too{advice}"
        )


def _distinct(column: Any) -> tuple[list[str], Tensor]:
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), torch.from_numpy(cells.as_numpy(encoded.indices).astype(np.int64))


def read_labels(sheet: Sheet) -> Labels:
    if "label" not in sheet:
        return _no_labels(sheet)
    spellings, which = _distinct(sheet["label"])
    earliest: dict[str, str] = {}
    merged = [earliest.setdefault(unicodedata.normalize("NFC", text), text) for text in spellings]
    codes, names = encode_text(merged, f"{sheet.table.path}: column 'label'", len(sheet))
    y = codes[which]
    counts = y[y >= 0].bincount(minlength=len(names)).tolist()
    commonest: dict[object, int] = {}
    for code in sorted(range(len(names)), key=lambda code: -counts[code]):
        twin = commonest.setdefault(_gist(names[code]), code)
        letters = (names[code] + names[twin]).isalpha() and len(names[code]) == 1  # as in handwriting
        if twin != code and not letters:
            pair = f"{shown(names[code])} and {shown(names[twin])}"
            cause = f"the labels {pair} are ambiguous: spell them alike, or make them clearly differ"
            raise sheet.table.error(first(y == code), cause)
        if twin != code:
            sheet.notes.append(f"the labels {names[code]!r} and {names[twin]!r} are two classes")
        if names[code].lower() in _LIKE_MISSING and (names[code] != "-1" or "0" in names):
            sheet.notes.append(
                f"the label {shown(names[code])} is a class: only an empty label means unlabelled"
            )
    return y, names


def _no_labels(sheet: Sheet) -> Labels:
    """Data for inference has none. Labels under another name must not pass for a feature."""
    for name in sheet.table.names:
        if _LIKE_LABEL.search(name):
            raise DataError(
                f"{sheet.table.path}: it has no column 'label'; rename {shown(name)} to that if it holds the "
                "labels, or else add an empty column 'label'"
            )
    sheet.notes.append(f"{sheet.table.path.name} has no column 'label'")
    return torch.full((len(sheet),), UNLABELLED), ()


def read_split(sheet: Sheet) -> Split | None:
    if "split" not in sheet:
        return None
    words, which = _distinct(sheet["split"])
    part = torch.tensor([_PARTS.get(word.lower(), -1) for word in words])[which]
    if (part < 0).any():
        row = first(part < 0)
        raise sheet.table.error(row, f"split is {shown(words[which[row]])}, not train, val, test or empty")
    return Split(*(part == at for at in range(len(PARTS))))
