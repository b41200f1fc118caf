"""Cora, CiteSeer and PubMed as Planetoid's files: ind.NAME.x and the rest."""

from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gbd.data.features import from_rows
from gbd.data.labels import UNLABELLED, numbered
from gbd.data.limits import check_limit
from gbd.data.node_graph import NodeGraph
from gbd.data.split import Split
from gbd.data.tensors import as_integers, as_tensor, check_range
from gbd.errors import DataError
from gbd.io.formats.folder import Folder
from gbd.io.formats.inert_pickle import Inert, as_array, unpickle
from gbd.io.formats.parts import Csr, without_self_loops
from gbd.io.options import ReadOptions
from gbd.io.text.matrix import read_integers

PARTS = ("x", "y", "tx", "ty", "allx", "ally", "graph", "test.index")
_VALIDATION_NODES = 500


def names_in(folder: Folder) -> list[str]:
    paths = chain.from_iterable(folder.ending(f".{part}") for part in PARTS)
    return sorted({path.name.split(".")[1].lower() for path in paths if path.name.lower().startswith("ind.")})


def read(folder: Folder, options: ReadOptions) -> NodeGraph:
    options.allow_only("Planetoid files")
    name, *others = names_in(folder)
    if others:
        raise DataError(
            f"{folder.path}: it holds several sets ({name}, {others[0]}); give each its own folder"
        )
    files = {part: folder.file(f"ind.{name}.{part}") for part in PARTS}
    (x, _), (tx, test_values), (allx, values) = (_features(files[part]) for part in ("x", "tx", "allx"))
    y, ty, ally = (_one_hot_rows(files[part]) for part in ("y", "ty", "ally"))
    test = read_integers(*folder.read(files["test.index"].name), width=1)[0].view(-1)
    edge_index, listed = _edges(files["graph"])
    rows = {"x": x.rows, "y": len(y), "allx": allx.rows, "ally": len(ally), "tx": tx.rows, "ty": len(ty)}
    rows["test.index"] = len(test)
    for one, other in (("x", "y"), ("allx", "ally"), ("tx", "ty"), ("test.index", "ty")):
        if rows[one] != rows[other]:
            raise DataError(
                f"{files[one]}: it has {rows[one]} rows, but ind.{name}.{other} has {rows[other]}"
            )
    if tx.width != allx.width or ty.shape[1] != ally.shape[1] or len(y) > len(ally):
        raise DataError(f"{folder.path}: the shapes of tx, ty or y do not fit those of allx and ally")

    nodes = max(len(ally) + len(ty), listed)
    check_range(test, len(ally), nodes, str(files["test.index"]))
    check_range(edge_index, 0, nodes, str(files["graph"]))
    features = from_rows(
        torch.cat([torch.arange(allx.rows), test]),
        torch.cat([allx.sizes, tx.sizes]),
        torch.cat([allx.columns, tx.columns]),
        torch.cat([values, test_values]),
        (nodes, allx.width),
    )
    labels = torch.zeros(nodes, dtype=torch.int64)
    labels[: len(ally)], labels[test] = _classes(ally), _classes(ty)
    edge_index, notes = without_self_loops(edge_index)
    if missing := nodes - len(ally) - len(ty):
        notes.append(f"{missing} nodes are in no file: they get zero features and class 0, as in PyG")
    return NodeGraph.from_edges(
        edge_index,
        x=features,
        y=labels,
        class_names=numbered(ally.shape[1]),
        split=Split(
            range(len(y)), range(len(y), min(len(y) + _VALIDATION_NODES, len(ally))), test.sort().values
        ),
        name=name,
        copy=False,
        notes=notes,
    )


def _features(path: Path) -> tuple[Csr, Tensor]:
    """The pattern and the values of a pickled CSR matrix."""
    matrix = unpickle(path)
    state: Any = matrix.state if isinstance(matrix, Inert) else None
    if not isinstance(state, dict) or not {"indptr", "indices", "data", "_shape"} <= state.keys():
        raise DataError(f"{path}: expected a CSR matrix")
    shape = state["_shape"]
    if not isinstance(shape, tuple) or not all(type(size) is int for size in shape):
        raise DataError(f"{path}: expected a CSR matrix with a shape")
    indptr, indices, values = (as_array(state[key], path) for key in ("indptr", "indices", "data"))
    csr = Csr(str(path), indptr, indices, shape)
    return csr, csr.values(values)


def _one_hot_rows(path: Path) -> Tensor:
    rows = as_tensor(as_array(unpickle(path), path), str(path)) != 0
    if rows.dim() != 2 or not rows.numel():
        raise DataError(f"{path}: expected one-hot labels, and found the shape {list(rows.shape)}")
    check_limit("classes", rows.shape[1])
    if (rows.sum(1) > 1).any():
        raise DataError(f"{path}: a node has several labels: multi-label data is not supported")
    return rows


def _classes(rows: Tensor) -> Tensor:
    return rows.byte().argmax(1).where(rows.any(1), UNLABELLED)


def _edges(path: Path) -> tuple[Tensor, int]:
    """The pairs, and how many nodes have a list of neighbours."""
    graph = unpickle(path)
    if not isinstance(graph, dict) or not set(map(type, graph.values())) <= {list}:
        raise DataError(f"{path}: expected a list of neighbours for each node")
    sizes = list(map(len, graph.values()))
    # A pickle can refer to one long list many times, and so hold more than its size.
    listed = [*graph, *chain.from_iterable(graph.values())] if sum(sizes) <= path.stat().st_size else None
    if listed is None or not set(map(type, listed)) <= {int}:
        raise DataError(f"{path}: expected a list of integers of its own for each node")
    nodes = as_integers(listed, str(path))
    sources = torch.from_numpy(nodes[: len(graph)].numpy().repeat(sizes))
    return torch.stack([sources, nodes[len(graph) :]]), len(graph)
