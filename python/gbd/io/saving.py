"""gbd.save: data to TU, npz or CSV files that load as the same data."""

from pathlib import Path
from typing import cast

from gbd._utils.global_state import torch_defaults
from gbd.archive import PathLike, pack_state, save_state
from gbd.archive.arrays import write_arrays
from gbd.data.graph_set import GraphSet
from gbd.data.graphs import Graphs, check_graphs
from gbd.errors import DataError, SettingError
from gbd.io.formats import extras, npz, npz_writer, tu, tu_writer
from gbd.io.formats.folder import Folder
from gbd.io.options import ReadOptions
from gbd.io.tables import csv_writer, graphs
from gbd.io.target import check_target, replacing, resolved
from gbd.io.text.address_space import modest_address_space

FORMATS = ("tu", "npz", "csv")
_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".pt")


@torch_defaults()
def save(data: Graphs, path: PathLike, format: str | None = None) -> None:
    """Write `data` atomically, as an .npz file, or as a folder or .zip of "csv" or "tu" files.

    The format defaults to npz for an .npz path, to tu for a set of graphs in a .zip, and else to csv.
    Only what gbd itself saved, unchanged, is ever replaced, and never the files that `data` came from.
    """
    check_graphs(data)
    path = resolved(path)
    format, data = format_for(data, path, format), data.to("cpu")
    check_target(data, path)
    with replacing(path) as new:
        if format == "npz":
            arrays = npz_writer.arrays_of(data)
            rest = extras.difference(data, npz.read(path, arrays, ReadOptions()))
            write_arrays(new, {**arrays, **pack_state(rest, extras.KIND)})
        else:
            _write_folder(data, new, format)


def format_for(data: Graphs, path: Path, format: str | None) -> str:
    suffix = path.suffix.lower()
    if format is None:
        format = "npz" if suffix == ".npz" else "tu" if suffix == ".zip" and data.task == "graph" else "csv"
    if format not in FORMATS:
        raise SettingError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    if (format == "npz") != (suffix == ".npz"):
        raise SettingError(f"path must end in .npz if and only if format is 'npz', and is {path.name!r}")
    if suffix in _FILE_SUFFIXES:
        raise SettingError(
            f"path is {path.name!r}, but a graph is several {format} files: name a folder, a .zip or an .npz"
        )
    if format == "tu" and data.task == "node":
        raise DataError("the TU format holds sets of graphs, and this is one graph with node labels")
    return format


@modest_address_space()
def _write_folder(data: Graphs, folder: Path, format: str) -> None:
    (folder / extras.FILE).touch()  # by which the reader knows that formulas are escaped
    try:
        if format == "tu":
            tu_writer.write(cast(GraphSet, data), folder)
        else:
            csv_writer.write(data, folder)
        plain = (tu.read if format == "tu" else graphs.read)(Folder(folder), ReadOptions())
    except DataError as error:
        cause = str(error).replace(str(folder), folder.name)
        raise DataError(f"cannot save this data as {format} ({cause}); save it as .npz") from None
    save_state(folder / extras.FILE, extras.difference(data, plain), extras.KIND)
