"""Flickr, ogbn-arxiv, Amazon and Coauthor, in the files that their authors publish."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

from gbd.archive import MAX_UNPACKED_BYTES, TEXT_FLOOR_BYTES, read_array, read_arrays
from gbd.data.assemble import Repeats
from gbd.data.features import sparse_matrix
from gbd.data.formats.folder import Folder
from gbd.data.formats.parts import Csr, csr_features, without_self_loops
from gbd.data.labels import encode_labels
from gbd.data.node_graph import NodeGraph
from gbd.data.split import Split
from gbd.data.tensors import as_integers, first
from gbd.data.text.matrix import read_floats, read_integers
from gbd.errors import DataError

FLICKR_FILES = ("adj_full.npz", "feats.npy", "class_map.json", "role.json")
# Stricter than for a zip, because a gzip file shows its size only by being unpacked.
_MAX_GZIP_RATIO = 20
_CSR = ("indptr", "indices", "data", "shape")


def needed(arrays: dict[str, Any], path: Path, *keys: str) -> list[Any]:
    for key in keys:
        if key not in arrays:
            raise DataError(
                f"{path}: it has no array {key!r}, only {', '.join(map(repr, list(arrays)[:12]))}"
            )
        if arrays[key] is None:
            raise DataError(f"{path}: its array {key!r} holds pickled Python objects, which are never loaded")
    return [arrays[key] for key in keys]


def read_amazon(path: Path, arrays: dict[str, Any]) -> NodeGraph:
    """Coauthor too. As in PyG, a feature says whether a word occurs, not how often."""
    adjacency = Csr("adj", *needed(arrays, path, "adj_indptr", "adj_indices", "adj_shape"))
    x = csr_features("attr", *needed(arrays, path, *(f"attr_{part}" for part in _CSR)))
    x = sparse_matrix(x.indices(), x.values().sign(), (x.shape[0], x.shape[1])) if x.is_sparse else x.sign_()
    y, class_names = encode_labels(needed(arrays, path, "labels")[0], "node", "labels", renumber=True)
    edge_index, notes = without_self_loops(adjacency.edge_index())
    nodes = adjacency.rows
    return NodeGraph.from_edges(
        edge_index, nodes, x=x, y=y, class_names=class_names, notes=notes, name=path.stem
    )


def read_flickr(folder: Folder, repeats: Repeats) -> NodeGraph:
    path = folder.file("adj_full.npz")
    adjacency = Csr(str(path), *needed(read_arrays(path), path, "indptr", "indices", "shape"))
    edge_index, nodes = adjacency.edge_index(), adjacency.rows
    path = folder.file("feats.npy")
    with path.open("rb") as stream:
        (x,) = needed({"feats": read_array(stream, path.stat().st_size, str(path))}, path, "feats")
    labels = as_integers(
        _json_values(folder, "class_map.json", list(map(str, range(nodes)))), "class_map.json"
    )
    y, class_names = encode_labels(labels, "node", "class_map.json", renumber=True)
    split = Split(
        *(as_integers(ids, "role.json") for ids in _json_values(folder, "role.json", ["tr", "va", "te"]))
    )
    return NodeGraph.from_edges(
        edge_index, nodes, x=x, y=y, class_names=class_names, split=split, name="Flickr"
    )


def _json_values(folder: Folder, name: str, keys: list[str]) -> list[Any]:
    path = folder.file(name)
    try:
        table = json.loads(path.read_bytes())
        return [table[key] for key in keys]
    except KeyError as error:
        raise DataError(f"{path}: it has no entry {error}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise DataError(f"{path}: not a complete JSON object; it is cut off or damaged ({error})") from None


def is_ogb(folder: Folder) -> bool:
    return "raw" in folder and "split" in folder and "edge.csv.gz" in folder.folder("raw")


def read_ogb(folder: Folder, repeats: Repeats) -> NodeGraph:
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
        ends.T, x=x, y=y, class_names=class_names, split=split, node_attrs=node_attrs, name="ogbn-arxiv"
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
