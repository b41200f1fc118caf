"""Seeded data that looks like the real sets, for the demo, tests and benchmarks."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from gbd._utils.global_state import torch_defaults
from gbd.data.adjacency import Adjacency
from gbd.data.features import one_hot
from gbd.data.graph_set import GraphSet
from gbd.data.labels import numbered
from gbd.data.limits import check_limit
from gbd.data.node_graph import NodeGraph
from gbd.data.tensors import offsets_of
from gbd.errors import SettingError

# For each of the two classes: the shares of seven kinds of atom, and how often an atom closes a ring.
_ATOM_SHARES = np.array(
    [[0.70, 0.12, 0.08, 0.04, 0.03, 0.02, 0.01], [0.58, 0.11, 0.19, 0.04, 0.05, 0.02, 0.01]]
)
_RING_RATES = np.array([0.09, 0.15], np.float32)
_HOMOPHILY = 0.8


@torch_defaults()
def molecules(graphs: int = 1000, seed: int = 0) -> GraphSet:
    """Branched chains of about 30 atoms with some rings. The two classes differ in atoms and in rings."""
    if graphs < 1:
        raise SettingError(f"graphs must be at least 1, not {graphs}")
    check_limit("nodes", 30 * graphs)
    rng = np.random.default_rng(seed)
    y = rng.permutation(graphs) % 2
    sizes = 8 + rng.gamma(4.0, 5.6, graphs).astype(np.int64)
    node_offsets = offsets_of(torch.from_numpy(sizes))
    node = np.arange(sizes.sum(), dtype=np.int32)
    local = node - node_offsets[:-1].int().numpy().repeat(sizes)
    label = y.astype(np.uint8).repeat(sizes)

    step = np.array([1, 1, 1, 1, 1, 2, 2, 3], np.int32)[rng.integers(8, size=len(node), dtype=np.uint8)]
    bonded = local > 0
    chain = np.stack([node[bonded], (node - np.minimum(step, local))[bonded]])
    closers = node[(local >= 5) & (rng.random(len(node), np.float32) < _RING_RATES[label])]
    edges = np.concatenate([chain, np.stack([closers, closers - 5])], axis=1)

    kinds = _ATOM_SHARES.shape[1]
    by_percent = np.stack([np.arange(kinds).repeat(np.rint(100 * row).astype(int)) for row in _ATOM_SHARES])
    atoms = by_percent[label, rng.integers(100, size=len(node), dtype=np.uint8)]
    return GraphSet(
        adjacency=Adjacency.from_edges(edges, len(node)),
        node_offsets=node_offsets,
        x=one_hot(torch.from_numpy(atoms), kinds),
        y=torch.from_numpy(y),
        class_names=numbered(2),
        name="synthetic-molecules",
    )


@torch_defaults()
def citations(
    nodes: int = 2000,
    features: int = 256,
    classes: int = 5,
    edges: int | None = None,
    density: float = 0.05,
    seed: int = 0,
) -> NodeGraph:
    """A graph with hubs, in which most edges stay within a class. It has about `edges` edges, or 2 a node.

    With a `density` below 1 the features are a bag of words with that share of ones; at 1, an embedding.
    """
    edges = 2 * nodes if edges is None else edges
    if not (1 <= classes <= nodes and features >= 1 and edges >= 0 and 0 < density <= 1):
        raise SettingError(
            "citations needs 1 <= classes <= nodes, features >= 1, edges >= 0, 0 < density <= 1"
        )
    for what, count in {"nodes": nodes, "edges": edges, "features": features, "classes": classes}.items():
        check_limit(what, count)
    rng = np.random.default_rng(seed)

    # In this numbering node v has class v % classes, and low numbers are cited most. It is shuffled below.
    citing = np.concatenate([np.arange(min(nodes, edges)), rng.integers(nodes, size=max(edges - nodes, 0))])
    cited = (nodes * rng.random(edges) ** 2).astype(np.int64)
    classmate = cited - cited % classes + citing % classes
    cited = np.where((rng.random(edges) < _HOMOPHILY) & (classmate < nodes), classmate, cited)
    place = rng.permutation(nodes)
    y = np.empty(nodes, np.int64)
    y[place] = np.arange(nodes) % classes
    return NodeGraph(
        adjacency=Adjacency.from_edges(place[np.stack([citing, cited])[:, citing != cited]], nodes),
        x=torch.from_numpy(_documents(rng, y, classes, features, density)),
        y=torch.from_numpy(y),
        class_names=numbered(classes),
        name="synthetic-citations",
        published="synthetic-citations",
    )


def _documents(
    rng: np.random.Generator, y: np.ndarray, classes: int, width: int, density: float
) -> np.ndarray:
    if density == 1:
        centres = rng.standard_normal((classes, width), np.float32) * np.float32(1.5 / width**0.5)
        x = rng.standard_normal((len(y), width), np.float32)
        x += centres[y]
        x *= 0.1
        return x
    topic = rng.permutation(width) % classes == np.arange(classes)[:, None]
    # The boost falls with the number of words, so that long documents are no easier than short ones.
    weights = 1 + topic * (3.0 * (classes / (density * width)) ** 0.5)
    chance = (weights * (density / weights.mean(1, keepdims=True))).astype(np.float32)
    x = rng.random((len(y), width), np.float32)
    return np.less(x, chance[y], out=x)


SYNTHETIC: dict[str, Callable[[], GraphSet | NodeGraph]] = {
    "synthetic-molecules": molecules,
    "synthetic-citations": citations,
    "synthetic-arxiv": partial(citations, 169_343, 128, 40, 1_166_243, 1.0),
    "synthetic-flickr": partial(citations, 89_250, 500, 7, 449_878, 0.46),
}
