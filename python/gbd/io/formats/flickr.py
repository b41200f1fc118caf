"""Flickr, in GraphSAINT's files."""

import json
from typing import Any

from gbd.archive.arrays import read_array, read_arrays
from gbd.data.labels import encode_labels
from gbd.data.node_graph import NodeGraph
from gbd.data.split import Split
from gbd.data.tensors import as_integers
from gbd.errors import DataError
from gbd.io.formats.folder import Folder
from gbd.io.formats.parts import Csr, needed
from gbd.io.options import ReadOptions

FILES = ("adj_full.npz", "feats.npy", "class_map.json", "role.json")


def read(folder: Folder, options: ReadOptions) -> NodeGraph:
    options.allow_only("Flickr's files")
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
        edge_index, nodes, copy=False, x=x, y=y, class_names=class_names, split=split, name="Flickr"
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
