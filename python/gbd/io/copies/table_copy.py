"""A cleaning, made in tables."""

import re
from collections import defaultdict
from itertools import accumulate, count
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from gbd.data.categories import value_of
from gbd.data.cleaning import Cleaning
from gbd.errors import DataError
from gbd.io.copies import lines
from gbd.io.copies.rows import cut_rows, dropped_from_set, overwritten
from gbd.io.formats.folder import Folder
from gbd.io.options import ReadOptions, options_of
from gbd.io.tables import graphs, molecules, single
from gbd.io.tables.features import Values
from gbd.io.tables.files import TableFiles, find_files
from gbd.io.tables.labels import MASKS
from gbd.io.tables.nodes import NodeTables
from gbd.io.tables.parquet import ParquetTable
from gbd.io.tables.sheet import Sheet
from gbd.io.text import cells, records
from gbd.io.text.table import Table

Edits = dict[int, dict[int, str]]
"""The new text, by row and column."""
_FALSE = {"true": "false", "True": "False", "TRUE": "FALSE", "1": "0", "1.0": "0.0"}


def names(folder: Folder, options: ReadOptions) -> list[str]:
    return [file.name for file in find_files(folder, options).all()]


def edited(cleaning: Cleaning, folder: Folder) -> dict[Path, bytes]:
    return _edited(cleaning, find_files(folder, options_of(cleaning.data)))


def edited_alone(cleaning: Cleaning, path: Path) -> bytes:
    """A table of molecules, or a list of edges."""
    if (sheet := single.molecules_in(path, options_of(cleaning.data))) is None:
        return _edited(cleaning, TableFiles(path))[path]
    data = cleaning.data
    if (cleaning.cut & ~cleaning.removed[data.batch[data.edge_index[0]]]).any():
        raise DataError(f"{path}: a molecule with bonds cut may have no SMILES; ask for the format csv or npz")
    removed = {data.ids[at] for at in cleaning.removed.nonzero().flatten().tolist()}
    return _rewritten(sheet, np.array([row in removed for row in molecules.ids_of(sheet)]))


def _edited(cleaning: Cleaning, files: TableFiles) -> dict[Path, bytes]:
    options = options_of(cleaning.data)
    if files.graphs:
        tables = graphs.open_set(files, options)
        dropped = dropped_from_set(cleaning, tables.rows)
        pairs = (tables.graphs, dropped.graph), (tables.nodes, dropped.node), (tables.edges, dropped.edge)
        return {sheet.path: _rewritten(sheet, rows) for sheet, rows in pairs}
    nodes, edges, _, edge_index = graphs.open_graph(files, options)
    cut = cut_rows(cleaning, edge_index) & (edge_index[0] >= 0)
    return {edges.path: _rewritten(edges, cut.numpy()), **(_edited_nodes(cleaning, nodes) if nodes else {})}


def _edited_nodes(cleaning: Cleaning, nodes: NodeTables) -> dict[Path, bytes]:
    starts = [0, *accumulate(len(values.homes) for values in nodes.values)]
    changed, files = overwritten(cleaning, starts[-1]), {}
    if (changed.rows >= len(nodes.ids)).any():
        raise DataError(f"{nodes.path}: it has no row for a node whose features change; ask for the format npz")
    for (sheet, node_of_row, row_of_node), values, start in zip(nodes.tables, nodes.values, starts, strict=False):
        edits = _without_labels(sheet, cleaning.unlabelled[node_of_row])
        mark = _decimal_mark(sheet, values)
        for node, feature in zip(changed.rows.tolist(), changed.columns.tolist(), strict=True):
            if 0 <= feature - start < len(values.homes):
                features = cleaning.x[node].to_dense()[start : start + len(values.homes)].numpy()
                row = int(row_of_node[node])
                _overwrite(edits[row], sheet, row, values, feature - start, features, mark)
        files[sheet.path] = _rewritten(sheet, np.zeros(len(sheet), bool), edits)
    return files


def _without_labels(sheet: Sheet, unlabelled: torch.Tensor) -> Edits:
    edits: Edits = defaultdict(dict)
    rows = unlabelled.nonzero().flatten().numpy()
    for key in sheet.keys.keys() & {"label", "split", *MASKS}:
        for row, old in zip(rows.tolist(), sheet[key].take(rows).to_pylist(), strict=True):
            edits[row][sheet.keys[key]] = _FALSE.get(old, old) if key in MASKS else ""
    return edits


def _decimal_mark(sheet: Sheet, values: Values) -> str:
    numbers = [home.column for home in values.homes if home.entry is None and not home.is_category]
    as_text = [chunk for at in numbers if not sheet.table.is_parsed(at) for chunk in sheet.text(at).chunks]
    return "," if as_text and cells.has_decimal_commas(pa.chunked_array(as_text)) else "."


def _overwrite(
    changed: dict[int, str], sheet: Sheet, row: int, values: Values, feature: int, features: np.ndarray, mark: str
) -> None:
    """Put into `changed` the new text of the cell that holds one of a row's `features`."""
    home = values.homes[feature]
    if home.is_category:
        chosen = (at for at, other in enumerate(values.homes) if other == home and features[at] > 0.5)
        changed[home.column] = next((value_of((values.names or ())[at]) for at in chosen), "")
    elif home.entry is None:
        changed[home.column] = _number(features[feature], mark, sheet.table.point_is_usual)
    else:
        old, entries = changed.get(home.column) or sheet.text(home.column)[row].as_py(), count()
        new = _number(features[feature], ".", point_is_usual=True)
        changed[home.column] = re.sub(cells.ENTRY, lambda at: new if next(entries) == home.entry else at[0], old)


def _number(value: np.float32, mark: str, point_is_usual: bool) -> str:
    whole, _, fraction = np.format_float_positional(value, trim="-").partition(".")
    if len(fraction) == 3 and not (mark == "." and point_is_usual):  # which could pass for thousands
        fraction += "0"
    return mark.join([whole, fraction]) if fraction else whole


def _rewritten(sheet: Sheet, dropped: np.ndarray, edits: Edits | None = None) -> bytes:
    table, edits = sheet.table, edits or {}
    if not (dropped.any() or edits):
        return sheet.path.read_bytes()
    if isinstance(table, ParquetTable):
        return table.rewritten(dropped, edits)
    assert isinstance(table, Table)
    quoted = {
        row: {column: records.quoted(text, table.delimiter) for column, text in changed.items()}
        for row, changed in edits.items()
    }
    return lines.rewritten(table, dropped, quoted)
