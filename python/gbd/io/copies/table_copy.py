"""A cleaning, made in tables."""

import re
from collections import defaultdict
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from gbd.data.categories import value_of
from gbd.data.cleaning import Cleaning
from gbd.data.convert.attributes import MASKS
from gbd.data.molecules import SMILES, without_bonds
from gbd.errors import DataError
from gbd.io.copies import lines
from gbd.io.copies.rows import cut_rows, dropped_from_set, overwritten
from gbd.io.formats.folder import Folder
from gbd.io.options import ReadOptions, options_of
from gbd.io.tables import graphs, molecules, single
from gbd.io.tables.features import Values
from gbd.io.tables.files import TableFiles, find_files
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
    data, row_of = cleaning.data, {name: row for row, name in enumerate(molecules.ids_of(sheet))}
    rows = np.array([row_of[name] for name in data.ids])
    dropped = np.zeros(len(sheet), bool)
    dropped[rows[cleaning.removed.numpy()]] = True
    bonds, cut = data.edge_index[:, cleaning.cut], defaultdict(list)
    graphs_of_bonds = data.batch[bonds[0]]
    atoms = (bonds - data.node_offsets[graphs_of_bonds]).T.tolist()
    for graph, pair in zip(graphs_of_bonds.tolist(), atoms, strict=True):
        if not cleaning.removed[graph]:
            cut[graph].append(pair)
    edits = {
        int(rows[graph]): {sheet.keys[SMILES]: without_bonds(data.graph_attrs[SMILES][graph], pairs)}
        for graph, pairs in cut.items()
    }
    return _rewritten(sheet, dropped, edits)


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
        raise DataError(
            f"{nodes.path}: it has no row for a node whose features change; ask for the format npz"
        )
    for (sheet, node_of_row, row_of_node), values, start in zip(
        nodes.tables, nodes.values, starts, strict=False
    ):
        edits = _without_labels(sheet, cleaning.unlabelled[node_of_row])
        writer, end = _CellWriter(sheet, values), start + len(values.homes)
        for node, feature in zip(changed.rows.tolist(), changed.columns.tolist(), strict=True):
            if start <= feature < end:
                row, features = int(row_of_node[node]), cleaning.x[node].to_dense()[start:end].numpy()
                writer.overwrite(edits[row], row, feature - start, features)
        files[sheet.path] = _rewritten(sheet, np.zeros(len(sheet), bool), edits)
    return files


def _without_labels(sheet: Sheet, unlabelled: torch.Tensor) -> Edits:
    edits: Edits = defaultdict(dict)
    rows = unlabelled.nonzero().flatten().numpy()
    for key in sheet.keys.keys() & {"label", "split", *MASKS}:
        for row, old in zip(rows.tolist(), sheet[key].take(rows).to_pylist(), strict=True):
            edits[row][sheet.keys[key]] = _FALSE.get(old, old) if key in MASKS else ""
    return edits


class _CellWriter:
    """Words new feature values in the style of their table."""

    def __init__(self, sheet: Sheet, values: Values) -> None:
        self._values, self._text, self._point_is_usual = values, cache(sheet.text), sheet.table.point_is_usual
        numbers = [home.column for home in values.homes if home.entry is None and not home.is_category]
        as_text = [
            chunk for at in numbers if not sheet.table.is_parsed(at) for chunk in sheet.text(at).chunks
        ]
        self._mark = "," if as_text and cells.has_decimal_commas(pa.chunked_array(as_text)) else "."

    def overwrite(self, changed: dict[int, str], row: int, feature: int, features: np.ndarray) -> None:
        """Put into `changed` the new text of the cell that holds one of a row's `features`."""
        homes, names = self._values.homes, self._values.names or ()
        home = homes[feature]
        if home.is_category:
            chosen = (at for at in np.flatnonzero(features.round()) if homes[at] == home)
            changed[home.column] = next((value_of(names[at]) for at in chosen), "")
        elif home.entry is None:
            changed[home.column] = _number(features[feature], self._mark, self._point_is_usual)
        else:
            old = changed.get(home.column) or self._text(home.column)[row].as_py()
            start, end = list(re.finditer(cells.ENTRY, old))[home.entry].span()
            changed[home.column] = old[:start] + _number(features[feature], ".", True) + old[end:]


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
