"""A cleaning, made in TU files. They name graphs and nodes by place, so those after a removed one move up."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbd.data.cleaning import Cleaning
from gbd.io.copies.lines import rewritten
from gbd.io.copies.rows import dropped_from_set, renumbered
from gbd.io.formats import tu
from gbd.io.formats.folder import Folder
from gbd.io.options import ReadOptions
from gbd.io.formats.parts import SetRows
from gbd.io.text.matrix import read_matrix

_VALUES = [f"{level}_{kind}" for level in ("graph", "node", "edge") for kind in ("labels", "attributes")]
_SEPARATOR = re.compile(rb'\d"?([ \t,;]+)"?\d')
_LINE_END = re.compile(rb"\r\n?|\n")


def names(folder: Folder, options: ReadOptions) -> tuple[str, ...]:
    return tuple(f"{tu.names_in(folder)[0]}_{part}.txt" for part in ("A", "graph_indicator", *_VALUES))


def edited(cleaning: Cleaning, folder: Folder) -> dict[Path, bytes]:
    files = tu.Files(folder, tu.names_in(folder)[0])
    graph, first_graph = files.graph_of_nodes(len(cleaning.data))
    edge_index, _ = files.edges(graph, first_graph)
    dropped = dropped_from_set(cleaning, SetRows(graph, edge_index))

    contents = {}
    for part in filter(files.has, _VALUES):
        table = read_matrix(*files.read(part), pa.float32())
        contents[table.path] = rewritten(table, getattr(dropped, part.partition("_")[0]))
    ends, first_node = files.ends.numpy(), int(files.ends[0, 0] - edge_index[0, 0])
    numbers = {
        "A": renumbered(ends[~dropped.edge], dropped.node, first_node),
        "graph_indicator": renumbered(graph.numpy()[~dropped.node, None], dropped.graph) + first_graph,
    }
    for part, rows in numbers.items():
        path, raw = files.read(part)
        contents[path] = _set_like(bytes(raw), rows)
    return contents


def _set_like(raw: bytes, rows: np.ndarray) -> bytes:
    """Rows of whole numbers, with the separator and the line ends of `raw`."""
    separator, line_end = _SEPARATOR.search(raw, endpos=4096), _LINE_END.search(raw)
    columns = [pa.array(column).cast(pa.large_string()).cast(pa.large_binary()) for column in rows.T]
    between = pa.scalar(separator[1] if separator else b",", pa.large_binary())
    lines = pc.binary_join_element_wise(*columns, between).to_pylist()
    return (line_end[0] if line_end else b"\n").join([*lines, b""])
