"""A cleaning, made in CSV files."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from gbd.data.cleaning import Cleaning
from gbd.io.copies.lines import Edits, rewritten
from gbd.io.copies.rows import cut_rows, dropped_from_set, overwritten
from gbd.io.formats import csv
from gbd.io.formats.folder import Folder
from gbd.io.text.cells import has_decimal_commas
from gbd.io.text.sheet import Sheet


def names(folder: Folder) -> tuple[str, ...]:
    return csv.FILES


def edited(cleaning: Cleaning, folder: Folder) -> dict[Path, bytes]:
    nodes, edges = csv.sheet_of(folder, "nodes.csv"), csv.sheet_of(folder, "edges.csv")
    if cleaning.data.task == "node":
        cut = cut_rows(cleaning, csv.graph_edges(nodes, edges)).numpy()
        return {
            nodes.table.path: rewritten(nodes.table, edits=_node_edits(cleaning, nodes)),
            edges.table.path: rewritten(edges.table, cut),
        }
    graphs = csv.sheet_of(folder, "graphs.csv")
    dropped = dropped_from_set(cleaning, csv.set_rows(nodes, edges, graphs))
    pairs = (graphs, dropped.graph), (nodes, dropped.node), (edges, dropped.edge)
    return {sheet.table.path: rewritten(sheet.table, rows) for sheet, rows in pairs}


def _node_edits(cleaning: Cleaning, nodes: Sheet) -> Edits:
    edits: dict[int, dict[int, bytes]] = defaultdict(dict)
    for row in cleaning.unlabelled.nonzero().flatten().tolist():
        edits[row] = {nodes.keys[key]: b"" for key in ("label", "split") if key in nodes}
    table = nodes.table
    columns = [table.names.index(name) for name in nodes.values().names or ()]
    as_text = [chunk for at in columns if not table.is_parsed(at) for chunk in table.text(at).chunks]
    mark = "," if as_text and has_decimal_commas(pa.chunked_array(as_text)) else "."
    for row, feature, value in zip(*overwritten(cleaning, len(columns)), strict=True):
        edits[int(row)][columns[feature]] = _number(value, mark, table.delimiter)
    return edits


def _number(value: np.float32, mark: str, delimiter: bytes) -> bytes:
    whole, _, fraction = np.format_float_positional(value, trim="-").partition(".")
    if len(fraction) == 3 and (mark, delimiter) != (".", b","):  # which could pass for thousands
        fraction += "0"
    text = (mark.join([whole, fraction]) if fraction else whole).encode()
    return b'"%b"' % text if delimiter in text else text
