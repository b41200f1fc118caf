"""ogbn-arxiv, in the Open Graph Benchmark's files."""

import gzip
import zlib
from pathlib import Path

from gbd.archive.arrays import MAX_UNPACKED_BYTES, TEXT_FLOOR_BYTES
from gbd.data.labels import encode_labels
from gbd.data.node_graph import NodeGraph
from gbd.data.split import Split
from gbd.data.tensors import first
from gbd.errors import DataError
from gbd.io.formats.folder import Folder
from gbd.io.options import ReadOptions
from gbd.io.text.matrix import read_floats, read_integers

# Stricter than for a zip, because a gzip file shows its size only by being unpacked.
_MAX_GZIP_RATIO = 20


def is_in(folder: Folder) -> bool:
    return "raw" in folder and "split" in folder and "edge.csv.gz" in folder.folder("raw")


def read(folder: Folder, options: ReadOptions) -> NodeGraph:
    options.allow_only("OGB files")
    raw = folder.folder("raw")
    x, _ = read_floats(*_gunzip(raw, "node-feat"))
    ends, pairs = read_integers(*_gunzip(raw, "edge"), width=2)
    for name, count in (("node", len(x)), ("edge", len(ends))):
        stated, table = read_integers(*_gunzip(raw, f"num-{name}-list"), width=1)
        if stated.tolist() != [[count]]:
            raise table.error(0, f"expected one graph of {count:,} {name}s, as the other files have")
    if (unknown := ((ends < 0) | (ends >= len(x))).any(1)).any():
        raise pairs.error(first(unknown), f"unknown node: node-feat has the nodes 0 to {len(x) - 1}")
    y, class_names = encode_labels(
        read_floats(*_gunzip(raw, "node-label"))[0], "node", "node-label", renumber=True
    )
    node_attrs = {}
    if "node_year.csv.gz" in raw:
        node_attrs["node_year"] = read_integers(*_gunzip(raw, "node_year"), width=1)[0]
    parts = folder.folder("split").folder("time")
    split = Split(
        *(read_integers(*_gunzip(parts, part), width=1)[0].view(-1) for part in ("train", "valid", "test"))
    )
    return NodeGraph.from_edges(
        ends.T,
        copy=False,
        x=x,
        y=y,
        class_names=class_names,
        split=split,
        node_attrs=node_attrs,
        name="ogbn-arxiv",
    )


def _gunzip(folder: Folder, name: str) -> tuple[Path, bytes]:
    path = folder.file(f"{name}.csv.gz")
    room = min(MAX_UNPACKED_BYTES, max(TEXT_FLOOR_BYTES, _MAX_GZIP_RATIO * path.stat().st_size))
    pieces = []
    try:
        with gzip.open(path) as stream:
            while piece := stream.read(1 << 24):
                pieces.append(piece)
                if (room := room - len(piece)) < 0:
                    raise DataError(f"{path}: it unpacks to more than the limit for its size")
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DataError(f"{path}: not a complete gzip file; it is cut off or damaged ({error})") from None
    return path, b"".join(pieces)
