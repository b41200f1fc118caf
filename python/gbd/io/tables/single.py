"""A table that stands alone: molecules, or a list of edges."""

from pathlib import Path

from gbd.data.graphs import Graphs
from gbd.errors import DataError
from gbd.io.options import ReadOptions, option
from gbd.io.tables import graphs, molecules
from gbd.io.tables.files import TableFiles
from gbd.io.tables.sheet import MissingKey, Sheet


def molecules_in(path: Path, options: ReadOptions) -> Sheet | None:
    try:
        return molecules.open_table(path, options)
    except MissingKey:
        if options.smiles_column is None:
            return None
        raise


def read(path: Path, options: ReadOptions) -> Graphs:
    if (sheet := molecules_in(path, options)) is not None:
        return molecules.read(sheet)
    if path.stem.lower() in ("nodes", "graphs") or (path.stem.lower() == "edges" and _has_nodes_beside(path)):
        raise DataError(f"{path}: this is one of several tables; give its folder")
    try:
        return graphs.read_files(TableFiles(path), options, path.stem)
    except MissingKey as error:
        raise DataError(f"{error}. For molecules, see {option('smiles_column')}; for nodes, give the folder") from None


def _has_nodes_beside(path: Path) -> bool:
    return any(file.stem.lower() == "nodes" for file in path.parent.iterdir())
