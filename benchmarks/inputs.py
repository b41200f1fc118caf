"""The data that benchmarks run on, by name, and folders for their files."""

import os
import shutil
import tempfile
import zipfile
from functools import cache, lru_cache
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from torch import Tensor

import gbd
from gbd.attacks import Backdoor
from gbd.data import Graphs, GraphSet, NodeGraph
from gbd.data.synthetic import citations, molecules


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gbd-benchmark-")


def new_folder() -> Path:
    """Removed when the process ends."""
    return Path(tempfile.mkdtemp(dir=_scratch().name))


def raw_copy(name: str) -> Path:
    """A root in PyG's layout with the set's unpacked files, where PyG may write."""
    root = new_folder()
    (raw := root / name / "raw").mkdir(parents=True)
    if name.endswith(" molecules"):
        gbd.save(graphs_named(name), saved := new_folder() / name, "tu")
        for file in saved.rglob("*.txt"):
            shutil.copyfile(file, raw / file.name)
        return root
    source = Path(os.environ["GBD_DATA"]) / name
    if source.is_dir():
        for file in (source / "raw").iterdir():
            shutil.copyfile(file, raw / file.name)
    else:
        with zipfile.ZipFile(f"{source}.zip") as archive:
            for member in archive.namelist():
                (raw / Path(member).name).write_bytes(archive.read(member))
    return root


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def numbers_in(name: str) -> list[int]:
    """'169,343 x 128' gives [169343, 128]."""
    return [int(word) for word in name.replace(",", "").split() if word.isdigit()]


def random_graph(nodes: int, edges: int, features: int = 1) -> NodeGraph:
    pairs = np.random.default_rng(0).integers(nodes, size=(2, edges))
    return NodeGraph.from_edges(pairs, x=normal(nodes, features), y=torch.arange(nodes) % 2)


@lru_cache(4)
def graphs_named(name: str) -> Graphs:
    """A data set; for '2,708 nodes' a random graph with three edges a node; or synthetic data."""
    match name.split():
        case [_, "nodes"]:
            return random_graph(nodes := numbers_in(name)[0], 3 * nodes)
        case [count, "molecules"]:
            return molecules(int(count)).replace(name=name)
        case [count, "papers"]:
            data = citations(int(count), features=32, classes=3, density=0.2)
            return data.replace(name=name, x=torch.nn.functional.normalize(data.x, p=1))
    return gbd.load(name)


def plain(name: str) -> Graphs:
    """With only the attributes that PyG's own copy of the set has."""
    data = graphs_named(name)
    numbered = tuple(map(str, range(data.num_classes)))
    return data.replace(node_attrs={}, edge_attrs={}, feature_source="given", class_names=numbered)


@lru_cache(2)
def poisoned(name: str) -> Backdoor:
    """By an attack that costs little to fit."""
    data = graphs_named(name)
    attack = gbd.attacks.LongDistance() if data.task == "graph" else gbd.attacks.GTA(epochs=5)
    return attack.fit(*gbd.evaluation.prepare(data))


def bare_networkx(data: Graphs) -> list[nx.Graph]:
    """Without features, which would only slow the peers down."""
    bounds = data.node_offsets if isinstance(data, GraphSet) else torch.tensor([0, data.num_nodes])
    parts = data.edge_index.T.split(data.adjacency.offsets[bounds].diff().tolist())
    graphs = [nx.empty_graph(size) for size in bounds.diff().tolist()]
    for graph, pairs, first in zip(graphs, parts, bounds, strict=False):
        graph.add_edges_from((pairs - first).tolist())
    return graphs
