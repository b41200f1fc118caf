"""The Amazon and Coauthor graphs, in the .npz files that their authors publish."""

from pathlib import Path
from typing import Any

from gbd.data.features import sparse_matrix
from gbd.data.labels import encode_labels
from gbd.data.node_graph import NodeGraph
from gbd.io.formats.parts import Csr, csr_features, needed, without_self_loops

_CSR = ("indptr", "indices", "data", "shape")

MARK = "adj_indptr"
"""The array by which such a file is known."""


def read(path: Path, arrays: dict[str, Any]) -> NodeGraph:
    """As in PyG, a feature says whether a word occurs, not how often."""
    adjacency = Csr("adj", *needed(arrays, path, "adj_indptr", "adj_indices", "adj_shape"))
    x = csr_features("attr", *needed(arrays, path, *(f"attr_{part}" for part in _CSR)))
    x = sparse_matrix(x.indices(), x.values().sign(), (x.shape[0], x.shape[1])) if x.is_sparse else x.sign_()
    y, class_names = encode_labels(needed(arrays, path, "labels")[0], "node", "labels", renumber=True)
    edge_index, notes = without_self_loops(adjacency.edge_index())
    nodes = adjacency.rows
    return NodeGraph.from_edges(
        edge_index, nodes, x=x, y=y, class_names=class_names, notes=notes, name=path.stem
    )
