"""Loading and saving, beside PyG, torch, pyarrow and pandas."""

import os
from collections.abc import Callable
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
from torch_geometric.data import Batch
from torch_geometric.utils import from_smiles, to_undirected

import gbd
from benchmarks.checks import assert_equal, assert_same_graph
from benchmarks.harness import Comparison, Contenders, Pair
from benchmarks.inputs import new_folder, numbers_in, plain, poisoned, raw_copy
from gbd.archive import digest
from gbd.data import Graphs

_PYG_CLASSES = {"Cora": datasets.Planetoid, "PubMed": datasets.Planetoid, "Computers": datasets.Amazon}
_ID_FORMS = {"integer ids": "{}", "text ids": "user-{}", "long ids": "{:032}@example.org"}


class FirstLoad(Comparison):
    """From the published TU, Planetoid and Amazon files."""

    operation = "load"
    inputs = ("MUTAG", "NCI1", "ENZYMES", "DD", "Cora", "PubMed", "Computers")
    contenders = ("gbd", "PyG")
    tiny = ("30 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        root, build = raw_copy(name), _PYG_CLASSES.get(name, datasets.TUDataset)
        return {"gbd": partial(gbd.load, root / name), "PyG": partial(build, root, name, force_reload=True)}

    @staticmethod
    def check(pair: Pair) -> None:
        assert_same_graph(pair.ours, list(pair.theirs))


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
    tiny = ("CSV, 50 nodes, integer ids", "CSV, 50 nodes, text ids")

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

    @staticmethod
    def check(pair: Pair) -> None:
        data = pair.ours
        if pair.peer.endswith("parsing only"):
            nodes, edges = map(pa.table, pair.theirs)
            number = {str(name): at for at, name in enumerate(data.ids)}
            ends = torch.tensor([[number[str(name)] for name in end.to_pylist()] for end in edges.columns])
            adjacency, x = to_undirected(ends), np.column_stack(nodes.columns[2:])
        else:
            adjacency, x = pair.theirs
        assert_same_graph(data, adjacency)
        assert_equal(torch.tensor(x).float(), data.x)


class SmilesLoad(Comparison):
    """The peer is the loop of PyG's `MoleculeNet`, which reads more about each atom than its element."""

    operation = "load"
    inputs = ("SMILES, BBBP", "SMILES, HIV")
    contenders = ("gbd", "PyG")
    tiny = ("SMILES, 3 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        if numbers_in(name):
            (path := new_folder() / "few.csv").write_text("smiles\nCCO\nc1ccccc1Br\n[Na+].[Cl-]\n")
        else:
            path = Path(os.environ["GBD_DATA"], "moleculenet", f"{name.removeprefix('SMILES, ')}.csv")
        return {
            "gbd": partial(gbd.load, path),
            "PyG": lambda: list(map(from_smiles, pd.read_csv(path)["smiles"])),
        }

    @staticmethod
    def check(pair: Pair) -> None:
        from rdkit.Chem import GetPeriodicTable

        theirs, number_of = Batch.from_data_list(pair.theirs), GetPeriodicTable().GetAtomicNumber
        assert_equal(pair.ours.edge_index, theirs.edge_index)
        assert list(map(number_of, pair.ours.node_attrs["node_labels"])) == theirs.x[:, 0].tolist()


def _tensors(data: Graphs) -> dict[str, torch.Tensor]:
    """What PyG stores of a data set."""
    keys = ("x", "y", "edge_index", "edge_attr", "node_offsets")
    return {key: tensor for key in keys if (tensor := getattr(data, key, None)) is not None}


class NpzLoad(Comparison):
    """The peers read the same arrays, and check nothing about them."""

    operation = "load"
    inputs = ("npz, MUTAG", "npz, NCI1", "npz, PubMed", "npz, DD")
    contenders = ("gbd", "torch.load", "numpy.load")
    tiny = ("npz, 30 molecules",)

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

    @staticmethod
    def check(pair: Pair) -> None:
        if pair.peer == "torch.load":
            assert_equal(pair.theirs, _tensors(pair.ours))
        else:  # the arrays as the format holds them
            np.savez(copy := new_folder() / "copy.npz", **pair.theirs)
            assert_same_graph(pair.ours, gbd.load(copy))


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


def _to(path: Path, write: Callable[[Path], object]) -> Callable[[], Path]:
    """A call whose output is the path that it wrote."""

    def call() -> Path:
        write(path)
        return path

    return call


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
    tiny = ("npz, 30 molecules", "csv, 30 molecules", "tu, 30 molecules", "csv, 120 papers")

    @staticmethod
    def prepare(name: str) -> Contenders:
        format, source = name.split(", ")
        data, folder = plain(source), new_folder()
        if format == "zip":
            return {"gbd": partial(gbd.save, data, folder / "data.zip")}
        if format == "npz":
            return {
                "gbd": _to(folder / "data.npz", partial(gbd.save, data)),
                "torch.save": _to(folder / "data.pt", partial(torch.save, _tensors(data))),
                "numpy.savez": _to(folder / "theirs.npz", partial(np.savez, **_tensors(data))),
            }
        tables = {folder / part: _as_table(matrix) for part, matrix in _matrices(data, format).items()}
        frames = {path: table.to_pandas() for path, table in tables.items()}
        return {
            "gbd": _to(folder / "data", partial(gbd.save, data, format=format)),
            "pyarrow": _to(
                folder, lambda _: [pyarrow.csv.write_csv(table, path) for path, table in tables.items()]
            ),
            "pandas": _to(
                folder, lambda _: [frame.to_csv(path, index=False) for path, frame in frames.items()]
            ),
        }

    @staticmethod
    def check(pair: Pair) -> None:
        """The peer's files hold the arrays of the data that gbd's files load as."""
        data, format = gbd.load(pair.ours), pair.name.partition(",")[0]
        if format == "npz":
            read = torch.load if pair.peer == "torch.save" else np.load
            assert_equal(
                {key: torch.as_tensor(array) for key, array in read(pair.theirs).items()}, _tensors(data)
            )
            return
        for part, matrix in _matrices(data, format).items():
            written = torch.tensor(pd.read_csv(pair.theirs / part).to_numpy())
            assert_equal(written.to(matrix.dtype).view_as(matrix), matrix)


def _backdoor_state(backdoor: gbd.attacks.Backdoor) -> dict[str, Any]:
    """The peer's copy holds the clean and the poisoned tensors, and what the attack learned."""
    return {"data": _tensors(backdoor.data), "clean": _tensors(backdoor.clean_data), **backdoor.learned}


def _stored_backdoor(name: str) -> tuple[gbd.attacks.Backdoor, dict[str, Any], Path]:
    backdoor, folder = poisoned(name), new_folder()
    state = _backdoor_state(backdoor)
    backdoor.save(folder / "ours")
    torch.save(state, folder / "theirs")
    return backdoor, state, folder


class BackdoorSave(Comparison):
    operation = "Backdoor.save"
    inputs = ("MUTAG", "NCI1", "PubMed")
    contenders = ("gbd", "torch.save")
    tiny = ("30 molecules", "120 papers")

    @staticmethod
    def prepare(name: str) -> Contenders:
        backdoor, state, folder = _stored_backdoor(name)
        return {
            "gbd": _to(folder / "ours", backdoor.save),
            "torch.save": _to(folder / "theirs", partial(torch.save, state)),
        }

    @staticmethod
    def check(pair: Pair) -> None:
        assert_equal(torch.load(pair.theirs), _backdoor_state(gbd.attacks.load(pair.ours)))


class BackdoorLoad(Comparison):
    operation = "attacks.load"
    inputs = BackdoorSave.inputs
    contenders = ("gbd", "torch.load")
    tiny = ("30 molecules", "120 papers")

    @staticmethod
    def prepare(name: str) -> Contenders:
        *_, folder = _stored_backdoor(name)
        return {
            "gbd": partial(gbd.attacks.load, folder / "ours"),
            "torch.load": partial(torch.load, folder / "theirs"),
        }

    @staticmethod
    def check(pair: Pair) -> None:
        assert_equal(pair.theirs, _backdoor_state(pair.ours))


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
    tiny = ("120 papers",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        guard, folder = _stored_guard(name)
        return {
            "gbd": _to(folder / "ours", guard.save),
            "torch.save": _to(folder / "theirs", partial(torch.save, guard.state)),
        }

    @staticmethod
    def check(pair: Pair) -> None:
        assert digest(torch.load(pair.theirs)) == digest(gbd.defenses.load(pair.ours).state)


class GuardLoad(Comparison):
    operation = "defenses.load"
    inputs = GuardSave.inputs
    contenders = ("gbd", "torch.load")
    tiny = ("120 papers",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        _, folder = _stored_guard(name)
        return {
            "gbd": partial(gbd.defenses.load, folder / "ours"),
            "torch.load": partial(torch.load, folder / "theirs"),
        }

    @staticmethod
    def check(pair: Pair) -> None:
        assert digest(pair.theirs) == digest(pair.ours.state)


class Export(Comparison):
    operation = "experiments.export"
    inputs = ("MUTAG", "NCI1")
    tiny = ("30 molecules",)

    @staticmethod
    def prepare(name: str) -> Contenders:
        backdoor = poisoned(name)
        return {"gbd": lambda: gbd.experiments.export(backdoor, new_folder())}
