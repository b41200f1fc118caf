"""Loading, converting and saving, beside PyG, pyarrow and pandas."""

import os
import shutil
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch
from torch_geometric import datasets, utils
from torch_geometric.data import Batch, InMemoryDataset

import gbd
from benchmarks.harness import Comparison, Contenders

_PYG_CLASSES = {"Cora": datasets.Planetoid, "PubMed": datasets.Planetoid, "Computers": datasets.Amazon}


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="gbd-benchmark-")


def _new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=_scratch().name))


def _raw_copy(name: str) -> Path:
    """A root in PyG's layout with the set's unpacked files, where PyG may write."""
    source, root = Path(os.environ["GBD_DATA"]) / name, _new_folder()
    (raw := root / name / "raw").mkdir(parents=True)
    if source.is_dir():
        for file in (source / "raw").iterdir():
            shutil.copyfile(file, raw / file.name)
    else:
        with zipfile.ZipFile(f"{source}.zip") as archive:
            for member in archive.namelist():
                (raw / Path(member).name).write_bytes(archive.read(member))
    return root


def first_load(name: str) -> Contenders:
    root, build = _raw_copy(name), _PYG_CLASSES.get(name, datasets.TUDataset)
    return {"gbd": lambda: gbd.load(root / name), "PyG": lambda: build(str(root), name, force_reload=True)}


class FirstLoad(Comparison):
    inputs = ("MUTAG", "NCI1", "DD", "Cora", "PubMed", "Computers")
    contenders = ("gbd", "PyG")
    prepare = staticmethod(first_load)


def _plain(name: str) -> gbd.GraphSet:
    """With only the attributes that PyG's own copy of the set has."""
    return gbd.load(name).replace(
        node_attrs={}, edge_attrs={}, feature_source="given", class_names=("0", "1")
    )


def from_pyg(name: str) -> Contenders:
    graphs = _plain(name).to_pyg()
    return {
        "gbd": lambda: gbd.GraphSet.from_pyg(graphs),
        "PyG batch": lambda: Batch.from_data_list(graphs),
        "PyG collate": lambda: InMemoryDataset.collate(graphs),
    }


class FromPyg(Comparison):
    inputs = ("MUTAG", "NCI1", "DD")
    contenders = ("gbd", "PyG batch", "PyG collate")
    prepare = staticmethod(from_pyg)


def to_pyg(name: str) -> Contenders:
    data = _plain(name)
    batch = Batch.from_data_list(data.to_pyg())
    # A new object each time, so that nothing cached on it helps.
    return {"gbd": lambda: data.to("cpu").to_pyg(), "PyG": batch.to_data_list}


class ToPyg(Comparison):
    inputs = ("MUTAG", "NCI1", "DD")
    contenders = ("gbd", "PyG")
    prepare = staticmethod(to_pyg)


def mini_batch(size: str) -> Contenders:
    data = _plain("NCI1")
    graphs, ids = data.to_pyg(), torch.arange(int(size)) * 31
    return {
        "gbd": lambda: data.to_pyg_batch(ids),
        "PyG": lambda: Batch.from_data_list([graphs[at] for at in ids.tolist()]),
    }


class MiniBatch(Comparison):
    inputs = ("32", "128")
    contenders = ("gbd", "PyG")
    prepare = staticmethod(mini_batch)


def networkx_round_trip(name: str) -> Contenders:
    data = _plain(name).select(range(188))
    graphs = data.to_pyg()
    edge_attrs = ["edge_attr"] if data.has_edge_data else None
    return {
        "gbd": lambda: gbd.GraphSet.from_networkx(data.to_networkx()),
        "PyG": lambda: [
            utils.from_networkx(utils.to_networkx(g, ["x"], edge_attrs, ["y"], True)) for g in graphs
        ],
    }


class NetworkxRoundTrip(Comparison):
    inputs = ("MUTAG", "NCI1")
    contenders = ("gbd", "PyG")
    prepare = staticmethod(networkx_round_trip)


def _csv_graph(nodes: int, prefix: str) -> Path:
    """Ten random edges and eight features a node, with the ids in no order."""
    rng, folder = np.random.default_rng(0), _new_folder()
    ids = pa.array(np.char.add(prefix, rng.permutation(nodes).astype(str)))
    features = {f"f{at}": rng.random(nodes, np.float32) for at in range(8)}
    tables = {
        "nodes": {"id": ids, "label": rng.integers(5, size=nodes), **features},
        "edges": {end: ids.take(rng.integers(nodes, size=10 * nodes)) for end in ("source", "target")},
    }
    for name, columns in tables.items():
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(pa.table(columns), str(folder / f"{name}.csv"), options)
    return folder


def csv_load(case: str) -> Contenders:
    """The peers only read the two tables: they look up no id and build no graph."""
    nodes, kind = case.split(" nodes, ")
    folder = _csv_graph({"100k": 100_000, "1M": 1_000_000}[nodes], "user-" if kind == "text ids" else "")
    files = [folder / "nodes.csv", folder / "edges.csv"]
    return {
        "gbd": lambda: gbd.load(folder),
        "pyarrow": lambda: list(map(pyarrow.csv.read_csv, files)),
        "pandas": lambda: list(map(pd.read_csv, files)),
    }


class CsvLoad(Comparison):
    inputs = ("100k nodes, integer ids", "1M nodes, integer ids", "1M nodes, text ids")
    contenders = ("gbd", "pyarrow", "pandas")
    prepare = staticmethod(csv_load)


def save(format: str) -> Contenders:
    data, path = gbd.load("NCI1"), _new_folder() / ("out.npz" if format == "npz" else "out")
    return {"gbd": lambda: gbd.save(data, path, format)}


class Save(Comparison):
    inputs = ("npz", "tu", "csv")
    contenders = ("gbd",)
    prepare = staticmethod(save)
