"""Loading and saving, beside PyG, torch, pyarrow and pandas."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse
import torch
from torch_geometric import datasets

import gbd
from benchmarks.harness import Comparison, Contenders
from benchmarks.inputs import new_folder, numbers_in, plain, poisoned, raw_copy
from gbd.data import Graphs

_PYG_CLASSES = {"Cora": datasets.Planetoid, "PubMed": datasets.Planetoid, "Computers": datasets.Amazon}
_ID_FORMS = {"integer ids": "{}", "text ids": "user-{}", "long ids": "{:032}@example.org"}


class FirstLoad(Comparison):
    """From the published TU, Planetoid and Amazon files."""

    operation = "load"
    inputs = ("MUTAG", "NCI1", "ENZYMES", "DD", "Cora", "PubMed", "Computers")
    contenders = ("gbd", "PyG")

    @staticmethod
    def prepare(name: str) -> Contenders:
        root, build = raw_copy(name), _PYG_CLASSES.get(name, datasets.TUDataset)
        return {"gbd": partial(gbd.load, root / name), "PyG": partial(build, root, name, force_reload=True)}


def _csv_graph(nodes: int, id_form: str) -> Path:
    """Ten random edges and eight features a node, with the ids in no order."""
    rng, folder = np.random.default_rng(0), new_folder()
    ids = pa.array(map(id_form.format, rng.permutation(nodes).tolist()))
    features = {f"f{at}": rng.random(nodes, np.float32) for at in range(8)}
    tables = {
        "nodes": {"id": ids, "label": rng.integers(5, size=nodes), **features},
        "edges": {end: ids.take(rng.integers(nodes, size=10 * nodes)) for end in ("source", "target")},
    }
    for name, columns in tables.items():
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        pyarrow.csv.write_csv(pa.table(columns), str(folder / f"{name}.csv"), options)
    return folder


def _graph_with_pyarrow(files: list[Path]) -> tuple[Any, np.ndarray]:
    nodes, edges = map(pyarrow.csv.read_csv, files)
    ends = pa.chunked_array([*edges["source"].chunks, *edges["target"].chunks])
    pairs = pc.index_in(ends, nodes["id"].combine_chunks()).to_numpy().reshape(2, -1)
    one_way = scipy.sparse.csr_array((np.ones(len(edges), bool), tuple(pairs)), (len(nodes),) * 2)
    return one_way + one_way.T, np.column_stack(nodes.columns[2:])


class CsvLoad(Comparison):
    """The last two contenders only parse the two tables: they look up no id and build no graph."""

    operation = "load"
    inputs = tuple(
        f"CSV, {nodes} nodes, {ids}"
        for nodes in ("1,000", "100,000", "1,000,000")
        for ids in _ID_FORMS
        if (nodes, ids) != ("1,000,000", "long ids")
    )
    contenders = ("gbd", "pyarrow and scipy", "pyarrow, parsing only", "pandas, parsing only")

    @staticmethod
    def prepare(name: str) -> Contenders:
        folder = _csv_graph(*numbers_in(name), _ID_FORMS[name.rpartition(", ")[2]])
        files = [folder / "nodes.csv", folder / "edges.csv"]
        return {
            "gbd": partial(gbd.load, folder),
            "pyarrow and scipy": partial(_graph_with_pyarrow, files),
            "pyarrow, parsing only": lambda: list(map(pyarrow.csv.read_csv, files)),
            "pandas, parsing only": lambda: list(map(pd.read_csv, files)),
        }


def _tensors(data: Graphs) -> dict[str, torch.Tensor]:
    """What PyG stores of a data set."""
    keys = ("x", "y", "edge_index", "edge_attr", "node_offsets")
    return {key: tensor for key in keys if (tensor := getattr(data, key, None)) is not None}


class NpzLoad(Comparison):
    """The peers read the same arrays, and check nothing about them."""

    operation = "load"
    inputs = ("npz, MUTAG", "npz, NCI1", "npz, PubMed", "npz, DD")
    contenders = ("gbd", "torch.load", "numpy.load")

    @staticmethod
    def prepare(name: str) -> Contenders:
        data, folder = plain(name.removeprefix("npz, ")), new_folder()
        gbd.save(data, folder / "data.npz")
        torch.save(_tensors(data), folder / "data.pt")
        return {
            "gbd": partial(gbd.load, folder / "data.npz"),
            "torch.load": partial(torch.load, folder / "data.pt"),
            "numpy.load": lambda: dict(np.load(folder / "data.npz")),
        }


def _matrices(data: Graphs, format: str) -> dict[str, torch.Tensor]:
    """What the files hold: TU has node labels and both directions of an edge, CSV features and one."""
    pairs = data.edge_index.T
    parts = {"y": data.y, "x": data.x.argmax(1) if format == "tu" else data.x}
    listed = slice(None) if format == "tu" else pairs[:, 0] <= pairs[:, 1]
    if data.edge_attr is not None:
        parts["edge_attr"] = data.edge_attr[listed]
    if isinstance(data, gbd.GraphSet):
        parts["graph"] = data.batch
    return {**parts, "edges": pairs[listed]}


def _as_table(matrix: torch.Tensor) -> pa.Table:
    columns = matrix.reshape(len(matrix), -1).T.contiguous().numpy()
    return pa.table({str(at): column for at, column in enumerate(columns)})


class Save(Comparison):
    """The peers write the same arrays. Unlike gbd, they do not check that the files load as the data."""

    operation = "save"
    inputs = tuple(
        f"{format}, {name}"
        for name in ("MUTAG", "NCI1", "PubMed")
        for format in ("npz", "csv", "tu", "zip")
        if (format, name) != ("tu", "PubMed")
    )
    contenders = ("gbd", "torch.save", "numpy.savez", "pyarrow", "pandas")

    @staticmethod
    def prepare(name: str) -> Contenders:
        format, source = name.split(", ")
        data, folder = plain(source), new_folder()
        if format == "zip":
            return {"gbd": partial(gbd.save, data, folder / "data.zip")}
        if format == "npz":
            return {
                "gbd": partial(gbd.save, data, folder / "data.npz"),
                "torch.save": partial(torch.save, _tensors(data), folder / "data.pt"),
                "numpy.savez": partial(np.savez, folder / "theirs.npz", **_tensors(data)),
            }
        tables = {folder / part: _as_table(matrix) for part, matrix in _matrices(data, format).items()}
        frames = {path: table.to_pandas() for path, table in tables.items()}
        return {
            "gbd": partial(gbd.save, data, folder / "data", format),
            "pyarrow": lambda: [pyarrow.csv.write_csv(table, path) for path, table in tables.items()],
            "pandas": lambda: [frame.to_csv(path, index=False) for path, frame in frames.items()],
        }


def _stored_backdoor(name: str) -> tuple[gbd.attacks.Backdoor, dict[str, Any], Path]:
    """The peer's copy holds the clean and the poisoned tensors, and what the attack learned."""
    backdoor, folder = poisoned(name), new_folder()
    state = {"data": _tensors(backdoor.data), "clean": _tensors(backdoor.clean_data), **backdoor.learned}
    backdoor.save(folder / "ours")
    torch.save(state, folder / "theirs")
    return backdoor, state, folder


class BackdoorSave(Comparison):
    operation = "Backdoor.save"
    inputs = ("MUTAG", "NCI1", "PubMed")
    contenders = ("gbd", "torch.save")

    @staticmethod
    def prepare(name: str) -> Contenders:
        backdoor, state, folder = _stored_backdoor(name)
        return {
            "gbd": partial(backdoor.save, folder / "ours"),
            "torch.save": partial(torch.save, state, folder / "theirs"),
        }


class BackdoorLoad(Comparison):
    operation = "attacks.load"
    inputs = BackdoorSave.inputs
    contenders = ("gbd", "torch.load")

    @staticmethod
    def prepare(name: str) -> Contenders:
        *_, folder = _stored_backdoor(name)
        return {
            "gbd": partial(gbd.attacks.load, folder / "ours"),
            "torch.load": partial(torch.load, folder / "theirs"),
        }


def _stored_guard(name: str) -> tuple[gbd.defenses.Guard, Path]:
    backdoor, folder = poisoned(name), new_folder()
    guard = gbd.defenses.MAD(epochs=1).fit(backdoor.data, backdoor.split)
    guard.save(folder / "ours")
    torch.save(guard.state, folder / "theirs")
    return guard, folder


class GuardSave(Comparison):
    operation = "Guard.save"
    inputs = ("Cora", "PubMed")
    contenders = ("gbd", "torch.save")

    @staticmethod
    def prepare(name: str) -> Contenders:
        guard, folder = _stored_guard(name)
        return {
            "gbd": partial(guard.save, folder / "ours"),
            "torch.save": partial(torch.save, guard.state, folder / "theirs"),
        }


class GuardLoad(Comparison):
    operation = "defenses.load"
    inputs = GuardSave.inputs
    contenders = ("gbd", "torch.load")

    @staticmethod
    def prepare(name: str) -> Contenders:
        _, folder = _stored_guard(name)
        return {
            "gbd": partial(gbd.defenses.load, folder / "ours"),
            "torch.load": partial(torch.load, folder / "theirs"),
        }


class Export(Comparison):
    operation = "experiments.export"
    inputs = ("MUTAG", "NCI1")

    @staticmethod
    def prepare(name: str) -> Contenders:
        backdoor = poisoned(name)
        return {"gbd": lambda: gbd.experiments.export(backdoor, new_folder())}
