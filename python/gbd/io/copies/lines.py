"""A text file without some rows and with other values in some cells. Every other byte stays."""

from collections.abc import Mapping

import numpy as np

from gbd.io.text.buffer import decoded, line_starts
from gbd.io.text.records import with_fields
from gbd.io.text.table import Table

Edits = Mapping[int, Mapping[int, bytes]]
"""The new text, by row and column."""


def rewritten(table: Table, dropped: np.ndarray | None = None, edits: Edits | None = None) -> bytes:
    original, edits = table.path.read_bytes(), edits or {}
    touched = sorted({*edits, *([] if dropped is None else np.flatnonzero(dropped).tolist())})
    if not touched:
        return original
    file = decoded(table.path, original)
    raw = file.text
    spans = line_starts(raw)[table.line_ranges()[touched]].tolist()
    pieces, done = [], 0
    for row, (start, end) in zip(touched, spans, strict=True):
        pieces.append(raw[done:start])
        done = end
        if row in edits:
            record = raw[start:end].rstrip(b"\r\n")
            pieces += with_fields(record, table.delimiter, edits[row]), raw[start + len(record) : end]
    return file.as_in_file(b"".join([*pieces, raw[done:]]))
