"""Ids, by which the rows of tables refer to each other."""

import unicodedata
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gbd.data.labels import as_number
from gbd.data.tensors import first
from gbd.errors import DataError
from gbd.io.tables.sheet import Sheet
from gbd.io.text import cells
from gbd.io.text.grid import shown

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


def find_in_any_form(names: Any, *queries: Any) -> Tensor:
    """Like `find`, where accents may be composed in only one file."""
    positions = find(names, *queries)
    if positions.numel() and positions.min() < 0:
        composed = find(*(pc.utf8_normalize(column, "NFC") for column in (names, *queries)))
        positions = positions.where(positions >= 0, composed)
    return positions


def find_known(sheet: Sheet, names: Any, home: str, *queries: Any, advice: str = "") -> Tensor:
    """Like `find_in_any_form`, where an unknown name is an error."""
    positions = find_in_any_form(names, *queries)
    if positions.numel() and positions.min() < 0:
        row = first((positions < 0).any(0))
        name = queries[first(positions[:, row] < 0)][row].as_py()
        cause = f"unknown {home.replace('{}', _own(name), 1)}{_near_miss(name, names) or advice}"
        raise sheet.table.error(row, cause)
    return positions


def scoped(graph: Tensor, ids: Any) -> Any:
    """Ids that are distinct across graphs, from ids that are distinct within each."""
    return pc.binary_join_element_wise(pc.cast(pa.array(graph.numpy()), pa.string()), ids, _SCOPE_END)


def _own(name: str) -> str:
    return shown(name.split(_SCOPE_END, 1)[-1])


def _near_miss(name: str, names: Any) -> str:
    wanted = gist(name)
    twin = next((other for other in names[:100_000].to_pylist() if gist(other) == wanted), None)
    return "" if twin is None else f"; it has {_own(twin)}, and ids are compared as text"


def gist(text: str) -> object:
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
            row, f"repeated id {_own(ids[row].as_py())}, which {sheet.table.unit} {also} has too{advice}"
        )
