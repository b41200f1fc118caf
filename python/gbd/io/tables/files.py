"""Which tables of a folder hold the nodes, the edges and the graphs."""

import re
from pathlib import Path
from typing import NamedTuple

from gbd.errors import DataError
from gbd.io.formats import extras
from gbd.io.formats.folder import Folder
from gbd.io.options import ReadOptions, option
from gbd.io.tables import parquet
from gbd.io.text.grid import listed

OWN_FILES = ("nodes.csv", "edges.csv", "graphs.csv")
SUFFIXES = (".csv", ".tsv", ".txt", ".edges", ".edgelist", *parquet.SUFFIXES)
_OF_EDGES = re.compile(r"edge|link", re.IGNORECASE)
_OF_LABELS = re.compile(r"label|class|target", re.IGNORECASE)
_OF_NODES = re.compile(rf"node|vert|feature|{_OF_LABELS.pattern}", re.IGNORECASE)
_NO_TABLES = re.compile(r"readme|licen[cs]e|notes", re.IGNORECASE)


class TableFiles(NamedTuple):
    edges: Path
    nodes: tuple[Path, ...] = ()
    """The first lists all nodes, and the others are joined to it."""
    graphs: Path | None = None
    saved: bool = False
    """Whether gbd wrote them."""

    def all(self) -> list[Path]:
        return [path for path in (*self.nodes, self.edges, self.graphs) if path]


def tables_in(folder: Folder) -> list[Path]:
    tables = sorted(file for suffix in SUFFIXES for file in folder.ending(suffix))
    return [file for file in tables if not _NO_TABLES.match(file.name)]


def are_named(folder: Folder, options: ReadOptions) -> bool:
    """Whether the folder has a file that an option or gbd's own layout names."""
    return any(name and name in folder for name in (*OWN_FILES, *options.nodes_file, options.edges_file))


def are_likely(folder: Folder) -> bool:
    return any(_OF_EDGES.search(file.name) for file in tables_in(folder))


def find_files(folder: Folder, options: ReadOptions) -> TableFiles:
    tables = tables_in(folder)
    nodes = [folder.file(name) for name in options.nodes_file]
    graphs = next((file for file in tables if file.stem.lower() == "graphs"), None)
    graphs = folder.file("graphs.csv") if "graphs.csv" in folder else graphs
    others = [file for file in tables if file not in (*nodes, graphs)]
    edges = folder.file(options.edges_file) if options.edges_file else _edges_among(others, folder)
    others = [file for file in others if file != edges]
    if not nodes:
        nodes = _nodes_among(others, folder, has_graphs=graphs is not None)
    elif not graphs and not any(
        _OF_LABELS.search(file.name) or file.stem.lower() == "nodes" for file in nodes
    ):
        nodes += [file for file in others if _OF_LABELS.search(file.name) and _same_family(file, nodes[0])]
    return TableFiles(edges, tuple(nodes), graphs, saved=extras.FILE in folder)


def _edges_among(tables: list[Path], folder: Folder) -> Path:
    if "edges.csv" in folder:
        return folder.file("edges.csv")
    likely = [file for file in tables if _OF_EDGES.search(file.name)]
    if len(likely) == 1:
        return likely[0]
    if all(file.name.lower() in OWN_FILES for file in tables):
        return folder.file("edges.csv")  # which says that it is missing
    raise _doubt(folder, "edges", likely or tables)


def _nodes_among(tables: list[Path], folder: Folder, has_graphs: bool) -> list[Path]:
    if "nodes.csv" in folder or extras.FILE in folder or (has_graphs and not tables):
        return [folder.file("nodes.csv")]
    likely = [file for file in tables if _OF_NODES.search(file.name)] or tables
    of_labels = [file for file in likely if _OF_LABELS.search(file.name)]
    of_features = [file for file in likely if file not in of_labels]
    if len(of_labels) > 1 or len(of_features) > 1:
        raise _doubt(folder, "nodes", likely)
    return of_features + of_labels


def _same_family(one: Path, other: Path) -> bool:
    """As txs_classes.csv and txs_features.csv are, and train_labels.csv and test_features.csv are not."""
    return one.stem.lower().rpartition("_")[0] == other.stem.lower().rpartition("_")[0]


def _doubt(folder: Folder, what: str, tables: list[Path]) -> DataError:
    names = listed([file.name for file in tables])
    return DataError(f"{folder.path}: of {names}, name the table of {what} with {option(f'{what}_file')}")
