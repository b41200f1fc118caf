"""Cora, CiteSeer and PubMed as Planetoid's files: ind.NAME.x and the rest."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gbd.data.assemble import Repeats
from gbd.data.features import from_entries
from gbd.data.formats.folder import Folder
from gbd.data.formats.inert_pickle import Inert, as_array, unpickle
from gbd.data.formats.parts import csr_entries, without_self_loops
from gbd.data.labels import UNLABELLED, numbered
from gbd.data.limits import check_limit
from gbd.data.node_graph import NodeGraph
from gbd.data.split import Split
from gbd.data.tensors import as_integers, as_tensor, check_range
from gbd.data.text.matrix import read_integers
from gbd.errors import DataError

PARTS = ("x", "y", "tx", "ty", "allx", "ally", "graph", "test.index")
_VALIDATION_NODES = 500


def names_in(folder: Folder) -> list[str]:
    paths = chain.from_iterable(folder.ending(f".{part}") for part in PARTS)
    return sorted({path.name.split(".")[1].lower() for path in paths if path.name.lower().startswith("ind.")})


def read(folder: Folder, repeats: Repeats) -> NodeGraph:
    name, *others = names_in(folder)
    if others:
        raise DataError(
            f"{folder.path}: it holds several sets ({name}, {others[0]}); give each its own folder"
        )
    files = {part: folder.read(f"ind.{name}.{part}") for part in PARTS}
    x, tx, allx = (_features(*files[part]) for part in ("x", "tx", "allx"))
    y, ty, ally = (_one_hot_rows(*files[part]) for part in ("y", "ty", "ally"))
    test = read_integers(*files["test.index"], width=1)[0].view(-1)
    edge_index, listed = _edges(*files["graph"])
    rows = {"x": x[2][0], "y": len(y), "allx": allx[2][0], "ally": len(ally), "tx": tx[2][0], "ty": len(ty)}
    rows["test.index"] = len(test)
    for one, other in (("x", "y"), ("allx", "ally"), ("tx", "ty"), ("test.index", "ty")):
        if rows[one] != rows[other]:
            raise DataError(
                f"{files[one][0]}: it has {rows[one]} rows, but ind.{name}.{other} has {rows[other]}"
            )
    if tx[2][1] != allx[2][1] or ty.shape[1] != ally.shape[1] or len(y) > len(ally):
        raise DataError(f"{folder.path}: the shapes of tx, ty or y do not fit those of allx and ally")

    nodes = max(len(ally) + len(ty), listed)
    check_range(test, len(ally), nodes, str(files["test.index"][0]))
    check_range(edge_index, 0, nodes, str(files["graph"][0]))
    entries = torch.cat([allx[0], torch.stack([test[tx[0][0]], tx[0][1]])], 1)
    labels = torch.zeros(nodes, dtype=torch.int64)
    labels[: len(ally)], labels[test] = _classes(ally), _classes(ty)
    edge_index, notes = without_self_loops(edge_index)
    if missing := nodes - len(ally) - len(ty):
        notes.append(f"{missing} nodes are in no file: they get zero features and class 0, as in PyG")
    return NodeGraph.from_edges(
        edge_index,
        x=from_entries(entries, torch.cat([allx[1], tx[1]]), (nodes, allx[2][1])),
        y=labels,
        class_names=numbered(ally.shape[1]),
        split=Split(
            range(len(y)), range(len(y), min(len(y) + _VALIDATION_NODES, len(ally))), test.sort().values
        ),
        name=name,
        notes=notes,
    )


def _features(path: Path, raw: bytes) -> tuple[Tensor, Tensor, tuple[int, int]]:
    """The positions, the values and the shape of a pickled CSR matrix."""
    matrix = unpickle(path, raw)
    state: Any = matrix.state if isinstance(matrix, Inert) else None
    if not isinstance(state, dict) or not {"indptr", "indices", "data", "_shape"} <= state.keys():
        raise DataError(f"{path}: expected a CSR matrix")
    shape = state["_shape"]
    if not isinstance(shape, tuple) or not all(type(size) is int for size in shape):
        raise DataError(f"{path}: expected a CSR matrix with a shape")
    indptr, indices, values = (as_array(state[key], path) for key in ("indptr", "indices", "data"))
    entries, shape = csr_entries(indptr, indices, shape, str(path))
    check_limit("features", shape[1])
    if values.shape != indices.shape:
        raise DataError(f"{path}: it has {values.size} values for {indices.size} indices")
    return entries, as_tensor(values, str(path)).float(), shape


def _one_hot_rows(path: Path, raw: bytes) -> Tensor:
    rows = as_tensor(as_array(unpickle(path, raw), path), str(path)) != 0
    if rows.dim() != 2 or not rows.numel():
        raise DataError(f"{path}: expected one-hot labels, and found the shape {list(rows.shape)}")
    check_limit("classes", rows.shape[1])
    if (rows.sum(1) > 1).any():
        raise DataError(f"{path}: a node has several labels: multi-label data is not supported")
    return rows


def _classes(rows: Tensor) -> Tensor:
    return rows.byte().argmax(1).where(rows.any(1), UNLABELLED)


def _edges(path: Path, raw: bytes) -> tuple[Tensor, int]:
    """The pairs, and how many nodes have a list of neighbours."""
    graph = unpickle(path, raw)
    if not isinstance(graph, dict) or not all(isinstance(row, list) for row in graph.values()):
        raise DataError(f"{path}: expected a list of neighbours for each node")
    sizes = [len(row) for row in graph.values()]
    # A pickle can refer to one long list many times, and so hold more than its size.
    if sum(sizes) > len(raw) or not set(map(type, chain(graph, *graph.values()))) <= {int}:
        raise DataError(f"{path}: expected a list of integers of its own for each node")
    nodes = as_integers(np.array([*graph, *chain.from_iterable(graph.values())]), str(path))
    sources = nodes[: len(graph)].repeat_interleave(torch.tensor(sizes, dtype=torch.int64))
    return torch.stack([sources, nodes[len(graph) :]]), len(graph)
